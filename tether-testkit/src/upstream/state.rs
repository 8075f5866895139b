//! What the server and the test share: script, records and cache.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::watch;

use super::binding::Bindings;
use super::cache::{Prefixes, PromptCache, Writes};
use super::model::Model;
use super::prompt::Part;
use super::response::Content;
use super::size::Size;
use super::subscription::Subscription;
use super::{MAX_RECORDED, Recorded, Response, Stray, model_rules};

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
    pub(super) subscription: Option<Subscription>,
    pub(super) is_lenient: bool,
    /// The status with which a count of tokens fails.
    pub(super) count_failure: Option<u16>,
    bindings: Bindings,
    started: Instant,
    skipped: Duration,
}

/// A request that is well formed.
pub(super) struct Examined {
    pub(super) parts: Vec<Part>,
    pub(super) prefixes: Prefixes,
    pub(super) size: Size,
}

/// A request and the response that it is to get.
pub(super) struct Exchange {
    /// Counts from 1. It keeps message ids apart: the CLI merges replies that share one.
    pub(super) number: usize,
    pub(super) request: Arc<Recorded>,
    pub(super) response: Response,
    pub(super) writes: Writes,
}

impl Shared {
    pub(super) fn new() -> Self {
        let state = State {
            script: VecDeque::new(),
            responder: Box::new(|_| Response::text("ok")),
            requests: VecDeque::new(),
            strays: VecDeque::new(),
            cache: PromptCache::default(),
            subscription: None,
            is_lenient: false,
            count_failure: None,
            bindings: Bindings::default(),
            started: Instant::now(),
            skipped: Duration::ZERO,
        };
        Self { state: Mutex::new(state), count: watch::Sender::new(0) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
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
        verdict: Result<Examined, Response>,
    ) -> Exchange {
        let mut state = self.lock();
        let mut writes = Writes::default();
        let response = match verdict {
            Ok(examined) => state.serve(&mut request, &examined, &mut writes),
            Err(refusal) => Err(refusal),
        };
        let response = response.unwrap_or_else(|refusal| {
            request.rejection = refusal.error_message().map(str::to_owned);
            refusal
        });
        let request = Arc::new(request);
        keep(&mut state.requests, Arc::clone(&request));
        self.count.send_modify(|count| *count += 1);
        Exchange { number: self.count(), request, response, writes }
    }

    /// The status and the body for any other route, unless it is a stray.
    pub(super) fn answer_other(&self, request: Stray, body: &Value) -> Option<(u16, Value)> {
        let mut state = self.lock();
        let answer = state.subscription.as_mut().and_then(|it| it.serve(&request.path, body));
        if answer.is_none() {
            keep(&mut state.strays, request);
        }
        answer
    }
}

impl State {
    /// The scripted response, or the refusal.
    #[expect(clippy::result_large_err, reason = "both outcomes are responses")]
    fn serve(
        &mut self,
        request: &mut Recorded,
        examined: &Examined,
        writes: &mut Writes,
    ) -> Result<Response, Response> {
        let Examined { parts, prefixes, size } = examined;
        let model = Model::of(request.model());
        let account = self.subscription.as_ref();
        if let Some(refusal) = account.and_then(|account| account.refusal(request, size.tokens)) {
            return Err(refusal);
        }
        let mut context = None;
        if !self.is_lenient {
            model_rules::check(request, model).and(size.check(model)).map_err(Response::invalid)?;
            context = Some(self.bindings.check(request, parts).map_err(Response::invalid)?);
        }

        let response = self.script.pop_front().unwrap_or_else(|| (self.responder)(request));
        let Content::Blocks(blocks) = &response.content else { return Ok(response) };
        if let Some(context) = context {
            self.bindings.bind(model, context, blocks);
        }
        (request.usage, *writes) = self.cache.serve(prefixes, self.now());
        Ok(match account {
            Some(account) => account.bill(request, response),
            None => response,
        })
    }

    pub(super) fn advance(&mut self, by: Duration) {
        self.skipped = self.skipped.saturating_add(by);
    }

    pub(super) fn now(&self) -> Duration {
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
