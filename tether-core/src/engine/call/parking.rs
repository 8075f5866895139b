//! What becomes of a process after its call, and when one is launched ahead of the next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::Call;
use crate::backend::{History, Mark};
use crate::engine::worker::{LaunchFailure, Recipe, Worker};
use crate::plan::{CacheState, Slot, State, Wanted};
use crate::{Cause, Error, ErrorKind, Reply, Usage};

/// What a CLI keeps of the turns that it has rewound, in memory and on disk, goes with the process.
const MAX_REWINDS: usize = 200;
/// How long the process of a one-off call waits for the next item of a batch.
const BATCH_TIME: Duration = Duration::from_secs(60);
/// A host with one quiet conversation imports once.
const IMPORTS_BEFORE_A_STANDBY: u64 = 2;

impl Call<'_> {
    pub(super) fn wanted<'a>(&'a self, recipe: &'a Recipe) -> Wanted<'a> {
        Wanted {
            conversation: self.conversation.as_deref(),
            may_rewind: self.engine.launcher.backend.capabilities().rewind,
            one_off: self.one_off,
            ..Wanted::new(&recipe.signature, &self.history)
        }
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
        self.history.add_thinking(&reply.message, &mut worker.unmarked);
        // A reply with nothing to say is in no later history, but the process would keep it.
        let reusable = reusable && worker.holds != self.history.end();
        let state = match (has_calls, reusable) {
            _ if self.one_off => self.interrupt(&mut worker, Cause::OneOff),
            (true, true) if can.handoff => State::AwaitingResults,
            (false, true) if can.append => State::Idle,
            (_, false) if can.append => self.interrupt(&mut worker, Cause::InexactReply),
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
        has_requested: bool,
        cache: Option<CacheState>,
    ) {
        let cause = match error.kind() {
            ErrorKind::Cancelled if self.engine.closing.is_cancelled() => Cause::Shutdown,
            ErrorKind::Cancelled => Cause::Cancelled,
            ErrorKind::Exited => Cause::Exited,
            _ => Cause::Failed,
        };
        worker.holds = self.history.end();
        let may_follow = cause == Cause::Cancelled || error.is_retryable();
        let is_sound =
            has_requested && !matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Exited);
        let state = if may_follow && is_sound {
            self.interrupt(&mut worker, cause)
        } else {
            State::Gone(cause)
        };
        self.put_in_pool(recipe, worker, state, cache);
        if may_follow && state == State::Gone(cause) {
            self.replace(recipe, None, cause, cache);
        }
    }

    /// What becomes of a process from whose last request nothing can go on.
    fn interrupt(&self, worker: &mut Worker, cause: Cause) -> State {
        if !self.engine.launcher.backend.capabilities().rewind || !worker.interrupt() {
            return State::Gone(cause);
        }
        // A first message that got no reply is hardly a conversation: the next may have other words.
        let is_unanswered = !self.history.has_reply() && worker.holds == self.history.end();
        if self.one_off || is_unanswered { State::Free } else { State::Interrupted(cause) }
    }

    /// After the request of an import, since a launch beside its own would have slowed it.
    pub(super) fn launch_standby(&self, recipe: &Recipe) {
        let engine = self.engine;
        if engine.imports.fetch_add(1, Ordering::Relaxed) + 1 >= IMPORTS_BEFORE_A_STANDBY
            && engine.launcher.backend.capabilities().standby
            && engine.parking.spares
        {
            self.park_standby(recipe);
        }
    }

    pub(super) fn park_standby(&self, recipe: &Recipe) {
        let engine = self.engine;
        let is_wanted =
            engine.parking.keep_alive != Some(Duration::ZERO) && engine.pool.wants_standby();
        let Some(blank) = History::new(Vec::new()).ok().filter(|_| is_wanted) else { return };
        let blank = Arc::new(blank);
        let (worker, _) = engine.launcher.launch(recipe, blank.clone(), Cause::Standby);
        let slot = Slot::new(worker.id, State::Standby, recipe.signature.clone(), &blank);
        engine.pool.park(Slot { expires_at: self.expiry(State::Standby, None), ..slot }, worker);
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
        let wanted = Wanted { history: &history, may_rewind: false, ..self.wanted(recipe) };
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
        let is_spent = worker.rewinds >= MAX_REWINDS;
        let state = if is_spent { State::Gone(Cause::Recycled) } else { state };
        let slot = Slot {
            end: worker.holds,
            unmarked: worker.unmarked.clone(),
            hides_thinking: worker.hides_thinking,
            conversation: self.conversation.clone(),
            expires_at: self.expiry(state, cache),
            cache,
            ..Slot::new(worker.id, state, recipe.signature.clone(), &self.history)
        };
        match state {
            _ if !self.one_off => self.engine.pool.park(slot, worker),
            // No later call is to take it for its conversation's.
            State::Free => {
                let (end, conversation, opening, cache) = (Mark::start(), None, None, None);
                self.engine.pool.park(Slot { end, conversation, opening, cache, ..slot }, worker);
            }
            _ => worker.retire(if is_spent { Cause::Recycled } else { Cause::OneOff }),
        }
    }

    fn expiry(&self, state: State, cache: Option<CacheState>) -> Option<Instant> {
        let (parking, now) = (&self.engine.parking, Instant::now());
        match (state, parking.keep_alive, cache) {
            (State::Gone(_), ..) => None,
            (State::AwaitingResults, ..) => now.checked_add(parking.handoff_wait),
            (State::Free, keep_alive, _) if self.one_off => {
                Some(now + keep_alive.map_or(BATCH_TIME, |time| time.min(BATCH_TIME)))
            }
            (_, Some(keep_alive), _) => now.checked_add(keep_alive),
            (_, None, Some(cache)) => Some(cache.expires_at()),
            (_, None, None) => Some(now + Usage::default().cache_lifetime(None)),
        }
    }
}
