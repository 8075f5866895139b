//! Tables, figures and times, as people read them.

use std::fmt;
use std::time::SystemTime;

use comfy_table::CellAlignment::{Left, Right};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::HumanCount;
use jiff::{Timestamp, Zoned};
use tether_core::{Allowance, Notice};
use tether_ledger::Summary;
use tether_ledger::row::Tokens;

use crate::terminal::{DIM, WARNING};

/// Writes `rows`, of which the first is the header. The columns with these indices hold `words`, and the
/// others figures.
pub fn table(
    f: &mut fmt::Formatter<'_>,
    rows: impl IntoIterator<Item = impl Into<comfy_table::Row>>,
    words: &[usize],
) -> fmt::Result {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        let alignment = if words.contains(&column.index) { Left } else { Right };
        column
            .set_padding((if column.index == 0 { 0 } else { 2 }, 0))
            .set_cell_alignment(alignment);
    }
    table.lines().enumerate().try_for_each(|(number, line)| {
        let style = if number == 0 { DIM } else { anstyle::Style::new() };
        writeln!(f, "{style}{}{style:#}", line.trim_end())
    })
}

/// A line for each kind of row that could not be counted.
pub fn caveats(f: &mut fmt::Formatter<'_>, summary: &Summary) -> fmt::Result {
    let Summary { dropped_rows, unknown_rows, torn_lines, .. } = *summary;
    let caveats = [
        ("rows that could not be written", dropped_rows),
        ("rows from a later tether", unknown_rows),
        ("lines that are not a whole JSON row in UTF-8", torn_lines),
    ];
    caveats.into_iter().filter(|(_, count)| *count > 0).try_for_each(|(what, count)| {
        writeln!(f, "{WARNING}Not counted, {what}: {}{WARNING:#}", HumanCount(count))
    })
}

/// The share that was read from the cache. It is rounded down, so that 100% means all.
pub fn share(tokens: Tokens) -> String {
    let percent = |share: f64| format!("{:.1}%", (share * 1000.0).floor() / 10.0);
    tokens.cache_share().map_or("-".to_owned(), percent)
}

/// A name from a row, on one line and with nothing that a terminal would obey.
pub fn name(text: &str) -> String {
    crate::terminal::Inert(&text.replace('\n', "\\n").replace('\t', "\\t")).to_string()
}

/// As short as is clear beside `now`.
pub fn moment(time: Timestamp, now: &Zoned) -> String {
    let local = time.to_zoned(now.time_zone().clone());
    let format = match (local.date() - now.date()).get_days().abs() {
        0 => "%H:%M",
        ..7 => "%a %-d %b %H:%M",
        _ => "%Y-%m-%d %H:%M",
    };
    local.strftime(format).to_string()
}

/// Such as `950`, `84.0k` or `1.2M`.
pub fn count(tokens: u64) -> String {
    match tokens {
        ..1000 => tokens.to_string(),
        1000..999_950 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}

/// To the cent. What is less than that does not show as nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<$0.01".into() } else { format!("${amount:.2}") }
}

/// How much of each window is used, such as `5h 61%`. A window that has reset is left out.
pub fn windows(allowance: &Allowance, now: SystemTime) -> impl Iterator<Item = String> {
    let current = allowance.all_windows().filter(move |it| it.resets_at.is_none_or(|at| at > now));
    current.filter_map(|it| Some(format!("{} {:.0}%", window(&it.name), it.utilization? * 100.0)))
}

/// A window's short name, such as `7d opus`.
pub fn window(name: &str) -> String {
    name.replace("five_hour", "5h").replace("seven_day", "7d").replace('_', " ")
}

/// A notice's message, with the local time at which its wait ends.
pub fn notice(notice: &Notice) -> String {
    let until = notice.until.map(|time| format!(" That is at {}.", local(time)));
    format!("{notice}{}", until.unwrap_or_default())
}

/// [`moment`], beside the present and in the local zone.
pub fn local(time: SystemTime) -> String {
    moment(Timestamp::try_from(time).unwrap_or_default(), &Zoned::now())
}
