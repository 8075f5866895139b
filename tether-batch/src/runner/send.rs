//! One item, from its first try to its outcome.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tether_core::model::Family;
use tether_core::{Error, ErrorKind, Event, Notice, NoticeKind, Reply, Request, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::queue::family;
use super::{Progress, Runner};
use crate::item::ItemDigest;
use crate::{Item, Outcome, Status};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Sender<'a, T> {
    runner: &'a Runner,
    /// The batch as the run has found it.
    status: Status,
    /// Once this is cancelled, no further request is made.
    pub(super) stop: CancellationToken,
    /// Once this is, an item still makes its first request, unless it would have to wait for a reset.
    pub(super) leave: CancellationToken,
    /// What the items in doubt wait for. `Unclear` has them try once more.
    rulings: watch::Sender<Fault>,
    tell: &'a T,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The items that wait for a reset, by their ids.
    waiting: HashMap<String, (Family, Notice)>,
    /// The items whose failure may be their own or an outage. A success of another will tell.
    doubted: HashSet<String>,
}

/// What has come of sending an item.
pub(super) struct Sent {
    pub(super) custom_id: String,
    pub(super) digest: ItemDigest,
    /// There is none if it was stopped. An error is one that any item would have.
    pub(super) outcome: Result<Option<Outcome>>,
    pub(super) notices: Vec<Notice>,
}

impl<'a, T: Fn(Progress<'_>)> Sender<'a, T> {
    pub(super) fn new(
        runner: &'a Runner,
        status: &Status,
        leave: &CancellationToken,
        tell: &'a T,
    ) -> Self {
        let (stop, leave) = (CancellationToken::new(), leave.child_token());
        let (rulings, state) = (watch::Sender::new(Fault::Unclear), Mutex::default());
        Self { runner, status: status.clone(), stop, leave, rulings, tell, state }
    }

    /// The family of each item that waits for a reset, and the notice of the wait that ends first.
    pub(super) fn waits(&self) -> (Vec<Family>, Option<Notice>) {
        let waiting = &self.state.lock().waiting;
        let first = waiting.values().map(|(_, notice)| notice).min_by_key(|notice| notice.until);
        (waiting.values().map(|(family, _)| *family).collect(), first.cloned())
    }

    /// How many items are in doubt.
    pub(super) fn doubted(&self) -> usize {
        self.state.lock().doubted.len()
    }

    /// Tells each item that is in doubt whose fault its failure is.
    pub(super) fn settle(&self, fault: Fault) {
        self.state.lock().doubted.clear();
        self.rulings.send_replace(fault);
    }

    pub(super) async fn send(&self, item: Item) -> Sent {
        let mut notices = Vec::new();
        let outcome = match item.request() {
            Ok(request) => self.insist(&item, self.completed(request), &mut notices).await,
            Err(error) => Ok(Some(Outcome::of_error(&error))),
        };
        Sent { digest: item.digest(), custom_id: item.custom_id, outcome, notices }
    }

    /// Adds to an item's `request` what the host and the batch say.
    fn completed(&self, request: Request) -> Request {
        let Status { account, label, cache_policy, .. } = &self.status;
        let request = (self.runner.prepare)(request).one_off().wait_for_reset();
        let request = account.iter().fold(request, Request::account);
        let request = label.iter().fold(request, Request::label);
        cache_policy.iter().copied().fold(request, Request::cache_policy)
    }

    async fn insist(
        &self,
        item: &Item,
        request: Request,
        notices: &mut Vec<Notice>,
    ) -> Result<Option<Outcome>> {
        let (mut tries, mut is_last_try) = (0, false);
        loop {
            if self.stop.is_cancelled() || (tries > 0 && !is_last_try && self.leave.is_cancelled())
            {
                return Ok(None);
            }
            notices.clear();
            let verdict = self.call(item, request.clone(), notices).await;
            self.state.lock().waiting.remove(&item.custom_id);
            let error = match verdict {
                Ok(reply) => {
                    self.settle(Fault::Unclear);
                    return Outcome::of_reply(&reply).map(Some);
                }
                Err(error) if error.kind() == ErrorKind::Cancelled && self.leave.is_cancelled() => {
                    return Ok(None);
                }
                Err(error) => error,
            };
            tries += 1;
            let fault = match fault(&error) {
                Fault::Own => Fault::Own,
                Fault::Unclear if is_last_try => Fault::Own,
                _ if tries < most_tries(&error) => {
                    self.back_off(&error, tries).await;
                    continue;
                }
                Fault::General => Fault::General,
                Fault::Unclear => self.doubt(item).await,
            };
            match fault {
                Fault::Own => return Ok(Some(Outcome::of_error(&error))),
                Fault::General => return Err(error),
                Fault::Unclear => is_last_try = true,
            }
        }
    }

    /// One item that always fails must not block the rest, and an outage must fail none. So it steps aside
    /// until the others show which it is.
    async fn doubt(&self, item: &Item) -> Fault {
        let mut ruling = self.rulings.subscribe();
        self.state.lock().doubted.insert(item.custom_id.clone());
        let is_ruled = self.stop.run_until_cancelled(ruling.changed()).await.is_some();
        self.state.lock().doubted.remove(&item.custom_id);
        if is_ruled { *ruling.borrow() } else { Fault::Unclear }
    }

    async fn back_off(&self, error: &Error, tries: u32) {
        let message = format!("An item has failed ({}), and is sent again.", error.kind());
        (self.tell)(Progress::Notice(&Notice::new(NoticeKind::Retrying, message)));
        let backoff = Duration::from_millis(250 << tries.min(8)).min(LONGEST_WAIT);
        let wait = tokio::time::sleep(error.retry_after().unwrap_or(backoff));
        self.leave.run_until_cancelled(wait).await;
    }

    async fn call(
        &self,
        item: &Item,
        request: Request,
        notices: &mut Vec<Notice>,
    ) -> Result<Reply> {
        let mut turn = self.runner.tether.stream(request);
        let (mut waiting, handle) = (turn.waiting(), turn.cancel_handle());
        let mut left = pin!(self.leave.cancelled());
        let mut stopped = pin!(self.stop.cancelled());
        loop {
            let (is_leaving, is_stopping) = (self.leave.is_cancelled(), self.stop.is_cancelled());
            let waits_for_reset = self.state.lock().waiting.contains_key(&item.custom_id);
            // A reply that has begun is paid for, so it is always read to its end.
            if *waiting.borrow_and_update() && (is_stopping || (is_leaving && waits_for_reset)) {
                handle.cancel();
            }
            tokio::select! {
                biased;
                () = &mut left, if !is_leaving => {}
                () = &mut stopped, if !is_stopping => {}
                Ok(()) = waiting.changed() => {}
                event = turn.next() => match event {
                    Some(Event::Notice(notice)) => self.hear(item, notice, notices),
                    Some(Event::MessageStart { .. }) => _ = self.state.lock().waiting.remove(&item.custom_id),
                    Some(_) => {}
                    None => return turn.finish().await,
                },
            }
        }
    }

    fn hear(&self, item: &Item, notice: Notice, own: &mut Vec<Notice>) {
        use NoticeKind::{ClaudeSettings, EnvironmentWithheld, UntestedVersion, Waiting};
        (self.tell)(Progress::Notice(&notice));
        match notice.kind {
            Waiting => {
                _ = self.state.lock().waiting.insert(item.custom_id.clone(), (family(item), notice))
            }
            // These are about the installation.
            ClaudeSettings | EnvironmentWithheld | UntestedVersion => {}
            _ => own.push(notice),
        }
    }
}

/// Who is at fault for a failure.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// The item.
    Own,
    /// The service, the login or the host, so that any item would fail.
    General,
    Unclear,
}

fn fault(error: &Error) -> Fault {
    use ErrorKind::{
        Cancelled, ContextOverflow, Exited, Internal, InvalidOutput, InvalidRequest, Protocol,
        Timeout, Upstream,
    };
    match error.kind() {
        InvalidRequest | ContextOverflow | InvalidOutput => Fault::Own,
        Cancelled => Fault::General,
        // A reply that has begun is paid for, so it is not asked for again.
        _ if error.partial().is_some_and(|reply| !reply.content.is_empty()) => Fault::Own,
        Upstream | Timeout | Exited | Protocol | Internal => Fault::Unclear,
        _ => Fault::General,
    }
}

fn most_tries(error: &Error) -> u32 {
    match error.kind() {
        _ if !error.is_retryable() => 1,
        // A request that has stalled may be paid for.
        ErrorKind::Timeout => 1,
        // That is about an hour, so that a short outage only pauses the run.
        ErrorKind::Overloaded | ErrorKind::RateLimited | ErrorKind::Upstream => 60,
        _ => 3,
    }
}
