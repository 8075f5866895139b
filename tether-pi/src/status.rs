//! Short texts on allowance and warming.

use std::time::SystemTime;

use tether_core::warming::{Lease, Stopped};
use tether_core::{Account, Allowance, AllowanceStatus, Window, clock};
use tether_frontend::layout;

const WARNING_SHARE: f64 = 0.9;

/// The status line, such as `claude work · 5h 60% · 7d 12%`. A window that has reset is left out.
pub(crate) fn line(account: &str, allowance: Option<&Allowance>, now: SystemTime) -> String {
    let mut parts = vec![match account {
        Account::DEFAULT_NAME => "claude".to_owned(),
        name => format!("claude {name}"),
    }];
    let holds = |reset: Option<SystemTime>| reset.is_none_or(|reset| reset > now);
    if let Some(allowance) = allowance {
        parts.extend(layout::windows(allowance, now));
        if allowance.status == AllowanceStatus::Rejected && holds(allowance.resets_at) {
            parts.push(if allowance.using_overage { "overage" } else { "used up" }.to_owned());
            parts.extend(
                allowance.resets_at.map(|at| format!("resets {}", clock::in_words(at, now))),
            );
        }
    }
    parts.join(" · ")
}

/// A warning for each window that is nearly used up, after what tells it from the others.
pub(crate) fn warnings(account: &str, allowance: &Allowance, now: SystemTime) -> Vec<[String; 2]> {
    let warn = |Window { name, utilization, resets_at, .. }| {
        let used = utilization.filter(|used| (WARNING_SHARE..1.0).contains(used))?;
        let reset = match resets_at {
            Some(at) if at <= now => return None,
            Some(at) => format!(", which resets {}", clock::in_words(at, now)),
            None => String::new(),
        };
        let (used, window) = (percent(used), layout::window(&name));
        let warning = format!("Account {account:?} has used {used} of its {window} window{reset}.");
        Some([format!("{account} {name} {resets_at:?}"), warning])
    };
    allowance.all_windows().filter_map(warn).collect()
}

pub(crate) fn warming(lease: Option<&Lease>) -> String {
    let now = SystemTime::now();
    match lease.map(|lease| lease.next_probe) {
        None => "nothing waits".to_owned(),
        Some(Ok(wait)) => format!("next probe {}", clock::in_words(now + wait, now)),
        Some(Err(Stopped::NoAllowance)) => "stopped at a limit".to_owned(),
        Some(Err(reason)) => words(reason.as_str()),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub(crate) fn words(name: &str) -> String {
    name.replace('_', " ")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_line_says_only_what_still_holds() {
        let now = SystemTime::now();
        let [soon, later] = [600, 7200].map(|seconds| now + Duration::from_secs(seconds));
        let mut allowance = Allowance::new(AllowanceStatus::Rejected);
        allowance.resets_at = Some(soon);
        allowance.windows = vec![
            Window::new("five_hour", Some(1.0), Some(soon)),
            Window::new("seven_day", Some(0.29), Some(later)),
            Window::new("seven_day_opus", None, None),
        ];
        assert_eq!(line("default", None, now), "claude");
        assert_eq!(
            line("work", Some(&allowance), now),
            "claude work · 5h 100% · 7d 29% · used up · resets in 10 min"
        );
        assert_eq!(line("default", Some(&allowance), soon), "claude · 7d 29%");
    }
}
