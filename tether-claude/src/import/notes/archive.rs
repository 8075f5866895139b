//! The notes of conversations that were answered, for as long as a user may resume them.
//!
//! A record is written only at a reply whose request had other notes than the one before, and
//! holds all notes up to there. A history gets those of its last reply that has a record, so every
//! branch finds its own. All of this blocks.
//!
//! Two conversations can have the same words, but never the same signature of thinking. So a reply
//! is filed under its signature, and also under its words for a host that drops thinking. Until a
//! signature comes, one more record moves along with the latest reply.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tether_core::backend::{Digest, History};
use tether_core::{Block, Message};

use super::{Note, record};

const FORMAT: u32 = 2;
pub(super) const LIFETIME: Duration = Duration::from_hours(24 * 200);
/// Records are spread over 4,096 folders, and each is bounded by itself: 2 GiB in all. So no call
/// ever lists more than a handful of files.
const FOLDER_DIGITS: usize = 3;
const MAX_FOLDER_BYTES: u64 = 512 << 10;

#[derive(Debug, Clone)]
pub(super) struct Archive {
    pub(super) folder: PathBuf,
    /// Sets apart the requests that cannot share a prefix.
    pub(super) scope: Digest,
}

/// What identifies a reply, which may be unfinished.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReplyKey {
    by_signature: Option<Digest>,
    by_words: Option<Digest>,
}

/// The last record on a conversation's way.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub(crate) notes: Vec<Note>,
    anchor: ArchivedAt,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ArchivedAt {
    /// Its reply had a signature, so nothing more is written until the notes change.
    #[default]
    Signature,
    /// The notes changed at its reply, which had no signature.
    Words,
    /// It goes once the next reply has a record.
    Latest,
}

impl ReplyKey {
    /// `request` is the digest of the history that `reply` answers.
    pub(crate) fn new(request: Digest, reply: &Message) -> Self {
        let signature = reply.content.iter().find_map(|block| match block {
            Block::Thinking(thinking) => Some(&thinking.signature).filter(|it| !it.is_empty()),
            Block::RedactedThinking(data) => Some(data),
            _ => None,
        });
        let said = reply.content.iter().filter(|block| !block.is_thinking() && !block.is_blank());
        let words: Vec<_> = said
            .map(|block| match block {
                Block::ToolCall(call) => call.id.as_bytes(),
                block => block.as_text().unwrap_or_default().as_bytes(),
            })
            .collect();
        let key = |kind: &[u8], parts: &[&[u8]]| {
            Digest::of([kind, request.as_bytes()].iter().chain(parts).copied())
        };
        Self {
            by_signature: signature.map(|signature| key(b"signature", &[signature.as_bytes()])),
            by_words: (!words.is_empty()).then(|| key(b"words", &words)),
        }
    }
}

impl Archive {
    /// The record of the last reply that has one. All records on the way there live on.
    pub(super) fn find(&self, history: &History) -> Option<Bookmark> {
        let keys = history.replies().map(|(request, reply)| ReplyKey::new(request, reply));
        let paths = keys.filter_map(|key| Some(self.path(key.by_signature.or(key.by_words)?)));
        let existing: Vec<_> = paths.filter(|path| record::renew(path)).collect();
        existing.into_iter().rev().find_map(|path| {
            let Bookmark { notes, anchor, .. } = record::read(&path, FORMAT, Duration::MAX)?;
            Some(Bookmark { notes: Note::checked(notes), anchor, path })
        })
    }

    /// Makes sure that a history with this reply will find `notes`. `before` is what the history
    /// without it finds.
    pub(super) fn keep(&self, before: &Bookmark, reply: ReplyKey, notes: Vec<Note>) -> Bookmark {
        let has_changed = notes != before.notes;
        let (anchor, keys) = match (reply.by_signature, has_changed) {
            (_, false) if before.anchor == ArchivedAt::Signature => return before.clone(),
            (Some(_), true) => (ArchivedAt::Signature, [reply.by_words, reply.by_signature]),
            (Some(_), false) => (ArchivedAt::Signature, [None, reply.by_signature]),
            (None, true) => (ArchivedAt::Words, [reply.by_words, None]),
            (None, false) => (ArchivedAt::Latest, [reply.by_words, None]),
        };
        let paths: Vec<_> = keys.into_iter().flatten().map(|key| self.path(key)).collect();
        let Some(path) = paths.last().cloned() else { return before.clone() };
        let bookmark = Bookmark { notes, anchor, path };
        for path in &paths {
            record::write(path, FORMAT, &bookmark);
            path.parent().inspect(|folder| sweep(folder));
        }
        if before.anchor == ArchivedAt::Latest {
            let _ = fs::remove_file(&before.path);
        }
        bookmark
    }

    fn path(&self, key: Digest) -> PathBuf {
        let name = format!("{:.40}", Digest::of([self.scope.as_bytes(), key.as_bytes()]));
        self.folder.join(&name[..FOLDER_DIGITS]).join(name).with_extension(record::EXTENSION)
    }
}

/// Sweeps one of the folders under `root`, at random, so that in time all are.
pub(super) fn sweep_one(root: &Path) {
    sweep(&root.join(&uuid::Uuid::new_v4().simple().to_string()[..FOLDER_DIGITS]));
}

fn sweep(folder: &Path) {
    record::sweep(folder, LIFETIME, MAX_FOLDER_BYTES);
}

#[cfg(test)]
mod tests;
