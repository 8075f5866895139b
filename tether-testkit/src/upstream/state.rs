//! What the server and the test share: script, records and cache.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::cache::{Prefixes, PromptCache};
use super::validate::Rejection;
use super::{MAX_RECORDED, Recorded, Response, Stray};

pub(super) struct Shared {
    state: Mutex<State>,
    count: watch::Sender<usize>,
}

pub(super) struct State {
    pub(super) script: VecDeque<Response>,
    pub(super) responder: Box<dyn Fn(&Recorded) -> Response + Send>,
    pub(super) requests: VecDeque<Arc<Recorded>>,
    pub(super) strays: VecDeque<Stray>,
    pub(super) cache: PromptCache,
    started: Instant,
    skipped: Duration,
}

/// A request and the response that it is to get.
pub(super) struct Exchange {
    /// Counts from 1. It keeps message ids apart: the CLI merges replies that share one.
    pub(super) number: usize,
    pub(super) request: Arc<Recorded>,
    pub(super) response: Response,
}

impl Shared {
    pub(super) fn new() -> Self {
        let state = State {
            script: VecDeque::new(),
            responder: Box::new(|_| Response::text("ok")),
            requests: VecDeque::new(),
            strays: VecDeque::new(),
            cache: PromptCache::default(),
            started: Instant::now(),
            skipped: Duration::ZERO,
        };
        Self { state: Mutex::new(state), count: watch::Sender::new(0) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // Only a responder can panic under the lock, and it runs before anything changes.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self) -> usize {
        *self.count.borrow()
    }

    pub(super) async fn wait_for(&self, count: usize) {
        // This fails only without a sender, and `self` holds it.
        let _ = self.count.subscribe().wait_for(|&seen| seen >= count).await;
    }

    /// Chooses the response and records the request in one step, so that concurrent requests are
    /// recorded in the order of the script.
    pub(super) fn answer(
        &self,
        mut request: Recorded,
        verdict: Result<Prefixes, Rejection>,
    ) -> Exchange {
        let mut state = self.lock();
        let response = match verdict {
            Ok(prefixes) => {
                let response =
                    state.script.pop_front().unwrap_or_else(|| (state.responder)(&request));
                if !response.is_error() {
                    let now = state.now();
                    request.usage = state.cache.serve(&prefixes, now);
                }
                response
            }
            Err(rejection) => {
                request.rejection = Some(rejection.to_string());
                rejection.into()
            }
        };
        let request = Arc::new(request);
        keep(&mut state.requests, Arc::clone(&request));
        self.count.send_modify(|count| *count += 1);
        Exchange { number: self.count(), request, response }
    }

    pub(super) fn record_stray(&self, stray: Stray) {
        keep(&mut self.lock().strays, stray);
    }
}

impl State {
    pub(super) fn advance(&mut self, by: Duration) {
        self.skipped = self.skipped.saturating_add(by);
    }

    fn now(&self) -> Duration {
        self.started.elapsed().saturating_add(self.skipped)
    }
}

fn keep<T>(records: &mut VecDeque<T>, record: T) {
    if records.len() == MAX_RECORDED {
        records.pop_front();
    }
    records.push_back(record);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_record_makes_room() {
        let mut records = VecDeque::new();
        (0..=MAX_RECORDED).for_each(|record| keep(&mut records, record));
        assert!(records.into_iter().eq(1..=MAX_RECORDED));
    }
}
