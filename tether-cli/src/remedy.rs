//! Remedies in this program's terms, and which of them each report calls for.

use std::fmt::Display;

use serde::Serialize;
use tether_claude::accounts::{Added, Allowances, Overview, Removed, Status, Statuses};
use tether_claude::doctor::{self, CacheReport};
use tether_claude::install::CliStatus;
use tether_claude::models::Models;
use tether_claude::notes::Size;
use tether_core::Remedy;

/// `text`, and after it how to carry out each of the `remedies` in a shell.
pub(crate) fn with_remedies<'a>(
    text: impl Display,
    remedies: impl IntoIterator<Item = &'a Remedy>,
) -> String {
    let lines = [text.to_string()].into_iter().chain(remedies.into_iter().filter_map(how));
    lines.collect::<Vec<_>>().join("\n")
}

fn how(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::AllowOverage => "To allow overage, pass `--allow-overage`. If the plan has room again, run `tether allowance reset`.".into(),
        Remedy::RaiseThreshold => "The threshold is `--stop-at-utilization`.".into(),
        Remedy::RaiseIdleTimeout => "To wait longer, pass `--idle-timeout TIME`.".into(),
        Remedy::LogIn { account } => format!("To log in, run `tether accounts login {account}`."),
        Remedy::AddAccount => "To add an account, run `tether accounts add NAME`.".into(),
        Remedy::PurgeAccount { account } => {
            format!("To purge it, run `tether accounts remove --revoke --purge {account}`.")
        }
        Remedy::InstallCli => {
            "Run `tether cli install`, or name a Claude Code with `--claude`.".into()
        }
        Remedy::NameCli => {
            "Correct `--claude` or TETHER_CLAUDE, or leave it out and run `tether cli install`."
                .into()
        }
        Remedy::InstallSdk => "To install the Agent SDK, run `tether cli install --sdk`.".into(),
        Remedy::NameSdk => "To name another folder, pass `--agent-sdk DIR`.".into(),
        Remedy::NameHome => "To name another folder, pass `--home DIR`.".into(),
        Remedy::PassEnv => "Each `--pass-env NAME` passes one variable on.".into(),
        Remedy::TrustWorkingDir => "To let tether accept, pass `--trust-working-dir`.".into(),
        Remedy::RunDoctor => "To check the installation, run `tether doctor`.".into(),
        _ => return None,
    })
}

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
