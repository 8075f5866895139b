//! One call's dealings with the evidence, from its plan until its response begins.

use std::collections::hash_map::Entry;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::bets::{Bets, Bettor};
use super::evidence::{Evidence, Stored, Tables};
use super::facts::{Moment, Name};
use super::outline::Place;
use super::placement::{Aim, place};
use super::{Breakpoints, advice};
use crate::CacheLifetime::{self, FiveMinutes, OneHour};
use crate::{Notice, Usage};

/// The tag of a prefix's entry. The time of that fact is the entry's last use.
const ENTRY: u8 = 1;
/// A smaller write is cheaper than the wait for another call to make it.
const WORTH_A_WAIT: usize = 8 << 10;
/// A response that takes longer to begin is waited for no more.
const WAIT_TIME: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Visit<'a> {
    evidence: &'a Evidence,
    places: Vec<Place>,
    aim: Aim<'static>,
    /// `None` for a probe, which shows nothing of the host's habits.
    bets: Option<Bets>,
    pub(crate) breakpoints: Breakpoints,
    pub(crate) notice: Option<Notice>,
    /// The call that is writing a prefix of this one, and the place at which that ends.
    leader: Option<(usize, CancellationToken)>,
    /// What it counts for in [`Tables::writers`].
    writes: Vec<Name>,
    token: CancellationToken,
}

impl<'a> Visit<'a> {
    /// Places the breakpoints of a call with this outline, and notes them. That is one step, so of calls
    /// that start together each sees those before it.
    pub(crate) fn new(
        evidence: &'a Evidence,
        mut places: Vec<Place>,
        aim: Aim<'_>,
        bettor: Option<Bettor>,
    ) -> Self {
        let (mut tables, now) = (evidence.tables(), Moment::now());
        let leader = look_up(&tables, &mut places, aim.shortest_entry, now);
        let bets = bettor.map(|bettor| Bets::make(&mut tables, &mut places, bettor, now));
        let breakpoints = place(&places, aim);
        let notice = advice::advise(&places, &breakpoints, bets.as_ref().is_none_or(Bets::goes_on));
        let notice = notice.filter(|_| !aim.is_off);
        let (aim, writes, token) =
            (Aim { held: None, ..aim }, Vec::new(), CancellationToken::new());
        let mut visit =
            Self { evidence, places, aim, bets, breakpoints, notice, leader, writes, token };
        visit.announce(&mut tables);
        visit
    }

    /// Places the breakpoints again, for a new process.
    pub(crate) fn start_over(&mut self) {
        self.breakpoints = place(&self.places, self.aim);
        let evidence = self.evidence;
        self.announce(&mut evidence.tables());
    }

    /// The entries that the breakpoints write, or renew.
    fn entries(&self) -> impl Iterator<Item = (&Place, Stored)> {
        let last = self.places.len() - 1;
        self.places.iter().enumerate().filter_map(move |(at, place)| {
            let is_behind = at == last;
            let lifetime =
                if is_behind { self.breakpoints.end } else { self.breakpoints.at(place.site) }?;
            // The service ignores a breakpoint on a short prefix. Only at the end does the usage show that.
            (is_behind || place.bytes >= self.aim.shortest_entry)
                .then_some((place, Stored { lifetime, is_behind }))
        })
    }

    /// Lets other calls know what this one is about to write.
    fn announce(&mut self, tables: &mut Tables) {
        self.writes.drain(..).for_each(|name| _ = tables.writers.remove(&name));
        let entries = self.entries().filter(|(place, _)| place.bytes >= self.aim.shortest_entry);
        let entries =
            Vec::from_iter(entries.filter_map(|(place, entry)| Some((place.name?, entry))));
        for (name, entry) in entries {
            if let Entry::Vacant(free) = tables.writers.entry(name) {
                free.insert((entry, self.token.clone()));
                self.writes.push(name);
            }
        }
    }

    /// Waits until the entry that another call is writing can be read, or that call has failed.
    pub(crate) async fn wait_for_leader(&mut self) {
        let Some((at, leader)) = self.leader.take() else { return };
        let is_breakpoint = |place: &Place| self.breakpoints.at(place.site).is_some();
        if self.breakpoints.end.is_some() || self.places[at..].iter().any(is_breakpoint) {
            let _ = tokio::time::timeout(WAIT_TIME, leader.cancelled()).await;
        }
    }

    /// The response has begun with this `usage`, so long after the request. Its entries can now be read.
    pub(crate) fn confirm(&mut self, usage: Usage, latency: Duration) {
        let evidence = self.evidence;
        let (mut tables, now) = (evidence.tables(), Moment::now());
        let requested_at = now.before(latency);
        self.bets.iter().for_each(|bets| bets.settle(&mut tables, &self.places, now));

        let read = self.places.iter().rev().find_map(|place| {
            let name = place.name.filter(|_| usage.cache_read > 0)?;
            Some((name, Stored::get(&tables, name, requested_at)?))
        });
        let is_hour = usage.cache_write_1h > 0
            || (usage.cache_write == 0 && read.is_some_and(|(_, it)| it.lifetime == OneHour));
        let written =
            self.entries().filter(|_| usage.cached() > 0).filter_map(|(place, mut stored)| {
                let name = place.name?;
                if stored.lifetime == CacheLifetime::Default && is_hour {
                    stored.lifetime = OneHour;
                }
                // An entry that is there already keeps its lifetime.
                let kept =
                    Stored::get(&tables, name, requested_at).filter(|_| usage.cache_read > 0);
                stored.lifetime = kept.map_or(stored.lifetime, |it| it.lifetime);
                Some((name, stored))
            });
        for (name, entry) in Vec::from_iter(read.into_iter().chain(written)) {
            entry.set(&mut tables, name, requested_at);
        }
        self.leave(&mut tables);
        drop(tables);
        evidence.save();
    }

    /// The reply has ended in calls of tools.
    pub(crate) fn expect_results(&self) {
        let mut tables = self.evidence.tables();
        self.bets.iter().for_each(|it| it.expect_results(&mut tables, &self.places, Moment::now()));
    }

    fn leave(&mut self, tables: &mut Tables) {
        self.writes.drain(..).for_each(|name| _ = tables.writers.remove(&name));
        self.bets.iter_mut().for_each(|bets| bets.withdraw(tables));
        self.token.cancel();
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let evidence = self.evidence;
        self.leave(&mut evidence.tables());
    }
}

/// Gives `places` their entries. Returns the call that is worth waiting for, and the place that it writes.
fn look_up(
    tables: &Tables,
    places: &mut [Place],
    shortest_entry: usize,
    now: Moment,
) -> Option<(usize, CancellationToken)> {
    // The size of a token is a guess, so a wait takes a prefix that is surely long enough.
    let (mut cached, mut leader, worth_a_wait) =
        (0, None, WORTH_A_WAIT.max(shortest_entry * 4 / 3));
    for at in 0..places.len() {
        let Place { name: Some(name), site, bytes, .. } = places[at] else { continue };
        let (written, writer) = (Stored::get(tables, name, now), tables.writers.get(&name));
        // Notes of the CLI's move when a message grows, and an entry behind them is then lost. Mostly
        // there are none, so it is still worth waiting for.
        let has_grown = places.get(at + 1).is_some_and(|next| next.site.is_beside(site));
        let stored = written.or(writer.map(|(stored, _)| *stored));
        places[at].stored = stored.filter(|it| !(it.is_behind && has_grown));
        match (written, writer) {
            (Some(_), _) if places[at].stored.is_some() => (cached, leader) = (bytes, None),
            (_, Some((_, token))) if bytes >= worth_a_wait && bytes - cached >= WORTH_A_WAIT => {
                leader = Some((at, token.clone()));
            }
            _ => {}
        }
    }
    leader
}

impl Stored {
    /// The entry under `name`, unless it has expired.
    fn get(tables: &Tables, name: Name, now: Moment) -> Option<Self> {
        let fact = tables.prefixes.get(name.tagged(ENTRY))?;
        let [lifetime, is_behind, ..] = fact.value;
        let lifetime =
            *[FiveMinutes, CacheLifetime::Default, OneHour].get(usize::from(lifetime))?;
        let minutes = if lifetime == OneHour { 60 } else { 5 };
        (now.since(fact.at) < Duration::from_mins(minutes))
            .then_some(Self { lifetime, is_behind: is_behind != 0 })
    }

    fn set(self, tables: &mut Tables, name: Name, used_at: Moment) {
        let lifetime = match self.lifetime {
            FiveMinutes => 0,
            CacheLifetime::Default => 1,
            OneHour => 2,
        };
        tables.prefixes.set(
            name.tagged(ENTRY),
            used_at,
            [lifetime, self.is_behind.into(), 0, 0, 0, 0, 0, 0],
        );
    }
}
