//! Claude Code as a model provider for the Pi coding agent. It has two halves:
//!
//! - The [`Extension`] is a file that Pi loads. It lets Pi's own Anthropic adapter build each request,
//!   carries that to a child process, and shows what comes back.
//! - That child is the `sidecar`. Its `provider` decides what each call becomes, and answers with
//!   `instruction`s. These are private to a release.

mod activity;
mod call;
mod catalog;
mod extension;
mod failure;
mod instruction;
mod provider;
mod questions;
mod recache;
mod schemas;
mod sidecar;
mod status;

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use clap::error::{ContextKind, ContextValue};
use tether_claude::doctor::{Check, Verdict};
use tether_core::{Error, Result};
use tether_frontend::advice::{Advice, variable};
use tether_frontend::options::Access;
use tether_frontend::terminal::{self, Inert, interruptible, terminable};

pub use self::extension::Extension;
pub use self::failure::Failure;
pub use self::sidecar::{facts, is_command};

const EXAMPLES: &str = "\
Examples:
  tether pi install
  pi --provider tether --model claude-sonnet-5-6

The TETHER_* variables that Pi runs with apply.";

/// The arguments of `tether pi`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Write the extension, bound to this program, into Pi's agent folder
    Install {
        #[command(flatten)]
        place: PiFolder,
        #[command(flatten)]
        access: Access,
    },
    /// Remove the extension
    Uninstall(PiFolder),
    /// Serve the extension, which starts this by itself
    #[command(hide = true)]
    Serve(Box<sidecar::Args>),
    /// Print the extension for the npm package
    #[command(hide = true)]
    Source,
}

/// Where Pi keeps its files.
#[derive(Debug, clap::Args)]
pub struct PiFolder {
    /// Pi's agent folder
    #[arg(long, env = "PI_CODING_AGENT_DIR", value_name = "DIR", default_value = "~/.pi/agent")]
    agent_dir: PathBuf,
}

impl PiFolder {
    /// Whether an installed extension can start its program. This blocks.
    pub fn examine(&self) -> Option<Check> {
        let extension = Extension::in_folder(&self.agent_dir).ok()?;
        let (program, path) = (extension.program().ok()??, extension.path().display());
        Some(match program.is_file() {
            true => Check::new("pi", Verdict::Ok, format!("{path} runs {}", program.display())),
            false => {
                let program = program.display();
                let fault =
                    format!("{path} runs {program}, which is gone; run `tether pi install` again");
                Check::new("pi", Verdict::Warning, fault)
            }
        })
    }
}

const NEXT_STEPS: &str = "\
Run `pi --provider tether --model claude-sonnet-5-6`, or choose with /model.
If Pi has an Anthropic key too, a bare `--model sonnet` now fits both providers: write
`tether/sonnet` or `anthropic/sonnet`.";

/// Runs `tether pi`. The program that calls this is the one that an installed extension starts.
pub async fn run(Args { action }: Args, advice: Advice) -> Result<()> {
    let text = match action {
        Action::Install { place, access } => {
            let installed = terminal::blocking(move || install(&place)).await?;
            match terminable(interruptible(access.roster().check())).await {
                Ok(()) => installed,
                Err(error) => {
                    let fault = advice.explain(&error);
                    format!("{installed}\n\nCalls will not work yet: {fault}")
                }
            }
        }
        Action::Uninstall(place) => terminal::blocking(move || uninstall(&place)).await?,
        Action::Serve(args) => return sidecar::run(*args).await,
        Action::Source => Extension::packaged_source(),
    };
    terminal::written(writeln!(anstream::stdout(), "{}", Inert(&text)))
}

/// Pi shows why its sidecar would not start, to a user who has set variables and no flags.
pub fn reworded(mut error: clap::Error) -> clap::Error {
    if !error.use_stderr() || !std::env::args_os().skip(1).take(2).eq(["pi", "serve"]) {
        return error;
    }
    // This is an option as the usage shows it, such as `--home <DIR>`.
    let usage = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    if let Some(flag) = usage.strip_prefix("--").and_then(|usage| usage.split(' ').next()) {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable(flag)));
    }
    let text = error.to_string();
    let fault = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    clap::Error::raw(error.kind(), format!("{fault}\n"))
}

fn install(place: &PiFolder) -> Result<String> {
    let extension = Extension::in_folder(&place.agent_dir)?;
    let program = std::env::current_exe().map_err(|error| Error::io("find this program", error))?;
    extension.install(&program)?;
    Ok(format!("Installed {}\n{NEXT_STEPS}", extension.path().display()))
}

fn uninstall(place: &PiFolder) -> Result<String> {
    let extension = Extension::in_folder(&place.agent_dir)?;
    let path = extension.path().display();
    Ok(match extension.uninstall()? {
        true => format!("Removed {path}"),
        false => format!("Nothing to remove: there is no {path}"),
    })
}
