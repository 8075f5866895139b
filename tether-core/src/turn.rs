//! A call in progress.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::engine::call::{Course, Outlet};
use crate::{Error, ErrorKind, Event, Reply, Request, Result, Route, Tether};

/// How far the call may run ahead of a slow reader.
const BUFFERED_EVENTS: usize = 64;

/// The events of one call, and then its verdict. Nothing happens until it is first polled, and
/// dropping it cancels the call.
#[must_use = "a turn does nothing unless it is polled"]
pub struct Turn {
    tether: Tether,
    cancel: CancellationToken,
    events: mpsc::Receiver<Event>,
    course: Arc<Mutex<Course>>,
    is_waiting: watch::Receiver<bool>,
    unstarted: Option<(Request, Outlet)>,
    task: Option<JoinHandle<Result<Reply>>>,
}

impl Turn {
    pub(crate) fn new(tether: Tether, request: Request, cancel: CancellationToken) -> Self {
        let (sender, events) = mpsc::channel(BUFFERED_EVENTS);
        let outlet = Outlet::new(sender, cancel.clone());
        let (course, is_waiting) = (outlet.course.clone(), outlet.is_waiting.subscribe());
        Self {
            tether,
            cancel,
            events,
            course,
            is_waiting,
            unstarted: Some((request, outlet)),
            task: None,
        }
    }

    /// The next event, or `None` once the call has ended. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// How the call has reached its process, from [`Event::MessageStart`] on.
    pub fn route(&self) -> Option<Route> {
        self.course.lock().route
    }

    /// The account that the call runs on, once one is tried. A failover changes it.
    pub fn account(&self) -> Option<Arc<str>> {
        self.course.lock().account.clone()
    }

    /// The service's id for the request, once the backend has learnt it.
    pub fn request_id(&self) -> Option<Arc<str>> {
        self.course.lock().request_id.clone()
    }

    /// Follows whether the call waits: for its turn, a process, a retry or a reset. It is false while a
    /// request is under way, which is all that a host's own timeout should count.
    pub fn waiting(&self) -> watch::Receiver<bool> {
        self.is_waiting.clone()
    }

    /// Ends the call. Unless it has finished already, [`Turn::finish`] then gives an error of kind
    /// [`ErrorKind::Cancelled`] with the partial reply. The model never sees a trace of it.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// What cancels this call from elsewhere, such as another task or a signal handler.
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle(self.cancel.clone())
    }

    /// Skips the remaining events and gives the verdict.
    pub async fn finish(mut self) -> Result<Reply> {
        self.start(false);
        while self.next().await.is_some() {}
        std::future::poll_fn(|cx| self.poll_verdict(cx)).await
    }

    /// The same events, for a reader that takes the end of a reply for success.
    pub fn confirmed(self) -> Confirmed {
        Confirmed { turn: self, ending: VecDeque::new(), has_verdict: false, reply: None }
    }

    fn start(&mut self, is_watched: bool) {
        if let Some((request, outlet)) = self.unstarted.take() {
            self.task = Some(self.tether.spawn_call(request, outlet, is_watched));
        }
    }

    fn poll_verdict(&mut self, cx: &mut Context<'_>) -> Poll<Result<Reply>> {
        let task = self.task.as_mut().map(|task| task.poll_unpin(cx));
        Poll::Ready(match ready!(task.map_or(Poll::Ready(None), |task| task.map(Some))) {
            Some(Ok(verdict)) => verdict,
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            _ => Err(Error::new(ErrorKind::Cancelled, "the runtime is shutting down")),
        })
    }
}

impl Stream for Turn {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.start(true);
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

/// Cancels one [`Turn`], from any thread. Dropping it does nothing.
///
/// ```
/// use tether_core::{ErrorKind, Message, Request, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// # let tether = Tether::new(MemoryBackend::new());
/// let turn = tether.stream(Request::new("sonnet", [Message::user("Name a knot.")]));
/// let handle = turn.cancel_handle();
/// std::thread::spawn(move || handle.cancel()).join().unwrap();
/// assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::Cancelled);
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct CancelHandle(CancellationToken);

impl CancelHandle {
    /// As [`Turn::cancel`].
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// A [`Turn`] that holds back [`Event::MessageDelta`] and [`Event::MessageStop`] until the call has
/// succeeded. If the call fails, its error comes in their place.
///
/// This suits clients of the Messages API, which stop reading at the end of a reply.
///
/// ```
/// use tether_core::{Confirmed, Error, ErrorKind, Event, Tether};
/// use tether_testkit::{Answer, MemoryBackend};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let backend = MemoryBackend::new();
/// backend.script([Answer::text("Half").then_fail(Error::new(ErrorKind::Upstream, "it broke off"))]);
/// let mut turn: Confirmed = Tether::new(backend).stream(request).confirmed();
/// while let Some(Ok(event)) = turn.next().await {
///     assert_ne!(event, Event::MessageStop);
/// }
/// assert!(turn.reply().is_none());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a turn does nothing unless it is polled"]
pub struct Confirmed {
    turn: Turn,
    ending: VecDeque<Event>,
    has_verdict: bool,
    reply: Option<Reply>,
}

impl Confirmed {
    /// The next event or the error, or `None` after the last. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        StreamExt::next(self).await
    }

    /// As [`Turn::route`].
    pub fn route(&self) -> Option<Route> {
        self.turn.route()
    }

    /// The turn that it holds.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The reply, from the first of the events that were held back on.
    pub fn reply(&self) -> Option<&Reply> {
        self.reply.as_ref()
    }
}

impl Stream for Confirmed {
    type Item = Result<Event>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        let this = self.get_mut();
        while !this.has_verdict {
            match ready!(this.turn.poll_next_unpin(cx)) {
                Some(event @ (Event::MessageDelta { .. } | Event::MessageStop)) => {
                    this.ending.push_back(event)
                }
                Some(event) => return Poll::Ready(Some(Ok(event))),
                None => {
                    let verdict = ready!(this.turn.poll_verdict(cx));
                    this.has_verdict = true;
                    this.reply = Some(verdict.inspect_err(|_| this.ending.clear())?);
                }
            }
        }
        Poll::Ready(this.ending.pop_front().map(Ok))
    }
}
