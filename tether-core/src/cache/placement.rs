//! Where the breakpoints go. This is pure: all that it knows is in the outline.
//!
//! The four go to these, in this order:
//!
//! 1. The end, if a later call is likely to send all of this one again.
//! 2. A bridge to the longest entry that there is, if no other breakpoint would find it.
//! 3. Those that a warm process holds, since taking one away costs a rewind.
//! 4. The prompt, the host's markers and a prefix that an earlier call has shared, by what they save.

use std::cmp::Reverse;

use super::Breakpoints;
use super::outline::{Entry, Place, Site};
use crate::{CacheLifetime, Notice, NoticeKind};

const MAX_BREAKPOINTS: usize = 4;
/// The service looks 20 positions back, and the CLI's notes can take up a few.
const REACH: usize = 14;
/// The service caches no shorter prefix: 512 tokens on the newest models.
pub(super) const WORTH_AN_ENTRY: usize = 2 << 10;
/// A prefix that nobody has marked has to save more, since its breakpoint may cost a rewind.
const WORTH_A_GUESS: usize = 4 << 10;
/// One read saves 0.9 of plain input, and a write for five minutes adds 0.25.
const WRITES_FOR_A_READ: usize = 3;

/// What is known of a call beside its outline.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Aim<'a> {
    /// Whether a later call may go on from this one.
    pub(crate) has_future: bool,
    /// The lifetime where the host states none.
    pub(crate) lifetime: CacheLifetime,
    /// The breakpoints of the warm process that the call goes on in.
    pub(crate) held: Option<&'a Breakpoints>,
    /// Whether the backend can place any but the [plain](Breakpoints::plain) ones.
    pub(crate) is_free: bool,
}

/// The breakpoints, and a notice if a prefix that matters is left without one.
pub(crate) fn place(places: &[Place], aim: Aim<'_>) -> (Breakpoints, Option<Notice>) {
    let case = Case::new(places, aim);
    let mut breakpoints = case.choose(None);
    let bridge = case.bridge(&breakpoints);
    if bridge.is_some() {
        breakpoints = case.choose(bridge);
    }
    case.keep_the_hour(&mut breakpoints);
    let notice = case.changing_prompt().or_else(|| case.unplaced(&breakpoints));
    if aim.is_free || (breakpoints.count() == 0 && !aim.has_future) {
        return (breakpoints, notice.map(limited));
    }
    let is_mixed = case.lifetime_at(0) == CacheLifetime::OneHour
        && breakpoints.end == Some(CacheLifetime::FiveMinutes);
    let matters =
        bridge.is_some() || (!case.goes_on && (is_mixed || !breakpoints.blocks.is_empty()));
    let plain_only = "This backend caches only the prompt and the end of a request, for one lifetime, so this \
                      call costs more than it has to. Use the print or the SDK backend.";
    let notice = notice.or_else(|| matters.then(|| plain_only.into()));
    (Breakpoints::plain(case.lifetime_at(0)), notice.map(limited))
}

fn limited(message: String) -> Notice {
    Notice::new(NoticeKind::CacheLimited, message)
}

/// How much a place needs a breakpoint, from the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It has an entry, or a longer one covers it.
    Covered,
    /// The same for the prompt, whose entry other conversations share.
    KeptAlive,
    Likely,
    /// An earlier call has shown that the prefix is shared.
    Proven,
}

/// Places are named by their index in the outline.
struct Case<'a> {
    places: &'a [Place],
    aim: Aim<'a>,
    prompt: usize,
    last: usize,
    /// The longest entry.
    cached: Option<usize>,
    /// Whether the call adds to the whole of an earlier one, as a conversation does.
    goes_on: bool,
    /// The longest prefix that an earlier call has sent, if much of that is in no entry.
    shared: Option<usize>,
    /// The blocks that should have a breakpoint, the end aside.
    wanted: Vec<usize>,
}

impl<'a> Case<'a> {
    fn new(places: &'a [Place], aim: Aim<'a>) -> Self {
        let prompt = places.iter().position(|it| it.site == Site::Prompt).unwrap_or_default();
        let last = places.len() - 1;
        let cached = places.iter().rposition(|it| it.past.entry.is_some());
        let known = places[..last].iter().rfind(|it| it.past.was_sent || it.past.was_answered);
        let goes_on = aim.held.is_some() || known.is_some_and(|it| it.past.was_answered);
        let shared = places.iter().rposition(|it| it.past.was_sent && !it.is_unmarkable);
        let shared = shared.filter(|&at| {
            let is_own_past = aim.has_future && places[at].past.was_answered && at < last;
            let cached = cached.map_or(0, |cached| places[cached].bytes);
            !is_own_past && places[at].bytes >= cached + WORTH_A_GUESS
        });
        // In a conversation the end covers the host's markers, so none of them is worth a rewind.
        let is_wanted = |at: &usize| {
            let Place { marker, is_live, bytes, .. } = places[*at];
            is_live && (shared == Some(*at) || (marker.is_some() && bytes >= WORTH_AN_ENTRY))
        };
        let wanted = (prompt + 1..last).filter(is_wanted).collect();
        Self { places, aim, prompt, last, cached, goes_on, shared, wanted }
    }

    fn choose(&self, bridge: Option<usize>) -> Breakpoints {
        let mut chosen = Breakpoints::none();
        if self.wants_end() {
            self.add(&mut chosen, self.last);
        }
        bridge.into_iter().for_each(|at| self.add(&mut chosen, at));
        let prompt = self.prompt_gain(chosen.end.is_some());
        if let Some(held) = self.aim.held {
            // Blocks are numbered from 1, and follow the prompt.
            let kept =
                held.blocks.iter().map(|(number, lifetime)| (self.prompt + number, *lifetime));
            let kept = kept.filter(|&(at, time)| at < self.last && time == self.lifetime_at(at));
            kept.for_each(|(at, _)| self.add(&mut chosen, at));
        }
        let mut ranked = self.gains(if prompt.is_some() { self.bytes(self.prompt) } else { 0 });
        // With no end marked, the last marker is what the others are read through.
        let must_stay = self.wanted.last().filter(|_| chosen.end.is_none());
        ranked.retain(|(at, gain)| *gain >= WORTH_AN_ENTRY || Some(at) == must_stay);
        ranked.extend(prompt.map(|gain| (self.prompt, gain)));
        ranked.sort_by_key(|&(at, gain)| Reverse((self.need(at, gain), gain, at)));
        for (at, _) in ranked {
            if chosen.count() < MAX_BREAKPOINTS {
                self.add(&mut chosen, at);
            }
        }
        chosen
    }

    /// Where the host's last marker for an hour is left out, the next breakpoint takes its lifetime.
    fn keep_the_hour(&self, chosen: &mut Breakpoints) {
        let is_hour = |at: &usize| self.places[*at].marker == Some(CacheLifetime::OneHour);
        let Some(at) = (self.prompt + 1..self.last).rfind(is_hour) else { return };
        if self.cached <= Some(at) || self.places[at].past.entry.is_none() {
            let next = chosen.blocks.range_mut(at - self.prompt..).next().map(|(_, it)| it);
            next.or(chosen.end.as_mut()).into_iter().for_each(|it| *it = CacheLifetime::OneHour);
        }
    }

    /// Adds a breakpoint, if there is room.
    fn add(&self, chosen: &mut Breakpoints, at: usize) {
        let (mut more, lifetime) = (chosen.clone(), self.lifetime_at(at));
        match self.places[at].site {
            _ if at == self.last => more.end = Some(lifetime),
            Site::Block { number, .. } => _ = more.blocks.insert(number, lifetime),
            _ => {
                more.prompt = Some(self.lifetime_at(0));
                // An end that comes only with the prompt is written as cheaply as it can be.
                let is_small = self.unwanted_tail(self.bytes(self.prompt)) < WORTH_AN_ENTRY;
                let end =
                    if is_small { self.lifetime_at(self.last) } else { CacheLifetime::FiveMinutes };
                more.end.get_or_insert(end);
            }
        }
        if more.count() <= MAX_BREAKPOINTS {
            *chosen = more;
        }
    }

    /// A host that marks a message before a large last part has said that this part changes.
    fn wants_end(&self) -> bool {
        let marked = (self.prompt + 1..self.last).rfind(|at| self.places[*at].marker.is_some());
        let is_tail_small =
            marked.is_none_or(|at| self.bytes(self.last) - self.bytes(at) < WORTH_AN_ENTRY);
        self.places[self.last].marker.is_some()
            || self.shared == Some(self.last)
            || (self.aim.has_future && (self.goes_on || is_tail_small))
    }

    /// What the prompt's breakpoints save, unless the end that comes with them would cost more.
    fn prompt_gain(&self, has_end: bool) -> Option<usize> {
        let whole = self.bytes(self.prompt);
        let is_asked_for =
            |at: &usize| self.places[*at].marker.is_some() || self.places[*at].past.was_sent;
        let asked = [self.prompt, 0].into_iter().find(is_asked_for).map(|at| self.bytes(at));
        let asked = asked.filter(|bytes| *bytes >= WORTH_AN_ENTRY);
        let (gain, waste) = (asked.unwrap_or(whole), self.unwanted_tail(asked.unwrap_or(whole)));
        let is_worth_it = match asked {
            _ if has_end => true,
            _ if gain < WORTH_AN_ENTRY => false,
            _ if !self.wanted.is_empty() && waste < WORTH_AN_ENTRY => true,
            // A marker on a block can read the prompt's entry, but not write it.
            Some(_) if !self.wanted.is_empty() && self.cached >= Some(self.prompt) => false,
            Some(_) => waste <= gain * WRITES_FOR_A_READ,
            None if !self.wanted.is_empty() => false,
            // This may be the first item of a batch, or a call with no second.
            None => waste * WRITES_FOR_A_READ <= gain,
        };
        is_worth_it.then_some(gain)
    }

    /// How much follows the last wanted block, or else the first `bytes`.
    fn unwanted_tail(&self, bytes: usize) -> usize {
        self.bytes(self.last) - self.wanted.last().map_or(bytes, |at| self.bytes(*at))
    }

    /// What each wanted block adds to the one before it. The first adds to so many `bytes`.
    fn gains(&self, mut bytes: usize) -> Vec<(usize, usize)> {
        let gain =
            |at: &usize| (*at, self.bytes(*at) - std::mem::replace(&mut bytes, self.bytes(*at)));
        self.wanted.iter().map(gain).collect()
    }

    fn need(&self, at: usize, gain: usize) -> Need {
        match self.cached >= Some(at) {
            true if at == self.prompt => Need::KeptAlive,
            true => Need::Covered,
            false if self.places[at].past.was_sent && gain >= WORTH_AN_ENTRY => Need::Proven,
            false => Need::Likely,
        }
    }

    /// Where a breakpoint is needed to find the longest entry, if none of those `chosen` does.
    fn bridge(&self, chosen: &Breakpoints) -> Option<usize> {
        let cached = self.cached?;
        let Place { position, past, bytes, .. } = self.places[cached];
        // Only at the end of a request does its usage show that a short prefix was written.
        if bytes < WORTH_AN_ENTRY && past.entry != Some(Entry::Behind) {
            return None;
        }
        let is_behind = past.entry == Some(Entry::Behind) && cached < self.last;
        let near = (cached + usize::from(is_behind)..=self.last)
            .take_while(|at| self.places[*at].position <= position + REACH);
        if near.clone().any(|at| self.has(chosen, at)) {
            return None;
        }
        let mut blocks = near.filter(|at| *at > self.prompt && !self.places[*at].is_unmarkable);
        // What lies before another breakpoint is written anyway.
        if chosen.end.is_some() || chosen.blocks.keys().any(|it| self.prompt + it > cached) {
            return blocks.clone().find(|at| self.places[*at].is_live).or(blocks.next());
        }
        blocks.next().filter(|at| self.bytes(*at) - bytes <= bytes * WRITES_FOR_A_READ)
    }

    fn has(&self, chosen: &Breakpoints, at: usize) -> bool {
        match self.places[at].site {
            _ if at == self.last => chosen.end.is_some(),
            Site::Block { number, .. } => chosen.blocks.contains_key(&number),
            Site::Tools | Site::Prompt => chosen.prompt.is_some(),
            Site::Seam(_) => false,
        }
    }

    /// A stated lifetime holds for all that comes before it, so that the order is always legal.
    fn lifetime_at(&self, at: usize) -> CacheLifetime {
        let stated = |place: &Place| place.marker.filter(|it| *it != CacheLifetime::Default);
        let (before, after) = self.places.split_at(at);
        let most = before.iter().rev().find_map(stated).unwrap_or(CacheLifetime::OneHour);
        after.iter().filter_map(stated).max().unwrap_or(self.aim.lifetime.min(most))
    }

    fn changing_prompt(&self) -> Option<String> {
        let site @ Site::Seam(_) = self.places[self.shared?].site else { return None };
        Some(format!(
            "The system prompt changes after {site}, and Claude Code can cache it only as a whole. \
             Move the changing part into the first user message."
        ))
    }

    fn unplaced(&self, chosen: &Breakpoints) -> Option<String> {
        let asked = [self.prompt, 0].into_iter().find(|at| self.places[*at].marker.is_some());
        let mut gains = self.gains(self.bytes(self.prompt));
        gains.extend(asked.map(|at| (at, self.bytes(at))));
        let is_lacking = |&(at, gain): &(usize, usize)| {
            gain >= WORTH_A_GUESS && !self.has(chosen, at) && self.cached < Some(at)
        };
        let (at, _) = gains.into_iter().filter(is_lacking).max_by_key(|(_, gain)| *gain)?;
        let remedy = match chosen.end {
            None if at <= self.prompt => {
                "Claude Code would write the long message after it too. Put what calls share into a \
                  marked first block of that message"
            }
            _ => {
                "Claude Code leaves too few of the four breakpoints. Mark only the prefixes that \
                  calls really share"
            }
        };
        let site = self.places[at].site;
        (!self.goes_on).then(|| format!("A cache marker on {site} was left out: {remedy}."))
    }

    fn bytes(&self, at: usize) -> usize {
        self.places[at].bytes
    }
}

#[cfg(test)]
mod tests;
