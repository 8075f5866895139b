//! The main measures as bars, in panels that each have a scale of their own, from zero.

use super::measure::figure;
use super::table::Cell;
use super::{Measure, Report, Table};

const PANELS: [(Measure, &str); 8] = [
    (Measure::Turn, "Warm turn, ms"),
    (Measure::Handoff, "Handoff of a tool result, ms"),
    (Measure::Import(1000), "Import of 1,000 messages, ms"),
    (Measure::Cold, "Cold start, ms"),
    (Measure::AfterPrewarm, "First turn after a prewarm, ms"),
    (Measure::AfterCancel, "Turn straight after a cancel, ms"),
    (Measure::FollowUp, "Follow-up in Pi, ms"),
    (Measure::Recached, "Tokens re-cached in the agent run (modelled)"),
];

const MARGIN: f64 = 20.0;
const PANEL: f64 = 430.0;
const LABEL: f64 = 135.0;
const LONGEST_BAR: f64 = 215.0;
const LINE: f64 = 20.0;

const INK: &str = "#1f2328";
const MUTED: &str = "#656d76";
const OURS: &str = "#1f6feb";
const OTHERS: &str = "#afb8c1";

pub(super) fn draw(report: &Report) -> String {
    let find = |(row, title)| {
        Some((report.tables.iter().find(|table| table.rows.contains_key(&row))?, row, title))
    };
    let panels: Vec<_> = PANELS.into_iter().filter_map(find).collect();
    let caption = "From the call to its request at the stand-in. Shorter is better. \
                   Bars are medians, and lines span the middle half.";
    let (mut body, mut top) = (text(MARGIN, 26.0, MUTED, "", caption), 60.0);
    for pair in panels.chunks(2) {
        for (column, (table, row, title)) in (0..).zip(pair) {
            let left = MARGIN + f64::from(column) * PANEL;
            let panel = panel(table, *row, title);
            body += &format!("<g transform=\"translate({left} {top})\">\n{panel}</g>\n");
        }
        let lines = pair.iter().map(|(table, row, _)| table.rows[row].len()).max();
        top += (lines.unwrap_or_default() + 2) as f64 * LINE;
    }
    let (width, height) = (2.0 * (MARGIN + PANEL), top - LINE);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <title>tether beside the bare CLI and its peers</title>\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

fn panel(table: &Table, row: Measure, title: &str) -> String {
    let cells = &table.rows[&row];
    let most =
        cells.values().filter_map(Cell::quartiles).map(|[.., upper]| upper).fold(1.0, f64::max);
    let x = |value: f64| LABEL + (value / most * LONGEST_BAR).round();
    let mut svg = text(0.0, 0.0, INK, " font-weight=\"bold\" font-size=\"13\"", title);
    let named = table.contenders.iter().filter_map(|name| Some((*name, cells.get(name)?)));
    for (line, (name, cell)) in (1..).zip(named) {
        let y = f64::from(line) * LINE;
        svg += &text(LABEL - 8.0, y, INK, " text-anchor=\"end\"", name);
        if let Cell::Cannot(reason) = cell {
            svg += &text(LABEL, y, MUTED, " font-style=\"italic\"", reason);
        }
        let Some([lower, median, upper]) = cell.quartiles() else { continue };
        let fill = if name.starts_with("tether") { OURS } else { OTHERS };
        let (width, bar, middle) = ((x(median) - LABEL).max(1.0), y - 11.0, y - 4.0);
        let (from, to) = (x(lower), x(upper));
        svg += &format!(
            "<rect x=\"{LABEL}\" y=\"{bar}\" width=\"{width}\" height=\"14\" fill=\"{fill}\"/>\n\
             <path d=\"M{from} {middle}H{to}\" stroke=\"{INK}\"/>\n"
        );
        svg += &text(to + 6.0, y, INK, "", &figure(median));
    }
    svg
}

fn text(x: f64, y: f64, fill: &str, style: &str, words: &str) -> String {
    format!("<text x=\"{x}\" y=\"{y}\" fill=\"{fill}\"{style}>{words}</text>\n")
}
