//! What the commands print, and which remedies each report calls for.

use std::fmt::Display;

use serde::Serialize;
use tether_claude::accounts::{Added, Allowances, Overview, Removed, Status, Statuses};
use tether_claude::doctor::{self, CacheReport};
use tether_claude::import::notes::Size;
use tether_claude::install::CliStatus;
use tether_claude::models::Models;
use tether_core::Remedy;

/// What a command prints, as JSON or as text.
pub(crate) trait Report: Serialize + Display {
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
