//! A process that speaks Claude Code's stream-json, be it the CLI itself or a bridge to it.
//!
//! `wire` has the frames, `machine` the protocol, and `io` the loop that connects the two to a process.
//! `anchors` and `feed` plan a rewind, and `launching` starts the process, at once or as a `standby`.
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

mod anchors;
mod feed;
mod io;
mod launching;
mod machine;
#[cfg(target_os = "linux")]
mod standby;
mod transport;
pub(crate) mod wire;

use std::process::Command;

use tether_core::backend::{Capabilities, Launch, Process};
use tether_core::{Cause, Result};

use self::machine::{BRAKE_OFF, BRAKE_ON};
pub use self::transport::{Link, Pipes, Transport};
use crate::Claude;
use crate::import::Import;
use crate::process::owner;

/// What such a process can do. Only Linux ends a standby that has yet to start when its host dies.
pub const CAPABILITIES: Capabilities = {
    let everywhere = Capabilities::WARM.with_options().with_directives().with_rewind();
    if cfg!(target_os = "linux") { everywhere.with_standby() } else { everywhere }
};

/// Variables that the command of a stream-json process needs; see [`Import::command`].
pub fn environment(import: &Import) -> [(&'static str, &'static str); 3] {
    let brake = if starts_braked(import) { BRAKE_ON } else { BRAKE_OFF };
    [
        ("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", brake),
        ("CLAUDE_CODE_EAGER_FLUSH", "1"),
        // With `--debug-to-stderr`, this shows each request that the service rejects.
        ("CLAUDE_CODE_DEBUG_LOG_LEVEL", "error"),
    ]
}

fn starts_braked(import: &Import) -> bool {
    import.needs_rehearsal || import.launch.cause == Cause::Standby
}

/// Launches the process that `command` describes. That closure runs on the process's own thread,
/// so it may block.
pub async fn launch(
    claude: &Claude,
    backend: &'static str,
    launch: Launch,
    command: impl Fn(&Import) -> Result<Command> + Send + 'static,
) -> Result<Box<dyn Process>> {
    launch_through(claude, backend, launch, transport::Direct(command)).await
}

/// Launches a process whose lines pass through `transport`.
pub async fn launch_through(
    claude: &Claude,
    backend: &'static str,
    launch: Launch,
    transport: impl Transport,
) -> Result<Box<dyn Process>> {
    let (claude, cli, transport) = (claude.clone(), claude.locate().await?, Box::new(transport));
    claude.pending_notes().wait().await;
    let launching = launching::Launching { claude, backend, cli, launch, transport };
    owner::launch(move |channels| launching.run(channels)).await
}
