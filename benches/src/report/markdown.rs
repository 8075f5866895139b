//! The results as tables of text.

use super::measure::{figure, grouped};
use super::table::Cell;
use super::{Measure, Report, Table};

impl Report {
    pub(crate) fn markdown(&self) -> String {
        let Self { date, machine, claude_code, build, scale, .. } = self;
        let mut text = format!(
            "Measured on {date}: {machine}, Claude Code {claude_code}, a {build} build. The pause \
             before a timed call is {} ms,\nand {} ms after a prewarm. The long history \
             has {} messages.\n\n### Targets\n\n",
            scale.pause_ms,
            grouped(scale.typing_ms),
            grouped(scale.long_history as u64),
        );
        let verdicts = self.targets.iter().map(|verdict| {
            let show = |measured: Option<f64>| match measured {
                Some(measured) if measured <= verdict.at_most => figure(measured),
                Some(measured) => format!("**{}, missed**", figure(measured)),
                None => "–".into(),
            };
            vec![
                verdict.target.clone(),
                verdict.at_most.to_string(),
                show(verdict.print),
                show(verdict.sdk),
            ]
        });
        text += &grid(["Target", "At most", "print", "sdk"].map(String::from).into(), verdicts);
        self.tables.iter().fold(text, |text, table| text + "\n" + &section(table))
    }
}

fn section(table: &Table) -> String {
    let Table { title, unit, load: [before, after], .. } = table;
    let unit = if unit.is_empty() { String::new() } else { format!(", in {unit}") };
    let base = table.base.map(|base| format!("Ratios are to \"{base}\". ")).unwrap_or_default();
    let heading = format!("### {title}{unit}\n\n{base}Load: {before} before, {after} after.\n\n");

    let measures: Vec<_> = table.rows.keys().map(|row| (row.to_string(), *row)).collect();
    let line = |label: &str, cells: Vec<String>| [vec![label.to_owned()], cells].concat();
    let names = table.contenders.iter();
    // Whichever are more go down the page.
    let body = if measures.len() > names.len() && (names.len() <= 2 || measures.len() > 10) {
        let cells = |row| names.clone().map(|name| cell(table, row, name)).collect();
        let head = line("", names.clone().map(ToString::to_string).collect());
        grid(head, measures.iter().map(|(label, row)| line(label, cells(*row))))
    } else {
        let cells = |name| measures.iter().map(|(_, row)| cell(table, *row, name)).collect();
        let head = line("", measures.iter().map(|(label, _)| label.clone()).collect());
        grid(head, names.map(|name| line(name, cells(name))))
    };
    heading + &body
}

/// The median, half the distance between the quartiles, and the ratio.
fn cell(table: &Table, row: Measure, contender: &str) -> String {
    let cell = table.rows[&row].get(contender);
    if let Some(Cell::Cannot(reason)) = cell {
        return format!("*{reason}*");
    }
    let Some([lower, median, upper]) = cell.and_then(Cell::quartiles) else { return "–".into() };
    let mut text = figure(median);
    if upper > lower {
        text += &format!(" ±{:.0}%", 50.0 * (upper - lower) / median);
    }
    if let Some(ratio) = table.ratio(row, contender) {
        text += &format!(" ({ratio:.2}×)");
    }
    text
}

fn grid(head: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rule = format!("|---{}|\n", "|--:".repeat(head.len() - 1));
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    line(head) + &rule + &rows.map(line).collect::<String>()
}
