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
//! tools that the CLI has taken and the notes that it adds, before anything is billed.

mod frame;
mod handshake;
mod link;
mod mcp;
mod session;
mod trail;

use std::process::Command;
use std::sync::Arc;

use tether_core::backend::{History, Launch, Mark, Output, Process, Staged, async_trait};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Result};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Claude, Import, child};

/// Variables that the command of a stream-json process needs; see [`Import::command`].
pub const ENVIRONMENT: [(&str, &str); 2] =
    [(link::BRAKE, link::BRAKE_ON), ("CLAUDE_CODE_EAGER_FLUSH", "1")];

/// Room for the largest reply. The CLI is never kept waiting: it would go on unwatched.
const BUFFERED_OUTPUTS: usize = MAX_LINE_BYTES / 32;

/// Launches the process that `command` describes. That closure runs on the process's own thread,
/// so it may block.
pub async fn launch(
    claude: &Claude,
    backend: &'static str,
    launch: Launch,
    command: impl Fn(&Import) -> Result<Command> + Send + 'static,
) -> Result<Box<dyn Process>> {
    let cli = claude.locate().await?;
    claude.debts().collect().await;

    let retired = CancellationToken::new();
    let (orders, order_queue) = mpsc::channel(1);
    let (outputs, output_queue) = mpsc::channel(BUFFERED_OUTPUTS);
    let (ready, readiness) = oneshot::channel();
    let handle = Handle { orders, outputs: output_queue, _retire: retired.clone().drop_guard() };
    let start = handshake::Start { claude: claude.clone(), backend, cli, launch, retired };
    child::on_own_thread(move || start.run(command, ready, order_queue, outputs))?;
    readiness.await.unwrap_or_else(|_| Err(gone()))?;
    Ok(Box::new(handle))
}

/// What core asks of the thread that owns the process.
enum Order {
    Stage { history: Arc<History>, held: Mark, done: oneshot::Sender<Result<Staged>> },
    Request { made: oneshot::Sender<Result<()>> },
}

struct Handle {
    orders: mpsc::Sender<Order>,
    outputs: mpsc::Receiver<Result<Output>>,
    _retire: DropGuard,
}

impl Handle {
    async fn ask<T>(&self, order: impl FnOnce(oneshot::Sender<Result<T>>) -> Order) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.orders.send(order(answer)).await.map_err(|_| gone())?;
        answered.await.unwrap_or_else(|_| Err(gone()))
    }
}

#[async_trait]
impl Process for Handle {
    async fn stage(&mut self, history: &Arc<History>, held: Mark) -> Result<Staged> {
        self.ask(|done| Order::Stage { history: history.clone(), held, done }).await
    }

    async fn request(&mut self) -> Result<()> {
        self.ask(|made| Order::Request { made }).await
    }

    async fn next(&mut self) -> Result<Output> {
        self.outputs.recv().await.unwrap_or_else(|| Err(gone()))
    }

    fn is_alive(&self) -> bool {
        !self.orders.is_closed()
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::Exited, "Claude Code has ended; send the call again")
}
