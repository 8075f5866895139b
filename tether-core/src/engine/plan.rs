//! Which process serves a call. Everything here is pure: time is an argument.

mod rewind;

use std::sync::Arc;

use tokio::time::Instant;

use crate::backend::Digest;
use crate::cache::loss::{CacheState, Loss};
pub use crate::history::signature::Signature;
use crate::history::unhashed::{Likeness, Unhashed};
use crate::history::{History, Mark};
use crate::{Block, Cause, ProcessId, Route};

/// What the pool knows of a process, also for a while after it is gone.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Slot {
    /// The process.
    pub id: ProcessId,
    /// What it is doing.
    pub state: SlotState,
    /// What it was launched with.
    pub signature: Signature,
    /// The end of the history that it holds.
    pub end: Mark,
    /// The host's key for its conversation.
    pub conversation: Option<Arc<str>>,
    /// When it is retired. `None` is never.
    pub expires_at: Option<Instant>,
    pub(crate) opening: Option<Digest>,
    pub(crate) cache: Option<CacheState>,
    /// The places in its last request, from the end backwards.
    pub(crate) marks: Arc<[Mark]>,
    pub(crate) unhashed: Unhashed,
    /// Whether it may hold thinking that its host has dropped, which no other conversation may get.
    pub(crate) hides_thinking: bool,
    /// Whether its last request was for a first message.
    pub(crate) is_first: bool,
}

impl Slot {
    /// A process that holds `history` and never expires.
    pub fn new(id: ProcessId, state: SlotState, signature: Signature, history: &History) -> Self {
        let (end, opening) = (history.end(), history.opening);
        Self {
            id,
            state,
            signature,
            end,
            conversation: None,
            expires_at: None,
            opening,
            cache: None,
            marks: history.marks().chain([Mark::start()]).collect(),
            unhashed: history.unhashed.clone(),
            hides_thinking: false,
            is_first: !history.has_reply(),
        }
    }

    /// The state, with the expiry applied.
    pub(crate) fn state_at(&self, now: Instant) -> SlotState {
        match self.state {
            state if self.expires_at.is_none_or(|expiry| now < expiry) => state,
            SlotState::AwaitingResults => SlotState::Gone(Cause::HandoffExpired),
            gone @ SlotState::Gone(_) => gone,
            _ => SlotState::Gone(Cause::Expired),
        }
    }
}

/// What a process in the pool is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SlotState {
    /// It waits for a user message.
    Idle,
    /// It waits for tool results.
    AwaitingResults,
    /// No call is using it: it was launched ahead of one, or interrupted, for this reason.
    Spare(Cause, Reach),
    /// It was retired, for this reason.
    Gone(Cause),
}

/// Which calls may take a spare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Those of the conversation that it holds, or any call if that is empty. It comes from a prewarm, or
    /// from a reply that was cancelled, cut or failed.
    Conversation,
    /// Any call with its signature, since it holds no conversation. It comes from a one-off call, or from a
    /// first message that got no reply.
    AnyHistory,
    /// Also one with another prompt and other tools. This spare is the standby, of which a pool has one at most.
    AnySetup,
}

impl SlotState {
    /// A full pool retires the lowest first, and among equals the least recently used. The order follows
    /// what is lost: a guess, then a launch for some call, then one for a known conversation, and last a
    /// tool loop that is sure to go on.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::Gone(_) | Self::Spare(_, Reach::AnySetup) => 0,
            Self::Spare(_, Reach::AnyHistory) => 1,
            Self::Idle | Self::Spare(_, Reach::Conversation) => 2,
            Self::AwaitingResults => 3,
        }
    }

    pub(crate) fn reach(self) -> Reach {
        if let Self::Spare(_, reach) = self { reach } else { Reach::Conversation }
    }
}

/// A call, as far as the planner cares.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Wanted<'a> {
    /// What a process must have been launched with.
    pub signature: &'a Signature,
    /// What the model is to see.
    pub history: &'a History,
    /// The host's key for the conversation.
    pub conversation: Option<&'a str>,
    /// Whether the backend's processes can be rewound.
    pub may_rewind: bool,
    /// Whether nothing will follow, so that it takes no conversation's process.
    pub one_off: bool,
    /// Whether calls of its kind are mostly single questions, which nothing follows.
    pub(crate) is_single: bool,
    /// The process that the pool would rather give up than launch a new one.
    pub(crate) evictee: Option<ProcessId>,
}

impl<'a> Wanted<'a> {
    /// A call with no conversation key, on a backend that cannot rewind.
    pub fn new(signature: &'a Signature, history: &'a History) -> Self {
        Self {
            signature,
            history,
            conversation: None,
            may_rewind: false,
            one_off: false,
            is_single: false,
            evictee: None,
        }
    }

    fn shares_key(&self, slot: &Slot) -> bool {
        self.conversation.is_some() && slot.conversation.as_deref() == self.conversation
    }

    fn continues(&self, slot: &Slot) -> bool {
        let is_open = match slot.state {
            SlotState::Spare(_, reach) => reach == Reach::Conversation,
            _ => !self.one_off,
        };
        is_open
            && slot.signature == *self.signature
            && self.history.since(slot.end).is_some()
            && self.accepts_thinking_of(slot)
    }

    /// A host that drops thinking stays warm, but on its own conversation's thinking only.
    fn accepts_thinking_of(&self, slot: &Slot) -> bool {
        let is_own = slot.conversation.as_deref() == self.conversation;
        match slot.unhashed.compare(&self.history.unhashed, slot.end.blocks) {
            Likeness::Same => is_own || !slot.hides_thinking,
            Likeness::HoldsMore => is_own,
            Likeness::Different => false,
        }
    }

    /// Whether `slot` belongs to the same conversation, as well as that can be known.
    fn is_related(&self, slot: &Slot) -> bool {
        let unkeyed = self.conversation.is_none() && slot.conversation.is_none();
        let same_opening = slot.opening.is_some() && slot.opening == self.history.opening;
        self.shares_key(slot) || (unkeyed && same_opening && self.history.has_reply())
    }

    /// Why `slot` cannot serve this call, if it belongs to the same conversation.
    fn mismatch(&self, slot: &Slot) -> Option<Cause> {
        // A compaction often brings a new prompt with it, but is the larger change.
        let is_replaced = slot.opening.is_some() && slot.opening != self.history.opening;
        let setting = slot.signature.difference(self.signature).filter(|_| !is_replaced);
        self.is_related(slot).then(|| setting.unwrap_or(Cause::HistoryChanged))
    }
}

/// The planner's decision.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The route, unless the backend rewinds where that was not foreseen.
    pub route: Route,
    /// For an import, what differed. For a rewind, the cause of the import that follows if it fails.
    pub cause: Option<Cause>,
    /// The process to take. An import can have one too: a spare that holds its history.
    pub process: Option<ProcessId>,
    /// The live processes that the conversation has left behind, each with the reason.
    pub superseded: Vec<(ProcessId, Cause)>,
    /// The cache that this call should find.
    pub(crate) cache: Option<CacheState>,
    /// Otherwise, the cache that its conversation has had.
    pub(crate) loss: Option<Loss>,
}

impl Plan {
    fn new(route: Route, cause: Option<Cause>, process: Option<ProcessId>) -> Self {
        Self { route, cause, process, superseded: Vec::new(), cache: None, loss: None }
    }

    pub(crate) fn import(cause: Cause) -> Self {
        Self::new(Route::Import, Some(cause), None)
    }
}

/// Decides how to serve a call. `slots` are ordered from the least recently used.
pub fn plan(slots: &[Slot], wanted: Wanted<'_>, now: Instant) -> Plan {
    let is_live = |slot: &&Slot| !matches!(slot.state_at(now), SlotState::Gone(_));
    let latest_first = || slots.iter().rev();
    let continued = || latest_first().filter(|slot| wanted.continues(slot));
    // Every conversation continues an empty history, so the loss of such a spare explains none.
    let lost = || continued().find(|slot| slot.end.blocks > 0);

    let mut plan = match continued().find(is_live).or_else(lost) {
        Some(slot) => continue_from(slot, wanted.history, now),
        None if wanted.one_off => Plan::import(Cause::OneOff),
        None => {
            let unknown =
                if wanted.history.has_reply() { Cause::NoProcess } else { Cause::NewConversation };
            Plan::import(latest_first().find_map(|slot| wanted.mismatch(slot)).unwrap_or(unknown))
        }
    };
    if plan.process.is_none()
        && let Some(slot) = rewind::cheapest(latest_first().filter(is_live), wanted)
    {
        (plan.route, plan.process) = (Route::Rewind, Some(slot.id));
    }
    // A branch or a retry still shares the prefix of an earlier request.
    plan.cache = (latest_first().filter(|slot| slot.signature == *wanted.signature))
        .filter_map(|slot| slot.cache)
        .find(|cache| now < cache.expires_at() && wanted.history.passes(cache.covers));
    if wanted.one_off {
        return plan;
    }
    plan.loss = (latest_first().find(|slot| slot.cache.is_some() && wanted.is_related(slot)))
        .and_then(|slot| Loss::of(slot.cache?, (&slot.marks, slot.opening), wanted.history, now));
    plan.superseded = (latest_first().filter(is_live))
        .filter(|slot| wanted.shares_key(slot) && Some(slot.id) != plan.process)
        .filter_map(|slot| Some((slot.id, wanted.mismatch(slot)?)))
        .collect();
    plan
}

fn continue_from(slot: &Slot, history: &History, now: Instant) -> Plan {
    let process = Some(slot.id);
    let has_results = matches!(history.since(slot.end), Some([Block::ToolResult(_), ..]));
    match slot.state_at(now) {
        SlotState::Gone(cause) => Plan::import(cause),
        SlotState::Spare(cause, _) => Plan { process, ..Plan::import(cause) },
        _ if has_results => Plan::new(Route::Handoff, None, process),
        _ => Plan::new(Route::Append, None, process),
    }
}
