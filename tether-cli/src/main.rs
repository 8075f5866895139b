//! The `tether` program. Each subcommand is a module with its `Args` and a `run`.

mod accounts;
mod agent;
mod allowance;
mod chat;
mod cli;
mod completions;
mod console;
mod demo;
mod doctor;
mod ledger;
mod models;
mod notes;
mod options;
mod pi;
mod remedy;
mod serve;
mod stdio;
mod terminal;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use tether_core::{Error, ErrorKind, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A host sends its whole history with each call, and reading that is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  tether demo                        See it work, with no login and no cost
  tether chat \"What is in src/?\"     Ask on your own Claude Code login
  tether stdio --max-parked 4        Serve a host in any language

Set TETHER_LOG=debug for a trace on standard error.";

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
    /// Serve one host over JSON lines on standard input and output
    Stdio(stdio::Args),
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
    Pi(pi::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Demo(args) => demo::run(args).await,
            Self::Chat(args) => chat::run(args).await,
            Self::Stdio(args) => stdio::run(args).await,
            Self::Ledger(args) => ledger::run(args).await,
            Self::Accounts(args) => accounts::run(args).await,
            Self::Allowance(args) => allowance::run(args).await,
            Self::Models(args) => models::run(args).await,
            Self::Notes(args) => notes::run(args),
            Self::Cli(args) => cli::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Pi(args) => pi::run(args).await,
            Self::Completions(args) => completions::run(args, Program::command()),
        }
    }
}

fn main() -> ExitCode {
    let matches = matches().unwrap_or_else(|error| pi::reworded(error).exit());
    let program = Program::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match start_tracing().and_then(|()| block_on(program.command.run())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind() == ErrorKind::Cancelled => INTERRUPTED.into(),
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

fn matches() -> Result<ArgMatches, clap::Error> {
    options::without_empty_variables(Program::command()).try_get_matches()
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

#[test]
fn every_subcommand_has_examples_of_itself() {
    for command in Program::command().get_subcommands() {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(examples.contains(&format!("tether {}", command.get_name())), "{command}");
    }
}

#[test]
fn the_manual_lists_every_command_option_and_choice() {
    let (program, manual) = (Program::command(), include_str!("../../docs/cli.md"));
    let row = |start: String| {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{start}")));
        row.unwrap_or_else(|| panic!("docs/cli.md has no row for {start}"))
    };
    program.get_subcommands().for_each(|command| _ = row(format!("tether {}", command.get_name())));
    let options: Vec<_> = program.find_subcommand("stdio").unwrap().get_arguments().collect();
    options.iter().for_each(|option| _ = row(format!("--{}", option.get_long().unwrap())));
    // Those that are shared have a variable.
    let options: Vec<_> = options.into_iter().filter(|option| option.get_env().is_some()).collect();
    for option in &options {
        let row = row(format!("--{}", option.get_long().unwrap()));
        assert!(row.contains(&format!("`{}`", option.get_env().unwrap().display())), "{row}");
        for choice in
            option.get_possible_values().iter().filter(|_| option.get_action().takes_values())
        {
            assert!(row.contains(&format!("`{}`", choice.get_name())), "{row} lacks {choice:?}");
        }
    }
    let table =
        manual.split("## Options").nth(1).and_then(|rest| rest.split("\n## ").next()).unwrap();
    assert_eq!(table.lines().filter(|line| line.starts_with("| `--")).count(), options.len());
}
