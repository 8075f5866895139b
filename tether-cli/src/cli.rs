//! `tether cli`: tether's own install of Claude Code.

mod qualify;

use clap::Subcommand;
use tether_claude::Version;
use tether_claude::install::{self, OwnCli};
use tether_core::Result;

pub(crate) use self::qualify::qualify;
use crate::console::{Console, Format};
use crate::options::Installation;
use crate::terminal::interruptible;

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
    },
    /// Return to the version that the last install replaced
    Rollback,
}

pub(crate) async fn run(Args { action, format, installation }: Args) -> Result<()> {
    let own = OwnCli::new(installation.config());
    let status = interruptible(async {
        match action.unwrap_or(Action::Status) {
            Action::Status => own.status().await,
            Action::Install { version } => own.install(version, qualify, &Console::new()).await,
            Action::Rollback => own.rollback().await,
        }
    });
    format.print(&status.await?)
}
