//! What the machine is told so that the CLI holds a call's history.

use std::sync::Arc;

use tether_core::backend::{History, Mark, Staged};
use tether_core::{Block, Setup};

use super::Io;
use crate::import::Import;
use crate::import::notes::{Fact, Note};
use crate::process::owner::Answer;
use crate::request::tools::{split_results, survives_live};
use crate::request::tuning::Tuning;
use crate::stream::feed::Feed;
use crate::stream::machine::{CallOptions, Order, Step};

impl Io<'_> {
    /// Gives no order if the CLI would alter the input. It may still be rewound then.
    pub(super) async fn stage(&mut self, history: Arc<History>, held: Mark) -> Option<Order> {
        let input = live_input(&self.books.import, &history, held).map(<[_]>::to_vec);
        match self.tuning(&history, self.books.tracker.notes()).zip(input) {
            Some((tuning, input)) => Some(self.give(history, input, &tuning)),
            None => {
                self.refuse().await;
                None
            }
        }
    }

    /// Gives the first of the orders that bring the CLI to `history` from whatever it holds.
    pub(super) async fn rewind(&mut self, history: Arc<History>) -> Order {
        let claude = &self.books.import.claude;
        self.core.retired().run_until_cancelled(claude.pending_notes().wait()).await;
        self.feed = self.plan_feed(history);
        self.feed_on(true).await
    }

    /// The next of those orders, after a step that the CLI `has_taken` or not.
    pub(super) async fn feed_on(&mut self, has_taken: bool) -> Order {
        if let Some((index, step)) =
            self.feed.as_mut().filter(|_| has_taken).and_then(|feed| feed.steps.pop_front())
        {
            self.books.tracker.feed(index);
            return Order::Step(step);
        }
        let fed = self.feed.take().filter(|feed| has_taken && feed.has_arrived());
        if let Some(Feed { history, found, words, .. }) = fed
            && let Some(tuning) = self.tuning(&history, &found.notes)
            && self.books.tracker.resume(found, history.messages().len().saturating_sub(1))
        {
            return self.give(history, words, &tuning);
        }
        tracing::debug!(has_taken, "a rewind was not exact");
        self.refuse().await;
        Order::Retire
    }

    fn plan_feed(&mut self, history: Arc<History>) -> Option<Feed> {
        let found = self.books.import.notes_for(&history, &self.setup())?;
        let effort = self
            .tuning(&history, &found.notes)
            .filter(|_| self.child.rejection().is_none())?
            .effort;
        let (back, mark, place, kept) = match self.anchors.last_line() {
            None => (None, Mark::start(), history.place_of(Mark::start())?, 0),
            Some(last_seen) => {
                let (anchor, place) = self.anchors.cut_for(&history)?;
                (
                    Some(Step::Rewind { target: anchor.line, last_seen }),
                    anchor.mark,
                    place,
                    anchor.notes,
                )
            }
        };
        let first = place.0;
        self.anchors.stage(&history, mark.blocks);
        self.books.rewind();
        self.books.tracker.rewind(kept);
        let import = &self.books.import;
        let mut feed = Feed::new(import, history, found, place, self.books.tracker.notes());

        self.has_fed_replies &= first > 0;
        self.has_fed_replies |= feed.has_step(|step| matches!(step, Step::Reply(_)));
        // No call waits for the reply to a step, so the brake has to be one that is known to hold.
        let is_brake_doubtful = self.machine.needs_rehearsal() && import.cli.is_untested();
        if !feed.keeps_effort(first, self.machine.level_for(effort), self.has_fed_replies)
            || (is_brake_doubtful && !feed.steps.is_empty())
        {
            return None;
        }
        back.into_iter().for_each(|step| feed.steps.push_front((first, step)));
        Some(feed)
    }

    /// The order for the end of `history`, which is all that the CLI lacks of it.
    fn give(&mut self, history: Arc<History>, input: Vec<Block>, tuning: &Tuning) -> Order {
        let options =
            CallOptions { effort: tuning.effort, body: self.books.import.body_for(tuning) };
        self.anchors.stage(&history, history.end().blocks - split_results(&input).1.len());
        self.books.tracker.stage(&history);
        self.staged = Some(history);
        Order::Stage { input, options }
    }

    /// The setup of the call that is staged.
    pub(super) fn setup(&self) -> Arc<Setup> {
        self.core.setup().unwrap_or_else(|| self.books.import.launch.setup.clone())
    }

    /// That call's options in a conversation with these `notes`, if the CLI can be told them.
    fn tuning(&self, history: &History, notes: &[Note]) -> Option<Tuning> {
        let import = &self.books.import;
        let mut tuning = import.tuning_for(&self.setup(), notes);
        // Within a tool loop some CLIs mark a new effort and some do not, so none is told of it.
        if split_results(history.unanswered()).1.is_empty() {
            let marked = Fact::Effort.latest(notes, history.messages().len().saturating_sub(2));
            tuning.effort = marked.and_then(|level| level.parse().ok()).or(tuning.effort);
        }
        (tuning.check().is_ok() && tuning.suits(&import.tuning)).then_some(tuning)
    }

    async fn refuse(&mut self) {
        let checked = self.books.import.tuning_for(&self.setup(), &[]).check();
        self.core.answer(Answer::Staged(checked.map(|()| Staged::Inexact))).await;
    }
}

/// What a process that holds `history` up to `held` lacks, if it can be expected to take that as it is.
fn live_input<'a>(import: &Import, history: &'a History, held: Mark) -> Option<&'a [Block]> {
    let input = history.since(held).filter(|input| input.iter().all(survives_live))?;
    // Where the CLI joins two user messages, it adds a line break to the text of the first.
    let before = history.unanswered().iter().rev().nth(input.len());
    let follows_text = !input.is_empty() && before.is_some_and(|block| block.as_text().is_some());
    let has_too_much_media = input.iter().any(|block| matches!(block, Block::Document(_)))
        && import.check_media(history).is_err();
    (!follows_text && !has_too_much_media).then_some(input)
}
