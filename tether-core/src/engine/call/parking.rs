//! What becomes of a process after its call, and when a spare takes its place.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use crate::backend::History;
use crate::engine::worker::{LaunchFailure, Recipe, Worker};
use crate::plan::{CacheState, Slot, State, Wanted};
use crate::{Cause, Error, ErrorKind, Reply, Usage};

impl Call<'_> {
    pub(super) fn wanted<'a>(&'a self, recipe: &'a Recipe) -> Wanted<'a> {
        let conversation = self.conversation.as_deref();
        Wanted { signature: &recipe.signature, history: &self.history, conversation }
    }

    /// After a reply.
    pub(super) fn park(
        &self,
        recipe: &Recipe,
        mut worker: Worker,
        reply: &Reply,
        reusable: bool,
        cache: Option<CacheState>,
    ) {
        let can = self.engine.launcher.backend.capabilities();
        let has_calls = reply.message.calls().next().is_some();
        worker.holds = self.history.end_after(&reply.message);
        // A reply with nothing to say is in no later history, but the process would keep it.
        let reusable = reusable && worker.holds != self.history.end();
        let state = match (has_calls, reusable) {
            (true, true) if can.handoff => State::AwaitingResults,
            (false, true) if can.append => State::Idle,
            (_, false) if can.append => State::Gone(Cause::InexactReply),
            _ => State::Gone(Cause::OneOff),
        };
        self.put_in_pool(recipe, worker, state, cache);
        if state == State::Gone(Cause::InexactReply) {
            self.replace(recipe, Some(reply), Cause::InexactReply, cache);
        }
    }

    /// After a failure or a cancel.
    pub(super) fn give_up(
        &self,
        recipe: &Recipe,
        mut worker: Worker,
        error: &Error,
        cache: Option<CacheState>,
    ) {
        let cause = match error.kind() {
            ErrorKind::Cancelled if self.engine.closing.is_cancelled() => Cause::Shutdown,
            ErrorKind::Cancelled => Cause::Cancelled,
            ErrorKind::Exited => Cause::Exited,
            _ => Cause::Failed,
        };
        worker.holds = self.history.end();
        self.put_in_pool(recipe, worker, State::Gone(cause), cache);
        if cause == Cause::Cancelled || error.is_retryable() {
            self.replace(recipe, None, cause, cache);
        }
    }

    /// Launches, in the background, what the conversation's next call will need.
    fn replace(
        &self,
        recipe: &Recipe,
        reply: Option<&Reply>,
        cause: Cause,
        cache: Option<CacheState>,
    ) {
        if !self.engine.parking.spares {
            return;
        }
        if let Some(history) = self.history.settled(reply.map(|reply| &reply.message)) {
            self.launch_spare(recipe, history, cause, cache);
        }
    }

    pub(super) fn launch_spare(
        &self,
        recipe: &Recipe,
        history: History,
        cause: Cause,
        cache: Option<CacheState>,
    ) -> Option<LaunchFailure> {
        let engine = self.engine;
        let keeps_idle = engine.launcher.backend.capabilities().append
            && engine.parking.keep_alive != Some(Duration::ZERO)
            && !self.one_off;
        // A guess never displaces a process that a conversation has really used.
        let may_evict = cause == Cause::Prewarm;
        let wanted = Wanted { history: &history, ..self.wanted(recipe) };
        if !keeps_idle || !engine.pool.wants_spare(wanted, may_evict) {
            return None;
        }
        let (worker, failure) = engine.launcher.launch(recipe, Arc::new(history), cause);
        self.put_in_pool(recipe, worker, State::Spare(cause), cache);
        Some(failure)
    }

    fn put_in_pool(
        &self,
        recipe: &Recipe,
        worker: Worker,
        state: State,
        cache: Option<CacheState>,
    ) {
        if self.one_off {
            return worker.retire(Cause::OneOff);
        }
        let (parking, now) = (&self.engine.parking, Instant::now());
        let expires_at = match (state, parking.keep_alive, cache) {
            (State::Gone(_), ..) => None,
            (State::AwaitingResults, ..) => now.checked_add(parking.handoff_wait),
            (_, Some(keep_alive), _) => now.checked_add(keep_alive),
            (_, None, Some(cache)) => Some(cache.expires_at()),
            (_, None, None) => Some(now + Usage::default().cache_lifetime(None)),
        };
        let slot = Slot {
            end: worker.holds,
            conversation: self.conversation.clone(),
            expires_at,
            cache,
            ..Slot::new(worker.id, state, recipe.signature.clone(), &self.history)
        };
        self.engine.pool.park(slot, worker);
    }
}
