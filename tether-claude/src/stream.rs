//! A process that speaks Claude Code's stream-json, be it the CLI itself or a bridge to it.
//!
//! `wire` has the frames and `machine` the protocol. A `session` decides how to reach each call, and `io`
//! is the loop that connects it to a process. `launching` starts that process, at once or as a
//! `standby`, and `check` vets it.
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
//! is left out where it could show nothing new: the notes of the history are known, and the same CLI has
//! already held its brake and taken the same tools.

mod check;
mod io;
mod launching;
mod machine;
#[cfg(test)]
mod replay;
mod session;
#[cfg(target_os = "linux")]
mod standby;
mod transport;
pub(crate) mod wire;

use tether_core::Result;
use tether_core::backend::{Capabilities, Launch, Process, Reuse};

use self::machine::BRAKE_ON;
pub use self::transport::{Link, Pipes, Transport};
use self::wire::{Frame, Status, System};
use crate::Claude;
use crate::process::{lines, owner, renewal};

/// What such a process can do. Only Linux ends a standby that has yet to start when its host dies.
pub const CAPABILITIES: Capabilities =
    Capabilities::new(if cfg!(target_os = "linux") { Reuse::Standby } else { Reuse::Rewind });

const BRAKE_VARIABLE: &str = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE";

/// With `--debug-to-stderr`, this shows each request that the service rejects.
pub(crate) const LOG_OF_ERRORS: (&str, &str) = ("CLAUDE_CODE_DEBUG_LOG_LEVEL", "error");

/// Variables that the command of a stream-json process needs; see [`Import::command`](crate::import::Import::command).
pub const ENVIRONMENT: [(&str, &str); 3] = [
    // A launch that needs no rehearsal takes the brake off again.
    (BRAKE_VARIABLE, BRAKE_ON),
    ("CLAUDE_CODE_EAGER_FLUSH", "1"),
    LOG_OF_ERRORS,
];

/// Whether the CLI says in this line that it is about to make a request.
pub fn announces_request(line: &[u8]) -> bool {
    // Parsing every line of a reply a second time would slow it down.
    str::from_utf8(line).is_ok_and(|line| line.contains("requesting"))
        && matches!(
            lines::parse_as(line),
            Ok(Frame::System(System::Status { status: Status::Requesting }))
        )
}

/// Launches a process whose lines pass through `transport`.
pub async fn launch(
    claude: &Claude,
    backend: &'static str,
    launch: Launch,
    transport: impl Transport,
) -> Result<Box<dyn Process>> {
    let (claude, cli, transport) = (claude.clone(), claude.locate().await?, Box::new(transport));
    claude.pending_notes().wait().await;
    let (reporter, lock) = (launch.reporter.clone(), renewal::Lock::of(&claude, &launch.account));
    let launching =
        launching::Launching { claude, backend, cli, launch, transport, first_call: None };
    owner::launch(reporter, lock, move |core| launching.run(core)).await
}
