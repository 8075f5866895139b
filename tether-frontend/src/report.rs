//! What the commands print, and which remedies each report calls for.

use std::fmt::Display;

use serde::Serialize;
use tether_claude::accounts::{Added, Allowances, Overview, Removed, Status, Statuses};
use tether_claude::doctor::{self, CacheReport};
use tether_claude::import::notes::Size;
use tether_claude::install::CliStatus;
use tether_claude::models::Models;
use tether_core::{Error, ErrorKind, Remedy, Result};

use crate::advice::Advice;
use crate::terminal::is_obeyed;

/// What a command prints, as JSON or as text.
pub trait Report: Serialize + Display {
    /// What the user can do about it.
    fn remedies(&self) -> Vec<Remedy> {
        Vec::new()
    }
}

impl Report for Models {}
impl Report for Overview {}
impl Report for Removed {}
impl Report for Size {}

impl Report for Added {
    fn remedies(&self) -> Vec<Remedy> {
        vec![Remedy::log_in(&*self.name)]
    }
}

impl Report for Status {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter(self.login.is_none().then(|| Remedy::log_in(&*self.name)))
    }
}

impl Report for Statuses {
    fn remedies(&self) -> Vec<Remedy> {
        self.accounts.iter().flat_map(Status::remedies).collect()
    }
}

impl Report for Allowances {
    fn remedies(&self) -> Vec<Remedy> {
        let is_latched = self.accounts.iter().any(|account| !account.latches().is_empty());
        Vec::from_iter(is_latched.then_some(Remedy::AllowOverage))
    }
}

impl Report for CliStatus {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter(self.remedy.clone())
    }
}

impl Report for CacheReport {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter((!self.cache_kept).then_some(Remedy::InstallCli))
    }
}

impl Report for doctor::Report {
    fn remedies(&self) -> Vec<Remedy> {
        let mut remedies: Vec<_> = self.checks.iter().filter_map(|it| it.remedy.clone()).collect();
        remedies.dedup();
        remedies
    }
}

/// Where the report of a command goes.
pub trait Sink {
    /// Takes one report.
    fn print(&mut self, report: &impl Report) -> Result<()>;
}

/// Gathers the text of reports, for Pi to show.
impl Sink for String {
    fn print(&mut self, report: &impl Report) -> Result<()> {
        let gap = if self.is_empty() { "" } else { "\n\n" };
        *self += &format!("{gap}{}", Advice::Pi.add_to(report, &report.remedies()));
        Ok(())
    }
}

/// JSON escapes only some of the characters that a terminal obeys, so this escapes the rest.
pub fn as_json(value: &impl serde::Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(value)
        .map_err(|error| Error::io("write JSON", error.into()))?;
    Ok(json.chars().fold(String::new(), |mut json, c| {
        if c != '\n' && is_obeyed(c) {
            json += &format!("\\u{:04x}", u32::from(c))
        } else {
            json.push(c)
        }
        json
    }))
}

/// The outcome of a command whose report has said what is wrong.
pub fn passed(is_healthy: bool) -> Result<()> {
    let failed = || Error::new(ErrorKind::Config, "a check has failed; the report has its remedy");
    is_healthy.then_some(()).ok_or_else(failed)
}
