//! `tether chat`: the agent, on the user's own login.

use std::io::{self, IsTerminal, Read};

use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, Result, Tether};
use tether_frontend::advice::Advice;
use tether_frontend::options::Options;
use tether_frontend::terminal::{blocking, interruptible};

use crate::agent::{Agent, Screen};

const EXAMPLES: &str = "\
Examples:
  tether chat
  tether chat --model opus \"Where is the retry logic?\"
  git diff | tether chat \"Review this change\" > review.md

It uses your Claude Code login and its allowance. Ctrl-C cancels a turn, and Ctrl-D leaves.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The first message. Piped input is added to it, and then only that is answered
    prompt: Option<String>,

    /// A model id, or an alias such as `opus`
    #[arg(long, env = "TETHER_MODEL", default_value = "sonnet")]
    model: String,

    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(Args { prompt, model, options }: Args, advice: Advice) -> Result<()> {
    let tether = options.tether().await?;
    let mut agent = Agent::new(&model, options.working_dir()?, options, Screen::split(advice));
    let outcome = talk(&mut agent, &tether, prompt).await;
    tether.shutdown().await;
    outcome
}

async fn talk(agent: &mut Agent, tether: &Tether, prompt: Option<String>) -> Result<()> {
    let is_typed = io::stdin().is_terminal();
    if is_typed && (prompt.is_none() || io::stdout().is_terminal()) {
        // A missing Claude Code shows now, and not after the user has typed.
        interruptible(agent.prewarm(tether)).await?;
        return agent.converse(tether, prompt).await;
    }
    let piped = if is_typed { None } else { Some(blocking(read_piped).await?) };
    let parts: Vec<_> = prompt.into_iter().chain(piped).filter(|p| !p.trim().is_empty()).collect();
    if parts.is_empty() {
        return Err(Error::invalid("there is nothing to ask; give a prompt, or pipe one in"));
    }
    interruptible(agent.ask(tether, &parts.join("\n\n"))).await
}

fn read_piped() -> Result<String> {
    let mut input = io::stdin().take(MAX_LINE_BYTES as u64 + 1);
    let text = io::read_to_string(&mut input);
    if input.limit() == 0 {
        let limit = MAX_LINE_BYTES >> 20;
        return Err(Error::invalid(format!("the input is over {limit} MiB; pipe in less")));
    }
    let text = text.map_err(|error| Error::io("read standard input as text", error))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
