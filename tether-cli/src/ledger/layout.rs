//! What the reports on the ledger share.

use std::fmt;

use comfy_table::CellAlignment::{Left, Right};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::HumanCount;
use tether_ledger::Summary;
use tether_ledger::row::Tokens;

use crate::terminal::{DIM, WARNING};

/// Writes `rows`, of which the first is the header. The columns with these indices hold `words`, and the
/// others figures.
pub(crate) fn table(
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

pub(crate) fn caveats(f: &mut fmt::Formatter<'_>, summary: &Summary) -> fmt::Result {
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
pub(crate) fn share(tokens: Tokens) -> String {
    let percent = |share: f64| format!("{:.1}%", (share * 1000.0).floor() / 10.0);
    tokens.cache_share().map_or("-".to_owned(), percent)
}

/// A name from a row, on one line and with nothing that a terminal would obey.
pub(crate) fn name(text: &str) -> String {
    crate::terminal::Inert(&text.replace('\n', "\\n").replace('\t', "\\t")).to_string()
}
