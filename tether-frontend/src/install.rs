//! What a user can do to tether's own install of Claude Code.

mod qualify;

use std::fmt;
use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use tether_backend_sdk::SDK_VERSION;
use tether_claude::install::{self, OwnCli};
use tether_claude::{Config, Dialog, Version};
use tether_core::{Remedy, Result};

pub use self::qualify::qualify;
use crate::report::{Report, Sink};
use crate::terminal;

/// A subcommand of `tether cli`, and of `/claude-cli` in Pi.
#[derive(Debug, Subcommand)]
pub enum InstallAction {
    /// Show which Claude Code runs, and which ones tether has installed
    Status,
    /// Download a version with npm, try it out at no cost, and only then use it
    Install {
        /// An exact version [default: the newest that tether was tested with]
        #[arg(value_parser = install::parse_version)]
        version: Option<Version>,

        /// Install the Agent SDK instead, for `--backend sdk`
        #[arg(long, conflicts_with = "version")]
        sdk: bool,
    },
    /// Return to the version that the last install replaced
    Rollback,
}

/// Carries out `action`, or else shows the status, and prints its report.
pub async fn act(
    action: Option<InstallAction>,
    config: &Config,
    dialog: &dyn Dialog,
    out: &mut impl Sink,
) -> Result<()> {
    let own = OwnCli::new(config.clone());
    match action.unwrap_or(InstallAction::Status) {
        InstallAction::Status => out.print(&own.status().await?),
        InstallAction::Install { sdk: true, .. } => out.print(&install_sdk(config).await?),
        InstallAction::Install { version, .. } => {
            out.print(&own.install(version, qualify, dialog).await?)
        }
        InstallAction::Rollback => out.print(&own.rollback().await?),
    }
}

async fn install_sdk(config: &Config) -> Result<InstalledSdk> {
    let _spinner = terminal::spinner("downloading the Agent SDK with npm");
    let path = tether_backend_sdk::install(config).await?;
    Ok(InstalledSdk { version: SDK_VERSION.to_string(), path })
}

#[derive(Serialize)]
struct InstalledSdk {
    version: String,
    path: PathBuf,
}

impl Report for InstalledSdk {
    fn remedies(&self) -> Vec<Remedy> {
        vec![Remedy::UseSdk]
    }
}

impl fmt::Display for InstalledSdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, path) = (&self.version, self.path.display());
        write!(f, "The Agent SDK {version} is in {path}.")
    }
}
