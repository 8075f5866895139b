//! A [`Process`] whose work is done by the thread that owns the child.

mod responder;

use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tether_core::backend::{Call, Output, Process, Reporter, Staged, async_trait};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Sleep;

pub use self::responder::Responder;
use crate::process::child;
use crate::process::pending::Attention;

/// Room for the largest reply. The CLI is never kept waiting: it would go on unwatched.
const BUFFERED_ANSWERS: usize = MAX_LINE_BYTES / 32;
/// An interrupt, and the call that follows it.
const BUFFERED_ORDERS: usize = 2;

/// What core asks of the thread that owns a process.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Order {
    /// Get ready for this call, and give [`Answer::Staged`].
    Take(Call),
    /// Make the request. Give [`Answer::Requested`] and, unless that fails, [`Answer::Ended`].
    Request,
    /// Stop the reply, if there is one, and wait to be rewound. This takes no answer.
    Interrupt,
    /// End the process.
    Retire,
}

/// What that thread tells core.
#[derive(Debug)]
#[non_exhaustive]
pub enum Answer {
    /// The outcome of the launch.
    Launched(Result<()>),
    /// How the process has taken a call.
    Staged(Result<Staged>),
    /// Whether the request is made. An error promises that none was.
    Requested(Result<()>),
    /// A piece of the reply.
    Output(Output),
    /// The reply is over, and the process can be used again or not.
    Ended(Result<bool>),
}

/// The [`Answer`] that core is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Owed {
    /// [`Answer::Launched`].
    Launch,
    /// [`Answer::Staged`].
    Stage,
    /// [`Answer::Requested`].
    Request,
    /// [`Answer::Ended`].
    Reply,
}

impl Owed {
    /// That answer, as a failure.
    pub fn fail(self, error: Error) -> Answer {
        match self {
            Self::Launch => Answer::Launched(Err(error)),
            Self::Stage => Answer::Staged(Err(error)),
            Self::Request => Answer::Requested(Err(error)),
            Self::Reply => Answer::Ended(Err(error)),
        }
    }
}

/// Runs `owner` [on a thread of its own](child::on_own_thread), and waits until it has launched.
pub async fn launch<F: Future<Output = ()>>(
    reporter: Reporter,
    renewal: super::renewal::Lock,
    owner: impl FnOnce(Responder) -> F + Send + 'static,
) -> Result<Box<dyn Process>> {
    let (orders, order_queue) = mpsc::channel(BUFFERED_ORDERS);
    let (answer_queue, answers) = mpsc::channel(BUFFERED_ANSWERS);
    let mut handle = Handle { orders, answers, attention: Attention::default() };
    let responder = Responder {
        orders: order_queue,
        answers: answer_queue,
        attention: handle.attention.clone(),
        reporter,
        reporting: JoinSet::new(),
    };
    child::on_own_thread(renewal, move || owner(responder))?;
    match handle.answer().await? {
        Answer::Launched(Ok(())) => Ok(Box::new(handle)),
        Answer::Launched(Err(error)) | Answer::Staged(Err(error)) => Err(error),
        _ => Err(gone()),
    }
}

struct Handle {
    orders: mpsc::Sender<Order>,
    answers: mpsc::Receiver<Answer>,
    attention: Attention,
}

impl Handle {
    async fn order(&self, order: Order) -> Result<()> {
        self.orders.send(order).await.map_err(|_| gone())
    }

    async fn answer(&mut self) -> Result<Answer> {
        self.answers.recv().await.ok_or_else(gone)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.attention.retired.cancel();
    }
}

#[async_trait]
impl Process for Handle {
    async fn take(&mut self, call: &Call) -> Result<Staged> {
        self.order(Order::Take(call.clone())).await?;
        loop {
            match self.answer().await? {
                Answer::Staged(outcome) => return outcome,
                // A standby finishes its launch only now.
                Answer::Launched(Err(error)) => return Err(error),
                // What is left of a reply that was interrupted.
                _ => {}
            }
        }
    }

    async fn request(&mut self) -> Result<()> {
        self.order(Order::Request).await?;
        loop {
            if let Answer::Requested(outcome) = self.answer().await? {
                return outcome;
            }
        }
    }

    async fn next(&mut self) -> Result<Output> {
        match self.answer().await? {
            Answer::Output(output) => Ok(output),
            Answer::Ended(outcome) => outcome.map(|reusable| Output::End { reusable }),
            _ => Err(gone()),
        }
    }

    fn interrupt(&mut self) -> bool {
        self.attention.is_interrupted.store(true, Ordering::SeqCst);
        self.orders.try_send(Order::Interrupt).is_ok()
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
pub fn patience(idle_timeout: Duration) -> Duration {
    const A_YEAR: Duration = Duration::from_hours(365 * 24);
    idle_timeout.min(A_YEAR) + Duration::from_secs(5)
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
