//! The results of a run, as Markdown, JSON and a chart.

mod chart;
mod markdown;
mod measure;
mod table;
mod targets;

use std::fs;
use std::path::Path;

use serde::Serialize;
use tether_testkit::tools;

pub(crate) use self::measure::Measure;
pub(crate) use self::table::Table;
use self::targets::Verdict;
use crate::measure::Scale;
use crate::{Result, system};

const FORMAT: u32 = 2;

/// The lines between which a page holds the results.
const MARKERS: [&str; 2] = ["<!-- scripts/bench writes from here -->", "<!-- to here -->"];

#[derive(Serialize)]
pub(crate) struct Report {
    format: u32,
    date: String,
    machine: String,
    claude_code: &'static str,
    build: &'static str,
    scale: Scale,
    targets: Vec<Verdict>,
    tables: Vec<Table>,
}

impl Report {
    pub(crate) fn new(scale: Scale) -> Self {
        Self {
            format: FORMAT,
            date: format!(
                "{:.10}",
                humantime::format_rfc3339(std::time::SystemTime::now()).to_string()
            ),
            machine: system::machine(),
            claude_code: tools::CEILING,
            build: if cfg!(debug_assertions) { "debug" } else { "release" },
            scale,
            targets: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// Adds the tables of one part, with the machine's load before and after it.
    pub(crate) fn add(&mut self, tables: Vec<Table>, load: [f64; 2]) {
        let filled = tables.into_iter().filter(|table| !table.rows.is_empty());
        self.tables.extend(filled.map(|table| table.at_load(load)));
        self.targets = targets::judge(&self.tables, self.scale);
    }

    pub(crate) fn write(&self, dir: &Path) -> Result {
        fs::create_dir_all(dir)?;
        let file = |extension| dir.join("benchmarks").with_extension(extension);
        let page = fs::read_to_string(file("md")).unwrap_or_default();
        fs::write(file("md"), splice(&page, &self.markdown()))?;
        fs::write(file("json"), serde_json::to_string_pretty(self)? + "\n")?;
        Ok(fs::write(file("svg"), chart::draw(self))?)
    }
}

/// `page` with `results` between its markers, or at its end if it has none.
fn splice(page: &str, results: &str) -> String {
    let [start, end] = MARKERS;
    let (before, rest) = page.split_once(start).unwrap_or((page, ""));
    let after = rest.split_once(end).map_or("\n", |(_, after)| after);
    format!("{before}{start}\n\n{results}\n{end}{after}")
}

#[cfg(test)]
mod tests {
    use super::splice;

    #[test]
    fn new_results_replace_the_old_and_keep_the_prose() {
        let page = |results| splice("Before.\n", results) + "After.\n";
        assert_eq!(splice(&page("old\n"), "new\n"), page("new\n"));
        assert!(page("new\n").starts_with("Before.\n"));
    }
}
