//! Small records under digests. No text is among them.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::clock;

/// A [`Table`] keeps two maps. When the newer has this many facts, the older is dropped. With one more,
/// a `HashMap` would double.
pub(super) const GENERATION: usize = 14 << 10;

/// What a fact is about: 15 bytes of a digest, and a tag that tells the facts of one subject apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub(super) [u8; 16]);

impl Name {
    pub(super) fn of(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|at| hash.as_bytes()[at])).tagged(0)
    }

    pub(super) fn tagged(mut self, tag: u8) -> Self {
        self.0[15] = tag;
        self
    }
}

/// Milliseconds since 1970, so that all hosts agree on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(pub(super) u64);

impl Moment {
    /// It follows Tokio's clock where a test or the simulator has moved that ahead.
    pub(super) fn now() -> Self {
        let ahead =
            tokio::time::Instant::now().into_std().duration_since(std::time::Instant::now());
        Self(clock::to_unix_millis(SystemTime::now() + ahead))
    }

    pub(super) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(super) fn before(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(time.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// Of two facts with one name, the later holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Fact {
    pub(super) at: Moment,
    pub(super) value: [u8; 8],
}

/// The facts that have been used last.
#[derive(Debug, Default)]
pub(super) struct Table {
    recent: HashMap<Name, Fact>,
    older: HashMap<Name, Fact>,
    /// What other hosts have yet to be told.
    pub(super) unsaved: Vec<(Name, Fact)>,
}

impl Table {
    pub(super) fn get(&self, name: Name) -> Option<Fact> {
        self.recent.get(&name).or_else(|| self.older.get(&name)).copied()
    }

    /// The value of a fact from `earliest` or later.
    pub(super) fn get_since(&self, name: Name, earliest: Moment) -> Option<[u8; 8]> {
        self.get(name).filter(|fact| fact.at >= earliest).map(|fact| fact.value)
    }

    pub(super) fn set(&mut self, name: Name, at: Moment, value: [u8; 8]) {
        // A host reads its own facts back. With equal times, the one that this replaces could return.
        let is_rival = |it: &Fact| it.at >= at && it.at.since(at) < Duration::from_secs(1);
        let at = self.get(name).filter(is_rival).map_or(at, |rival| Moment(rival.at.0 + 1));
        self.keep(name, Fact { at, value });
        // The limit holds while a save is stuck.
        if self.unsaved.len() < GENERATION {
            self.unsaved.push((name, Fact { at, value }));
        }
    }

    /// Sets a fact, unless it is known already and not about to be forgotten.
    pub(super) fn renew(&mut self, name: Name, at: Moment, value: [u8; 8]) {
        let is_fresh = |fact: &Fact| fact.value == value && at.since(fact.at).as_secs() < 600;
        if !self.recent.get(&name).is_some_and(is_fresh) {
            self.set(name, at, value);
        }
    }

    /// Takes in a fact that has been stored.
    pub(super) fn learn(&mut self, name: Name, fact: Fact) {
        if self.get(name).is_none_or(|known| known.at <= fact.at) {
            self.keep(name, fact);
        }
    }

    fn keep(&mut self, name: Name, fact: Fact) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(name, fact);
    }
}

#[test]
fn a_fact_that_is_read_back_undoes_no_later_one() {
    let (mut table, name, now) = (Table::default(), Name([0; 16]), Moment(1000));
    (1..=3).for_each(|value| table.set(name, now, [value; 8]));
    for (name, stored) in table.unsaved.clone() {
        table.learn(name, stored);
        assert_eq!(table.get_since(name, now), Some([3; 8]));
    }
}
