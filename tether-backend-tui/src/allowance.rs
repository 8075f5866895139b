//! The account's standing, from the headers of a response.

use hyper::HeaderMap;
use tether_core::{Allowance, AllowanceStatus, Window, clock};

const PREFIX: &str = "anthropic-ratelimit-unified-";

/// `None` if the service said nothing about the plan.
pub(crate) fn read(headers: &HeaderMap, was_served: bool) -> Option<Allowance> {
    let get = |name: &str| headers.get(format!("{PREFIX}{name}"))?.to_str().ok();
    let time = |name: &str| clock::from_unix(get(name)?.parse().ok()?);
    let window = |header: &hyper::header::HeaderName| {
        let short = header.as_str().strip_prefix(PREFIX)?.strip_suffix("-utilization")?;
        // Others, such as `overage`, are no windows of the plan.
        short.starts_with(|c: char| c.is_ascii_digit()).then(|| {
            let name = short
                .replace("5h", "five_hour")
                .replace("7d_oi", "7d_overage_included")
                .replace("7d", "seven_day");
            let used = get(&format!("{short}-utilization")).and_then(|used| used.parse().ok());
            let used = used.filter(|used: &f64| used.is_finite());
            Window::new(&name, used, time(&format!("{short}-reset")))
        })
    };

    let status = get("status").map(|status| status.parse().unwrap_or(AllowanceStatus::Warning));
    let mut allowance = Allowance::new(status.unwrap_or(AllowanceStatus::Allowed));
    allowance.window = get("representative-claim").map(str::to_owned);
    allowance.resets_at = time("reset");
    allowance.using_overage = get("overage-in-use") == Some("true");
    allowance
        .infer_overage(get("overage-status").and_then(|status| status.parse().ok()), was_served);
    allowance.windows = headers.keys().filter_map(window).collect();
    let deciding = allowance.windows.iter().find(|w| Some(&w.name) == allowance.window.as_ref());
    allowance.utilization = deciding.and_then(|window| window.utilization);

    let is_known = status.is_some() || allowance.using_overage || !allowance.windows.is_empty();
    is_known.then_some(allowance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(fields: &[(&str, &str)]) -> Option<Allowance> {
        let header = |(name, value): &(&str, &str)| {
            (format!("{PREFIX}{name}").parse().unwrap(), value.parse().unwrap())
        };
        read(&fields.iter().map(header).collect(), true)
    }

    #[test]
    fn overage_is_in_use_only_past_the_plan_or_when_said() {
        let is_using = |fields: &[_]| of(fields).unwrap().using_overage;
        assert!(!is_using(&[("status", "allowed"), ("overage-status", "allowed")]));
        assert!(!is_using(&[("status", "rejected"), ("overage-status", "rejected")]));
        assert!(is_using(&[("status", "rejected"), ("overage-status", "allowed_warning")]));
        assert!(is_using(&[("overage-in-use", "true")]));
        assert!(
            is_using(&[("status", "rejected")]) && is_using(&[("representative-claim", "overage")])
        );
        assert_eq!(of(&[]), None);
    }

    #[test]
    fn windows_get_the_names_that_print_mode_gives_them() {
        let allowance = of(&[
            ("representative-claim", "seven_day"),
            ("5h-utilization", "NaN"),
            ("7d-utilization", "0.5"),
            ("7d-reset", "1800000000"),
            ("overage-utilization", "0.9"),
        ]);
        let Allowance { windows, utilization, .. } = allowance.unwrap();
        let week = Window::new("seven_day", Some(0.5), clock::from_unix(1_800_000_000));
        assert_eq!(windows, [Window::new("five_hour", None, None), week]);
        assert_eq!(utilization, Some(0.5));
    }
}
