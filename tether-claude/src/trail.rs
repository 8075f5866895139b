//! Following the notes of one process through its mirrored transcript.

use tether_core::backend::{Digest, History};
use tether_core::{Cause, Json};

use crate::Import;
use crate::notes::Note;

/// How many requests a process makes between two sweeps of the store.
const SWEEP_EVERY: usize = 64;

/// The notes of one process.
///
/// The mirror lags, at times past the next call. So a note is placed by the entries before it in
/// the mirror, and never by the call in flight.
#[derive(Debug)]
pub struct Trail {
    notes: Vec<Note>,
    /// The user message that the mirror has reached.
    reached: Option<usize>,
    /// The one that it reaches with its next user entry.
    staged: usize,
    /// The end of the last request's history, and the index of its last message.
    requested: Option<(Digest, usize)>,
    requests: usize,
    /// How many of the notes have been looked through for stripped thinking.
    examined: usize,
}

impl Trail {
    /// Starts with the notes that `import` replays.
    pub fn new(import: &Import) -> Self {
        let notes = import.notes.clone();
        Self { notes, reached: None, staged: 0, requested: None, requests: 0, examined: 0 }
    }

    /// The process is being brought up to `history`.
    pub fn stage(&mut self, history: &History) {
        self.staged = history.messages().len().saturating_sub(1);
        // An imported message is not mirrored.
        self.reached.get_or_insert(self.staged);
    }

    /// The CLI has put `text` before the user's words in the staged message.
    pub fn preface(&mut self, text: &str) {
        self.notes.push(Note::preface(self.staged, text));
    }

    /// Once a process that replays no notes has made up its first request, those it has are what a
    /// conversation opens with.
    pub fn keep_opening(&self, import: &Import) {
        if import.notes.is_empty() && import.launch.cause != Cause::Probe {
            import.store.save_opening(&import.model, self.notes.clone());
        }
    }

    /// The notes so far.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Whether a note since the last asking says that the CLI keeps thinking from the model.
    pub(crate) fn has_just_stripped_thinking(&mut self) -> bool {
        let new = self.notes.iter().skip(std::mem::replace(&mut self.examined, self.notes.len()));
        let mut kinds = new.filter_map(|note| note.entry.get("attachment")?.str("type"));
        kinds.any(|kind| kind == "thinking_stripped")
    }

    /// The request for `history` is made. Its notes are saved, now and as more of them come.
    pub fn request(&mut self, import: &Import, history: &History) {
        self.requested = Some((history.end().digest, self.staged));
        self.save(import);
        if self.requests.is_multiple_of(SWEEP_EVERY) {
            import.store.sweep();
        }
        self.requests += 1;
    }

    /// Takes new entries, and returns whether a reply is among them: its notes come before it.
    pub fn mirror(&mut self, import: &Import, entries: &[Json]) -> bool {
        let (known, mut replied) = (self.notes.len(), false);
        for entry in entries {
            match (entry.str("type"), self.reached) {
                (Some("user"), Some(_)) => self.reached = Some(self.staged),
                (Some("assistant"), _) => replied = true,
                (_, Some(after)) => self.notes.extend(Note::from_entry(after, entry)),
                (_, None) => {}
            }
        }
        if self.notes.len() > known {
            self.save(import);
        }
        replied
    }

    fn save(&self, import: &Import) {
        if let Some((end, last)) = self.requested.filter(|_| import.launch.cause != Cause::Probe) {
            let notes = self.notes.iter().filter(|note| note.after <= last);
            import.store.save(&import.model, end, notes.cloned().collect());
        }
    }
}
