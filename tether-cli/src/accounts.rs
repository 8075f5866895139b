//! `tether accounts`: the user's logins.

use tether_core::Result;
use tether_frontend::accounts::{AccountAction, act};
use tether_frontend::advice::Advice;
use tether_frontend::options::Access;
use tether_frontend::terminal::interruptible;

use crate::console::{Console, Format};

const EXAMPLES: &str = "\
Examples:
  tether accounts add work --email ada@example.com
  tether accounts login work
  tether accounts switch work

`default` is the login that Claude Code already has.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<AccountAction>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(Args { action, format, access }: Args, advice: Advice) -> Result<()> {
    let action = action.unwrap_or(AccountAction::List);
    interruptible(act(action, &access.roster(), &Console::new(), &mut format.with(advice))).await
}
