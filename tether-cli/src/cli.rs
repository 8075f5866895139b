//! `tether cli`: tether's own install of Claude Code.

mod qualify;

use std::fmt;
use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use tether_backend_sdk::SDK_VERSION;
use tether_claude::Version;
use tether_claude::install::{self, OwnCli};
use tether_core::Result;

pub(crate) use self::qualify::qualify;
use crate::console::{Console, Format};
use crate::options::Installation;
use crate::terminal::{self, interruptible};

#[derive(Debug, clap::Args)]
#[command(mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Debug, Subcommand)]
enum Action {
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

pub(crate) async fn run(Args { action, format, installation }: Args) -> Result<()> {
    if let Some(Action::Install { sdk: true, .. }) = action {
        return format.print(&interruptible(install_sdk(&installation)).await?);
    }
    let own = OwnCli::new(installation.config());
    let status = interruptible(async {
        match action.unwrap_or(Action::Status) {
            Action::Status => own.status().await,
            Action::Install { version, .. } => own.install(version, qualify, &Console::new()).await,
            Action::Rollback => own.rollback().await,
        }
    });
    format.print(&status.await?)
}

async fn install_sdk(installation: &Installation) -> Result<InstalledSdk> {
    let _spinner = terminal::spinner("downloading the Agent SDK with npm");
    let path = tether_backend_sdk::install(&installation.config()).await?;
    Ok(InstalledSdk { version: SDK_VERSION.to_string(), path })
}

#[derive(Serialize)]
struct InstalledSdk {
    version: String,
    path: PathBuf,
}

impl fmt::Display for InstalledSdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, path) = (&self.version, self.path.display());
        write!(f, "The Agent SDK {version} is in {path}. Use it with `--backend sdk`.")
    }
}
