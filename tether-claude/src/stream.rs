//! A process that speaks Claude Code's stream-json, be it the CLI itself or a bridge to it.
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

mod frame;
mod handshake;
mod link;
mod session;

use std::process::Command;

use tether_core::Result;
use tether_core::backend::{Launch, Process};

use crate::owner::{self, Channels};
use crate::{Claude, Import};

/// Variables that the command of a stream-json process needs; see [`Import::command`].
pub fn environment(import: &Import) -> [(&'static str, &'static str); 2] {
    let brake = if import.needs_rehearsal { link::BRAKE_ON } else { link::BRAKE_OFF };
    [(link::BRAKE, brake), ("CLAUDE_CODE_EAGER_FLUSH", "1")]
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
    let claude = claude.clone();
    owner::launch(move |Channels { ready, orders, outputs, effort, retired }| {
        let start = handshake::Start { claude, backend, cli, launch, retired };
        start.run(command, ready, orders, outputs, effort)
    })
    .await
}
