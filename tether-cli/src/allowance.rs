//! `tether allowance`: what the overage guard knows.

use tether_core::Result;
use tether_frontend::advice::Advice;
use tether_frontend::options::Access;
use tether_frontend::report::Sink;

use crate::console::Format;

const EXAMPLES: &str = "\
Examples:
  tether allowance                          Every account, as of its last reply
  tether allowance --account work --json    One account, as data
  tether allowance reset                    Lift the latch; the plan has room again";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    access: Access,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Forget the selected account's last report and latches; its next reply may be billed to credits
    Reset,
}

pub(crate) async fn run(Args { command, format, access }: Args, advice: Advice) -> Result<()> {
    let (roster, account) = (access.roster(), access.account.as_deref());
    format.with(advice).print(&match command {
        None => roster.allowances(account).await?,
        Some(Command::Reset) => roster.reset_allowance(account).await?,
    })
}
