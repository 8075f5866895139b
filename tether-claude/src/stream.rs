//! A process that speaks Claude Code's stream-json, be it the CLI itself or a bridge to it.
//!
//! `wire` has the frames, `machine` the protocol, and `io` the loop that connects the two to a process.
//!
//! # One call, one request
//!
//! With `--max-turns 1` the CLI takes tool results and then stops, and an empty user message makes
//! the request that it would have made. That leaves the replies after which it goes on by itself,
//! such as one that was cut at `max_tokens`. Against those there is a *brake*: a context limit of
//! one token, at which the CLI refuses a request before sending it. The brake is on from the moment
//! that the host's request is under way until its reply is known to be harmless. Should the CLI
//! announce another request before the brake holds, it is killed.
//!
//! A process also starts with the brake on. Its first request is thus *rehearsed*, which shows the
//! tools that the CLI has taken and the notes that it adds, before anything is billed. That
//! is left out where it could show nothing new: the import replays notes, and the same CLI has
//! already held its brake and taken the same tools.

mod io;
mod machine;
pub(crate) mod wire;

use std::process::Command;

use tether_core::Result;
use tether_core::backend::{Launch, Process};

use self::machine::{BRAKE_OFF, BRAKE_ON};
use crate::{Claude, Import, owner};

/// Variables that the command of a stream-json process needs; see [`Import::command`].
pub fn environment(import: &Import) -> [(&'static str, &'static str); 2] {
    let brake = if import.needs_rehearsal { BRAKE_ON } else { BRAKE_OFF };
    [("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", brake), ("CLAUDE_CODE_EAGER_FLUSH", "1")]
}

/// Launches the process that `command` describes. That closure runs on the process's own thread,
/// so it may block.
pub async fn launch(
    claude: &Claude,
    backend: &'static str,
    launch: Launch,
    command: impl Fn(&Import) -> Result<Command> + Send + 'static,
) -> Result<Box<dyn Process>> {
    let cli = claude.locate().await?;
    claude.pending_notes().wait().await;
    let launching = io::Launching { claude: claude.clone(), backend, cli, launch, command };
    owner::launch(move |channels| launching.run(channels)).await
}
