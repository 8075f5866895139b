//! A ledger, added up.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;
use tether_core::{Result, clock};

use crate::row::{Entry, Row, Tokens};
use crate::{Line, Timeline};

/// More names than any release has. Further ones count as `other`, which bounds the memory.
const MAX_NAMES: usize = 64;

/// What a ledger says about requests and the prompt cache.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The requests of calls.
    pub requests: Tally,
    /// The same by route.
    pub routes: BTreeMap<String, Tally>,
    /// Those that were imports, by cause.
    pub imports: BTreeMap<String, Tally>,
    /// The requests that only refreshed the cache. They are not among [`Self::requests`].
    pub probes: Tally,
    /// The number of launches, spares and failed ones included.
    pub launches: u64,
    /// When the requests of calls were made.
    pub timeline: Timeline,
    /// The number of rows that writers could not write.
    pub dropped_rows: u64,
    /// The number of [`Line::Unknown`], of any time.
    pub unknown_rows: u64,
    /// The number of [`Line::Torn`], of any time.
    pub torn_lines: u64,
}

/// Some requests, added up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// How many there were.
    pub count: u64,
    /// How many of them failed or were cancelled.
    pub failed: u64,
    /// Their tokens.
    pub tokens: Tokens,
}

impl Summary {
    /// Adds up `lines`, such as a [`Reader`](crate::Reader), without the rows before `since`.
    pub fn read(
        lines: impl IntoIterator<Item = Result<Line>>,
        since: Option<SystemTime>,
    ) -> Result<Self> {
        let (mut summary, since_ms) = (Self::default(), since.map_or(0, clock::to_unix_millis));
        for line in lines {
            match line? {
                Line::Row(row) if row.time_ms < since_ms => {}
                Line::Row(row) => summary.add(row),
                Line::Unknown(_) => summary.unknown_rows += 1,
                Line::Torn => summary.torn_lines += 1,
            }
        }
        Ok(summary)
    }

    fn add(&mut self, row: Row) {
        match row.entry {
            Entry::Request(request) => {
                let route = Some(tally(&mut self.routes, request.route));
                let cause = request.cause.map(|cause| tally(&mut self.imports, cause));
                for tally in [Some(&mut self.requests), route, cause].into_iter().flatten() {
                    tally.add(request.tokens, request.error.is_some());
                }
                self.timeline.add(row.time_ms);
            }
            Entry::Probe(probe) => self.probes.add(probe.tokens, probe.error.is_some()),
            Entry::Launch(_) => self.launches += 1,
            Entry::Dropped(dropped) => {
                self.dropped_rows = self.dropped_rows.saturating_add(dropped.rows);
            }
            Entry::Result(_) | Entry::RateLimit(_) | Entry::Retire(_) | Entry::Exit(_) => {}
        }
    }
}

impl Tally {
    fn add(&mut self, tokens: Tokens, failed: bool) {
        self.count += 1;
        self.failed += u64::from(failed);
        self.tokens += tokens;
    }
}

fn tally(tallies: &mut BTreeMap<String, Tally>, name: String) -> &mut Tally {
    let has_room = tallies.len() < MAX_NAMES || tallies.contains_key(&name);
    tallies.entry(if has_room { name } else { "other".to_owned() }).or_default()
}
