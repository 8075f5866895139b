//! A call in progress.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::call::{self, Outlet};
use crate::{Error, ErrorKind, Event, Reply, Request, Result, Tether};

/// How far the call may run ahead of a slow reader.
const BUFFERED_EVENTS: usize = 64;

/// The events of one call, and then its verdict. Nothing happens until it is first polled, and
/// dropping it cancels the call.
#[must_use = "a turn does nothing unless it is polled"]
pub struct Turn {
    tether: Tether,
    cancel: CancellationToken,
    events: mpsc::Receiver<Event>,
    unstarted: Option<(Request, Outlet)>,
    task: Option<JoinHandle<Result<Reply>>>,
}

impl Turn {
    pub(crate) fn new(tether: Tether, request: Request) -> Self {
        let cancel = tether.shared().closing.child_token();
        let (sender, events) = mpsc::channel(BUFFERED_EVENTS);
        let unstarted = Some((request, Outlet::new(sender, cancel.clone())));
        Self { tether, cancel, events, unstarted, task: None }
    }

    /// The next event, or `None` once the call has ended. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Ends the call. Unless it has finished already, [`Turn::finish`] then gives an error of kind
    /// [`ErrorKind::Cancelled`] with the partial reply. The model never sees a trace of it.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Skips the remaining events and gives the verdict.
    pub async fn finish(mut self) -> Result<Reply> {
        while self.next().await.is_some() {}
        match futures::future::OptionFuture::from(self.task.take()).await {
            Some(Ok(verdict)) => verdict,
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            _ => Err(Error::new(ErrorKind::Cancelled, "the runtime is shutting down")),
        }
    }

    fn start(&mut self, request: Request, outlet: Outlet) {
        let shared = self.tether.shared().clone();
        let ended = shared.begin_call(&self.cancel);
        let span = tracing::info_span!("call", messages = request.messages.len());
        let call = async move {
            let _ended = ended;
            call::run(&shared, request, outlet).await
        };
        self.task = Some(self.tether.shared().tasks.spawn(call.instrument(span)));
    }
}

impl Stream for Turn {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if let Some((request, outlet)) = self.unstarted.take() {
            self.start(request, outlet);
        }
        self.events.poll_recv(cx)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("started", &self.unstarted.is_none()).finish_non_exhaustive()
    }
}
