//! What becomes of a process after its call, and when one is launched ahead of the next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::ActiveCall;
use crate::backend::{History, Mark, Purpose, Reuse};
use crate::cache::loss::CacheState;
use crate::engine::Engine;
use crate::engine::worker::{LaunchFailure, Recipe, Worker};
use crate::plan::{Reach, Slot, SlotState, Wanted};
use crate::{Cause, Error, ErrorKind, Reply, Usage};

/// A CLI keeps the turns that it has rewound, in memory and on disk, so it is retired after this many.
const MAX_REWINDS: usize = 200;
/// How long the process of a one-off call waits for the next item of a batch.
const BATCH_TIME: Duration = Duration::from_secs(60);
/// A host with one quiet conversation imports once, and has no use for a standby.
const IMPORTS_BEFORE_A_STANDBY: u64 = 2;

impl ActiveCall<'_> {
    pub(super) fn wanted<'a>(&'a self, recipe: &'a Recipe) -> Wanted<'a> {
        Wanted {
            conversation: self.conversation.as_deref(),
            may_rewind: self.reuse() >= Reuse::Rewind,
            one_off: self.one_off,
            ..Wanted::new(&recipe.signature, &self.history)
        }
    }

    /// Puts the process back into the pool after a reply, or replaces one that cannot go on.
    pub(super) fn park(
        &self,
        recipe: &Recipe,
        mut worker: Worker,
        reply: &Reply,
        reusable: bool,
        cache: Option<CacheState>,
    ) {
        let has_calls = reply.message.calls().next().is_some();
        worker.holds = self.history.end_after(&reply.message);
        self.history.add_thinking(&reply.message, &mut worker.unhashed);
        // A reply with nothing to say is in no later history, but the process would keep it.
        let reusable = reusable && worker.holds != self.history.end();
        let state = match (has_calls, reusable) {
            _ if self.one_off => self.interrupt(&mut worker, Cause::OneOff),
            _ if self.reuse() == Reuse::Never => SlotState::Gone(Cause::OneOff),
            (true, true) => SlotState::AwaitingResults,
            (false, true) => SlotState::Idle,
            (_, false) => self.interrupt(&mut worker, Cause::InexactReply),
        };
        self.put_in_pool(recipe, worker, state, cache);
        if state == SlotState::Gone(Cause::InexactReply) {
            self.replace(recipe, Some(reply), Cause::InexactReply, cache);
        }
    }

    /// Keeps or replaces the process after a failure or a cancel, if the host is likely to call again.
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
            SlotState::Gone(cause)
        };
        self.put_in_pool(recipe, worker, state, cache);
        if may_follow && state == SlotState::Gone(cause) {
            self.replace(recipe, None, cause, cache);
        }
    }

    /// What becomes of a process from whose last request nothing can go on.
    fn interrupt(&self, worker: &mut Worker, cause: Cause) -> SlotState {
        if self.reuse() < Reuse::Rewind || !worker.interrupt() {
            return SlotState::Gone(cause);
        }
        // A first message that got no reply is hardly a conversation: the next may have other words.
        let is_unanswered = !self.history.has_reply() && worker.holds == self.history.end();
        SlotState::Spare(
            cause,
            if self.one_off || is_unanswered { Reach::AnyHistory } else { Reach::Conversation },
        )
    }

    /// Launches the standby. Call it once an import has made its request, which a second launch would slow.
    pub(super) fn launch_standby(&self, recipe: &Recipe, is_single: bool) {
        let (engine, wanted) = (self.engine, Wanted { is_single, ..self.wanted(recipe) });
        if engine.imports.fetch_add(1, Ordering::Relaxed) + 1 >= IMPORTS_BEFORE_A_STANDBY
            && self.reuse() >= Reuse::Standby
            && engine.parking.spares
            && !engine.pool.is_in_a_run(wanted)
        {
            self.launch_spare(recipe, None, Cause::Standby, None);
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
            self.launch_spare(recipe, Some(history), cause, cache);
        }
    }

    /// Launches a process ahead of its call, unless one waits for that or the pool has no room. With
    /// no `history` it is the standby.
    pub(super) fn launch_spare(
        &self,
        recipe: &Recipe,
        history: Option<History>,
        cause: Cause,
        cache: Option<CacheState>,
    ) -> Option<LaunchFailure> {
        let Engine { launcher, pool, parking, .. } = self.engine;
        if self.reuse() == Reuse::Never || parking.keep_alive == Some(Duration::ZERO) {
            return None;
        }
        let plain = self.usual_breakpoints(recipe);
        let Some(history) = history else {
            let blank = Arc::new(History::new(Vec::new()).ok().filter(|_| pool.wants_standby())?);
            let (worker, failure) =
                launcher.launch(recipe, (blank.clone(), plain), Purpose::Standby, Cause::Standby);
            let state = SlotState::Spare(Cause::Standby, Reach::AnySetup);
            let slot = Slot::new(worker.id, state, recipe.signature.clone(), &blank);
            pool.park(Slot { expires_at: self.expiry(state, None), ..slot }, worker);
            return Some(failure);
        };
        // A guess never displaces a process that a conversation has really used.
        let may_evict = cause == Cause::Prewarm;
        let wanted = Wanted { history: &history, may_rewind: false, ..self.wanted(recipe) };
        if self.one_off || !pool.wants_spare(wanted, may_evict) {
            return None;
        }
        let (worker, failure) =
            launcher.launch(recipe, (Arc::new(history), plain), Purpose::Call, cause);
        self.put_in_pool(recipe, worker, SlotState::Spare(cause, Reach::Conversation), cache);
        Some(failure)
    }

    fn put_in_pool(
        &self,
        recipe: &Recipe,
        worker: Worker,
        state: SlotState,
        cache: Option<CacheState>,
    ) {
        let is_spent = worker.rewinds >= MAX_REWINDS;
        let state = if is_spent { SlotState::Gone(Cause::Recycled) } else { state };
        let slot = Slot {
            end: worker.holds,
            unhashed: worker.unhashed.clone(),
            hides_thinking: worker.hides_thinking,
            conversation: self.conversation.clone(),
            expires_at: self.expiry(state, cache),
            cache,
            ..Slot::new(worker.id, state, recipe.signature.clone(), &self.history)
        };
        match state {
            _ if !self.one_off => self.engine.pool.park(slot, worker),
            // Clear the slot's history, so that no later call mistakes this process for its own.
            SlotState::Spare(_, Reach::AnyHistory) => {
                let (end, conversation, opening, cache) = (Mark::start(), None, None, None);
                self.engine.pool.park(Slot { end, conversation, opening, cache, ..slot }, worker);
            }
            _ => worker.retire(if is_spent { Cause::Recycled } else { Cause::OneOff }),
        }
    }

    fn expiry(&self, state: SlotState, cache: Option<CacheState>) -> Option<Instant> {
        let (parking, now) = (&self.engine.parking, Instant::now());
        match (state, parking.keep_alive, cache) {
            (SlotState::Gone(_), ..) => None,
            (SlotState::AwaitingResults, ..) => now.checked_add(parking.handoff_wait),
            (SlotState::Spare(_, Reach::AnyHistory), keep_alive, _) if self.one_off => {
                Some(now + keep_alive.map_or(BATCH_TIME, |time| time.min(BATCH_TIME)))
            }
            (_, Some(keep_alive), _) => now.checked_add(keep_alive),
            (_, None, Some(cache)) => Some(cache.expires_at()),
            (_, None, None) => Some(now + Usage::default().cache_lifetime(None)),
        }
    }
}
