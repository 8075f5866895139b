//! Which notes a history gets. All of this blocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tether_core::backend::{Digest, History, Mark};
use tether_core::model::Model;
use tether_core::{Role, Setup};

use super::archive::{self, Archive, Bookmark};
use super::{ARCHIVE, FOLDER, Fact, Note, RECENT, record};
use crate::cli::Mode;
use crate::request::Fit;

/// The format of a record under the digest of a request.
const FORMAT: u32 = 1;
/// The longest life of a prompt cache, and some slack.
const RECENT_LIFETIME: Duration = Duration::from_mins(70);
const MAX_RECENT_BYTES: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct SavedRequest {
    working_dir: String,
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct Alias {
    model: String,
}

/// The notes store, as one launch sees it.
///
/// What an answered request held is archived for months, whatever the CLI, account or folder. The
/// rest is kept only as long as a prompt cache: a request that may be repeated, the notes that a
/// conversation opens with, and the meaning of an alias.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    /// The backend, the CLI's version and the account.
    scope: Digest,
    working_dir: String,
    mode: Mode,
    /// The CLI tells a model that it has no tools.
    has_tools: bool,
    /// Whether the CLI adds the notes that it has a switch for.
    has_all_notes: bool,
}

/// What an import replays.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Found {
    /// The notes, in their order.
    pub notes: Vec<Note>,
    /// How much of that is archived.
    pub(crate) bookmark: Bookmark,
    /// Whether the CLI would put the notes that a conversation opens with in a bad place.
    pub(crate) lacks_opening: bool,
    /// Whether the notes are those of a new conversation, since tether has never sent this one.
    is_new: bool,
}

impl Store {
    /// The records under `scope` in tether's folder `home`.
    pub fn new(home: &Path, scope: Digest, working_dir: &Path) -> Self {
        let (root, working_dir) = (home.join(FOLDER), working_dir.display().to_string());
        Self { root, scope, working_dir, mode: Mode::Print, has_tools: true, has_all_notes: true }
    }

    pub(crate) fn for_request(self, mode: Mode, has_tools: bool, has_all_notes: bool) -> Self {
        Self { mode, has_tools, has_all_notes, ..self }
    }

    /// The notes to replay for `history`, in a call with `setup` on `account`.
    pub(crate) fn replay(
        &self,
        fit: &Fit,
        setup: &Setup,
        history: &History,
        account: &Arc<str>,
    ) -> Found {
        let mut found = self.look_up(&fit.model, history);
        let is_effort = |note: &Note| Fact::Effort.of(note).is_some();
        if !history.has_reply() {
            // The CLI's own would be an earlier conversation's. It writes true ones in the same place.
            found.notes.retain(|note| note.as_preface().is_some());
        } else if !found.is_new && setup.effort.is_none() && !found.notes.iter().any(is_effort) {
            // Version 0.1.0 stored no effort, and left the default to the CLI.
            let level = Model::of(&fit.model).cli_effort;
            found.notes.extend(level.map(|level| Fact::Effort.note(0, level.as_str())));
        }
        if fit.tuning_for(setup, None).has_fixed_effort {
            // The service now refuses every effort message but the first, even an old one.
            found.notes.retain(|note| !is_effort(note) || note.after == 0);
        }
        let notes = found.notes.into_iter().map(|note| note.made_on(account));
        Found { notes: notes.collect(), ..found }
    }

    /// The notes of the longest prefix of `history` that was requested. They now live on.
    pub fn find(&self, model: &str, history: &History) -> Vec<Note> {
        self.look_up(model, history).notes
    }

    pub(crate) fn look_up(&self, model: &str, history: &History) -> Found {
        let Some(bookmark) = self.archive(model).find(history) else {
            let requested = history.marks().find_map(|mark| self.at(model, history, mark));
            return match requested {
                None if history.has_reply() => self.opening(model, history),
                notes => Found { notes: notes.unwrap_or_default(), ..Found::default() },
            };
        };
        // A request that is repeated keeps its notes, unless it was another conversation's.
        let last = history.messages().len().saturating_sub(1);
        let continues = |notes: &Vec<Note>| {
            let added = notes.strip_prefix(&bookmark.notes[..]);
            added.is_some_and(|added| added.iter().all(|note| note.after == last))
        };
        let unanswered = history.marks().take(history.unanswered().len());
        let repeated = unanswered.filter_map(|mark| self.at(model, history, mark)).find(continues);
        let notes = repeated.unwrap_or_else(|| bookmark.notes.clone());
        Found { notes, bookmark, ..Found::default() }
    }

    /// The notes that a new conversation would get, after the first message of `history`.
    fn opening(&self, model: &str, history: &History) -> Found {
        // Not renewed by its use, since it names a date.
        let known = record::read(&self.opening_path(model), FORMAT, RECENT_LIFETIME);
        let Some(SavedRequest { notes, .. }) = known else {
            return Found { lacks_opening: true, is_new: true, ..Found::default() };
        };
        let first = history.messages().iter().position(|message| message.role == Role::User);
        let notes = Note::checked(notes).into_iter();
        let notes = notes.filter_map(|note| Some(Note { after: first?, ..note })).collect();
        Found { notes, is_new: true, ..Found::default() }
    }

    /// Keeps the notes that a conversation in this folder opens with.
    pub(crate) fn save_opening(&self, model: &str, notes: Vec<Note>) {
        let working_dir = self.working_dir.clone();
        record::write(&self.opening_path(model), FORMAT, SavedRequest { working_dir, notes });
    }

    /// The notes of the request that ended at `mark` of `history`, if they were saved.
    pub fn at(&self, model: &str, history: &History, mark: Mark) -> Option<Vec<Note>> {
        // The first release kept all its records in the root, and they may hold thinking's prefix.
        let released = self.root.join(name(&[
            self.scope.as_bytes(),
            model.as_bytes(),
            mark.digest.as_bytes(),
        ]));
        let places = [
            (self.recent(model, mark.digest), RECENT_LIFETIME),
            (released, if history.has_reply() { Duration::MAX } else { Duration::ZERO }),
        ];
        places.into_iter().find_map(|(path, lifetime)| {
            let SavedRequest { working_dir, notes } = record::read(&path, FORMAT, lifetime)?;
            // Two projects may well open with the same words.
            let applies = working_dir == self.working_dir || history.has_reply();
            (applies && record::renew(&path)).then(|| Note::checked(notes))
        })
    }

    /// Keeps the notes of the request whose history ends in `end`, for as long as its cache lives.
    pub fn save(&self, model: &str, end: Digest, notes: Vec<Note>) {
        let working_dir = self.working_dir.clone();
        record::write(&self.recent(model, end), FORMAT, SavedRequest { working_dir, notes });
    }

    /// What `alias` last turned out to mean.
    pub(crate) fn resolve(&self, alias: &str) -> Option<String> {
        let path = self.alias_path(alias);
        let Alias { model } = record::read(&path, FORMAT, RECENT_LIFETIME)?;
        record::renew(&path).then_some(model)
    }

    /// Keeps what `alias` means.
    pub(crate) fn save_alias(&self, alias: &str, model: &str) {
        record::write(&self.alias_path(alias), FORMAT, Alias { model: model.to_owned() });
    }

    /// Removes some of what has expired, and the oldest of what is too much.
    pub fn sweep(&self) {
        record::sweep(&self.root.join(RECENT), RECENT_LIFETIME, MAX_RECENT_BYTES);
        record::sweep(&self.root, archive::LIFETIME, u64::MAX);
        archive::sweep_one(&self.root.join(ARCHIVE));
    }

    /// The models that bind their thinking share their notes, since they can read each other's
    /// thinking and an alias moves from one to the next. The CLI adds a note on the change.
    pub(super) fn archive(&self, model: &str) -> Archive {
        let binds = Model::of(model).binds_thinking;
        let parts = [self.mode.tool_prefix(), if binds { "" } else { model }];
        Archive { folder: self.root.join(ARCHIVE), scope: Digest::of(parts.map(str::as_bytes)) }
    }

    fn recent(&self, model: &str, key: Digest) -> PathBuf {
        let tools = [u8::from(self.has_tools)];
        self.root.join(RECENT).join(name(&[
            self.scope.as_bytes(),
            &tools,
            model.as_bytes(),
            key.as_bytes(),
        ]))
    }

    fn opening_path(&self, model: &str) -> PathBuf {
        let kind: &[u8] = if self.has_all_notes { b"opening" } else { b"clean opening" };
        self.recent(model, Digest::of([kind, self.working_dir.as_bytes()]))
    }

    fn alias_path(&self, alias: &str) -> PathBuf {
        self.root.join(RECENT).join(name(&[self.scope.as_bytes(), alias.as_bytes()]))
    }
}

fn name(parts: &[&[u8]]) -> String {
    format!("{:.40}.{}", Digest::of(parts.iter().copied()), record::EXTENSION)
}
