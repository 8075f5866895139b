//! `tether usage`: where the plan has gone, and when it runs out.

use std::io::Write;
use std::path::PathBuf;

use tether_claude::Config;
use tether_claude::accounts::Roster;
use tether_core::Result;
use tether_frontend::options::set;
use tether_frontend::terminal;
use tether_frontend::usage::{UsageFlags, answer};

const EXAMPLES: &str = "\
Examples:
  tether usage                               The current five hours, and the week
  tether usage --by model --since yesterday
  tether usage --by day --since 30d --csv";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    flags: UsageFlags,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
}

pub(crate) async fn run(Args { flags, home }: Args) -> Result<()> {
    let roster = Roster::new(set(Config::new(), home, Config::home));
    let text = {
        let _spinner = terminal::spinner("reading the ledger");
        answer(flags, &roster, None).await?
    };
    terminal::written(anstream::stdout().write_all(text.as_bytes()))
}
