//! The requests that have lost their conversation's prompt cache.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use tether_core::Usage;

use super::as_local;
use super::breakdown::Billed;
use crate::row::{Entry, Row};

const LISTED: usize = 10;
/// [`Losses`] keeps two maps. When the newer has this many conversations, the older is dropped.
const GENERATION: usize = 4096;

/// A request that did not read what its conversation had cached.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// When it was made.
    #[serde(serialize_with = "as_local")]
    pub time: Timestamp,
    /// Its conversation.
    pub conversation: Option<String>,
    /// The name of its group, by conversation.
    pub group: Option<String>,
    /// Its host's working directory.
    pub project: Option<String>,
    /// How many tokens it did not read.
    pub tokens: u64,
    /// What the request would have cost less, had it read them.
    pub cost_usd: f64,
    /// Why, in words.
    pub cause: String,
}

impl Loss {
    /// Adds it to the `costliest`, if it is one of them.
    pub(super) fn rank_among(&self, costliest: &mut Vec<Self>) {
        let place = costliest.partition_point(|other| {
            (other.cost_usd, other.tokens) >= (self.cost_usd, self.tokens)
        });
        if place < LISTED {
            costliest.truncate(LISTED - 1);
            costliest.insert(place, self.clone());
        }
    }
}

/// A host knows only of its own requests, so the loss at a resume shows only between rows.
#[derive(Default)]
pub(super) struct Losses {
    recent: HashMap<String, LastCached>,
    older: HashMap<String, LastCached>,
}

/// What the last request of a conversation has left.
struct LastCached {
    run: String,
    account: String,
    model: String,
    tokens: u64,
    lifetime: std::time::Duration,
    time: Timestamp,
}

impl Losses {
    pub(super) fn of(&mut self, row: &Row, billed: &Billed<'_>) -> Option<Loss> {
        let earlier = self.follow(row, billed);
        let Entry::Request(request) = &row.entry else { return None };
        let recorded = request.cache_loss.as_ref().map(|it| (it.tokens, it.cause.clone()));
        let (tokens, cause) =
            recorded.or_else(|| earlier.filter(|it| it.run != row.run)?.lost_by(billed))?;
        let as_read = |usage: &mut Usage| {
            let written = tokens.min(usage.cache_write);
            let plain = (tokens - written).min(usage.input);
            usage.cache_write -= written;
            usage.cache_write_1h = usage.cache_write_1h.saturating_sub(written);
            usage.input -= plain;
            usage.cache_read = usage.cache_read.saturating_add(written.saturating_add(plain));
        };
        Some(Loss {
            time: billed.time,
            conversation: billed.conversation.map(Into::into),
            group: billed.whose().map(Into::into),
            project: billed.project.map(Into::into),
            tokens,
            cost_usd: billed.cost_with(|_| {}) - billed.cost_with(as_read),
            cause,
        })
    }

    /// Notes what this request has left, and gives what the one before it had.
    fn follow(&mut self, row: &Row, billed: &Billed<'_>) -> Option<LastCached> {
        let usage = Usage::from(billed.tokens);
        let conversation = billed.conversation.filter(|_| usage.total_input() > 0)?;
        let earlier = self.recent.remove(conversation).or_else(|| self.older.remove(conversation));
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        let cached = LastCached {
            run: row.run.clone(),
            account: billed.account.into(),
            model: billed.model.into(),
            tokens: usage.cached(),
            lifetime: usage.cache_lifetime(earlier.as_ref().map(|it| it.lifetime)),
            time: billed.time,
        };
        self.recent.insert(conversation.into(), cached);
        earlier
    }
}

impl LastCached {
    /// How many of these tokens a request has not read, and why. One with a shorter history has meant to.
    fn lost_by(self, billed: &Billed<'_>) -> Option<(u64, String)> {
        let (usage, most) = (Usage::from(billed.tokens), self.tokens - self.tokens / 10);
        if usage.cache_read >= most || usage.total_input() < most {
            return None;
        }
        let cause = match () {
            () if self.account != billed.account => "each account has a cache of its own".into(),
            () if self.model != billed.model => "each model has a cache of its own".into(),
            () if billed.time.duration_since(self.time).unsigned_abs() > self.lifetime => {
                format!("its lifetime of {} minutes had passed", self.lifetime.as_secs() / 60)
            }
            () => "it was resumed with another prompt, other tools or another history".into(),
        };
        Some((self.tokens - usage.cache_read, cause))
    }
}
