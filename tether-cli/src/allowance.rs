//! `tether allowance`: what the overage guard knows.

use tether_core::Result;

use crate::console::Format;
use crate::options::Access;

const EXAMPLES: &str = "\
Examples:
  tether allowance                          Every account, as of its last reply
  tether allowance --account work --json    One account, as data";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    access: Access,
}

pub(crate) async fn run(Args { format, access }: Args) -> Result<()> {
    format.print(&access.roster().allowances(access.account.as_deref()).await?)
}
