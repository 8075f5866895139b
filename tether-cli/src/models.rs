//! `tether models`: what the selected account can use.

use tether_claude::models;
use tether_core::{Accounts, Result};
use tether_frontend::advice::Advice;
use tether_frontend::options::Access;
use tether_frontend::report::Sink;
use tether_frontend::terminal::{interruptible, spinner};

use crate::console::Format;

const EXAMPLES: &str = "\
Examples:
  tether models                          What the selected account can use
  tether models --account work --json    Another account's, as data";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(Args { format, access }: Args, advice: Advice) -> Result<()> {
    let roster = access.roster();
    let models = interruptible(async {
        let _spinner = spinner("asking Claude Code");
        models::list(roster.claude(), &roster.select(None).await?.account).await
    });
    format.with(advice).print(&models.await?)
}
