//! Following the notes of one process through its mirrored transcript.

use std::sync::Arc;

use tether_core::backend::{Assembler, Digest, History};
use tether_core::{Block, Event, Json, Notice, NoticeKind};

use super::keeper::Change;
use super::{Fact, Found, Note, ReplyKey, Save};

/// The notes of one process.
///
/// The mirror lags, at times past the next call. So a note is placed by the entries before it in
/// the mirror, and never by the call in flight.
#[derive(Debug)]
pub struct NoteTracker {
    notes: Vec<Note>,
    /// The user message that the mirror has reached.
    reached: Option<usize>,
    /// The one that it reaches with its next user entry.
    staged: usize,
    requested: Option<LastRequest>,
    account: Arc<str>,
    saves: Vec<Save>,
}

/// The last request.
#[derive(Debug)]
struct LastRequest {
    end: Digest,
    /// The index of its last message.
    last: usize,
    reply: Option<ReplyKey>,
}

impl NoteTracker {
    /// Starts with the `notes` that an import replays, in a process on `account`.
    pub fn new(notes: Vec<Note>, account: Arc<str>) -> Self {
        Self { notes, reached: None, staged: 0, requested: None, account, saves: Vec::new() }
    }

    /// What has to be stored by now. The tracker itself does no I/O.
    pub fn take_saves(&mut self) -> Vec<Save> {
        std::mem::take(&mut self.saves)
    }

    /// The process is being brought up to `history`.
    pub fn stage(&mut self, history: &History) {
        self.staged = history.messages().len().saturating_sub(1);
        // An imported message is not mirrored.
        self.reached.get_or_insert(self.staged);
    }

    /// The CLI has put `text` before the user's words in the staged message. Imports then put it
    /// before all later words too, so that the store need not keep which messages had it.
    pub fn preface(&mut self, text: &str) {
        if !self.has_preface() {
            self.notes.push(Fact::PrefaceOnward.note(self.staged, text));
        }
    }

    /// Whether the user's words have a preface by now.
    pub fn has_preface(&self) -> bool {
        Fact::PrefaceOnward.latest(&self.notes, usize::MAX).is_some()
    }

    /// The staged request has this effort, on a model to which the CLI sends an effort message for each change.
    pub(crate) fn effort(&mut self, level: &str) {
        let staged = self.staged;
        self.notes.retain(|note| note.after < staged || Fact::Effort.of(note).is_none());
        match self.marked_effort() {
            Some(earlier) if earlier == level => {}
            Some(_) => self.notes.push(Fact::Effort.note(staged, level)),
            // Replies whose effort is not known count as having this one.
            None => self.notes.push(Fact::Effort.note(0, level)),
        }
    }

    /// The effort of the reply before the staged message, if the prefix says.
    fn marked_effort(&self) -> Option<&str> {
        Fact::Effort.latest(&self.notes, self.staged.checked_sub(1)?)
    }

    /// The notice for the thinking that the service has left out, according to this stream event.
    /// It does so on every later request too, and the host is told only once.
    pub(crate) fn dropped_thinking(&mut self, event: &Json) -> Option<Notice> {
        let changes = event.get("message")?.get("input_transformations")?.as_array()?;
        let dropped = changes.iter().filter(|it| it.str("type") == Some("thinking_dropped"));
        let paths: Vec<_> = dropped.filter_map(|change| change.str("path")).collect();
        let digest = format!("{:.16}", Digest::of(paths.iter().map(|path| path.as_bytes())));
        if paths.is_empty()
            || Fact::DroppedThinking.latest(&self.notes, self.staged) == Some(&digest)
        {
            return None;
        }
        self.notes.push(Fact::DroppedThinking.note(self.staged, &digest));
        let message = format!(
            "The service leaves out {} of the earlier thinking blocks, since what came before them \
             has changed: the prompt, the tools, an earlier message, the model, the account or \
             tether's notes.",
            paths.len(),
        );
        Some(Notice::new(NoticeKind::ThinkingDropped, message))
    }

    /// Once a process that replays no notes has made up its first request, those it has are what a
    /// conversation opens with.
    pub fn keep_opening(&mut self) {
        let own = self.notes.iter().filter(|note| !note.is_fact());
        if own.clone().all(|note| note.after == self.staged) {
            self.saves.push(Save(Change::Opened(own.cloned().collect())));
        }
    }

    /// Whatever the mirror shows from now on was never sent.
    pub(crate) fn stop(&mut self) {
        self.reached = None;
    }

    /// The process has gone back to where it held so many of the CLI's own notes.
    pub(crate) fn rewind(&mut self, kept: usize) {
        self.notes.retain(|note| !note.is_fact());
        self.notes.truncate(kept);
        self.requested = None;
    }

    /// The process is being fed the message `index`. The mirror does not lag meanwhile.
    pub(crate) fn feed(&mut self, index: usize) {
        (self.staged, self.reached) = (index, Some(index));
    }

    /// Goes on as after an import that has `found` its notes, if the process holds just those before
    /// the message `last`.
    pub(crate) fn resume(&mut self, Found { mut notes, bookmark, .. }: Found, last: usize) -> bool {
        notes.retain(|note| note.after < last);
        let latest: Vec<_> = self.notes.extract_if(.., |note| note.after >= last).collect();
        let is_same = notes.iter().filter(|note| !note.is_fact()).eq(&self.notes);
        notes.extend(latest);
        self.notes = notes;
        self.saves.push(Save(Change::Rewound(bookmark)));
        self.feed(last);
        is_same
    }

    /// The notes so far.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The request for `history` is made. Its notes are saved, now and as more of them come.
    pub(crate) fn request(&mut self, history: &History) {
        self.requested =
            Some(LastRequest { end: history.end().digest, last: self.staged, reply: None });
        self.saves.push(Save(Change::Requested));
        self.save();
    }

    /// Follows the `reply` to the last request, which has just taken `event`. Once it is whole, the
    /// notes have to last; and once its thinking is, since a host may keep that of a broken reply.
    pub(crate) fn follow(&mut self, event: &Event, reply: &Assembler) {
        let (Some(request), Event::BlockStop { index: 0 } | Event::MessageStop) =
            (&mut self.requested, event)
        else {
            return;
        };
        let message = reply.message();
        if *event == Event::MessageStop || message.content.iter().all(Block::is_thinking) {
            request.reply = Some(ReplyKey::new(request.end, &message));
            self.save();
        }
    }

    /// Takes new entries, and returns whether a reply is among them: its notes come before it.
    pub fn mirror(&mut self, entries: &[Json]) -> bool {
        let (known, mut replied) = (self.notes.len(), false);
        for entry in entries {
            match (entry.str("type"), self.reached) {
                (Some("user"), Some(_)) => self.reached = Some(self.staged),
                (Some("assistant"), _) => replied = true,
                _ if is_silenced(entry) => {}
                (_, Some(after)) => {
                    let note = Note::from_entry(after, entry);
                    self.notes.extend(note.map(|note| note.made_on(&self.account)));
                }
                (_, None) => {}
            }
        }
        if self.notes.len() > known {
            self.save();
        }
        replied
    }

    fn save(&mut self) {
        let Some(LastRequest { end, last, reply }) = self.requested else { return };
        let notes = self.notes.iter().filter(|note| note.after <= last).cloned().collect();
        self.saves.push(Save(match reply {
            Some(key) => Change::Answered(key, notes),
            None => Change::Unanswered(end, notes),
        }));
    }
}

/// The CLI records the notes that are switched off too, with no text. A replay of one would be sent to
/// the model as soon as they are on.
fn is_silenced(entry: &Json) -> bool {
    matches!(entry["attachment"].str("type"), Some("date" | "environment" | "model"))
        && entry.get("rendered").is_none()
}
