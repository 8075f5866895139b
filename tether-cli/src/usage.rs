//! `tether usage`: where the plan has gone, and when it runs out.
//!
//! [`plan`] follows the service's reports, [`tally`] adds up the requests and [`losses`] finds what the
//! cache has lost, each in bounded memory. [`text`], [`chart`] and [`sheet`] show them.

mod chart;
mod losses;
mod plan;
mod sheet;
mod tally;
pub(crate) mod text;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use serde::Serialize;
use tether_claude::Config;
use tether_claude::accounts::Roster;
use tether_core::{Error, ErrorKind, Result, clock};
use tether_ledger::row::Row;
use tether_ledger::{FILE_NAME, Line, Reader, Summary};

use self::losses::{Loss, Losses};
use self::plan::{Curve, Standing};
use self::tally::{Billed, By, Prices, Tally};
use crate::console::as_json;
use crate::ledger::since;
use crate::options::set;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  tether usage                               The current five hours, and the week
  tether usage --by model --since yesterday
  tether usage --by day --since 30d --csv";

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

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    question: Question,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Question {
    /// In place of the windows: from today, yesterday, a span (90m, 7d), or a local date or time (2026-12-01T18:30)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| since::parse(text, &Zoned::now()))]
    since: Option<SystemTime>,

    /// What to split the requests by
    #[arg(long, value_enum, default_value_t, value_name = "WHAT")]
    by: By,

    /// Count only this account [default: all, with the windows of the selected one]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(crate) async fn run(Args { question, home }: Args) -> Result<()> {
    let roster = Roster::new(set(Config::new(), home, Config::home));
    let text = {
        let _spinner = terminal::spinner("reading the ledger");
        answer(question, &roster).await?
    };
    terminal::written(anstream::stdout().write_all(text.as_bytes()))
}

/// The report, with a terminal's styles if it is for people.
pub(crate) async fn answer(question: Question, roster: &Roster) -> Result<String> {
    let path = roster.claude().config().home_dir()?.join(FILE_NAME);
    let overview = roster.list().await?;
    terminal::blocking(move || {
        let account = question.account.clone().unwrap_or(overview.selected);
        let report = Report::read(&path, &question, account, Zoned::now())?;
        let known = Vec::from_iter(overview.accounts.into_iter().map(|it| it.name));
        // An account that has been removed still has its rows.
        if !report.has_account && !known.contains(&report.account) {
            let (name, known) = (&report.account, known.join(", "));
            let message = format!("there is no account {name:?}; use one of: {known}");
            return Err(Error::new(ErrorKind::Config, message));
        }
        match question {
            Question { json: true, .. } => as_json(&report).map(|json| json + "\n"),
            Question { csv: true, .. } => sheet::write(&report),
            _ => Ok(report.to_string()),
        }
    })
    .await
}

#[derive(Serialize)]
struct Report {
    /// Whose windows these are.
    account: String,
    by: By,
    /// From the shortest.
    periods: Vec<Period>,
    /// The weeks that cover one family of models, such as `opus`.
    family_weeks: BTreeMap<&'static str, Standing>,
    /// The requests that are dated after now, as when a clock was wrong. No period counts them.
    future_requests: u64,
    /// Whether the ledger has any request of that account.
    #[serde(skip)]
    has_account: bool,
    #[serde(skip)]
    now: Zoned,
    /// For what could not be counted.
    #[serde(skip)]
    summary: Summary,
}

#[derive(Serialize)]
struct Period {
    /// `five_hour`, `seven_day` or `since`.
    name: &'static str,
    #[serde(serialize_with = "as_local")]
    since: Timestamp,
    /// How its window stands, if the service has reported that.
    window: Option<Standing>,
    #[serde(skip)]
    curve: Curve,
    #[serde(flatten)]
    tally: Tally,
    /// The costliest.
    losses: Vec<Loss>,
}

impl Report {
    /// Reads the ledger twice, since only its last report says when the windows have begun.
    fn read(path: &Path, question: &Question, account: String, now: Zoned) -> Result<Self> {
        let (zone, time) = (now.time_zone().clone(), now.timestamp());
        let [opus, sonnet, fable] = FAMILY_WEEKS.map(|(_, window)| (window, WEEK.1));
        let windows = [FIVE_HOURS, WEEK, opus, sonnet, fable];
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
        if let Some(since) = question.since.map(|it| at(clock::to_unix_millis(it))) {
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
            let is_counted = question.account.as_ref().is_none_or(|it| it == billed.account);
            for period in periods.iter_mut().filter(|period| is_counted && time >= period.since) {
                steps.iter().for_each(|step| period.tally.add(step, question.by, &zone));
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
            by: question.by,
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
    fn new(name: &'static str, since: Timestamp, curve: Curve, window: Option<Standing>) -> Self {
        Self { name, since, window, curve, tally: Tally::default(), losses: Vec::new() }
    }
}

/// A row's time. One past the year 9000 is garbage, and must leave room to calculate.
fn at(time_ms: u64) -> Timestamp {
    const LATEST_MS: u64 = 221_845_392_000_000;
    Timestamp::from_millisecond(time_ms.min(LATEST_MS).cast_signed()).unwrap_or_default()
}

/// In RFC 3339, with the local offset.
fn as_local<S: serde::Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&time.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z"))
}
