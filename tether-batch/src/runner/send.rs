//! One item, from its first try to its outcome.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tether_core::model::Family;
use tether_core::{Error, ErrorKind, Event, Notice, NoticeKind, Reply, Request, Result};
use tokio_util::sync::CancellationToken;

use super::queue::family;
use super::{Progress, Runner};
use crate::item::ItemDigest;
use crate::{Item, Outcome, Status};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Sender<'a, T> {
    runner: &'a Runner,
    account: Option<String>,
    label: Option<String>,
    /// Once this is cancelled, no further request is made.
    pub(super) stop: CancellationToken,
    /// Once this is, an item still makes its first request, unless it would have to wait for a reset.
    pub(super) leave: CancellationToken,
    tell: &'a T,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The items that wait for a reset, by their ids.
    waiting: HashMap<String, (Family, Notice)>,
    /// How many items have failed, and are being tried again.
    troubled: usize,
    /// Whether an item has succeeded since one was last blamed for a failure with no clear cause.
    is_working: bool,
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
        let (account, label) = (status.account.clone(), status.label.clone());
        let (stop, leave) = (CancellationToken::new(), leave.child_token());
        Self { runner, account, label, stop, leave, tell, state: Mutex::default() }
    }

    /// The family of each item that waits for a reset, and the notice of the wait that ends first.
    pub(super) fn waits(&self) -> (Vec<Family>, Option<Notice>) {
        let waiting = &self.state.lock().waiting;
        let first = waiting.values().map(|(_, notice)| notice).min_by_key(|notice| notice.until);
        (waiting.values().map(|(family, _)| *family).collect(), first.cloned())
    }

    pub(super) async fn send(&self, item: Item) -> Sent {
        let mut notices = Vec::new();
        let outcome = match item.request() {
            Ok(request) => {
                let request = (self.runner.prepare)(request).one_off().wait_for_reset();
                let request = self.account.iter().fold(request, Request::account);
                self.insist(&item, self.label.iter().fold(request, Request::label), &mut notices)
                    .await
            }
            Err(error) => Ok(Some(Outcome::of_error(&error))),
        };
        Sent { digest: item.digest(), custom_id: item.custom_id, outcome, notices }
    }

    async fn insist(
        &self,
        item: &Item,
        request: Request,
        notices: &mut Vec<Notice>,
    ) -> Result<Option<Outcome>> {
        let mut tries = 0;
        let outcome = loop {
            if self.stop.is_cancelled() || (tries > 0 && self.leave.is_cancelled()) {
                break Ok(None);
            }
            notices.clear();
            let verdict = self.call(item, request.clone(), notices).await;
            self.state.lock().waiting.remove(&item.custom_id);
            let error = match verdict {
                Ok(reply) => {
                    self.state.lock().is_working = true;
                    break Outcome::of_reply(&reply).map(Some);
                }
                Err(error) if error.kind() == ErrorKind::Cancelled && self.leave.is_cancelled() => {
                    break Ok(None);
                }
                Err(error) => error,
            };
            self.state.lock().troubled += usize::from(tries == 0);
            tries += 1;
            if tries >= most_tries(&error) {
                break if self.is_its_own(&error) {
                    Ok(Some(Outcome::of_error(&error)))
                } else {
                    Err(error)
                };
            }
            let message = format!("An item has failed ({}), and is sent again.", error.kind());
            (self.tell)(Progress::Notice(&Notice::new(NoticeKind::Retrying, message)));
            let backoff = Duration::from_millis(250 << tries.min(8)).min(LONGEST_WAIT);
            self.leave
                .run_until_cancelled(tokio::time::sleep(error.retry_after().unwrap_or(backoff)))
                .await;
        };
        self.state.lock().troubled -= usize::from(tries > 0);
        outcome
    }

    /// Whether an item is at fault for its last `error`, and not the service, the login or the host.
    fn is_its_own(&self, error: &Error) -> bool {
        use ErrorKind::{
            ContextOverflow, Exited, Internal, InvalidOutput, InvalidRequest, Protocol, Timeout,
            Upstream,
        };
        match error.kind() {
            InvalidRequest | ContextOverflow | InvalidOutput => true,
            ErrorKind::Cancelled => false,
            _ if has_output(error) => true,
            // One item that always fails so must not block the rest, and an outage must fail none.
            Upstream | Timeout | Exited | Protocol | Internal => {
                let mut state = self.state.lock();
                state.troubled == 1 && std::mem::take(&mut state.is_working)
            }
            _ => false,
        }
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

fn has_output(error: &Error) -> bool {
    error.partial().is_some_and(|reply| !reply.content.is_empty())
}

fn most_tries(error: &Error) -> u32 {
    match error.kind() {
        // A reply that has begun is paid for, and so may be a request that has stalled.
        _ if !error.is_retryable() || has_output(error) => 1,
        ErrorKind::Timeout => 1,
        // That is about an hour, so that a short outage only pauses the run.
        ErrorKind::Overloaded | ErrorKind::RateLimited | ErrorKind::Upstream => 60,
        _ => 3,
    }
}
