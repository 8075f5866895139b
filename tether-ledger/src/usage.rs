//! Where a plan has gone, and when it runs out. `tether usage` shows this.
//!
//! ```
//! use tether_ledger::usage::{By, UsageQuery, UsageReport};
//!
//! let report = UsageReport::read("state/ledger.jsonl", &UsageQuery::new("default").by(By::Model))?;
//! for period in &report.periods {
//!     for model in period.breakdown.groups() {
//!         println!("{}: ${:.2} on {}", period.name, model.calls.cost, model.name);
//!     }
//! }
//! # tether_core::Result::<()>::Ok(())
//! ```

mod breakdown;
mod losses;
mod plan;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use serde::{Serialize, Serializer};
use tether_core::{Result, clock};

use self::breakdown::{Billed, Prices};
pub use self::breakdown::{Breakdown, By, Group, Spent};
pub use self::losses::Loss;
use self::losses::Losses;
pub use self::plan::{Curve, WindowUse};
use crate::row::Row;
use crate::{Line, Reader, Summary};

const FIVE_HOURS: (&str, SignedDuration) = ("five_hour", SignedDuration::from_hours(5));
const WEEK: (&str, SignedDuration) = ("seven_day", SignedDuration::from_hours(7 * 24));
/// Each family that can have a week of its own, and the name of that window.
const FAMILY_WEEKS: [(&str, &str); 3] = [
    ("opus", "seven_day_opus"),
    ("sonnet", "seven_day_sonnet"),
    ("fable", "seven_day_overage_included"),
];
/// How far ahead a row may be dated and still count, since hosts write while the ledger is read.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_mins(1);

/// What a [`UsageReport`] is to cover.
#[derive(Debug, Clone)]
#[must_use]
pub struct UsageQuery {
    account: String,
    is_exclusive: bool,
    since: Option<SystemTime>,
    by: By,
}

impl UsageQuery {
    /// The current five hours and week of `account`, with the requests of all accounts in them.
    pub fn new(account: impl Into<String>) -> Self {
        Self { account: account.into(), is_exclusive: false, since: None, by: By::default() }
    }

    /// Counts only the requests of that account.
    pub fn exclusive(self) -> Self {
        Self { is_exclusive: true, ..self }
    }

    /// Covers one period, from `time` until now, in place of the two windows.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Splits the requests in another way than by conversation.
    pub fn by(self, by: By) -> Self {
        Self { by, ..self }
    }
}

/// The plan's windows, and the requests that have filled them. As JSON its times are local.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct UsageReport {
    /// Whose windows these are.
    pub account: String,
    /// What the requests are split by.
    pub by: By,
    /// The periods, from the shortest.
    pub periods: Vec<Period>,
    /// The weeks that cover one family of models, such as `opus`.
    pub family_weeks: BTreeMap<&'static str, WindowUse>,
    /// The requests that are dated after now, as when a clock was wrong. No period counts them.
    pub future_requests: u64,
    /// Whether the ledger has any request of that account.
    #[serde(skip)]
    pub has_account: bool,
    /// When the report was made.
    #[serde(skip)]
    pub now: Zoned,
    /// The whole ledger, with the lines that could not be counted.
    #[serde(skip)]
    pub summary: Summary,
}

/// A window of the plan, or the time since [`UsageQuery::since`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Period {
    /// `five_hour`, `seven_day` or `since`.
    pub name: &'static str,
    /// When it has begun.
    #[serde(serialize_with = "as_local")]
    pub since: Timestamp,
    /// How its window stands, if the service has reported that.
    pub window: Option<WindowUse>,
    /// How that window has filled.
    #[serde(skip)]
    pub curve: Curve,
    /// Its requests.
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Its ten costliest losses of the prompt cache.
    pub losses: Vec<Loss>,
}

impl UsageReport {
    /// Answers `query` from the ledger at `path`. This blocks, and takes bounded memory.
    pub fn read(path: impl AsRef<Path>, query: &UsageQuery) -> Result<Self> {
        let (path, account, now) = (path.as_ref(), query.account.clone(), Zoned::now());
        let (zone, time) = (now.time_zone().clone(), now.timestamp());
        let [opus, sonnet, fable] = FAMILY_WEEKS.map(|(_, window)| (window, WEEK.1));
        let windows = [FIVE_HOURS, WEEK, opus, sonnet, fable];
        // A first pass, since only the last report says when the windows have begun.
        let [five_hours, week, families @ ..] =
            plan::standings(Reader::open(path)?, &account, windows, time)?;
        let families = FAMILY_WEEKS.into_iter().zip(families);
        let family_weeks = families.filter_map(|((name, _), week)| Some((name, week?))).collect();
        let mut periods = Vec::from_iter([(FIVE_HOURS, five_hours), (WEEK, week)].map(
            |((name, length), window)| {
                let end = window.as_ref().map_or(time, |it| it.resets_at);
                Period::new(name, end - length, Curve::new(name, end - length..end), window)
            },
        ));
        if let Some(since) = query.since.map(|it| at(clock::to_unix_millis(it))) {
            let Period { name, window, .. } =
                periods.remove(usize::from(time.duration_since(since) > WEEK.1 / 2));
            periods = vec![Period::new("since", since, Curve::new(name, since..time), window)];
        }

        let (mut prices, mut losses) = (Prices::default(), Losses::default());
        let (mut future_requests, mut has_account) = (0, false);
        let mut add = |row: &Row| {
            let time = at(row.time_ms);
            for report in plan::reports(row, &account) {
                periods.iter_mut().for_each(|period| period.curve.add(&report));
            }
            let Some(billed) = Billed::of(row, time, &mut prices) else { return };
            has_account |= billed.account == account;
            if time > now.timestamp() + CLOCK_ERROR {
                future_requests += 1;
                return;
            }
            let steps = billed.steps(row, &mut prices);
            let loss = steps.last().and_then(|reply| losses.of(row, reply));
            let is_counted = !query.is_exclusive || billed.account == account;
            for period in periods.iter_mut().filter(|period| is_counted && time >= period.since) {
                steps.iter().for_each(|step| period.breakdown.add(step, query.by, &zone));
                loss.iter().for_each(|loss| loss.rank_among(&mut period.losses));
            }
        };
        let lines = Reader::open(path)?.inspect(|line| {
            if let Ok(Line::Row(row)) = line {
                add(row);
            }
        });
        let summary = Summary::read(lines, None)?;
        Ok(Self {
            account,
            by: query.by,
            periods,
            family_weeks,
            future_requests,
            has_account,
            now,
            summary,
        })
    }
}

impl Period {
    fn new(name: &'static str, since: Timestamp, curve: Curve, window: Option<WindowUse>) -> Self {
        Self { name, since, window, curve, breakdown: Breakdown::default(), losses: Vec::new() }
    }
}

/// A row's time. One past the year 9000 is garbage, and must leave room to calculate.
fn at(time_ms: u64) -> Timestamp {
    const LATEST_MS: u64 = 221_845_392_000_000;
    Timestamp::from_millisecond(time_ms.min(LATEST_MS).cast_signed()).unwrap_or_default()
}

/// In RFC 3339, with the local offset.
fn as_local<S: Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&time.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z"))
}

fn as_local_or_null<S: Serializer>(time: &Option<Timestamp>, to: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => as_local(time, to),
        None => to.serialize_none(),
    }
}
