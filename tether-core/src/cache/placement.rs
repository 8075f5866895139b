//! Where the breakpoints go. This is pure: it tries each legal choice among a few places, and takes the
//! one for which this call and those after it are likely to pay least.
//!
//! Prices are in bytes of plain input. Each lies midway between the API's list price and what users have
//! estimated for a plan, where a write costs about as much as plain input and a read next to nothing.

use std::cmp::Reverse;

use super::Breakpoints;
use super::outline::{Place, Site};
use crate::CacheLifetime::{self, FiveMinutes, OneHour};

const MAX_BREAKPOINTS: usize = 4;
/// The service looks 20 positions back, and the CLI's notes can take up a few.
const REACH: usize = 14;
/// Of more markers than this, those that add least are not tried.
const MOST_MARKERS: usize = 6;

const READ: f64 = 0.055;
/// How much a prefix counts although a longer one is as likely to be sent, since calls also branch off.
const BRANCHING: f64 = 0.25;
/// What a breakpoint on a block has to save. The bill is not worth a request that is out of the ordinary.
const WORTH_A_BLOCK: f64 = 700.0;
/// What a choice has to save if the process must be rewound or replaced for it.
const WORTH_A_REWIND: f64 = 4096.0;

fn write_price(lifetime: CacheLifetime) -> f64 {
    if lifetime == FiveMinutes { 1.125 } else { 1.5 }
}

/// What is known of a call beside its outline.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Aim<'a> {
    /// The lifetime where the host states none.
    pub(crate) lifetime: CacheLifetime,
    /// The size of the shortest prefix that its model caches.
    pub(crate) shortest_entry: usize,
    /// The breakpoints of the process that it goes on in.
    pub(crate) held: Option<&'a Breakpoints>,
    /// Whether a process keeps the breakpoints of its launch, and marks the end only with the prompt.
    pub(crate) is_fixed: bool,
    /// Whether the host wants no caching.
    pub(crate) is_off: bool,
}

/// Breakpoints by their index in the outline, in ascending order.
type Choice = Vec<(usize, CacheLifetime)>;

pub(crate) fn place(places: &[Place], aim: Aim<'_>) -> Breakpoints {
    if aim.is_off {
        return Breakpoints::none();
    }
    let case = Case::new(places, aim);
    let choices = case.choices();
    let cheapest = |is_allowed: &dyn Fn(&Choice) -> bool| {
        let priced =
            choices.iter().filter(|it| is_allowed(it)).map(|it| (it, case.price(it, BRANCHING)));
        priced.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(choice, _)| choice)
    };
    let best = cheapest(&|_| true).map_or(&[][..], Vec::as_slice);
    // A branch that may never come is not worth a rewind.
    let is_close = |it: &&Choice| case.price(it, 0.0) <= case.price(best, 0.0) + WORTH_A_REWIND;
    let warm = aim.held.and_then(|held| cheapest(&|it| case.suits(it, held))).filter(is_close);
    case.breakpoints(warm.map_or(best, Vec::as_slice))
}

/// A prefix that a later call may send.
struct Wish {
    at: usize,
    chance: f64,
    lifetime: CacheLifetime,
}

struct Case<'a> {
    places: &'a [Place],
    aim: Aim<'a>,
    prompt: usize,
    last: usize,
    /// The places that have an entry.
    stored: Vec<usize>,
    wishes: Vec<Wish>,
}

impl<'a> Case<'a> {
    fn new(places: &'a [Place], mut aim: Aim<'a>) -> Self {
        let prompt = places.iter().position(|it| it.site == Site::Prompt).unwrap_or_default();
        let last = places.len() - 1;
        let stored: Vec<_> = (0..=last).filter(|at| places[*at].stored.is_some()).collect();
        // Before a new breakpoint of an hour, the service writes an entry of five minutes again.
        // That is not worth it where such an entry holds most of the request.
        let longest = |is_brief: bool| {
            let entries = stored.iter().map(|at| &places[*at]);
            let alike = entries
                .filter(|it| it.stored.is_some_and(|it| (it.lifetime == FiveMinutes) == is_brief));
            alike.map(|it| it.bytes).max().unwrap_or_default()
        };
        let only_brief = longest(true).saturating_sub(longest(false));
        if 2 * only_brief > places[last].bytes && aim.lifetime == CacheLifetime::Default {
            aim.lifetime = FiveMinutes;
        }
        let mut case = Self { places, aim, prompt, last, stored, wishes: Vec::new() };
        let markers = case.best_markers();
        let wish = |at: usize| {
            let chance = match places[at].marker.filter(|_| markers.contains(&at)) {
                // A host that asks for an hour expects more than one read.
                Some(OneHour) => 2.0,
                Some(_) => 1.0,
                None => places[at].chance,
            };
            (chance > 0.0).then(|| Wish { at, chance, lifetime: case.lifetime_at(at) })
        };
        case.wishes = (0..=last).filter_map(wish).collect();
        case
    }

    /// The last marker, and those that add most to the one before them.
    fn best_markers(&self) -> Vec<usize> {
        let marked = (0..=self.last).filter(|at| self.places[*at].marker.is_some());
        let added = |before: &mut usize, at: usize| {
            Some((at, self.places[at].bytes - std::mem::replace(before, self.places[at].bytes)))
        };
        let mut markers: Vec<_> = marked.scan(0, added).collect();
        let last = markers.pop();
        markers.sort_by_key(|(_, added)| Reverse(*added));
        markers.into_iter().take(MOST_MARKERS - 1).chain(last).map(|(at, _)| at).collect()
    }

    /// A stated lifetime holds for all that comes before it, so that the order is always legal.
    fn lifetime_at(&self, at: usize) -> CacheLifetime {
        let stated = |place: &Place| place.marker.filter(|it| *it != CacheLifetime::Default);
        let (before, after) = self.places.split_at(at);
        let most = before.iter().rev().find_map(stated).unwrap_or(OneHour);
        after.iter().filter_map(stated).max().unwrap_or(self.aim.lifetime.min(most))
    }

    /// The blocks worth a try: the wishes, those that the process holds, and those that would find the
    /// longest entry.
    fn candidates(&self) -> Choice {
        let is_markable =
            |at: &usize| *at > self.prompt && *at < self.last && !self.places[*at].is_unmarkable;
        let longest = self.stored.last().copied();
        let mut near = (longest.into_iter())
            .flat_map(|entry| (entry..self.last).filter(move |at| self.finds(*at, entry)))
            .filter(is_markable);
        let bridges = [near.clone().find(|at| self.places[*at].is_live), near.next()];
        let held = self.aim.held.iter().flat_map(|held| held.blocks.keys());
        let others = held.map(|number| self.prompt + number).chain(bridges.into_iter().flatten());
        let mut all: Vec<_> =
            self.wishes.iter().map(|it| it.at).chain(others).filter(is_markable).collect();
        all.sort_unstable();
        all.dedup();
        all.into_iter().map(|at| (at, self.lifetime_at(at))).collect()
    }

    /// Every legal choice among the candidates. Of two with one price, the first is taken.
    fn choices(&self) -> Vec<Choice> {
        let mut sets = vec![Choice::new()];
        for candidate in self.candidates() {
            let with_room = sets.iter().filter(|set| set.len() < MAX_BREAKPOINTS);
            sets.extend(with_room.map(|set| [set, &[candidate][..]].concat()).collect::<Vec<_>>());
        }
        // Claude Code marks the tools, the prompt and the end together. An end that comes only for the
        // sake of the prompt can be written for five minutes.
        let prompt = [0, self.prompt].map(|at| (at, self.lifetime_at(0)));
        let (end, brief_end) =
            ([(self.last, self.lifetime_at(self.last))], [(self.last, FiveMinutes)]);
        let mut frames: Vec<(&[_], &[_])> = vec![(&prompt, &end)];
        // A conversation keeps a breakpoint for its end, which would otherwise take a rewind to get back.
        if self.wishes.last().is_none_or(|it| it.at < self.last || it.chance < 1.0) {
            frames.splice(..0, [(&[][..], &[][..])]);
            frames.push((&prompt, &brief_end));
        }
        frames.extend((!self.aim.is_fixed).then_some((&[][..], &end[..])));
        let framed = frames
            .iter()
            .flat_map(|(head, tail)| sets.iter().map(|set| [head, &set[..], tail].concat()));
        framed.filter(|choice| choice.len() <= MAX_BREAKPOINTS).collect()
    }

    /// Whether a breakpoint at `at` finds the entry at `entry`.
    fn finds(&self, at: usize, entry: usize) -> bool {
        let is_behind = self.places[entry].stored.is_some_and(|it| it.is_behind);
        (entry < at || (entry == at && (!is_behind || at == self.last)))
            && self.places[at].position <= self.places[entry].position + REACH
    }

    /// The size of the longest entry that `choice` reads.
    fn read(&self, choice: &[(usize, CacheLifetime)]) -> usize {
        let is_read = |entry: &&usize| {
            let is_brief = self.places[**entry].stored.is_some_and(|it| it.lifetime == FiveMinutes);
            let outlives = |&(at, lifetime): &(usize, _)| at > **entry && lifetime > FiveMinutes;
            choice.iter().any(|(at, _)| self.finds(*at, **entry))
                && !(is_brief && choice.iter().any(outlives))
        };
        self.stored.iter().rfind(is_read).map_or(0, |entry| self.places[*entry].bytes)
    }

    /// What the call pays with `choice`, less what that is likely to save later calls.
    fn price(&self, choice: &[(usize, CacheLifetime)], branching: f64) -> f64 {
        let (bytes, read) = (|at: usize| self.places[at].bytes, self.read(choice));
        let written = || choice.iter().filter(|(at, _)| bytes(*at) >= self.aim.shortest_entry);
        let (mut price, mut cached) = (READ * read as f64, read);
        for &(at, lifetime) in written() {
            price += write_price(lifetime) * bytes(at).saturating_sub(cached) as f64;
            cached = cached.max(bytes(at));
        }
        price += (bytes(self.last) - cached) as f64;

        for (index, wish) in self.wishes.iter().enumerate() {
            let serves = |at: usize, lifetime| at <= wish.at && lifetime >= wish.lifetime;
            let fresh =
                written().filter(|(at, it)| serves(*at, *it)).map(|(at, _)| bytes(*at)).max();
            let old = self
                .stored
                .iter()
                .rfind(|at| self.places[**at].stored.is_some_and(|it| serves(**at, it.lifetime)));
            // An entry that has no breakpoint is not renewed, unless it is read.
            let old = old.map_or(0.0, |at| bytes(*at) as f64 * (1.0 - branching / 2.0));
            let longer = self.wishes[index + 1..].iter().filter(|it| it.lifetime >= wish.lifetime);
            let stops_here = wish.chance - longer.map(|it| it.chance).fold(0.0, f64::max);
            let kept = old.max(fresh.unwrap_or_default() as f64);
            price -= stops_here.max(branching * wish.chance)
                * (write_price(wish.lifetime) - READ)
                * kept;
        }

        let blocks = choice.iter().filter(|(at, _)| *at > self.prompt && *at < self.last).count();
        price + WORTH_A_BLOCK * blocks as f64 - self.plainness(choice)
    }

    /// A little in favour of Claude Code's own breakpoints, which no process has to be told. It decides
    /// where the call is too small to matter, unless nothing will follow it.
    fn plainness(&self, choice: &[(usize, CacheLifetime)]) -> f64 {
        let end = self.places[self.last];
        let is_plain = matches!(choice, [(0, first), .., (_, last)] if first == last);
        let has_future = end.chance > 0.0 || end.marker.is_some();
        if is_plain && has_future {
            (1.0 + end.bytes as f64 / 100.0).min(WORTH_A_BLOCK)
        } else {
            0.0
        }
    }

    /// Whether a process that has the breakpoints `held` can be given `choice` as it stands.
    fn suits(&self, choice: &Choice, held: &Breakpoints) -> bool {
        let chosen = self.breakpoints(choice);
        let is_placed = |number: &usize| {
            held.blocks.contains_key(number) || self.places[self.prompt + number].is_live
        };
        if self.aim.is_fixed {
            return chosen == *held;
        }
        held.blocks.iter().all(|(number, it)| chosen.blocks.get(number) == Some(it))
            && chosen.blocks.keys().all(is_placed)
    }

    fn breakpoints(&self, choice: &[(usize, CacheLifetime)]) -> Breakpoints {
        let mut breakpoints = Breakpoints::none();
        for &(at, lifetime) in choice {
            match self.places[at].site {
                _ if at == self.last => breakpoints.end = Some(lifetime),
                Site::Block { number, .. } => _ = breakpoints.blocks.insert(number, lifetime),
                _ => breakpoints.prompt = Some(lifetime),
            }
        }
        breakpoints
    }
}

#[cfg(test)]
mod tests;
