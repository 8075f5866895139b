//! What a report latches, and for which models.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::model::Family;
use crate::{Allowance, AllowanceStatus, Window, clock};

/// How far our clock may be off. A reset that has passed by it latches for this long, and a stored
/// report from further in the future counts as old.
const CLOCK_ERROR: Duration = Duration::from_mins(5);

/// What the guard keeps about one account.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The report on the latest request.
    pub allowance: Option<Allowance>,
    /// Until when calls on any model would be billed beyond the plan. A later report never shortens it.
    #[serde(default, with = "clock::unix")]
    pub overage_until: Option<SystemTime>,
    /// The same for each family of models that has a latch of its own, such as `fable`, in seconds
    /// since 1970.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub family_overage_until: BTreeMap<String, u64>,
}

impl Standing {
    pub(super) fn reported(allowance: &Allowance) -> Self {
        let mut this = Self { allowance: Some(allowance.clone()), ..Self::default() };
        if allowance.using_overage {
            for (family, reset) in latches(allowance) {
                let now = allowance.observed_at.unwrap_or_else(SystemTime::now);
                let until = allowance
                    .holds_until(reset)
                    .filter(|until| now < *until)
                    .unwrap_or(now + CLOCK_ERROR);
                match family {
                    Some(family) => {
                        _ = this
                            .family_overage_until
                            .insert(family.to_string(), clock::to_unix(until))
                    }
                    None => this.overage_until = this.overage_until.max(Some(until)),
                }
            }
        }
        this
    }

    pub(super) fn merge(&mut self, other: &Self, now: SystemTime) {
        let made_at = |report: &Allowance| {
            let time = report.requested_at.or(report.observed_at);
            time.filter(|at| *at < now + CLOCK_ERROR).map(clock::to_unix_millis)
        };
        let mut reports = [self.allowance.take(), other.allowance.clone()];
        reports.sort_by_key(|report| report.as_ref().map(made_at));
        let [earlier, latest] = reports;
        self.allowance = latest;
        // A report on one model may leave out the windows of the others.
        for window in earlier.iter().flat_map(Allowance::all_windows) {
            if let Some(latest) = &mut self.allowance
                && Family::of_window(&window.name).is_some()
                && window.resets_at > Some(now)
                && latest.all_windows().all(|it| it.name != window.name)
            {
                latest.windows.push(window);
            }
        }
        self.overage_until = self.overage_until.max(other.overage_until);
        for (family, until) in &other.family_overage_until {
            let own = self.family_overage_until.entry(family.clone()).or_default();
            *own = (*own).max(*until);
        }
        self.family_overage_until.retain(|_, until| clock::to_unix(now) < *until);
    }

    /// Until when overage is latched for every model, if it is at `now`.
    pub fn overage_at(&self, now: SystemTime) -> Option<SystemTime> {
        self.overage_until.filter(|until| now < *until)
    }

    /// Until when overage is latched for `model`, if it is at `now`. A name that does not tell its
    /// family, such as `default`, is under every latch.
    pub fn overage_for(&self, model: &str, now: SystemTime) -> Option<SystemTime> {
        let own = self
            .family_overage_until
            .iter()
            .filter(|(family, _)| Family::of(family).is_none_or(|it| it.may_include(model)));
        let own = own.filter_map(|(_, until)| clock::from_unix(*until));
        own.chain(self.overage_until).max().filter(|until| now < *until)
    }

    pub(super) fn is_latched(&self, now: SystemTime) -> bool {
        self.overage_for("default", now).is_some()
    }

    /// Until when the service is known to refuse `model` on this account.
    pub fn exhausted_for(&self, model: &str, now: SystemTime) -> Option<SystemTime> {
        let allowance = self.allowance.as_ref()?;
        let refused = allowance.status == AllowanceStatus::Rejected && !allowance.using_overage;
        let window = allowance.window.as_deref()?;
        let is_own = Family::of_window(window).is_some_and(|it| Family::of(model) == Some(it));
        allowance
            .resets_at
            .filter(|reset| (is_general(window) || is_own) && refused && now < *reset)
    }
}

fn is_general(window: &str) -> bool {
    matches!(window, "five_hour" | "seven_day")
}

/// The family, or all, and the reset of each latch that a report of overage calls for. A report that
/// names no window of the plan is narrowed to its model's family only if the general windows have room.
fn latches(report: &Allowance) -> Vec<(Option<Family>, Option<SystemTime>)> {
    let general: Vec<_> = report.all_windows().filter(|window| is_general(&window.name)).collect();
    let is_rejected = |window: &Window| {
        report.status == AllowanceStatus::Rejected && Some(&window.name) == report.window.as_ref()
    };
    let full =
        general.iter().filter(|window| window.utilization >= Some(1.0) || is_rejected(window));
    let mut latches: Vec<_> =
        full.map(|window| (None, window.resets_at.or(report.resets_at))).collect();

    if let Some(family) = report.window.as_deref().and_then(Family::of_window) {
        latches.push((Some(family), report.resets_at));
    } else if latches.is_empty() {
        let has_room = general.iter().any(|window| window.utilization.is_some());
        let billed = report.model.as_deref().and_then(Family::of).filter(|_| has_room);
        let is_own =
            |window: &Window| billed.is_some() && Family::of_window(&window.name) == billed;
        let own =
            report.all_windows().find(|window| is_own(window) && window.utilization >= Some(1.0));
        latches.push((billed, own.and_then(|window| window.resets_at).or(report.resets_at)));
    }
    latches
}
