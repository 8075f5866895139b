//! The reports on several accounts, as text for a person.

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use tether_core::{AllowanceStatus, Window, clock};

use super::{AccountAllowance, Allowances, Listed, Overview, Status, Statuses};
use crate::manage::table::{self, UNKNOWN, cell, percent};

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { selected, default_account, failover, fallbacks, stop_at_utilization, accounts } =
            self;
        let row = |Listed { name, state, payer, profile, .. }: &Listed| {
            let mark = if name == selected { "*" } else { "" };
            let profile = profile.as_deref().unwrap_or(Path::new("Claude Code's own")).display();
            [mark.into(), name.clone(), state.to_string(), cell(*payer), profile.to_string()]
        };
        table::write(f, ["", "ACCOUNT", "STATE", "PAYS", "PROFILE"], accounts.iter().map(row))?;
        write!(f, "\n\nCalls use {selected:?}")?;
        if accounts.iter().all(|account| account.name != *selected) {
            f.write_str(", which does not exist")?;
        }
        if selected != default_account {
            write!(f, ", in place of the stored default {default_account:?}")?;
        }
        match (failover, fallbacks.as_slice()) {
            (false, _) => f.write_str(". Failover is off."),
            (true, []) => f.write_str(". Failover is on, but no other subscription is ready."),
            (true, names) => write!(f, ". At a limit they move to: {}.", names.join(", ")),
        }?;
        stop_at_utilization
            .iter()
            .try_for_each(|share| write!(f, " Calls stop at {} of a plan.", percent(Some(*share))))
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |Status { name, login }: &Status| match login {
            Some(login) => [name.clone(), login.to_string()],
            None => [name.clone(), "none".into()],
        };
        table::write(f, ["ACCOUNT", "LOGIN"], self.accounts.iter().map(row))
    }
}

impl AccountAllowance {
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
    let mut allowance = tether_core::Allowance::new(AllowanceStatus::Rejected);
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
        family_overage_until: [].into(),
    };
    let statuses = Vec::from_iter(account.rows(now).into_iter().map(|[_, status, ..]| status));
    assert_eq!(statuses, ["used up", "within plan"]);
}
