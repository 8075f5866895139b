//! What the overage guard knows of each account.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::Serialize;
use tether_core::guard::Standing;
use tether_core::{Allowance, AllowanceStatus, Error, Result, Window, clock};

use super::Roster;
use crate::cli::claude::unblock;
use crate::manage::table::{self, UNKNOWN, cell, percent};

/// The last report on each account.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Allowances {
    /// One for each.
    pub accounts: Vec<AccountAllowance>,
}

/// The last report on one account. What is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountAllowance {
    /// The user's name for it.
    pub name: String,
    /// What the service said with its last reply.
    pub allowance: Option<Allowance>,
    /// How long ago that was.
    pub age_seconds: Option<u64>,
    /// If overage is latched for every model: when the latch lifts, in seconds since 1970.
    pub overage_until: Option<u64>,
    /// The same for each family of models that has a latch of its own.
    pub family_overage_until: BTreeMap<String, u64>,
}

impl Roster {
    /// What the guard has stored about one account, or about each. This makes no request.
    pub async fn allowances(&self, only: Option<&str>) -> Result<Allowances> {
        let (store, settings) = (self.store()?, self.settings().await?);
        let entries = match only {
            Some(name) => vec![settings.entry(name)?.clone()],
            None => settings.accounts,
        };
        let load = move |name: String| {
            let standing = store.load(&name);
            let standing = standing.map_err(|error| Error::io("read the allowance", error))?;
            let overage_until = standing.overage_at(SystemTime::now()).map(clock::to_unix);
            let Standing { allowance, mut family_overage_until, .. } = standing;
            family_overage_until.retain(|_, until| clock::to_unix(SystemTime::now()) < *until);
            let age_seconds = allowance.as_ref().and_then(Allowance::age).map(|age| age.as_secs());
            Ok(AccountAllowance {
                name,
                allowance,
                age_seconds,
                overage_until,
                family_overage_until,
            })
        };
        let names = entries.into_iter().map(|entry| entry.name);
        Ok(Allowances { accounts: unblock(move || names.map(load).collect()).await? })
    }

    /// Forgets the last report and the latches of an account, by default the selected one, for a user
    /// who knows that its plan has room again. Running hosts follow from their next call.
    pub async fn reset_allowance(&self, name: Option<&str>) -> Result<Allowances> {
        let (store, settings) = (self.store()?, self.settings().await?);
        let name = settings.entry(self.selected(&settings, name))?.name.clone();
        let account = name.clone();
        let forget = move || store.update(&account, &|standing| *standing = Standing::default());
        unblock(move || forget().map_err(|error| Error::io("reset the allowance", error))).await?;
        self.allowances(Some(&name)).await
    }
}

impl AccountAllowance {
    /// Each latch in words, such as `fable calls on "work" are refused until the plan resets in 2 d 1 h`.
    pub fn latches(&self) -> Vec<String> {
        let families =
            self.family_overage_until.iter().map(|(family, until)| (family.as_str(), *until));
        let describe = |(which, until)| {
            let when = clock::in_words(clock::from_unix(until)?, SystemTime::now());
            Some(format!(
                "{which} calls on {:?} are refused until the plan resets {when}",
                self.name
            ))
        };
        self.overage_until
            .map(|until| ("all", until))
            .into_iter()
            .chain(families)
            .filter_map(describe)
            .collect()
    }

    fn rows(&self, now: SystemTime) -> Vec<[String; 6]> {
        let Some(allowance) = &self.allowance else {
            return vec![
                [&self.name, "no report yet", UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN].map(Into::into),
            ];
        };
        // The service's status is that of the window which it names, or of a window that it leaves unnamed.
        let decides =
            |window: &Window| allowance.window.as_ref().is_none_or(|it| *it == window.name);
        let status = |window: &Window| match allowance.status {
            _ if window.resets_at.is_some_and(|reset| reset <= now) => "has reset since",
            _ if !decides(window) && window.utilization >= Some(1.0) => "used up",
            _ if !decides(window) => "within plan",
            _ if self.overage_until.is_some() => "in overage",
            _ if !self.family_overage_until.is_empty() => "partly in overage",
            AllowanceStatus::Allowed => "within plan",
            AllowanceStatus::Warning => "nearly used up",
            AllowanceStatus::Rejected => "used up",
            other => other.as_str(),
        };
        let age = cell(self.age_seconds.map(|seconds| match seconds / 60 {
            0 => "just now".to_owned(),
            minutes @ ..120 => format!("{minutes} min ago"),
            minutes => format!("{} h ago", minutes / 60),
        }));
        let mut windows: Vec<_> = allowance.all_windows().collect();
        if windows.is_empty() {
            windows.push(Window::new(UNKNOWN, allowance.utilization, allowance.resets_at));
        }
        let row = |window: Window| {
            let (status, Window { name, utilization, resets_at, .. }) = (status(&window), window);
            let in_words = |at| if at <= now { "passed".into() } else { clock::in_words(at, now) };
            let reset = cell(resets_at.map(in_words));
            [self.name.clone(), status.into(), name, percent(utilization), reset, age.clone()]
        };
        windows.into_iter().map(row).collect()
    }
}

impl fmt::Display for Allowances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let now = SystemTime::now();
        let rows = self.accounts.iter().flat_map(|account| account.rows(now));
        table::write(f, ["ACCOUNT", "STATUS", "WINDOW", "USED", "RESET", "REPORTED"], rows)?;
        f.write_str("\n\nThe service reports only with a reply, so use elsewhere may be missing.")?;
        let mut latches = self.accounts.iter().flat_map(AccountAllowance::latches);
        latches.try_for_each(|latch| write!(f, "\nUnless overage is allowed, {latch}."))
    }
}

#[test]
fn only_the_full_window_is_used_up() {
    let now = SystemTime::now();
    let reset = Some(now + std::time::Duration::from_secs(600));
    let mut allowance = Allowance::new(AllowanceStatus::Rejected);
    allowance.window = Some("five_hour".into());
    allowance.windows = vec![
        Window::new("five_hour", Some(1.0), reset),
        Window::new("seven_day", Some(0.1), reset),
    ];
    let account = AccountAllowance {
        name: "work".into(),
        allowance: Some(allowance),
        age_seconds: None,
        overage_until: None,
        family_overage_until: BTreeMap::new(),
    };
    let statuses = Vec::from_iter(account.rows(now).into_iter().map(|[_, status, ..]| status));
    assert_eq!(statuses, ["used up", "within plan"]);
}
