//! Giving a rewound CLI the rest of a history on its input, and checking that it holds just that.
//!
//! Lines that are fed pass as a transcript's entries do, also results that MCP would alter.

use std::collections::VecDeque;

use tether_core::backend::Call;
use tether_core::{Block, Json, Message, Role};
use uuid::Uuid;

use crate::import::notes::{Fact, Found, Note};
use crate::import::transcript::{EarlierReply, with_alias};
use crate::request::Fit;
use crate::request::caching::Markers;
use crate::request::tools::{split_results, survives_live};
use crate::stream::machine::Step;
use crate::stream::wire::{Outgoing, Variable};

/// A rewind in progress.
pub(super) struct Feed {
    pub(super) call: Call,
    /// The notes that an import would replay.
    pub(super) found: Found,
    /// What is left to do, each with the index of its message.
    pub(super) steps: VecDeque<(usize, Step)>,
    /// The last words, if they can go with the request.
    pub(super) words: Vec<Block>,
    /// The lines that the mirror has yet to show.
    unseen: Vec<(Uuid, Vec<Block>)>,
    is_altered: bool,
}

impl Feed {
    /// For a CLI that holds `kept` notes, and the call's history up to so many blocks of the message `first`.
    pub(super) fn new(
        fit: &Fit,
        (call, markers): (Call, &Markers),
        found: Found,
        (first, held): (usize, usize),
        kept: &[Note],
    ) -> Self {
        let messages = call.history.marked(markers);
        let (mut steps, mut last_words) = (VecDeque::new(), Vec::new());
        let last = messages.len().saturating_sub(1);
        let notes_after = |notes: &[Note], index| {
            notes.iter().filter(|it| !it.is_fact() && it.after == index).count()
        };
        // The notes of the message before `first` may have gone with the rewind too.
        for (index, message) in messages.iter().enumerate().skip(first.saturating_sub(1)) {
            let mut add = |step| steps.push_back((index, step));
            let lacking = match index.cmp(&first) {
                std::cmp::Ordering::Less => &[],
                std::cmp::Ordering::Equal => &message.content[held..],
                std::cmp::Ordering::Greater => &message.content[..],
            };
            let (results, words) = split_results(lacking);
            if message.role == Role::Assistant {
                if !lacking.is_empty() {
                    add(Step::Reply(EarlierReply::new(index, message, &fit.model, &fit.tools)));
                }
                continue;
            }
            if !results.is_empty() {
                add(Step::User(results.iter().map(|it| with_alias(it, &fit.tools)).collect()));
            }
            // A reply shows in the mirror only at the next user line, so that cannot wait for the request.
            let is_only_input = index == last && index == first && results.is_empty();
            if !words.iter().all(survives_live) {
                add(Step::Set(Variable::SkipHistory("1")));
                add(Step::User(words.to_vec()));
                add(Step::Set(Variable::SkipHistory("")));
                // The mirror has paused meanwhile, and catches up at the next line.
                add(Step::User(Vec::new()));
            } else if is_only_input {
                last_words = words.to_vec();
            } else if !words.is_empty() {
                add(Step::User(words.to_vec()));
            }
            if index < last && notes_after(&found.notes, index) > notes_after(kept, index) {
                add(Step::Rehearse);
            }
        }
        drop(messages);
        if !steps.is_empty() {
            steps.push_front((first, Step::Brake));
        }
        Self { call, found, steps, words: last_words, unseen: Vec::new(), is_altered: false }
    }

    /// Whether the prefix will mark each effort as an import's would, in a request at `level`. The CLI
    /// does not know the effort of a reply that was fed, and takes it for that of its neighbours.
    pub(super) fn keeps_effort(
        &self,
        first: usize,
        level: Option<&str>,
        has_fed_replies: bool,
    ) -> bool {
        let last = self.call.history.messages().len().saturating_sub(1);
        let mut changes =
            self.found.notes.iter().filter(|it| Fact::Effort.of(it).is_some() && it.after < last);
        let Some(latest) = changes.next_back().filter(|_| has_fed_replies) else { return true };
        let stays = latest.after == 0 || latest.after + 1 < first;
        stays && Fact::Effort.of(latest) == level
    }

    pub(super) fn has_step(&self, is_it: fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|(_, step)| is_it(step))
    }

    pub(super) fn sent(&mut self, line: &Outgoing) {
        self.unseen.push(match line {
            // The mirror shows no empty line.
            Outgoing::User { message, uuid, .. } if !message.content.is_empty() => {
                (*uuid, message.content.clone())
            }
            Outgoing::Assistant { message, uuid, .. } => (*uuid, message.content.clone()),
            _ => return,
        });
    }

    /// Takes an entry of the mirror. The failure that ends a rehearsal is never sent.
    pub(super) fn mirrored(&mut self, entry: &Json) {
        if !matches!(entry.str("type"), Some("user" | "assistant"))
            || entry["isApiErrorMessage"] == Json::from(true)
        {
            return;
        }
        let line = entry.str("uuid").and_then(|id| id.parse().ok());
        let sent = self.unseen.extract_if(.., |(id, _)| Some(*id) == line).next();
        let stored = Message::try_from(entry["message"].clone());
        let is_same = sent.is_some_and(|(_, sent)| stored.is_ok_and(|it| it.content == sent));
        self.is_altered |= !is_same;
    }

    /// Whether the mirror has shown every line as it was sent, and no other.
    pub(super) fn has_arrived(&self) -> bool {
        !self.is_altered && self.unseen.is_empty()
    }
}
