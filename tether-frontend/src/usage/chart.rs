//! A window's use over time, in block characters.

use std::fmt;

use jiff::{Timestamp, Zoned};
use tether_ledger::usage::{Curve, Period};

use crate::layout::moment;
use crate::terminal::{ACCENT, DIM};

const ROWS: usize = 4;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Draws nothing if the service has reported nothing. Dots show where the present rate leads.
pub(super) fn write(f: &mut fmt::Formatter<'_>, period: &Period, now: &Zoned) -> fmt::Result {
    let (past, future): (Vec<_>, Vec<_>) =
        period.curve.levels().partition(|(start, _)| *start <= now.timestamp());
    if past.iter().all(|(_, used)| used.is_none()) {
        return Ok(());
    }
    let foreseen = |time: Timestamp| {
        let (window, hours) =
            (period.window.as_ref()?, time.duration_since(now.timestamp()).as_secs_f64() / 3600.0);
        Some(window.used + window.hourly_rate? * hours).filter(|used| *used <= 1.0)
    };
    for row in (0..ROWS).rev() {
        let eighths =
            |used: f64| ((used * (ROWS * 8) as f64).ceil() as usize).saturating_sub(row * 8);
        let bars =
            String::from_iter(past.iter().map(|(_, used)| EIGHTHS[used.map_or(0, eighths).min(8)]));
        let is_here = |time| foreseen(time).is_some_and(|used| (1..=8).contains(&eighths(used)));
        let dots = String::from_iter(
            future.iter().map(|(time, _)| if is_here(*time) { '·' } else { ' ' }),
        );
        let (level, dots) = ((row + 1) * 100 / ROWS, dots.trim_end());
        let bars = if dots.is_empty() { bars.trim_end() } else { &bars };
        writeln!(f, "{DIM}{level:>3}% │{DIM:#}{ACCENT}{bars}{ACCENT:#}{DIM}{dots}{DIM:#}")?;
    }
    let [start, end] =
        [period.curve.span.start, period.curve.span.end].map(|time| moment(time, now));
    writeln!(
        f,
        "{DIM}      {start}{end:>width$}{DIM:#}",
        width = Curve::STEPS.saturating_sub(start.len())
    )
}
