//! `tether cli`: tether's own install of Claude Code.

use tether_core::Result;
use tether_frontend::advice::Advice;
use tether_frontend::install::{InstallAction, act};
use tether_frontend::options::Installation;
use tether_frontend::terminal::interruptible;

use crate::console::{Console, Format};

const EXAMPLES: &str = "\
Examples:
  tether cli install          Install the newest tested Claude Code
  tether cli install --sdk    Install the Agent SDK
  tether cli rollback         Undo the last install";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<InstallAction>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    installation: Installation,
}

pub(crate) async fn run(Args { action, format, installation }: Args, advice: Advice) -> Result<()> {
    interruptible(act(action, &installation.config(), &Console::new(), &mut format.with(advice)))
        .await
}
