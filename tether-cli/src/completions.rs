//! `tether completions`.

use std::io::{self, Write};

use clap_complete::Shell;
use tether_core::Result;

const EXAMPLES: &str = "\
Examples:
  source <(tether completions bash)
  tether completions fish > ~/.config/fish/completions/tether.fish";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub(crate) fn run(args: Args, mut program: clap::Command) -> Result<()> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "tether", &mut script);
    tether_frontend::terminal::written(io::stdout().write_all(&script))
}
