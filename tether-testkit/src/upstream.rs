//! A stand-in for the Messages API, on loopback.
//!
//! An [`Upstream`] answers `POST /v1/messages` from a script of [`Response`]s and keeps each request
//! as a [`Recorded`].
//!
//! ```
//! use serde_json::json;
//! use tether_testkit::upstream::{Response, Upstream, call};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let upstream = Upstream::start().await?;
//! upstream.script([
//!     Response::blocks([call("toolu_1", "read", json!({"path": "Cargo.toml"}))]),
//!     Response::text("It is a workspace."),
//! ]);
//! // Point a client at `upstream.url()`, then look at `upstream.requests()`.
//! # Ok(())
//! # }
//! ```
//!
//! # What it rejects
//!
//! A request that the real API would refuse gets a 400, leaves the script as it is, and is recorded
//! with its [`rejection`](Recorded::rejection):
//!
//! | Part | Refused |
//! |---|---|
//! | Tools | A repeated name; one that is not 1 to 64 of `A-Za-z0-9_-`; a schema that is not an object, or has `anyOf`, `oneOf` or `allOf` at its root |
//! | Calls | A bad or repeated id; arguments that are not an object; no result in the next message |
//! | Results | No call in the previous message; a repeat; other blocks before it; an error without content; another `toolset_name` than its call's; a server tool's with no call |
//! | Content | An empty message; blank text; unsigned thinking |
//! | Breakpoints | More than four; a one-hour one after a five-minute one; one on thinking |
//!
//! A body over [`MAX_BODY_BYTES`] gets a 413. The other rules depend on the model, and
//! [`Upstream::set_lenient`] turns them off:
//!
//! | Part | Refused |
//! |---|---|
//! | Thinking in the history | A block of the latest reply with another text. From 5.5 and Fable 5.1 on, a block whose prompt, tools or earlier messages have changed, or that follows a gap in the thinking; with `drop_block` it is [`dropped`](Recorded::dropped) instead. A signature that the stand-in has not made passes. |
//! | `thinking` | `enabled` from 4.7 on; `adaptive` up to 4.5; `between_tools` but on Sonnet 5.5; `disabled` on Fable and from Opus and Sonnet 5.5 on; either of those two with the two highest efforts, or from 5.5 on with a change of effort; a budget below 1,024, or not below `max_tokens` unless thinking interleaves |
//! | Sampling | A temperature other than 1, a `top_k` or a `top_p`, from 4.7 on or while the model thinks (which takes a `top_p` from 0.95); temperature beside `top_p` from 4.1 on; a blank stop sequence; any of the three under API version 2026-10-21 |
//! | Tools | A forced one from 5.5 on, except on Haiku, or with a thinking budget; a choice, reference or change that names none; all deferred; `computer_20251124` from Opus and Sonnet 5.5 and Fable 5.2 on |
//! | Schemas of strict tools and output formats | Any before 4.1; an open object; `oneOf`; a bound on a number or a list; `nullable` from 5.6 on |
//! | Betas | A task budget, a speed or a change of tools without its beta, or on a model that lacks it |
//! | Order | A final assistant message from 4.6 on; a `system` message that does not follow the user and precede a reply or the end; any before 4.8 or on Sonnet 5; an effort in one before Opus 5, Fable 5.1 and the others' 5.5 |
//! | Media | Over 100 images or PDF pages, or 600 from 4.6 on; an image of over 10 MB or 8,000 px, or 2,000 px among more than 20 |
//! | Size | More input than the context window; a `max_tokens` above the model's |
//!
//! # A subscriber
//!
//! With the `subscriber` feature, `Upstream::subscribe` has the CLI run on a stored login and with no
//! base URL. The stand-in then also serves remote flags, managed settings, the plan's usage and
//! the renewal of the login. It refuses an old token, and asks for credits past 200k tokens on the 4.6 models.
//!
//! # The prompt cache
//!
//! [`Usage`] comes from a model of the cache as Anthropic documents it. It shows whether requests
//! share a prefix. It is no measurement of the real service.
//!
//! - A request writes an entry at each breakpoint whose prefix has the model's minimum length.
//! - It reads the longest entry within 20 positions of a breakpoint. A run of calls is one
//!   position, and so is a run of results.
//! - An entry lives for five minutes or an hour after its last use. One of five minutes is not read
//!   before a breakpoint of an hour that misses.
//! - Each model has its own entries. A change of `thinking`, effort or `tool_choice` loses the
//!   messages and keeps tools and system prompt. Effort that a message sets loses nothing.
//! - A token is four bytes of [`Recorded::prompt`].

/// Returns the formatted message as an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod binding;
mod cache;
mod delivery;
mod events;
mod gate;
mod judge;
mod model;
mod model_rules;
mod option_rules;
mod prompt;
mod recorded;
mod response;
mod server;
mod size;
mod state;
#[cfg(feature = "subscriber")]
mod subscriber;
mod subscription;
mod validate;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio_util::sync::{CancellationToken, DropGuard};

#[cfg(all(feature = "suite", unix))]
pub(crate) use self::cache::PromptCache;
pub use self::cache::Usage;
pub use self::gate::Gate;
pub(crate) use self::judge::Judge;
pub use self::recorded::{Dropped, Recorded, Stray};
pub use self::response::{Response, call, text, thinking};
use self::state::Shared;
#[cfg(feature = "subscriber")]
pub use self::subscriber::Subscriber;
pub use self::subscription::Plan;

/// The largest request body that is accepted: 64 MiB.
pub const MAX_BODY_BYTES: usize = 64 << 20;

/// How many requests are kept. Beyond that, each new one displaces the oldest.
pub const MAX_RECORDED: usize = 10_000;

/// A running stand-in. Dropping it closes its port and cuts the replies in flight.
pub struct Upstream {
    url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

impl Upstream {
    /// Starts serving on a free loopback port, on the current Tokio runtime.
    ///
    /// # Errors
    ///
    /// Fails if no port can be bound.
    pub async fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared::new());
        let stop = CancellationToken::new();
        let address = server::spawn(Arc::clone(&shared), stop.clone()).await?;
        Ok(Self { url: format!("http://{address}"), address, shared, _stop: stop.drop_guard() })
    }

    /// The value for `ANTHROPIC_BASE_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Replaces the queue of responses. Each valid request takes the next one.
    pub fn script(&self, responses: impl IntoIterator<Item = Response>) {
        let script = responses.into_iter().collect();
        self.shared.lock().script = script;
    }

    /// Adds a response to the end of the queue.
    pub fn push(&self, response: Response) {
        self.shared.lock().script.push_back(response);
    }

    /// Sets what answers while the queue is empty. The default is the text `ok`.
    ///
    /// `responder` must not call this `Upstream`, which is locked meanwhile. The request's
    /// [`usage`](Recorded::usage) is still zero, since it depends on the response.
    pub fn respond_with(&self, responder: impl Fn(&Recorded) -> Response + Send + Sync + 'static) {
        self.shared.lock().responder = Box::new(responder);
    }

    /// The requests to `/v1/messages`, oldest first, rejected ones included.
    pub fn requests(&self) -> Vec<Arc<Recorded>> {
        self.shared.lock().requests.iter().cloned().collect()
    }

    /// The latest of [`requests`](Self::requests).
    pub fn last(&self) -> Option<Arc<Recorded>> {
        self.shared.lock().requests.back().cloned()
    }

    /// The requests to a route that is not served, oldest first. Each got a 404.
    pub fn strays(&self) -> Vec<Stray> {
        self.shared.lock().strays.iter().cloned().collect()
    }

    /// How many requests `/v1/messages` has had, rejected and forgotten ones included.
    pub fn count(&self) -> usize {
        self.shared.count()
    }

    /// Waits, with no deadline, until [`count`](Self::count) is at least `count`.
    pub async fn wait_for(&self, count: usize) {
        self.shared.wait_for(count).await;
    }

    /// Frees the recorded requests, for long runs. The count and the cache stay as they are.
    pub fn forget_requests(&self) {
        self.shared.lock().requests.clear();
    }

    /// Whether to pass over the rules that depend on the model. The default is no.
    pub fn set_lenient(&self, lenient: bool) {
        self.shared.lock().is_lenient = lenient;
    }

    /// Has every count of tokens fail with this status, or with `None` work again.
    pub fn fail_counts(&self, status: Option<u16>) {
        self.shared.lock().count_failure = status;
    }

    /// Gives every cache entry this lifetime, in place of five minutes or an hour.
    pub fn set_cache_lifetime(&self, lifetime: Duration) {
        self.shared.lock().cache.lifetime = Some(lifetime);
    }

    /// What `body` would be billed if it went straight to the API, on an `account` that only this method
    /// knows. That is the yardstick for the same call through a backend. Nothing is recorded.
    pub fn bill_directly(&self, account: &str, body: &serde_json::Value) -> Usage {
        let mut state = self.shared.lock();
        let now = state.now();
        state.cache.bill(&format!("direct {account}"), body, now)
    }

    /// Sets the shortest prefix that is cached, in place of each model's own 512 to 4,096 tokens.
    pub fn set_cache_minimum(&self, tokens: u64) {
        self.shared.lock().cache.minimum_tokens = Some(tokens);
    }

    /// Moves the cache's clock forward. It also runs with real time.
    pub fn advance(&self, by: Duration) {
        self.shared.lock().advance(by);
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("address", &self.address)
            .field("count", &self.count())
            .finish_non_exhaustive()
    }
}
