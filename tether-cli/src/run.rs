//! `tether run`: any program, with its calls to Anthropic's API sent through tether.
//!
//! [`hooks`] are the files that Python, Node and Bun load as they start, and [`variables`] is the
//! environment that has them do so. Each hooked process starts a `tether stdio` of its own.

mod hooks;
mod supervise;
pub(crate) mod variables;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use clap::ArgMatches;
use serde_json::{Map, Value};
use tether_core::{Error, ErrorKind, Result};
use tether_frontend::options::Options;
use tether_frontend::terminal::{self, Inert, WARNING};

use self::variables::Changes;

const EXAMPLES: &str = "\
Examples:
  tether run -- python agent.py
  tether run --account work -- npx promptfoo eval
  tether run -- llm -m claude-sonnet-5.5 \"Name a knot\"

The program gets a placeholder key and an address that leads nowhere, so a client that escapes
tether fails, and bills no key.";

const NO_CALL: &str = "\
no call has come through tether. If the program was to make one, it may have
  - chosen another provider, or an address of its own for Anthropic's API;
  - used a client that is built neither on httpx or httpx2 in Python, nor on the global `fetch` in Node or Bun;
  - started Python with -E, -I or -S, or a child with a cleared environment.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A Python, Node or Bun program, or one that starts such programs, and its arguments
    #[arg(
        value_name = "COMMAND",
        trailing_var_arg = true,
        required_unless_present = "print_variables"
    )]
    command: Vec<OsString>,

    /// Print the changes to the environment as JSON, for the packages' `install`
    #[arg(long, hide = true, conflicts_with = "command")]
    print_variables: bool,

    #[command(flatten)]
    options: Options,
}

/// `matches` are those of this subcommand.
pub(crate) fn run(Args { command, options, .. }: Args, matches: &ArgMatches) -> Result<ExitCode> {
    options.processes.warming()?;
    let home = options.config()?.home_dir()?;
    let changes = variables::changes(matches, &hooks::write(&home)?)?;
    let Some((program, arguments)) = command.split_first() else {
        return print(changes).map(|()| ExitCode::SUCCESS);
    };

    let witness = tempfile::NamedTempFile::with_prefix("tether-run-")
        .map_err(|error| Error::io("make a temporary file", error))?;
    // On Windows this also finds a `.cmd`, as a shell would.
    let mut command = Command::new(if cfg!(windows) {
        which::which(program).map_or(program.clone(), Into::into)
    } else {
        program.clone()
    });
    command.args(arguments).env(variables::WITNESS, witness.path());
    for (name, value) in changes {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let status = match supervise::run(command) {
        Ok(status) => status,
        Err(error) => {
            terminal::report(&format!("cannot run {}: {error}", program.display()));
            // As a shell says it.
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    if status.code().is_some() && witness.as_file().metadata().is_ok_and(|file| file.len() == 0) {
        writeln!(anstream::stderr(), "{WARNING}tether:{WARNING:#} {}", Inert(NO_CALL)).ok();
    }
    drop(witness);
    supervise::exit_as(status)
}

fn print(changes: Changes) -> Result<()> {
    let text = |text: OsString| {
        text.into_string().map_err(|text| {
            Error::new(ErrorKind::Config, format!("{} is not UTF-8", text.display()))
        })
    };
    let entry =
        |(name, value): (String, Option<OsString>)| Ok((name, value.map(text).transpose()?.into()));
    let changes: Map<_, _> = changes.into_iter().map(entry).collect::<Result<_>>()?;
    terminal::written(writeln!(io::stdout(), "{}", Value::Object(changes)))
}
