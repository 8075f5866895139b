//! Whether a call has lost its conversation's prompt cache, and why.

use std::time::Duration;

use tokio::time::Instant;

use super::scope::Scope;
use crate::backend::{Digest, History, Mark};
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
    /// For a call that should find `cache`.
    pub(crate) fn intact(cache: CacheState) -> Self {
        Self(cache, Fate::Intact)
    }

    /// For a call with `history`, after a request with these `marks` and this `opening` has left `cache`.
    /// `None` for an edit of the last words, a branch or a compaction, which the host has meant.
    pub(crate) fn of(
        cache: CacheState,
        (marks, opening): (&[Mark], Option<Digest>),
        history: &History,
        now: Instant,
    ) -> Option<Self> {
        if history.passes(cache.covers) {
            return Some(Self(
                cache,
                if now < cache.expires_at() { Fate::Intact } else { Fate::Expired },
            ));
        }
        let last = history.message_at(cache.covers.blocks.checked_sub(1)?)?;
        let shared = marks.iter().find(|mark| history.passes(**mark));
        let first = shared.map(|mark| history.message_at(mark.blocks).unwrap_or(last));
        let first = first.or((opening != history.opening).then_some(0));
        first.is_none_or(|first| first + 1 < last).then_some(Self(cache, Fate::Rewritten(first)))
    }

    /// The loss and its notice, for a call in `scope` whose `usage` shows a miss.
    pub(crate) fn miss(self, scope: &Scope, usage: Usage) -> Option<(CacheLoss, Notice)> {
        let Self(cache, fate) = Some(self).filter(|Self(cache, _)| !cache.is_read_by(usage))?;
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
