//! Aligned columns, for the text of reports.

use std::fmt;

use comfy_table::Table;
use comfy_table::presets::NOTHING;

/// What a cell shows for a value that nobody has reported.
pub(crate) const UNKNOWN: &str = "-";

/// Writes one line per row, with no line break after the last.
pub(crate) fn write<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    f.write_str(&table.trim_fmt())
}

pub(crate) fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

pub(crate) fn percent(share: Option<f64>) -> String {
    cell(share.map(|share| format!("{:.0}%", share * 100.0)))
}
