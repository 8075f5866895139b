//! The places that a live CLI can be rewound to.
//!
//! A rewind names a user line, and the CLI refuses one that holds results. That leaves the lines with
//! the user's words, and the empty line that starts each request of a tool loop.

use std::sync::Arc;

use tether_core::backend::{History, Mark};
use tether_core::{Block, Message, Role};
use uuid::Uuid;

use crate::import::notes::Note;
use crate::import::transcript::UserEntry;
use crate::request::tools::split_results;
use crate::stream::wire::Outgoing;

/// A history has no marks for places further back, but for its start.
const MAX_ANCHORS: usize = 128;

/// The place before one user line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Anchor {
    pub(super) line: Uuid,
    pub(super) mark: Mark,
    /// How many of the CLI's own notes come before it.
    pub(super) notes: usize,
}

/// Those of one process, from the first.
pub(super) struct Anchors {
    list: Vec<Anchor>,
    /// What the process was last brought up to, and how many blocks of that it has been given.
    history: Arc<History>,
    blocks: usize,
    last_line: Option<Uuid>,
}

impl Anchors {
    pub(super) fn new(history: Arc<History>, user_entries: &[UserEntry], notes: &[Note]) -> Self {
        let mut starts = vec![0];
        for (index, message) in history.messages().iter().enumerate() {
            starts.push(starts[index] + count(&message.content));
        }
        let anchors = user_entries.iter().filter(|it| it.has_words).filter_map(|entry| {
            let results = split_results(&history.messages()[entry.message].content).0;
            let mark = match starts[entry.message] + results.len() {
                0 => Mark::start(),
                blocks => history.mark_at(blocks)?,
            };
            let notes = notes.iter().filter(|it| !it.is_fact() && it.after < entry.message);
            Some(Anchor { line: entry.id, mark, notes: notes.count() })
        });
        let last_line = user_entries.last().map(|entry| entry.id);
        Self { list: anchors.collect(), blocks: history.end().blocks, history, last_line }
    }

    /// The lines from now on give the process `history`, after so many of its blocks.
    pub(super) fn stage(&mut self, history: &Arc<History>, blocks: usize) {
        (self.history, self.blocks) = (history.clone(), blocks);
    }

    /// The CLI mirrors its `notes` before the result of a turn, and a line is sent only after that.
    pub(super) fn sent(&mut self, line: &Outgoing, notes: &[Note]) {
        match line {
            Outgoing::User { message: Message { content, .. }, uuid, .. } => {
                let mark = self
                    .history
                    .mark_at(self.blocks)
                    .filter(|_| split_results(content).0.is_empty());
                let notes = notes.iter().filter(|note| !note.is_fact()).count();
                self.list.extend(mark.map(|mark| Anchor { line: *uuid, mark, notes }));
                if self.list.len() > MAX_ANCHORS {
                    self.list.remove(1);
                }
                self.blocks += content.len();
                self.last_line = Some(*uuid);
            }
            Outgoing::Assistant { message, .. } => {
                self.blocks += count(&message.content);
            }
            _ => {}
        }
    }

    /// The last user line, unless the process holds nothing.
    pub(super) fn last_line(&self) -> Option<Uuid> {
        self.last_line
    }

    /// Forgets the last place from which the rest of `history` can be fed, and all after it. That
    /// place is before the block with the number `limit`. Returns it, with the index of the message that
    /// follows and how many of its blocks are held.
    pub(super) fn cut_for(
        &mut self,
        history: &History,
        limit: usize,
    ) -> Option<(Anchor, (usize, usize))> {
        // Marks are blind to thinking, and another conversation's must not stay.
        let agreed = self.history.first_unmarked_difference(history).unwrap_or(usize::MAX);
        let (cut, place) = self.list.iter().enumerate().rev().find_map(|(cut, anchor)| {
            let (index, held) = history.place_of(anchor.mark)?;
            // The CLI would join the two parts, and add a line break to text that ends the first.
            let joins = held.checked_sub(1).is_some_and(|last| {
                let message = &history.messages()[index];
                message.role == Role::Assistant
                    || !matches!(message.content[last], Block::ToolResult(_))
            });
            (index <= agreed && anchor.mark.blocks < limit && !joins)
                .then_some((cut, (index, held)))
        })?;
        Some((self.list.drain(cut..).next()?, place))
    }
}

/// As a [`Mark`] counts them.
fn count(blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| !block.is_thinking()).count()
}
