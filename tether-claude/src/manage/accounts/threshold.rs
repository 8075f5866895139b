//! The share of a plan at which calls stop, as users write it.

use tether_core::{Error, ErrorKind, Result};

use crate::cli::config::user_variable;

const VARIABLE: &str = "TETHER_STOP_AT_UTILIZATION";
const FAULT: &str = "give a share above 0 and up to 1, such as 0.9 or 90%";

/// A share of the plan, or `None` for `off`.
pub type Threshold = Option<f64>;

/// Reads a fraction, a percentage or `off`.
pub fn parse(text: &str) -> Result<Threshold, &'static str> {
    let text = text.trim();
    if text == "off" {
        return Ok(None);
    }
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    check(number.trim_end().parse::<f64>().map_err(|_| FAULT)? / whole).map(Some)
}

/// Refuses a number that is no such share.
pub fn check(share: f64) -> Result<f64, &'static str> {
    if share > 0.0 && share <= 1.0 { Ok(share) } else { Err(FAULT) }
}

pub(super) fn of_variable() -> Result<Option<Threshold>> {
    let share = user_variable(VARIABLE).map(|text| parse(&text.to_string_lossy())).transpose();
    share.map_err(|fault| Error::new(ErrorKind::Config, format!("for {VARIABLE}, {fault}")))
}

#[test]
fn a_share_is_a_fraction_or_a_percentage() {
    for text in ["0.9", "90%", " 90 % ", ".9"] {
        assert_eq!(parse(text), Ok(Some(0.9)), "{text}");
    }
    assert_eq!(parse("off"), Ok(None));
    for text in ["90", "0", "-0.1", "101%", "NaN", "most", ""] {
        assert!(parse(text).is_err(), "{text}");
    }
}
