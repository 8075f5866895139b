//! `tether pi`: the extension for the Pi coding agent, and the sidecar that it starts.

mod sidecar;

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use tether_core::{Error, Result};
use tether_pi::Extension;

use crate::terminal::{self, Inert};

const EXAMPLES: &str = "\
Examples:
  tether pi install
  pi --provider tether --model claude-sonnet-5-5

The TETHER_* variables that Pi runs with apply.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Write the extension, bound to this program, into Pi's agent folder
    Install(Place),
    /// Remove the extension
    Uninstall(Place),
    /// Serve the extension, which starts this by itself
    #[command(hide = true)]
    Serve(Box<sidecar::Args>),
}

#[derive(Debug, clap::Args)]
struct Place {
    /// Pi's agent folder
    #[arg(long, env = "PI_CODING_AGENT_DIR", value_name = "DIR", default_value = "~/.pi/agent")]
    agent_dir: PathBuf,
}

pub(crate) async fn run(Args { action }: Args) -> Result<()> {
    let text = match action {
        Action::Install(place) => terminal::blocking(move || install(&place)).await?,
        Action::Uninstall(place) => terminal::blocking(move || uninstall(&place)).await?,
        Action::Serve(args) => return sidecar::run(*args).await,
    };
    terminal::written(writeln!(anstream::stdout(), "{}", Inert(&text)))
}

fn install(place: &Place) -> Result<String> {
    let extension = Extension::in_folder(&place.agent_dir)?;
    let program = std::env::current_exe().map_err(|error| Error::io("find this program", error))?;
    extension.install(&program)?;
    Ok(format!(
        "Installed {}\nRun `pi --provider tether --model claude-sonnet-5-5`, or choose with /model.",
        extension.path().display()
    ))
}

fn uninstall(place: &Place) -> Result<String> {
    let extension = Extension::in_folder(&place.agent_dir)?;
    let path = extension.path().display();
    Ok(match extension.uninstall()? {
        true => format!("Removed {path}"),
        false => format!("Nothing to remove: there is no {path}"),
    })
}
