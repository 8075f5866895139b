//! A [`Process`] whose work is done by the thread that owns the child.

mod responder;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tether_core::backend::{History, Launch, Mark, Output, Process, Staged, async_trait};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Result, Setup};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::responder::{Answer, Demand, Owed, Responder};
use crate::process::child;

/// Room for the largest reply. The CLI is never kept waiting: it would go on unwatched.
const BUFFERED_OUTPUTS: usize = MAX_LINE_BYTES / 32;

/// The owner's ends of its channels to core.
#[derive(Debug)]
#[non_exhaustive]
pub struct Channels {
    /// Takes the outcome of the launch.
    pub ready: oneshot::Sender<Result<()>>,
    /// Dropping it tells core that the process is gone.
    pub orders: mpsc::Receiver<Order>,
    /// Takes the pieces of each reply.
    pub outputs: mpsc::Sender<Result<Output>>,
    /// Changes before an [`Order::Stage`] to the setup of that call.
    pub setup: watch::Receiver<Option<Arc<Setup>>>,
    /// Set before `ready` if the model runs only on usage credits.
    pub needs_credits: Arc<AtomicBool>,
    /// Cancelled once core has dropped the process, or its launch.
    pub retired: CancellationToken,
    pub(crate) reuses: mpsc::Receiver<Reuse>,
    /// Set from an interrupt until the owner takes the rewind that follows.
    pub(crate) is_interrupted: Arc<AtomicBool>,
}

/// What core asks of the owner.
#[derive(Debug)]
#[expect(clippy::exhaustive_enums, reason = "these are the required methods of `Process`")]
pub enum Order {
    /// [`Process::stage`].
    Stage {
        /// What the request is for.
        history: Arc<History>,
        /// How much of it the process holds.
        held: Mark,
        /// Takes the outcome.
        done: oneshot::Sender<Result<Staged>>,
    },
    /// [`Process::request`].
    Request {
        /// Takes the outcome.
        made: oneshot::Sender<Result<()>>,
    },
}

/// The optional methods of [`Process`], which only a [`Responder`] passes on.
#[derive(Debug)]
pub(crate) enum Reuse {
    Interrupt,
    Rewind { history: Arc<History>, done: oneshot::Sender<Result<Staged>> },
    Import { history: Arc<History>, done: oneshot::Sender<Result<()>> },
}

/// Runs `owner` [on a thread of its own](child::on_own_thread), and waits until it is ready.
pub async fn launch<F: Future<Output = ()>>(
    owner: impl FnOnce(Channels) -> F + Send + 'static,
) -> Result<Box<dyn Process>> {
    let retired = CancellationToken::new();
    let (orders, order_queue) = mpsc::channel(1);
    let (outputs, output_queue) = mpsc::channel(BUFFERED_OUTPUTS);
    let (ready, readiness) = oneshot::channel();
    let (setup, staged_setup) = watch::channel(None);
    // An interrupt, and the rewind that follows it.
    let (reuses, reuse_queue) = mpsc::channel(2);
    let (needs_credits, is_interrupted): (Arc<AtomicBool>, Arc<AtomicBool>) = Default::default();
    let _retire = retired.clone().drop_guard();
    let handle = Handle {
        orders,
        outputs: output_queue,
        setup,
        reuses,
        needs_credits: needs_credits.clone(),
        is_interrupted: is_interrupted.clone(),
        _retire,
    };
    let channels = Channels {
        ready,
        orders: order_queue,
        outputs,
        setup: staged_setup,
        needs_credits,
        retired,
        reuses: reuse_queue,
        is_interrupted,
    };
    child::on_own_thread(move || owner(channels))?;
    readiness.await.unwrap_or_else(|_| Err(gone()))?;
    Ok(Box::new(handle))
}

struct Handle {
    orders: mpsc::Sender<Order>,
    outputs: mpsc::Receiver<Result<Output>>,
    setup: watch::Sender<Option<Arc<Setup>>>,
    reuses: mpsc::Sender<Reuse>,
    needs_credits: Arc<AtomicBool>,
    is_interrupted: Arc<AtomicBool>,
    _retire: DropGuard,
}

async fn ask<O, T>(
    owner: &mpsc::Sender<O>,
    order: impl FnOnce(oneshot::Sender<Result<T>>) -> O,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    owner.send(order(answer)).await.map_err(|_| gone())?;
    answered.await.unwrap_or_else(|_| Err(gone()))
}

#[async_trait]
impl Process for Handle {
    fn set_setup(&mut self, setup: &Arc<Setup>) -> bool {
        self.setup.send_replace(Some(setup.clone()));
        true
    }

    async fn stage(&mut self, history: &Arc<History>, held: Mark) -> Result<Staged> {
        ask(&self.orders, |done| Order::Stage { history: history.clone(), held, done }).await
    }

    async fn rewind(&mut self, history: &Arc<History>) -> Result<Staged> {
        self.interrupt();
        let staged =
            ask(&self.reuses, |done| Reuse::Rewind { history: history.clone(), done }).await;
        // What is left of the reply that was interrupted.
        while self.outputs.try_recv().is_ok() {}
        staged
    }

    fn interrupt(&mut self) -> bool {
        let is_known = self.is_interrupted.swap(true, Ordering::SeqCst);
        self.is_alive() && (is_known || self.reuses.try_send(Reuse::Interrupt).is_ok())
    }

    async fn import(&mut self, history: &Arc<History>) -> Result<()> {
        ask(&self.reuses, |done| Reuse::Import { history: history.clone(), done }).await
    }

    async fn request(&mut self) -> Result<()> {
        ask(&self.orders, |made| Order::Request { made }).await
    }

    async fn next(&mut self) -> Result<Output> {
        self.outputs.recv().await.unwrap_or_else(|| Err(gone()))
    }

    fn needs_credits(&self) -> bool {
        self.needs_credits.load(Ordering::Relaxed)
    }

    fn is_alive(&self) -> bool {
        !self.orders.is_closed()
    }
}

/// The timer for a state machine's deadline, which is cheap to move.
#[derive(Debug)]
pub struct Alarm(Pin<Box<Sleep>>);

impl Alarm {
    /// Call it on a runtime.
    #[expect(clippy::new_without_default, reason = "it needs a runtime")]
    pub fn new() -> Self {
        Self(Box::pin(tokio::time::sleep(Duration::ZERO)))
    }

    /// Waits until `deadline`, or for good.
    pub async fn at(&mut self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        self.0.as_mut().reset(deadline.into());
        self.0.as_mut().await;
    }
}

/// How long the CLI may be silent. Core gives up a moment sooner, and can then name the phase.
pub fn patience(launch: &Launch) -> Duration {
    const A_YEAR: Duration = Duration::from_hours(365 * 24);
    launch.idle_timeout.min(A_YEAR) + Duration::from_secs(5)
}

/// The error for a process that has been silent for this long.
pub fn stalled(time: Duration) -> Error {
    Error::new(
        ErrorKind::Timeout,
        format!("Claude Code did nothing for {time:?}; send the call again"),
    )
}

/// The error for a process that is no longer there.
pub fn gone() -> Error {
    Error::new(ErrorKind::Exited, "Claude Code has ended; send the call again")
}

/// The error for a process that is stopped for its `fault`, such as "went on by itself".
pub fn protocol(fault: &str) -> Error {
    Error::new(ErrorKind::Protocol, format!("Claude Code {fault}, and was stopped"))
}
