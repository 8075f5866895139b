//! One item, from its first try to its outcome.

use std::time::Duration;

use tether_core::{Error, ErrorKind, Event, Notice, NoticeKind, Reply, Request, Result, Tether};
use tokio_util::sync::CancellationToken;

use super::Progress;
use crate::{Item, Outcome};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Sender<'a, T> {
    pub(super) tether: &'a Tether,
    pub(super) account: Option<String>,
    /// Once this is cancelled, no further request is made.
    pub(super) stop: CancellationToken,
    pub(super) tell: &'a T,
}

impl<T: Fn(Progress<'_>)> Sender<'_, T> {
    /// Gives the item's id, and no outcome if it was stopped. An error is one that any item would have.
    pub(super) async fn send(&self, item: Item) -> (String, Result<Option<Outcome>>) {
        let outcome = match item.check() {
            Ok(request) => self.insist(request.one_off().wait_for_reset()).await,
            Err(error) => Ok(Some(Outcome::of_error(&error))),
        };
        (item.custom_id, outcome)
    }

    async fn insist(&self, request: Request) -> Result<Option<Outcome>> {
        let request = self.account.iter().fold(request, Request::account);
        let mut tries = 0;
        while !self.stop.is_cancelled() {
            tries += 1;
            let error = match self.call(request.clone()).await {
                Ok(reply) => return Outcome::of_reply(&reply).map(Some),
                Err(error) if error.kind() == ErrorKind::Cancelled && self.stop.is_cancelled() => {
                    break;
                }
                Err(error) if concerns_all(&error) => return Err(error),
                Err(error) if tries >= most_tries(&error) => {
                    return Ok(Some(Outcome::of_error(&error)));
                }
                Err(error) => error,
            };
            let message = format!("An item has failed ({}), and is sent again.", error.kind());
            (self.tell)(Progress::Notice(&Notice::new(NoticeKind::Retrying, message)));
            let backoff = Duration::from_millis(250 << tries.min(8)).min(LONGEST_WAIT);
            self.stop
                .run_until_cancelled(tokio::time::sleep(error.retry_after().unwrap_or(backoff)))
                .await;
        }
        Ok(None)
    }

    async fn call(&self, request: Request) -> Result<Reply> {
        let mut turn = self.tether.stream(request);
        let (mut waiting, handle) = (turn.waiting(), turn.cancel_handle());
        let stop_unless_requested = async {
            self.stop.cancelled().await;
            if waiting.wait_for(|is_waiting| *is_waiting).await.is_ok() {
                handle.cancel();
            }
            std::future::pending().await
        };
        let finish = async {
            while let Some(event) = turn.next().await {
                if let Event::Notice(notice) = event {
                    (self.tell)(Progress::Notice(&notice));
                }
            }
            turn.finish().await
        };
        tokio::select! {
            biased;
            never = stop_unless_requested => never,
            verdict = finish => verdict,
        }
    }
}

/// Whether the installation, the login or the host is at fault, and not the item.
fn concerns_all(error: &Error) -> bool {
    use ErrorKind::{
        Cancelled, Config, Io, NeedsTrust, NotInstalled, SignedOut, UnsupportedVersion,
    };
    matches!(
        error.kind(),
        Cancelled | Config | Io | NeedsTrust | NotInstalled | SignedOut | UnsupportedVersion
    )
}

fn most_tries(error: &Error) -> u32 {
    match error.kind() {
        // A reply that has begun is paid for, and so may be a request that has stalled.
        _ if !error.is_retryable() || error.partial().is_some() => 1,
        ErrorKind::Timeout => 1,
        // That is about an hour, so that an outage does not fail one item after the other.
        ErrorKind::Overloaded | ErrorKind::RateLimited | ErrorKind::Upstream => 60,
        _ => 3,
    }
}
