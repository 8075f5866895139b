//! `tether run`: a Python, Node or Bun program, with its calls to Anthropic's API sent through tether.
//!
//! [`hooks`] are the files that Python, Node and Bun load as they start, and [`variables`] is the
//! environment that has them do so. Each hooked process starts a `tether stdio` of its own.

pub(crate) mod hooks;
mod program;
mod supervise;
mod variables;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::ArgMatches;
use tether_core::Result;
use tether_frontend::options::Options;
use tether_frontend::terminal::{self, Inert, WARNING};

use self::hooks::Hooks;
use self::program::Program;

const EXAMPLES: &str = "\
Examples:
  tether run -- python agent.py
  tether run --account work -- npx promptfoo eval
  tether run --openai -- python chat.py
  tether run -- llm -m claude-sonnet-5.5 \"Name a knot\"

The program gets a placeholder key and an address that leads nowhere, so a client that escapes
tether fails, and bills no key.";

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

    /// Also point OpenAI's clients at Anthropic's address, for Chat Completions on Claude's models
    #[arg(long)]
    openai: bool,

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
    let program = command.split_first().map(|(name, arguments)| Program::new(name, arguments));
    let label = program.as_ref().map(Program::label);
    let hooks = Hooks::write(&home, variables::settings(matches, &home, label)?)?;
    let mut changes = hooks.changes.clone();
    changes.extend(variables::passed_address(matches));
    changes.extend(variables::keeping(changes.keys().chain(variables::passed(matches))));
    let Some(program) = program else {
        terminal::written(writeln!(io::stdout(), "{}", variables::as_json(&changes)?))?;
        return Ok(ExitCode::SUCCESS);
    };

    let (mut hooked, last_call) = (program.command(&hooks.folder), hooks.last_call());
    for (name, value) in changes {
        match value {
            Some(value) => hooked.env(name, value),
            None => hooked.env_remove(name),
        };
    }
    let status = match supervise::run(hooked) {
        Ok(status) => status,
        Err(error) => {
            terminal::report(&format!("cannot run {}: {error}", command[0].display()));
            // As a shell says it.
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    if status.code().is_some() && hooks.last_call() == last_call {
        let advice =
            format!("no call has come through tether. {}", program.why_no_call(&hooks.folder));
        writeln!(anstream::stderr(), "{WARNING}tether:{WARNING:#} {}", Inert(&advice)).ok();
    }
    supervise::exit_as(status)
}
