//! Writing the notes of one process to the store. All of this blocks.

use tether_core::backend::{Digest, Purpose};

use super::{Bookmark, Found, Note, ReplyKey, Store};

/// How many requests a process makes between two sweeps of the store.
const SWEEP_EVERY: usize = 64;

/// Something that a [`NoteTracker`](super::NoteTracker) has to have kept.
#[derive(Debug, Clone)]
pub struct Save(pub(super) Change);

#[derive(Debug, Clone)]
pub(super) enum Change {
    /// The process has made up its first request with these notes.
    Opened(Vec<Note>),
    /// It has been rewound to a history of which this much is archived.
    Rewound(Bookmark),
    /// It has made another request.
    Requested,
    /// That request has these notes so far, and its history ends in this digest.
    Unanswered(Digest, Vec<Note>),
    Answered(ReplyKey, Vec<Note>),
}

/// The store, and how much of one process's conversation it has.
#[derive(Debug)]
#[non_exhaustive]
pub struct Keeper {
    /// Where notes are kept.
    pub store: Store,
    /// What the archive holds for the history of the last request.
    bookmark: Bookmark,
    /// What it holds for that history with its reply.
    answered: Option<Bookmark>,
    requests: usize,
    /// Whether the process has started with no notes, so that its first are a new conversation's.
    is_opening: bool,
    is_probe: bool,
}

impl Keeper {
    pub(crate) fn new(store: Store, found: &Found, purpose: Purpose) -> Self {
        Self {
            store,
            bookmark: found.bookmark.clone(),
            answered: None,
            requests: 0,
            is_opening: found.notes.is_empty(),
            is_probe: purpose == Purpose::Probe,
        }
    }

    pub(crate) fn keep(&mut self, model: &str, Save(change): Save) {
        match change {
            _ if self.is_probe => {}
            Change::Opened(notes) if self.is_opening => self.store.save_opening(model, notes),
            Change::Rewound(bookmark) => (self.bookmark, self.answered) = (bookmark, None),
            Change::Requested => {
                if let Some(answered) = self.answered.take() {
                    self.bookmark = answered;
                }
                if self.requests.is_multiple_of(SWEEP_EVERY) {
                    self.store.sweep();
                }
                self.requests += 1;
            }
            // An import's request is saved in any case: its words have no preface.
            Change::Unanswered(end, notes)
                if self.requests == 1 || notes != self.bookmark.notes =>
            {
                self.store.save(model, end, notes);
            }
            Change::Answered(key, notes) => {
                self.answered = Some(self.store.archive(model).keep(&self.bookmark, key, notes));
            }
            Change::Opened(_) | Change::Unanswered(..) => {}
        }
    }
}
