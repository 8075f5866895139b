//! The value of `--since`.

use std::time::{SystemTime, UNIX_EPOCH};

use jiff::civil::DateTime;
use jiff::{Timestamp, Zoned};

/// A date or a time with no offset is in the zone of `now`.
pub fn parse(text: &str, now: &Zoned) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    if let Ok(span) = humantime::parse_duration(text) {
        return Ok(SystemTime::from(now).checked_sub(span).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH));
    }
    let in_zone = |time: DateTime| time.to_zoned(now.time_zone().clone());
    let time = match &*text.to_ascii_lowercase() {
        "today" => now.start_of_day(),
        "yesterday" => now.yesterday().and_then(|day| day.start_of_day()),
        _ => match text.parse::<Timestamp>() {
            Ok(time) => Ok(time.to_zoned(now.time_zone().clone())),
            Err(_) => text.parse().and_then(in_zone),
        },
    };
    time.map(|time| SystemTime::from(time).max(UNIX_EPOCH))
        .map_err(|_| "give today, yesterday, a span such as 90m or 7d, or a date or time such as 2026-12-01 or 2026-12-01T18:30")
}

#[test]
fn it_is_a_day_a_span_a_date_or_a_time() {
    let now = "2026-12-25T00:30+02:00[+02:00]".parse().unwrap();
    for (text, meant) in [
        ("90m", "2026-12-24T21:00:00Z"),
        (" 7 days ", "2026-12-17T22:30:00Z"),
        ("5000y", "1970-01-01T00:00:00Z"),
        ("today", "2026-12-24T22:00:00Z"),
        ("Yesterday", "2026-12-23T22:00:00Z"),
        ("2026-12-01", "2026-11-30T22:00:00Z"),
        ("2026-12-01 18:30", "2026-12-01T16:30:00Z"),
        ("2026-12-01T18:30:15Z", "2026-12-01T18:30:15Z"),
        ("2026-12-01T18:30:00-01:00", "2026-12-01T19:30:00Z"),
    ] {
        assert_eq!(parse(text, &now), Ok(humantime::parse_rfc3339(meant).unwrap()), "{text}");
    }
    for text in ["", "7", "01/02/2026", "2026-13-01", "éééééééééé"] {
        assert!(parse(text, &now).is_err(), "{text}");
    }
}
