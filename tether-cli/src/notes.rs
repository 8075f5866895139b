//! `tether notes`: the store of what Claude Code has added to conversations.

use std::fmt;

use serde::Serialize;
use tether_claude::import::notes::{self, Size};
use tether_core::Result;
use tether_frontend::advice::Advice;
use tether_frontend::options::Access;
use tether_frontend::report::{Report, Sink};

use crate::console::Format;

const EXAMPLES: &str = "\
Examples:
  tether notes          How much is stored, and where
  tether notes clear    Remove it all, with the email addresses in it";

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
    /// Remove all notes; a conversation that is resumed then loses its cache and earlier thinking
    Clear,
}

#[derive(Serialize)]
struct Cleared {
    removed: Size,
}

impl Report for Cleared {}

impl fmt::Display for Cleared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Removed {}", self.removed)
    }
}

pub(crate) fn run(Args { command, format, access }: Args, advice: Advice) -> Result<()> {
    let home = access.roster().claude().config().home_dir()?;
    match command {
        None => format.with(advice).print(&notes::size(&home)),
        Some(Command::Clear) => {
            format.with(advice).print(&Cleared { removed: notes::clear(&home)? })
        }
    }
}
