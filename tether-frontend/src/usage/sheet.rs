//! The report as CSV, with one line for the calls of each group and one for its probes.

use serde::Serialize;
use tether_core::{Error, Result};
use tether_ledger::usage::{Spent, UsageReport};

use crate::layout::name;

const HEADER: [&str; 12] = [
    "period",
    "name",
    "project",
    "kind",
    "requests",
    "input",
    "cache_read",
    "cache_write_5m",
    "cache_write_1h",
    "output",
    "cache_share",
    "cost_usd",
];

pub(super) fn write(report: &UsageReport) -> Result<String> {
    let mut sheet = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    add(&mut sheet, HEADER)?;
    for period in &report.periods {
        for group in period.breakdown.groups() {
            let kinds = [("calls", group.calls), ("probes", group.probes)];
            for (kind, Spent { requests, tokens, cost, .. }) in
                kinds.into_iter().filter(|(_, it)| !it.is_empty())
            {
                let names = (
                    period.name,
                    as_text(&group.name),
                    group.project.as_deref().map(as_text),
                    kind,
                );
                let counts = [
                    requests,
                    tokens.input,
                    tokens.cache_read,
                    tokens.cache_write_5m,
                    tokens.cache_write_1h,
                    tokens.output,
                ];
                add(
                    &mut sheet,
                    (
                        names,
                        counts,
                        tokens.cache_share().map(|it| format!("{it:.4}")),
                        format!("{cost:.6}"),
                    ),
                )?;
            }
        }
    }
    let bytes = sheet.into_inner().map_err(|error| Error::io("write CSV", error.into_error()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn add(sheet: &mut csv::Writer<Vec<u8>>, line: impl Serialize) -> Result<()> {
    sheet.serialize(line).map_err(|error| Error::io("write CSV", error.into()))
}

/// A spreadsheet would take some names for a formula or a number, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let text = name(text);
    let is_read =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.trim().parse::<f64>().is_ok();
    if is_read { format!("'{text}") } else { text }
}
