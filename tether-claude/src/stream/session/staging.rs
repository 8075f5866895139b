//! The way to a call: the CLI goes on from what it holds if it can, and is rewound and fed if not.

use tether_core::backend::{Call, Mark, Staged};
use tether_core::{Block, Message};

use super::feed::Feed;
use super::{Activity, Effect, Session};
use crate::import::notes::{Found, Note, marked_effort};
use crate::process::owner::{Answer, gone};
use crate::request::caching::{Caching, Markers};
use crate::request::tools::{split_results, survives_live};
use crate::request::tuning::Tuning;
use crate::stream::machine::{CallOptions, Step};

impl Session {
    pub(super) fn take(&mut self, call: Call) {
        self.machine.allow_silence(call.idle_timeout);
        let Some(tuning) = self.tuning(&call, self.books.tracker.notes()) else {
            return self.refuse(&call);
        };
        match self.live_input(&call) {
            Some(input) => self.stage(call, input, &tuning, false),
            None => {
                self.activity = Activity::Stopping(call);
                self.step(Step::Interrupt);
            }
        }
    }

    /// What the CLI lacks of `call`, if it can be expected to take that as it is.
    fn live_input(&self, call: &Call) -> Option<Vec<Block>> {
        let (history, held) = (&call.history, call.held?);
        let (mut input, markers) = (history.since(held)?.to_vec(), self.caching(call).blocks);
        for (number, lifetime) in markers.range(held.blocks + 1..) {
            let block = input.get_mut(number - held.blocks - 1)?;
            *block = block.clone().cached(*lifetime);
        }
        if self.first_other_marker(&markers) <= held.blocks || !input.iter().all(survives_live) {
            return None;
        }
        // Where the CLI joins two user messages, it adds a line break to the text of the first.
        let before = history.unanswered().iter().rev().nth(input.len());
        let follows_text =
            !input.is_empty() && before.is_some_and(|block| block.as_text().is_some());
        let has_too_much_media = input.iter().any(|block| matches!(block, Block::Document(_)))
            && self.fit.check_media(history).is_err();
        (!follows_text && !has_too_much_media).then_some(input)
    }

    fn caching(&self, call: &Call) -> Caching {
        self.fit.target.habit.caching(&call.breakpoints)
    }

    /// The number of the first block whose marker has to be added, changed or removed.
    fn first_other_marker(&self, markers: &Markers) -> usize {
        let numbers = self.markers.keys().chain(markers.keys()).copied();
        numbers.filter(|it| self.markers.get(it) != markers.get(it)).min().unwrap_or(usize::MAX)
    }

    /// Only a CLI at rest has shown all its notes, which the store then has.
    pub(super) fn look_up_once_at_rest(&mut self) {
        let Activity::Stopping(call) = &self.activity else { return };
        if self.machine.is_ending() {
            self.answer(Answer::Staged(Err(gone())));
        } else if self.machine.is_at_rest() {
            let call = call.clone();
            self.save_notes();
            self.effects.push(Effect::LookUp(call));
        } else {
            return;
        }
        self.activity = Activity::Waiting;
    }

    pub(super) fn rewind(&mut self, call: Call, found: Found) {
        match self.plan_feed(call.clone(), found) {
            Some(feed) => {
                self.activity = Activity::Feeding(feed.into());
                self.feed_on(true);
            }
            None => self.refuse(&call),
        }
    }

    /// The steps from the last place that the CLI shares with `call`, unless they would not be exact.
    fn plan_feed(&mut self, call: Call, found: Found) -> Option<Feed> {
        let history = &call.history;
        if self.repair.is_some() || found.lacks_opening || !self.fit.serves(history) {
            return None;
        }
        let effort = self.tuning(&call, &found.notes)?.effort;
        let markers = self.caching(&call).blocks;
        let (back, mark, place, kept_notes) = match self.anchors.last_line() {
            None => (None, Mark::start(), history.place_of(Mark::start())?, 0),
            Some(last_seen) => {
                let (anchor, place) =
                    self.anchors.cut_for(history, self.first_other_marker(&markers))?;
                (
                    Some(Step::Rewind { target: anchor.line, last_seen }),
                    anchor.mark,
                    place,
                    anchor.notes,
                )
            }
        };
        let first = place.0;
        let starts_too_short = first == 0
            && history.has_reply()
            && history.messages().first().is_some_and(has_no_token);
        self.anchors.stage(history, mark.blocks);
        self.books.rewind(kept_notes);
        let mut feed =
            Feed::new(&self.fit, (call, &markers), found, place, self.books.tracker.notes());

        self.has_fed_replies &= first > 0;
        self.has_fed_replies |= feed.has_step(|step| matches!(step, Step::Reply(_)));
        // No call waits for the reply to a step, so the brake has to be one that is known to hold.
        let is_brake_doubtful = starts_too_short
            || (self.machine.needs_rehearsal() && self.fit.target.version > crate::CEILING);
        if !feed.keeps_effort(first, self.machine.level_for(effort), self.has_fed_replies)
            || (is_brake_doubtful && !feed.steps.is_empty())
        {
            return None;
        }
        back.into_iter().for_each(|step| feed.steps.push_front((first, step)));
        Some(feed)
    }

    /// Takes the next step of the feed, after one that the CLI `has_taken` or not.
    pub(super) fn feed_on(&mut self, has_taken: bool) {
        if let Activity::Feeding(feed) = &mut self.activity
            && let Some((index, step)) = feed.steps.pop_front().filter(|_| has_taken)
        {
            self.books.tracker.feed(index);
            return self.step(step);
        }
        let Activity::Feeding(feed) = std::mem::replace(&mut self.activity, Activity::Waiting)
        else {
            return;
        };
        let has_arrived = has_taken && feed.has_arrived();
        let Feed { call, found, words, .. } = *feed;
        let last = call.history.messages().len().saturating_sub(1);
        match self.tuning(&call, &found.notes) {
            Some(tuning) if has_arrived && self.books.tracker.resume(found, last) => {
                self.stage(call, words, &tuning, true);
            }
            _ => self.refuse(&call),
        }
    }

    /// Gives the CLI `input`, which is all that it lacks of `call`.
    fn stage(&mut self, call: Call, input: Vec<Block>, tuning: &Tuning, is_rewound: bool) {
        let caching = self.caching(&call);
        let body = self.fit.body_for(tuning, &caching);
        let options = CallOptions { effort: tuning.effort, body, caching: caching.switches };
        self.markers = caching.blocks;
        caching.notice.into_iter().for_each(|notice| self.notify(notice));
        let held = call.history.end().blocks - split_results(&input).1.len();
        self.anchors.stage(&call.history, held);
        self.books.tracker.stage(&call.history);
        self.activity = Activity::Staging { call, is_rewound };
        self.step(Step::Stage { input, options });
    }

    /// The options of `call` in a conversation with these `notes`, if the CLI can be told them.
    fn tuning(&self, Call { setup, history, .. }: &Call, notes: &[Note]) -> Option<Tuning> {
        let marked = marked_effort(notes, history.messages().len().saturating_sub(2));
        let marked = marked.filter(|_| history.has_reply());
        let mut tuning = self.fit.tuning_for(setup, marked);
        // Within a tool loop some CLIs mark a new effort and some do not, so none is told of it.
        if split_results(history.unanswered()).1.is_empty() {
            tuning.effort = marked.or(tuning.effort);
        }
        (tuning.check().is_ok() && tuning.suits(&self.fit.tuning)).then_some(tuning)
    }

    fn refuse(&mut self, call: &Call) {
        let checked = self.fit.tuning_for(&call.setup, None).check();
        self.step(Step::Retire);
        self.answer(Answer::Staged(checked.map(|()| Staged::Inexact)));
    }
}

/// The CLI rounds a text of one character down to no token, which is under the brake's limit.
fn has_no_token(message: &Message) -> bool {
    message.content.iter().all(|block| block.as_text().is_some_and(|text| text.chars().count() < 2))
}
