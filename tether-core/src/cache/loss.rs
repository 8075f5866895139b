//! Whether a call has lost its conversation's prompt cache, and why.

use std::time::Duration;

use tokio::time::Instant;

use super::{Plan, Slot};
use crate::backend::{History, Mark};
use crate::cache::scope::Scope;
use crate::observer::CacheLoss;
use crate::{Notice, NoticeKind, Remedy, Usage};

/// What the last request of a conversation left in the prompt cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CacheState {
    /// The end of the history that the request sent.
    pub(crate) covers: Mark,
    pub(crate) scope: Scope,
    pub(crate) tokens: u64,
    pub(crate) lifetime: Duration,
    pub(crate) touched_at: Instant,
}

impl CacheState {
    pub(crate) fn expires_at(&self) -> Instant {
        self.touched_at + self.lifetime
    }

    /// Not to the token: the service rounds, and Claude Code may set its marker a block early.
    pub(crate) fn is_read_by(&self, usage: Usage) -> bool {
        usage.cache_read >= self.tokens - self.tokens / 10
    }
}

/// A cache that a conversation has had, and what has become of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Loss(CacheState, Fate);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Intact,
    Expired,
    /// From the message with this index on, unless that is too far back to be known.
    Rewritten(Option<usize>),
}

impl Loss {
    /// `None` for an edit of the last words, a branch or a compaction, which the host has meant.
    pub(super) fn of(slot: &Slot, history: &History, now: Instant) -> Option<Self> {
        let cache = slot.cache?;
        if history.passes(cache.covers) {
            return Some(Self(
                cache,
                if now < cache.expires_at() { Fate::Intact } else { Fate::Expired },
            ));
        }
        let last = history.message_at(cache.covers.blocks.checked_sub(1)?)?;
        let shared = slot.marks.iter().find(|mark| history.passes(**mark));
        let first = shared.map(|mark| history.message_at(mark.blocks).unwrap_or(last));
        let first = first.or((slot.opening != history.opening).then_some(0));
        first.is_none_or(|first| first + 1 < last).then_some(Self(cache, Fate::Rewritten(first)))
    }
}

impl Plan {
    /// The loss and its notice, for a call in `scope` whose `usage` shows a miss.
    pub(crate) fn miss(&self, scope: &Scope, usage: Usage) -> Option<(CacheLoss, Notice)> {
        let loss = self.cache.map(|cache| Loss(cache, Fate::Intact)).or(self.loss);
        let Loss(cache, fate) = loss.filter(|Loss(cache, _)| !cache.is_read_by(usage))?;
        // With another history from its start, no setting would have kept the cache.
        let change = scope.change_since(&cache.scope).filter(|_| fate != Fate::Rewritten(Some(0)));
        let cause = change.map(str::to_owned).unwrap_or_else(|| match fate {
            Fate::Intact => {
                "the request gives no reason, so the service may have dropped it".into()
            }
            Fate::Expired => {
                format!("its lifetime of {} minutes had passed", cache.lifetime.as_secs() / 60)
            }
            Fate::Rewritten(Some(index)) => format!("the history differs from message {index} on"),
            Fate::Rewritten(None) => "an early message of the history has changed".into(),
        });
        let remedy = (change.is_none() && fate == Fate::Expired).then_some(Remedy::KeepWarm);
        let (read, held) = (usage.cache_read, cache.tokens);
        let message = format!("The prompt cache gave {read} of its {held} tokens: {cause}.");
        let notice = Notice { remedy, ..Notice::new(NoticeKind::CacheMiss, message) };
        Some((CacheLoss { tokens: held - read, cause }, notice))
    }
}
