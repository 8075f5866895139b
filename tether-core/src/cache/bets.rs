//! How likely a prefix is to be sent again.
//!
//! Each call bets on its prompt, on its end, and on the longest prefix that it shares with an earlier call,
//! whether or not it then writes them. A bet is won once a later call sends that prefix in time. The chance
//! of a bet is how often those like it have lately been won: those with its [`Role`], in calls of its [`Kind`].

use std::time::Duration;

use super::evidence::{Evidence, MEMORY_TIME, Tables};
use super::facts::{Moment, Name};
use super::outline::{Place, Site, size};
use super::scope::Scope;
use crate::backend::History;

/// The tag of a prefix's [`Sighting`].
const SIGHTING: u8 = 0;
/// A call notes its last places, and before those only the ends of large blocks.
const LAST_PLACES: usize = 128;
const LARGE_BLOCK: usize = 2 << 10;
const MOST_NOTED: usize = 1024;
/// What the bets so far still count for after each new one. About the last eight decide.
const DECAY: f32 = 0.875;

/// What a bet is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum Role {
    /// The end of a first message. Short ones mostly open chats and long ones are mostly pages, so
    /// they are counted apart.
    ShortOpening = 1,
    LongOpening = 2,
    /// The end of a history that goes on from no recent call, as with a sliding window.
    Unrelated = 3,
    /// Any of those, far behind a marker with which the host has said where sharing stops.
    PastTheMarker = 4,
    /// The end of a call that goes on from one of those.
    Second = 5,
    /// The end of a later call of a conversation.
    Later = 6,
    /// A prompt that no call has sent yet.
    NewPrompt = 7,
    /// Tools, a prompt or a start of the history, for the second time or a later one.
    ToolsAgain = 8,
    ToolsOften = 9,
    PromptAgain = 10,
    PromptOften = 11,
    StartAgain = 12,
    StartOften = 13,
}

impl Role {
    /// For a place that earlier calls have sent.
    fn shared(place: &Place) -> Self {
        let roles = match place.site {
            Site::Tools => [Self::ToolsAgain, Self::ToolsOften],
            Site::Prompt => [Self::PromptAgain, Self::PromptOften],
            _ => [Self::StartAgain, Self::StartOften],
        };
        roles[usize::from(place.sightings > 1)]
    }

    /// The bet on the end of `history`, if it goes on from no other call.
    pub(crate) fn fresh(history: &History) -> Self {
        match history.unanswered().iter().map(size).sum() {
            _ if history.has_reply() => Self::Unrelated,
            ..LARGE_BLOCK => Self::ShortOpening,
            _ => Self::LongOpening,
        }
    }

    fn goes_on(self) -> bool {
        matches!(self, Self::Second | Self::Later)
    }

    /// The chance of a bet that nothing is known of.
    fn prior(self) -> f32 {
        match self {
            Self::Second | Self::Later => 1.0,
            Self::PastTheMarker | Self::NewPrompt => 0.3,
            _ => 0.75,
        }
    }
}

/// The recent bets of one role and kind. One that is still open counts as lost.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    won: f32,
    made: f32,
}

impl Tally {
    fn get(tables: &Tables, name: Name, now: Moment) -> Option<Self> {
        let [a, b, c, d, e, f, g, h] = tables.prefixes.get_since(name, now.before(MEMORY_TIME))?;
        let (won, made) = (f32::from_le_bytes([a, b, c, d]), f32::from_le_bytes([e, f, g, h]));
        (made.is_finite() && (0.0..=made).contains(&won)).then_some(Self { won, made })
    }

    fn change(tables: &mut Tables, name: Name, now: Moment, change: fn(Self) -> Self) {
        let Self { won, made } = change(Self::get(tables, name, now).unwrap_or_default());
        let halves = [won.min(made), made].map(f32::to_le_bytes);
        tables.prefixes.set(name, now, std::array::from_fn(|at| halves[at / 4][at % 4]));
    }
}

/// The calls whose bets are counted together.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Kind {
    /// Those with one model, list of tools, prompt and conversation's key.
    own: Name,
    /// The first bet with each prompt or key, so that a program which never repeats one is known too.
    firsts: Name,
}

impl Kind {
    pub(crate) fn new(
        evidence: &Evidence,
        scope: &Scope,
        key: Option<&str>,
        one_off: bool,
    ) -> Self {
        let flags = [u8::from(key.is_some()), u8::from(one_off)];
        let key = key.unwrap_or_default().as_bytes();
        Self {
            own: evidence.name(&[b"kind", &flags, scope.program(), scope.prompt(), key]),
            firsts: evidence.name(&[b"firsts", &flags, scope.program()]),
        }
    }

    /// Whether a call of this kind with `history` is a first message, and likely to be the last.
    pub(crate) fn is_single_question(self, evidence: &Evidence, history: &History) -> bool {
        !history.has_reply()
            && self.chance(&evidence.tables(), Role::fresh(history), Moment::now()) < 0.4
    }

    /// The tallies that a bet counts in.
    fn tallies(self, role: Role, is_first: bool) -> impl Iterator<Item = Name> {
        [self.own]
            .into_iter()
            .chain(is_first.then_some(self.firsts))
            .map(move |it| it.tagged(role as u8))
    }

    fn is_first(self, tables: &Tables, role: Role, now: Moment) -> bool {
        Tally::get(tables, self.own.tagged(role as u8), now).is_none()
    }

    fn chance(self, tables: &Tables, role: Role, now: Moment) -> f64 {
        let chance = |name: Name, prior: f32| {
            let name = name.tagged(role as u8);
            let Tally { won, made } = Tally::get(tables, name, now).unwrap_or_default();
            // Without these, all of a batch that starts at once would be written.
            let under_way = tables.under_way.get(&name).filter(|_| !role.goes_on());
            (won + prior) / (made + under_way.map_or(0.0, |it| *it as f32) + 1.0)
        };
        let of_firsts = chance(self.firsts, role.prior());
        let is_new = self.is_first(tables, role, now);
        let chance =
            if is_new { of_firsts } else { chance(self.own, role.prior().min(2.0 * of_firsts)) };
        match role {
            Role::Later => 1.0,
            // A conversation has the benefit of the doubt, until three in a row have ended at two calls.
            Role::Second if chance > 0.3 => 1.0,
            _ => chance.into(),
        }
    }
}

/// What is noted of a prefix that has been sent.
#[derive(Debug, Clone, Copy, Default)]
struct Sighting {
    count: u8,
    /// The last bet on it.
    role: Option<Role>,
    is_open: bool,
    is_first: bool,
    /// Whether the last call that has sent it ended there.
    is_end: bool,
}

impl Sighting {
    /// What is known of `place`, unless an entry from then would have expired.
    fn get(tables: &Tables, place: &Place, lifetime: Duration, now: Moment) -> Option<Self> {
        let earliest = if place.stored.is_some() { Moment(0) } else { now.before(lifetime) };
        let [count, role, is_open, is_first, is_end, ..] =
            tables.prefixes.get_since(place.name?.tagged(SIGHTING), earliest)?;
        let [is_open, is_first, is_end] = [is_open, is_first, is_end].map(|flag| flag != 0);
        Some(Self { count, role: Role::from_repr(role), is_open, is_first, is_end })
    }

    fn set(self, tables: &mut Tables, place: &Place, now: Moment) {
        let [is_open, is_first, is_end] = [self.is_open, self.is_first, self.is_end].map(u8::from);
        let value =
            [self.count, self.role.map_or(0, |it| it as u8), is_open, is_first, is_end, 0, 0, 0];
        if let Some(name) = place.name {
            tables.prefixes.set(name.tagged(SIGHTING), now, value);
        }
    }
}

/// What a call says of itself, beside its outline.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bettor {
    pub(crate) kind: Kind,
    /// How long an entry of its own would live.
    pub(crate) lifetime: Duration,
    /// The bet on its end, unless it goes on from another call.
    pub(crate) fresh: Role,
    /// Whether a later call may go on from it.
    pub(crate) has_future: bool,
    /// The number of a block that an earlier call has sent as the start of a text.
    pub(crate) shared_block: Option<usize>,
}

/// The bets of one call. Places are named by their index in its outline.
#[derive(Debug)]
pub(super) struct Bets {
    bettor: Bettor,
    roles: Vec<(usize, Role)>,
    /// The places that later calls are to know of.
    noted: Vec<usize>,
    /// What it counts for in [`Tables::under_way`].
    under_way: Vec<Name>,
}

impl Bets {
    /// Gives `places` their sightings and chances. Calls that start meanwhile see these bets.
    pub(super) fn make(
        tables: &mut Tables,
        places: &mut [Place],
        bettor: Bettor,
        now: Moment,
    ) -> Self {
        let sighting =
            |tables: &Tables, place: &Place| Sighting::get(tables, place, bettor.lifetime, now);
        for place in places.iter_mut() {
            let under_way = place.name.and_then(|name| tables.under_way.get(&name));
            let is_cut = matches!(place.site, Site::Block { number, .. } if bettor.shared_block == Some(number));
            let count = sighting(tables, place).map_or(0, |it| it.count);
            place.sightings = count.saturating_add(under_way.map_or(0, |it| (*it).min(2) as u8));
            place.sightings = place.sightings.max(u8::from(is_cut));
        }
        let last = places.len() - 1;
        let known = places.iter().rposition(|place| place.sightings > 0);
        let earlier =
            known.filter(|at| *at < last && !places[at + 1].site.is_beside(places[*at].site));
        let earlier = earlier.and_then(|at| sighting(tables, &places[at])).filter(|it| it.is_end);
        let end = end_role(places, earlier, bettor).filter(|_| known != Some(last));

        let shared = places.iter().rposition(|place| place.sightings > 0 && !place.is_unmarkable);
        let shared = shared.filter(|_| !end.is_some_and(Role::goes_on));
        let role = |(at, place): (usize, &Place)| match place.site {
            _ if at == last && end.is_some() => Some((at, end?)),
            Site::Prompt if place.sightings == 0 => Some((at, Role::NewPrompt)),
            Site::Block { .. } | Site::Seam(_) if shared != Some(at) => None,
            _ => (place.sightings > 0).then(|| (at, Role::shared(place))),
        };
        let roles: Vec<_> = places.iter().enumerate().filter_map(role).collect();
        for &(at, role) in &roles {
            places[at].chance = bettor.kind.chance(tables, role, now);
        }

        let noted = worth_noting(places, known.unwrap_or_default(), &roles);
        let tallies = end
            .into_iter()
            .flat_map(|role| bettor.kind.tallies(role, bettor.kind.is_first(tables, role, now)));
        let under_way: Vec<_> =
            noted.iter().filter_map(|at| places[*at].name).chain(tallies).collect();
        under_way.iter().for_each(|name| *tables.under_way.entry(*name).or_default() += 1);
        Self { bettor, roles, noted, under_way }
    }

    /// Whether the call adds to the whole of an earlier one, as a conversation does.
    pub(super) fn goes_on(&self) -> bool {
        self.roles.last().is_some_and(|(_, role)| role.goes_on())
    }

    /// The service has taken the call. That wins the open bets on its prefixes, and opens its own.
    pub(super) fn settle(&self, tables: &mut Tables, places: &[Place], now: Moment) {
        let Bettor { kind, lifetime, .. } = self.bettor;
        for (at, place) in places.iter().enumerate() {
            let earlier = Sighting::get(tables, place, lifetime, now).unwrap_or_default();
            let role = self.roles.iter().find(|(own, _)| *own == at).map(|(_, role)| *role);
            if !earlier.is_open && !earlier.is_end && self.noted.binary_search(&at).is_err() {
                continue;
            }
            self.win(tables, earlier, now);
            let is_first = role.is_some_and(|role| kind.is_first(tables, role, now));
            for name in role.into_iter().flat_map(|role| kind.tallies(role, is_first)) {
                let made = |it: Tally| Tally { won: it.won * DECAY, made: it.made * DECAY + 1.0 };
                Tally::change(tables, name, now, made);
            }
            let count = earlier.count.saturating_add(1).max(place.sightings.min(1) + 1);
            let is_end = at + 1 == places.len();
            Sighting { count, role, is_open: role.is_some(), is_first, is_end }
                .set(tables, place, now);
        }
    }

    /// The reply calls a tool. Its conversation is then sure to go on, so agents that run side by side
    /// do not look like jobs that end at their second call.
    pub(super) fn expect_results(&self, tables: &mut Tables, places: &[Place], now: Moment) {
        let Some(end) = places.last().filter(|_| self.goes_on()) else { return };
        if let Some(sighting) = Sighting::get(tables, end, self.bettor.lifetime, now) {
            self.win(tables, sighting, now);
            Sighting { is_open: false, ..sighting }.set(tables, end, now);
        }
    }

    fn win(&self, tables: &mut Tables, bet: Sighting, now: Moment) {
        let role = bet.role.filter(|_| bet.is_open);
        for name in role.into_iter().flat_map(|role| self.bettor.kind.tallies(role, bet.is_first)) {
            Tally::change(tables, name, now, |it| Tally { won: it.won + 1.0, ..it });
        }
    }

    /// The call is no longer under way.
    pub(super) fn withdraw(&mut self, tables: &mut Tables) {
        for name in self.under_way.drain(..) {
            match tables.under_way.get_mut(&name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = tables.under_way.remove(&name),
            }
        }
    }
}

/// The bet on the end of a call, which goes on from the call that has left the sighting `earlier`.
fn end_role(places: &[Place], earlier: Option<Sighting>, bettor: Bettor) -> Option<Role> {
    let (end, rest) = places.split_last().filter(|_| bettor.has_future)?;
    let marked =
        rest.iter().rfind(|it| it.marker.is_some() && matches!(it.site, Site::Block { .. }));
    Some(match earlier {
        Some(earlier) if earlier.role.is_some_and(Role::goes_on) => Role::Later,
        Some(_) => Role::Second,
        None if marked.is_some_and(|it| end.bytes - it.bytes >= LARGE_BLOCK) => Role::PastTheMarker,
        None => bettor.fresh,
    })
}

/// The places with a bet, and most of those from the last `known` one on, in ascending order.
fn worth_noting(places: &[Place], known: usize, roles: &[(usize, Role)]) -> Vec<usize> {
    let is_worth_it = |at: &usize| {
        let before = at.checked_sub(1).map_or(0, |before| places[before].bytes);
        at + LAST_PLACES >= places.len() || places[*at].bytes - before >= LARGE_BLOCK
    };
    let new = (known..places.len()).rev().filter(is_worth_it).take(MOST_NOTED);
    let mut noted: Vec<_> = new.chain(roles.iter().map(|(at, _)| *at)).collect();
    noted.sort_unstable();
    noted.dedup();
    noted
}
