//! Aligned columns, for the text of reports.

use std::fmt;

/// What a cell shows for a value that nobody has reported.
pub(crate) const UNKNOWN: &str = "-";

/// Writes one line per row, with no line break after the last.
pub(crate) fn write<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    f.write_str(&rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}

pub(crate) fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

pub(crate) fn percent(share: Option<f64>) -> String {
    cell(share.map(|share| format!("{:.0}%", share * 100.0)))
}
