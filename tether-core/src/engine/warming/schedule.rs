//! When a conversation is probed. Everything here is pure: time is an argument.

use std::time::Duration;

use tokio::time::Instant;

use super::{Stopped, Warming, WarmingMode};
use crate::Usage;
use crate::cache::loss::CacheState;

const SHORT_CADENCE: Duration = Duration::from_mins(4);
const LONG_CADENCE: Duration = Duration::from_mins(50);
/// Most tools are done sooner, and then the real request refreshes the cache.
const TOOL_GRACE: Duration = Duration::from_mins(3);
/// What a probe is given to launch before the cache goes.
const MARGIN: Duration = Duration::from_secs(30);
const MIN_PATIENCE: Duration = Duration::from_mins(30);
const MAX_MISSES: u32 = 2;
const MAX_TOOL_PROBES: u32 = 6;

/// What has happened to a conversation since its last reply.
#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    pub(super) in_tool: bool,
    pub(super) probes: u32,
    /// A reason to stop that only trying has shown.
    pub(super) halted: Option<Stopped>,
    /// As the last request that was answered left it, whether that hit or not.
    pub(super) cache: CacheState,
    replied_at: Instant,
    /// The start of the last request, or of the last try at one.
    tried_at: Instant,
    misses: u32,
}

impl Schedule {
    pub(super) fn new(cache: CacheState, in_tool: bool, replied_at: Instant) -> Self {
        let tried_at = cache.touched_at;
        Self { in_tool, probes: 0, halted: None, cache, replied_at, tried_at, misses: 0 }
    }

    /// When the next probe is due, which may be before `now`.
    pub(super) fn next(&self, warming: Option<Warming>, now: Instant) -> Result<Instant, Stopped> {
        let left_out = if self.in_tool { WarmingMode::Idle } else { WarmingMode::Tools };
        let warming = warming.filter(|warming| warming.mode != left_out).ok_or(Stopped::Off)?;
        let due = self.due(warming.interval);
        let patience = MIN_PATIENCE.max(self.cache.lifetime * 2);
        match self.halted {
            Some(reason) => Err(reason),
            None if self.misses >= MAX_MISSES => Err(Stopped::Missed),
            None if self.in_tool && self.probes >= MAX_TOOL_PROBES => Err(Stopped::ToolLimit),
            None if due > self.replied_at + patience => Err(Stopped::Abandoned),
            None => self.check_cached(due.max(now)).map(|()| due),
        }
    }

    fn due(&self, interval: Duration) -> Instant {
        let cadence = if self.cache.lifetime > LONG_CADENCE { LONG_CADENCE } else { SHORT_CADENCE };
        let due = self.tried_at + cadence.min(interval);
        if !self.in_tool {
            return due;
        }
        let grace_ends = self.replied_at + TOOL_GRACE.min(interval);
        due.max(grace_ends.min(self.cache.expires_at() - MARGIN))
    }

    /// A probe ends in words that no real call sends, so it can refresh a cache but not rebuild one.
    pub(super) fn check_cached(&self, now: Instant) -> Result<(), Stopped> {
        match self.cache.tokens {
            0 => Err(Stopped::TooShort),
            _ if now >= self.cache.expires_at() => Err(Stopped::Expired),
            _ => Ok(()),
        }
    }

    /// Takes in a probe that started `at`, with its usage if it was answered.
    pub(super) fn probed(&mut self, at: Instant, usage: Option<Usage>) {
        let is_hit = usage.is_some_and(|usage| self.cache.is_read_by(usage));
        self.misses = if is_hit { 0 } else { self.misses + 1 };
        self.probes += 1;
        self.tried_at = at;
        if let Some(usage) = usage {
            let lifetime = self.cache.lifetime;
            self.cache.lifetime = lifetime.min(usage.cache_lifetime(Some(lifetime)));
            self.cache.touched_at = at;
        }
    }
}
