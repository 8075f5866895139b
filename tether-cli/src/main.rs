//! The `tether` program. Each subcommand is a module with its `Args` and a `run`.

mod accounts;
mod agent;
mod allowance;
mod batch;
mod chat;
mod cli;
mod completions;
mod console;
mod demo;
mod doctor;
mod ledger;
mod models;
mod notes;
mod run;
mod stdio;
mod usage;

use std::iter::successors;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tether_core::{Error, ErrorKind, Result};
use tether_frontend::advice::{Advice, Shell};
use tether_frontend::options;
use tether_frontend::terminal::{self, terminable};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const EXAMPLES: &str = "\
Examples:
  tether demo                        See it work, with no login and no cost
  tether chat \"What is in src/?\"     Ask on your own Claude Code login
  tether run -- python agent.py      Put a program on that login
  tether stdio --max-parked 4        Serve a host in any language

Set TETHER_LOG=debug for a trace on standard error.";

/// A host sends its whole history with each call, and reading that is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The shell's code for a program that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// Use the official Claude Code CLI as the model of your own agent.
#[derive(Debug, Parser)]
#[command(name = "tether", version, after_help = EXAMPLES, max_term_width = 100)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch an agent run on the real Claude Code, with no login and no cost
    Demo(demo::Args),
    /// Talk to a small agent that can read the working directory
    Chat(chat::Args),
    /// Run a Python, Node or Bun program, with its calls to Anthropic's API on your login
    Run(run::Args),
    /// Send the items of a JSONL file, and wait out any usage limit
    Batch(batch::Args),
    /// Serve one host over JSON lines on standard input and output
    Stdio(stdio::Args),
    /// Show where your plan has gone, and when it runs out
    Usage(usage::Args),
    /// Show requests, cache share and what imports have cost
    Ledger(ledger::Args),
    /// Manage your logins
    Accounts(accounts::Args),
    /// Show how much of each account's plan is used
    Allowance(allowance::Args),
    /// List the models, with their effort levels and limits
    Models(models::Args),
    /// Show the size of the notes store, or clear it
    Notes(notes::Args),
    /// Install Claude Code for tether, or roll that back
    Cli(cli::Args),
    /// Check the installation, the login and who pays
    Doctor(doctor::Args),
    /// Make Claude Code a provider of the Pi coding agent
    Pi(tether_pi::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    /// `matches` are those of this subcommand.
    fn run(self, matches: &ArgMatches, advice: Advice) -> Result<ExitCode> {
        match self {
            Self::Run(args) => return run::run(args, matches),
            Self::Batch(args) => block_on(batch::run(args, advice)),
            Self::Demo(args) => block_on(demo::run(args, advice)),
            Self::Chat(args) => block_on(terminable(chat::run(args, advice))),
            Self::Stdio(args) => block_on(stdio::run(args, advice)),
            Self::Usage(args) => block_on(usage::run(args)),
            Self::Ledger(args) => block_on(ledger::run(args)),
            Self::Accounts(args) => block_on(terminable(accounts::run(args, advice))),
            Self::Allowance(args) => block_on(allowance::run(args, advice)),
            Self::Models(args) => block_on(terminable(models::run(args, advice))),
            Self::Notes(args) => notes::run(args, advice),
            Self::Cli(args) => block_on(terminable(cli::run(args, advice))),
            Self::Doctor(args) => block_on(terminable(doctor::run(args, advice))),
            Self::Pi(args) => block_on(tether_pi::run(args, advice)),
            Self::Completions(args) => completions::run(args, Program::command()),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    let matches = options::without_empty_variables(Program::command()).try_get_matches();
    let matches = matches.unwrap_or_else(|error| tether_pi::reworded(error).exit());
    let program = Program::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let advice = Advice::Flags(shell(&matches));
    let own_matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    match start_tracing().and_then(|()| program.command.run(own_matches, advice.clone())) {
        Ok(code) => code,
        Err(error) if error.kind() == ErrorKind::Cancelled => INTERRUPTED.into(),
        Err(error) => {
            terminal::report(&advice.explain(&error));
            ExitCode::FAILURE
        }
    }
}

fn shell(matches: &ArgMatches) -> Shell {
    let mut levels = successors(Some(matches), |level| Some(level.subcommand()?.1));
    let home = levels.find_map(|level| level.try_get_one::<PathBuf>("home").ok()?);
    let program = std::env::current_exe().unwrap_or_default();
    Shell {
        needs_npx: program.iter().any(|part| part == "node_modules"),
        home: home.and_then(|home| path::absolute(home).ok()),
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    // The work is light, and waking another thread for each event would cost more than all of it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::io("start the runtime", error))?;
    let outcome = runtime.block_on(work);
    // A blocked read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    outcome
}

fn start_tracing() -> Result<()> {
    let Some(filter) = std::env::var_os("TETHER_LOG").filter(|filter| !filter.is_empty()) else {
        return Ok(());
    };
    let filter = filter.to_string_lossy();
    // Any bare word would parse as a target, and so hide a misspelt level.
    let is_whole = |part: &str| part.contains('=') || part.parse::<tracing::Level>().is_ok();
    let targets = filter.parse::<Targets>().ok();
    let targets = targets.filter(|_| filter == "off" || filter.split(',').all(is_whole));
    let targets = targets.ok_or_else(|| {
        let message = format!("TETHER_LOG is {filter:?}; use `debug`, or `warn,tether_core=trace`");
        Error::new(ErrorKind::Config, message)
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(targets).init();
    Ok(())
}

#[cfg(test)]
mod tests;
