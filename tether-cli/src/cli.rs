//! `tether cli`: tether's own install of Claude Code.

mod qualify;

use std::fmt;
use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use tether_backend_sdk::SDK_VERSION;
use tether_claude::install::{self, OwnCli};
use tether_claude::{Config, Dialog, Version};
use tether_core::{Remedy, Result};

pub(crate) use self::qualify::qualify;
use crate::advice::Advice;
use crate::console::{Console, Format, Sink};
use crate::options::Installation;
use crate::report::Report;
use crate::terminal::{self, interruptible};

const EXAMPLES: &str = "\
Examples:
  tether cli install          Install the newest tested Claude Code
  tether cli install --sdk    Install the Agent SDK
  tether cli rollback         Undo the last install";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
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

pub(crate) async fn run(Args { action, format, installation }: Args, advice: Advice) -> Result<()> {
    interruptible(act(action, &installation.config(), &Console::new(), &mut format.with(advice)))
        .await
}

pub(crate) async fn act(
    action: Option<Action>,
    config: &Config,
    dialog: &dyn Dialog,
    out: &mut impl Sink,
) -> Result<()> {
    let own = OwnCli::new(config.clone());
    match action.unwrap_or(Action::Status) {
        Action::Status => out.print(&own.status().await?),
        Action::Install { sdk: true, .. } => out.print(&install_sdk(config).await?),
        Action::Install { version, .. } => out.print(&own.install(version, qualify, dialog).await?),
        Action::Rollback => out.print(&own.rollback().await?),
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
