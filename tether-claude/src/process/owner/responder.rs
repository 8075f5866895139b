//! The owner's side of its exchange with core, in the terms of a state machine.

use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tether_core::backend::{Figures, History, Mark, Output, Reporter, Staged};
use tether_core::{Allowance, Error, Event, Result, Setup};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Channels, Order, Reuse, gone};
use crate::process::pending::Attention;

/// How long an answer waits for the guard to save a report. The guard knows the report meanwhile.
const SAVE_TIME: Duration = Duration::from_secs(2);

/// An [`Order`], without the channel for its answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum Demand {
    /// Bring the process up to `history`, and give [`Answer::Staged`].
    Stage {
        /// What the request is for.
        history: Arc<History>,
        /// How much of it the process holds.
        held: Mark,
    },
    /// Make the request. Give [`Answer::Requested`] and, unless that fails, [`Answer::Ended`].
    Request,
    /// End the process.
    Retire,
    /// Stop the reply, if there is one, and wait to be rewound. It takes no answer.
    Interrupt,
    /// Stage this history from whatever the process holds, and give [`Answer::Staged`].
    Rewind(Arc<History>),
    /// Have the standby take this history, and give [`Answer::Launched`] once more.
    Import(Arc<History>),
}

/// The outcome of a step.
#[derive(Debug)]
#[non_exhaustive]
pub enum Answer {
    /// Of the launch.
    Launched(Result<()>),
    /// Of staging.
    Staged(Result<Staged>),
    /// Of making the request. An error promises that none was made.
    Requested(Result<()>),
    /// Of the reply: whether the process can be used again.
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

/// Takes core's orders, and routes each answer to the one that waits for it.
#[derive(Debug)]
pub struct Responder {
    orders: mpsc::Receiver<Order>,
    reuses: mpsc::Receiver<Reuse>,
    is_interrupted: Arc<AtomicBool>,
    outputs: mpsc::Sender<Result<Output>>,
    setup: watch::Receiver<Option<Arc<Setup>>>,
    needs_credits: Arc<AtomicBool>,
    retired: CancellationToken,
    launched: Option<oneshot::Sender<Result<()>>>,
    staged: Option<oneshot::Sender<Result<Staged>>>,
    requested: Option<oneshot::Sender<Result<()>>>,
    reporter: Reporter,
    /// The reports of an allowance that the guard is still saving.
    reporting: JoinSet<()>,
}

impl Responder {
    /// A responder that owes [`Answer::Launched`].
    pub fn new(channels: Channels, reporter: Reporter) -> Self {
        let Channels {
            ready,
            orders,
            outputs,
            setup,
            needs_credits,
            retired,
            reuses,
            is_interrupted,
        } = channels;
        let (launched, (staged, requested, reporting)) = (Some(ready), Default::default());
        Self {
            orders,
            reuses,
            is_interrupted,
            outputs,
            setup,
            needs_credits,
            retired,
            launched,
            staged,
            requested,
            reporter,
            reporting,
        }
    }

    /// What core wants next. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Demand {
        let order = tokio::select! {
            biased;
            Some(reuse) = self.reuses.recv() => return self.take(reuse),
            order = self.orders.recv() => order,
        };
        match order {
            Some(Order::Stage { history, held, done }) => {
                self.staged = Some(done);
                Demand::Stage { history, held }
            }
            Some(Order::Request { made }) => {
                self.requested = Some(made);
                Demand::Request
            }
            None => Demand::Retire,
        }
    }

    fn take(&mut self, reuse: Reuse) -> Demand {
        match reuse {
            Reuse::Interrupt => Demand::Interrupt,
            Reuse::Rewind { history, done } => {
                self.is_interrupted.store(false, Ordering::SeqCst);
                self.staged = Some(done);
                Demand::Rewind(history)
            }
            Reuse::Import { history, done } => {
                self.launched = Some(done);
                Demand::Import(history)
            }
        }
    }

    pub(crate) fn attention(&self) -> Attention {
        Attention { retired: self.retired(), is_interrupted: self.is_interrupted.clone() }
    }

    /// Cancelled once core has dropped the process.
    pub fn retired(&self) -> CancellationToken {
        self.retired.clone()
    }

    /// The setup of the call that was last staged, unless that is only known from the launch.
    pub fn setup(&self) -> Option<Arc<Setup>> {
        self.setup.borrow().clone()
    }

    /// Says whether the model runs only on usage credits. Call it before [`Answer::Launched`].
    pub fn set_needs_credits(&self, needs_credits: bool) {
        self.needs_credits.store(needs_credits, Ordering::Relaxed);
    }

    /// Gives an answer. Unless a request is just under way, the guard first gets every report so far.
    pub async fn answer(&mut self, answer: Answer) {
        if !matches!(answer, Answer::Requested(Ok(()))) {
            self.reported().await;
        }
        match answer {
            Answer::Launched(outcome) => drop(self.launched.take().map(|to| to.send(outcome))),
            Answer::Staged(outcome) => drop(self.staged.take().map(|to| to.send(outcome))),
            Answer::Requested(outcome) => drop(self.requested.take().map(|to| to.send(outcome))),
            Answer::Ended(outcome) => {
                drop(self.outputs.try_send(outcome.map(|reusable| Output::End { reusable })));
            }
        }
    }

    /// Passes events on. It fails once core has stopped taking them.
    pub fn emit(&self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let mut outputs = events.into_iter().map(|event| Ok(Output::Event(event)));
        outputs.try_for_each(|output| self.outputs.try_send(output).map_err(|_| gone()))
    }

    /// Says what is known of the reply beyond its events. Call it before [`Answer::Ended`].
    pub fn figures(&self, figures: Figures) {
        let _ = self.outputs.try_send(Ok(Output::Figures(figures)));
    }

    /// Says what the service calls the request.
    pub fn request_id(&self, id: &str) {
        let _ = self.outputs.try_send(Ok(Output::RequestId(id.into())));
    }

    /// Says that the model is at work, unless core has more to read anyway.
    pub fn progress(&self) {
        if self.outputs.capacity() == self.outputs.max_capacity() {
            let _ = self.outputs.try_send(Ok(Output::Progress));
        }
    }

    /// Tells the guard, beside the reading, which must not pause.
    pub fn report(&mut self, allowance: Allowance) {
        let reporter = self.reporter.clone();
        self.reporting.spawn(async move { reporter.allowance(allowance).await });
    }

    /// Tells core that the process takes no more orders. Answers can still be given.
    pub fn hang_up(&mut self) {
        self.orders.close();
        self.reuses.close();
        while self.orders.try_recv().is_ok() || self.reuses.try_recv().is_ok() {}
    }

    /// Reports the end of the process.
    pub async fn exited(mut self, status: Option<ExitStatus>) {
        while self.reporting.join_next().await.is_some() {}
        self.reporter.exited(status);
    }

    /// Waits until the guard has every report so far, and for a short while until it has saved them.
    async fn reported(&mut self) {
        let saved = async { while self.reporting.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(SAVE_TIME, saved).await;
    }
}
