//! What the overage guard knows of each account.

use std::fmt;
use std::time::SystemTime;

use serde::Serialize;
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
    /// If overage is latched: when the latch lifts, in seconds since 1970.
    pub overage_until: Option<u64>,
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
            let allowance = standing.allowance;
            let age_seconds = allowance.as_ref().and_then(Allowance::age).map(|age| age.as_secs());
            Ok(AccountAllowance { name, allowance, age_seconds, overage_until })
        };
        let names = entries.into_iter().map(|entry| entry.name);
        Ok(Allowances { accounts: unblock(move || names.map(load).collect()).await? })
    }
}

impl AccountAllowance {
    fn rows(&self, now: SystemTime) -> Vec<[String; 6]> {
        let Some(allowance) = &self.allowance else {
            return vec![
                [&self.name, "no report yet", UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN].map(Into::into),
            ];
        };
        let status = match allowance.status {
            _ if self.overage_until.is_some() => "in overage",
            _ if allowance.resets_at.is_some_and(|reset| reset <= now) => "has reset since",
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
        let row = |Window { name, utilization, resets_at, .. }| {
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
        for AccountAllowance { name, overage_until, .. } in &self.accounts {
            if let Some(until) = overage_until.and_then(clock::from_unix) {
                let when = clock::in_words(until, now);
                write!(
                    f,
                    "\nCalls on {name:?} are refused until its plan resets {when}, unless overage is allowed."
                )?;
            }
        }
        Ok(())
    }
}
