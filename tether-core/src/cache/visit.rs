//! What the calls of one [`Tether`](crate::Tether) have sent and written. It keeps digests only.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Breakpoints;
use super::outline::{Entry, Key, Past, Place, Site};
use super::placement::WORTH_AN_ENTRY;
use crate::{CacheLifetime, Usage};

/// The older of two generations of this size is forgotten: under 4 MB in all. With one more record, a
/// `HashMap` would double.
const GENERATION: usize = 14 << 10;
/// A call adds its last places, and before those only the ends of large blocks.
const LAST_PLACES: usize = 128;
/// A prefix that comes less often than this would expire before it is read.
const SENT_TIME: Duration = Duration::from_hours(1);
/// A smaller write is cheaper than the wait for another call to make it.
const WORTH_A_WAIT: usize = 8 << 10;
/// A response that takes longer to begin is waited for no more.
const WAIT_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Memory(Mutex<Records>);

#[derive(Debug, Default)]
struct Records {
    recent: HashMap<Key, Record>,
    older: HashMap<Key, Record>,
}

/// A token is cancelled once the response of its call has begun, or the call has failed.
#[derive(Debug, Default)]
struct Record {
    sent_at: Option<Instant>,
    sender: Option<CancellationToken>,
    was_answered: bool,
    written: Option<Written>,
    writer: Option<(Entry, CancellationToken)>,
}

#[derive(Debug, Clone, Copy)]
struct Written {
    entry: Entry,
    lifetime: Duration,
    used_at: Instant,
}

impl Records {
    fn get(&self, key: Key) -> Option<&Record> {
        self.recent.get(&key).or_else(|| self.older.get(&key))
    }

    fn renew(&mut self, key: Key) -> &mut Record {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.entry(key).or_insert_with(|| self.older.remove(&key).unwrap_or_default())
    }
}

impl Record {
    fn written(&self, now: Instant) -> Option<Written> {
        self.written.filter(|it| now < it.used_at + it.lifetime)
    }

    fn writer(&self) -> Option<&(Entry, CancellationToken)> {
        self.writer.as_ref().filter(|(_, token)| !token.is_cancelled())
    }

    fn past(&self, now: Instant) -> Past {
        let is_in_flight = self.sender.as_ref().is_some_and(|token| !token.is_cancelled());
        Past {
            was_sent: is_in_flight || self.sent_at.is_some_and(|at| now < at + SENT_TIME),
            was_answered: self.was_answered,
            entry: self.written(now).map(|it| it.entry).or(self.writer().map(|it| it.0)),
        }
    }
}

/// One call's part in the memory, from its plan until its response begins.
#[derive(Debug)]
pub(crate) struct Visit<'a> {
    memory: &'a Memory,
    /// The call's outline, with what was known of it before the call.
    pub(crate) places: Vec<Place>,
    /// The places that are new to the memory.
    sent: Vec<Key>,
    writes: Vec<(Key, Entry, CacheLifetime)>,
    /// The longest entry that the call can read.
    reads: Option<Key>,
    /// The call that is writing a prefix of this one.
    leader: Option<CancellationToken>,
    token: CancellationToken,
}

impl Memory {
    /// Looks up an outline, has `decide` place its breakpoints, and notes them. That is one step, so of
    /// calls that start together each sees those before it.
    pub(crate) fn visit<T>(
        &self,
        mut places: Vec<Place>,
        decide: impl FnOnce(&[Place]) -> (Breakpoints, T),
    ) -> (Visit<'_>, Breakpoints, T) {
        let (mut records, now) = (self.0.lock(), Instant::now());
        let (mut cached, mut reads, mut leader) = (0, None, None);
        for at in 0..places.len() {
            let Some(record) = places[at].key.and_then(|key| records.get(key)) else { continue };
            let has_grown =
                places.get(at + 1).is_some_and(|next| next.site.is_beside(places[at].site));
            let place = &mut places[at];
            place.past = record.past(now);
            // The notes that may have followed a message move when it grows.
            if has_grown {
                place.past.entry.take_if(|entry| *entry == Entry::Behind);
                place.past.was_answered = false;
            }
            if place.past.entry.is_none() {
                continue;
            }
            reads = place.key;
            if record.written(now).is_some() {
                (cached, leader) = (place.bytes, None);
            } else if let Some((_, token)) = record.writer()
                && place.bytes - cached >= WORTH_A_WAIT
            {
                leader = Some((place.site, token.clone()));
            }
        }
        let token = CancellationToken::new();
        let sent: Vec<_> = worth_noting(&places).collect();
        for key in &sent {
            records.renew(*key).sender = Some(token.clone());
        }
        let (breakpoints, rest) = decide(&places);
        let leader = leader.filter(|(site, _)| can_read(&breakpoints, *site)).map(|(_, it)| it);
        let mut visit =
            Visit { memory: self, places, sent, writes: Vec::new(), reads, leader, token };
        visit.note_writes(&mut records, &breakpoints);
        (visit, breakpoints, rest)
    }
}

/// Whether there is a breakpoint at or after `site`.
fn can_read(breakpoints: &Breakpoints, site: Site) -> bool {
    let first = if let Site::Block { number, .. } = site { number } else { 0 };
    breakpoints.end.is_some() || breakpoints.blocks.range(first..).next().is_some()
}

/// The places after the last one that is known, and that one.
fn worth_noting(places: &[Place]) -> impl Iterator<Item = Key> {
    let first = places.iter().rposition(|place| place.past.was_sent).unwrap_or_default();
    let is_worth = move |at: &usize| {
        let before = at.checked_sub(1).map_or(0, |before| places[before].bytes);
        at + LAST_PLACES >= places.len() || places[*at].bytes - before >= WORTH_AN_ENTRY
    };
    (first..places.len()).filter(is_worth).filter_map(|at| places[at].key).take(GENERATION / 4)
}

impl Visit<'_> {
    /// The call has other breakpoints by now, since it has moved to another process.
    pub(crate) fn revise(&mut self, breakpoints: &Breakpoints) {
        let memory = self.memory;
        self.note_writes(&mut memory.0.lock(), breakpoints);
    }

    fn note_writes(&mut self, records: &mut Records, breakpoints: &Breakpoints) {
        let end = self.places.last().zip(breakpoints.end).map(|(it, end)| (it, Entry::Behind, end));
        let others = self.places.iter().filter_map(|place| match place.site {
            Site::Tools | Site::Prompt => Some((place, Entry::Here, breakpoints.prompt?)),
            Site::Block { number, .. } => {
                Some((place, Entry::Here, *breakpoints.blocks.get(&number)?))
            }
            Site::Seam(_) => None,
        });
        let writes = others.chain(end).filter_map(|(it, entry, time)| Some((it.key?, entry, time)));
        self.writes = writes.collect();
        for (key, entry, _) in &self.writes {
            let record = records.renew(*key);
            if record.writer().is_none() {
                record.writer = Some((*entry, self.token.clone()));
            }
        }
    }

    /// Waits until the entry that another call is writing can be read, or that call has failed.
    pub(crate) async fn wait_for_leader(&mut self) {
        if let Some(leader) = self.leader.take() {
            let _ = tokio::time::timeout(WAIT_TIME, leader.cancelled()).await;
        }
    }

    /// The response has begun with this `usage`, so its entries can be read.
    pub(crate) fn confirm(&self, usage: Usage, requested_at: Instant) {
        let mut records = self.memory.0.lock();
        for key in &self.sent {
            records.renew(*key).sent_at = Some(requested_at);
        }
        if let Some(end) = self.places.last().and_then(|place| place.key) {
            records.renew(end).was_answered = true;
        }
        let read = self.reads.filter(|_| usage.cache_read > 0);
        let read = read.and_then(|key| records.renew(key).written.as_mut()).map(|written| {
            written.used_at = requested_at;
            written.lifetime
        });
        for (key, entry, lifetime) in self.writes.iter().filter(|_| usage.cached() > 0) {
            let lifetime = match lifetime {
                CacheLifetime::FiveMinutes => Duration::from_mins(5),
                CacheLifetime::Default => usage.cache_lifetime(read),
                CacheLifetime::OneHour => Duration::from_hours(1),
            };
            let record = records.renew(*key);
            // An entry that is there already keeps its lifetime.
            let lifetime = record.written(requested_at).map_or(lifetime, |it| it.lifetime);
            record.written = Some(Written { entry: *entry, lifetime, used_at: requested_at });
        }
        self.token.cancel();
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.token.cancel();
    }
}
