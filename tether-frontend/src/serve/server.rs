//! The loop that reads frames, runs their ops side by side, and gives each one verdict.
//!
//! It never waits for the host to read, so a `cancel` gets through while the output is blocked.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use tether_claude::process::lines::{Line, Lines};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Json, Result};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::frames::{Addressed, Id, Inbound};

/// More ops than this are refused.
const MAX_OPEN: usize = 1024;

/// Input pauses at this many unread verdicts. Only a flood of refusals can reach it.
const MAX_UNREAD: usize = 2 * MAX_OPEN;

/// The ops that one kind of host can ask for, and how it is told of a failure.
pub trait Dialect: Send + Sync + 'static {
    /// What a frame from the host asks for.
    type Op: for<'a> TryFrom<&'a Json, Error = Error> + Send;
    /// A frame for the host, without its id.
    type Body: Serialize + Send + 'static;

    /// Performs an op, and gives its `done`.
    fn serve(
        &self,
        op: Self::Op,
        exchange: &Exchange<Self::Body>,
    ) -> impl Future<Output = Result<Self::Body>> + Send;

    /// The frame for an op that has failed.
    fn failure(&self, error: Error) -> Self::Body;

    /// Finishes what outlasts the host, once its input has ended.
    fn wind_down(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What the end of input means for the ops that are open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtEnd {
    /// The host may have died, so nothing more is spent for it.
    Cancel,
    /// They finish, as in a shell's pipe.
    Wait,
}

/// One op's line to the host.
#[derive(Debug)]
pub struct Exchange<Body> {
    id: Id,
    frames: mpsc::Sender<Addressed<Body>>,
    /// Cancelled by the host's `cancel`, and when the server stops.
    pub cancel: CancellationToken,
    /// Cancelled at the end of input.
    pub input_ended: CancellationToken,
}

impl<Body> Exchange<Body> {
    /// Waits while the host is behind.
    pub async fn send(&self, body: Body) {
        // If the host is gone, the op is being cancelled already.
        self.frames.send(Addressed { id: Some(self.id.clone()), body }).await.ok();
    }

    /// Runs `work` until the op is cancelled.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.cancel.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(cancelled()))
    }

    /// Fails if the op has been cancelled.
    pub fn check_cancel(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }
}

impl<Body> Clone for Exchange<Body> {
    fn clone(&self) -> Self {
        let (cancel, input_ended) = (self.cancel.clone(), self.input_ended.clone());
        Self { id: self.id.clone(), frames: self.frames.clone(), cancel, input_ended }
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the op was cancelled")
}

pub(super) struct Server<D: Dialect> {
    service: Arc<D>,
    frames: mpsc::Sender<Addressed<D::Body>>,
    stop: CancellationToken,
    input_ended: CancellationToken,
    /// The ids whose verdict has not gone out yet.
    open: HashMap<Id, CancellationToken>,
    running: JoinSet<Addressed<D::Body>>,
    verdicts: VecDeque<Addressed<D::Body>>,
}

impl<D: Dialect> Server<D> {
    pub(super) fn new(
        service: Arc<D>,
        frames: mpsc::Sender<Addressed<D::Body>>,
        stop: CancellationToken,
    ) -> Self {
        let (input_ended, open, running, verdicts) = Default::default();
        Self { service, frames, stop, input_ended, open, running, verdicts }
    }

    /// Serves until the input ends or `stop` is cancelled, and then until each op has its verdict.
    pub(super) async fn run(mut self, input: impl AsyncRead + Unpin, at_end: AtEnd) -> Result<()> {
        let mut lines = Lines::new(input);
        let mut outcome = Ok(());
        let frames = self.frames.clone();
        loop {
            let has_ended = self.input_ended.is_cancelled();
            if has_ended && (at_end == AtEnd::Cancel || self.open.is_empty()) {
                self.stop.cancel();
            }
            let is_serving = !self.stop.is_cancelled();
            tokio::select! {
                biased;
                room = frames.reserve(), if !self.verdicts.is_empty() => {
                    if let (Some(verdict), Ok(room)) = (self.close_oldest(), room) {
                        room.send(verdict);
                    }
                }
                Some(ended) = self.running.join_next() => match ended {
                    Ok(verdict) => self.verdicts.push_back(verdict),
                    Err(error) => std::panic::resume_unwind(error.into_panic()),
                },
                () = self.stop.cancelled(), if is_serving => {}
                line = lines.next(), if is_serving && !has_ended && self.verdicts.len() < MAX_UNREAD => match line {
                    Ok(Some(line)) => self.accept(line),
                    Ok(None) => self.input_ended.cancel(),
                    Err(error) => {
                        outcome = Err(Error::io("read standard input", error));
                        self.stop.cancel();
                    }
                },
                else => return outcome,
            }
        }
    }

    fn accept(&mut self, line: Line) {
        let Line::Whole(line) = line else {
            let limit = MAX_LINE_BYTES >> 20;
            let message = format!("a line is longer than {limit} MiB; send a shorter history");
            return self.refuse(None, Error::invalid(message));
        };
        match Inbound::parse(&line) {
            None => {}
            // An unknown id is no fault: its verdict may have crossed the cancel.
            Some(Inbound::Cancel(id)) => self.open.get(&id).map_or((), CancellationToken::cancel),
            // Under its own id, this error would pass for the verdict of the op that has it.
            Some(Inbound::Start(id, _) | Inbound::Invalid(Some(id), _))
                if self.open.contains_key(&id) =>
            {
                let message = format!("the id {id} is in use; wait for its verdict or use another");
                self.refuse(None, Error::invalid(message));
            }
            Some(Inbound::Start(id, _)) if self.open.len() >= MAX_OPEN => {
                let message = format!("{MAX_OPEN} ops are open already; wait for some to end");
                self.refuse(Some(id), Error::invalid(message));
            }
            Some(Inbound::Start(id, op)) => self.start(id, *op),
            Some(Inbound::Invalid(id, error)) => self.refuse(id, error),
        }
    }

    fn start(&mut self, id: Id, op: D::Op) {
        let cancel = self.stop.child_token();
        self.open.insert(id.clone(), cancel.clone());
        let exchange = Exchange {
            id,
            frames: self.frames.clone(),
            cancel,
            input_ended: self.input_ended.clone(),
        };
        let service = self.service.clone();
        self.running.spawn(async move {
            // A bug in one op must not end the others, whose replies are paid for.
            let outcome = AssertUnwindSafe(service.serve(op, &exchange)).catch_unwind().await;
            let bug = |_| {
                Err(Error::new(ErrorKind::Internal, "tether has a bug; see its standard error"))
            };
            let body = outcome.unwrap_or_else(bug).unwrap_or_else(|error| service.failure(error));
            Addressed { id: Some(exchange.id), body }
        });
    }

    fn refuse(&mut self, id: Option<Id>, error: Error) {
        self.open.extend(id.clone().map(|id| (id, CancellationToken::new())));
        self.verdicts.push_back(Addressed { id, body: self.service.failure(error) });
    }

    /// Takes the next verdict and frees its id, which the host may use again as soon as it reads.
    fn close_oldest(&mut self) -> Option<Addressed<D::Body>> {
        let verdict = self.verdicts.pop_front()?;
        if let Some(id) = &verdict.id {
            self.open.remove(id);
        }
        Some(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Panics;

    impl TryFrom<&Json> for Panics {
        type Error = Error;

        fn try_from(_: &Json) -> Result<Self> {
            Ok(Self)
        }
    }

    impl Dialect for Panics {
        type Op = Self;
        type Body = ErrorKind;

        async fn serve(&self, _: Self, _: &Exchange<ErrorKind>) -> Result<ErrorKind> {
            panic!("on purpose")
        }

        fn failure(&self, error: Error) -> ErrorKind {
            error.kind()
        }
    }

    #[tokio::test]
    async fn a_panic_is_the_verdict_of_its_own_op() {
        let (frames, mut written) = mpsc::channel(1);
        let server = Server::new(Arc::new(Panics), frames, CancellationToken::new());
        server.run(&br#"{"id": 1}"#[..], AtEnd::Cancel).await.unwrap();
        assert_eq!(written.recv().await.unwrap().body, ErrorKind::Internal);
    }
}
