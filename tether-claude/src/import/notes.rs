//! The notes that Claude Code adds to a conversation, kept so that an import can replay them.
//!
//! The CLI tells the model its environment, its name, the date and the account's email address
//! after a user message. A new process would put those notes after the *last* one, and so change
//! the prefix from its second block on. That loses the prompt cache, and voids all thinking that is
//! bound to the prefix. So the [`Store`] keeps them, and an import puts each in its old place.
//!
//! A history that was never requested gets the notes that a new conversation would open with, after
//! its first message. At its end they would move, and all of it be cached again, as soon as the user
//! cancelled and added a word.
//!
//! The store holds no text of the conversation. Whatever is missing or broken in it costs the cache
//! and earlier thinking, but never a call.

mod archive;
mod keeper;
mod record;
mod store;
mod tracker;
#[cfg(feature = "roster")]
mod upkeep;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tether_core::{Effort, Json};

pub(crate) use self::archive::{Bookmark, ReplyKey};
pub use self::keeper::{Keeper, Save};
pub use self::store::{Found, Store};
pub use self::tracker::NoteTracker;
#[cfg(feature = "roster")]
pub(crate) use self::upkeep::forget_address;
#[cfg(feature = "roster")]
pub use self::upkeep::{Size, clear, size};

/// The store's folder in tether's home, and the two within it.
const FOLDER: &str = "notes";
const RECENT: &str = "recent";
const ARCHIVE: &str = "archive";

/// Attachments that are the CLI's bookkeeping, or that hold the host's text.
const NOT_NOTES: [&str; 5] = [
    "prompt_snapshot",
    "max_turns_reached",
    "queued_command",
    "deferred_tools_delta",
    "deferred_tools_record",
];

/// A transcript entry of the CLI's own, and its place.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// The index of the user message that it follows.
    pub after: usize,
    /// The entry, without what ties it to one transcript.
    pub entry: Json,
    /// The account whose email address it holds, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    account: Option<Arc<str>>,
}

/// What tether itself has to remember of a request. It is stored as a note that the CLI never sees,
/// whose type is the variant's name. So a variant cannot be renamed.
#[derive(Debug, Clone, Copy, strum::AsRefStr)]
#[strum(prefix = "tether_", serialize_all = "snake_case")]
pub(crate) enum Fact {
    /// A block before the user's words in this message.
    Preface,
    /// A block before the user's words in this message and all later ones.
    PrefaceOnward,
    /// The effort from this message on.
    Effort,
    /// A digest of the dropped thinking that the host has been told of.
    DroppedThinking,
}

impl Fact {
    const PREFIX: &str = "tether_";

    pub(crate) fn note(self, after: usize, text: &str) -> Note {
        let attachment = Json::object([("type", self.as_ref().into()), ("text", text.into())]);
        let entry = Json::object([("type", "attachment".into()), ("attachment", attachment)]);
        Note { after, entry, account: None }
    }

    pub(crate) fn of(self, note: &Note) -> Option<&str> {
        note.entry.get("attachment").filter(|it| it.str("type") == Some(self.as_ref()))?.str("text")
    }

    /// What it last was, up to the message `at`.
    pub(crate) fn latest(self, notes: &[Note], at: usize) -> Option<&str> {
        notes.iter().rev().filter(|note| note.after <= at).find_map(|note| self.of(note))
    }
}

/// The effort of the last effort message, up to the message `at`.
pub(crate) fn marked_effort(notes: &[Note], at: usize) -> Option<Effort> {
    Fact::Effort.latest(notes, at)?.parse().ok()
}

impl Note {
    /// The note that a transcript entry is, if it is one.
    pub fn from_entry(after: usize, entry: &Json) -> Option<Self> {
        let kind = entry.get("attachment")?.str("type")?;
        let kept = ["type", "attachment", "rendered", "renderedRole"];
        let fields = kept.into_iter().filter_map(|key| Some((key, entry.get(key)?.clone())));
        (entry.str("type") == Some("attachment") && !NOT_NOTES.contains(&kind)).then(|| Self {
            after,
            entry: Json::object(fields),
            account: None,
        })
    }

    /// A block of `text` that the CLI has put before the user's words in the message `at`.
    pub fn preface(at: usize, text: &str) -> Self {
        Fact::Preface.note(at, text)
    }

    /// The text of a [`preface`](Self::preface), also of one that later messages repeat.
    pub fn as_preface(&self) -> Option<&str> {
        Fact::Preface.of(self).or(Fact::PrefaceOnward.of(self))
    }

    pub(crate) fn kind(&self) -> &str {
        self.entry.get("attachment").and_then(|it| it.str("type")).unwrap_or_default()
    }

    pub(crate) fn is_fact(&self) -> bool {
        self.kind().starts_with(Fact::PREFIX)
    }

    /// Says whose address it holds, if it holds one and that is not known yet.
    pub(crate) fn made_on(mut self, account: &Arc<str>) -> Self {
        if self.holds_address() {
            self.account.get_or_insert_with(|| account.clone());
        }
        self
    }

    fn holds_address(&self) -> bool {
        self.kind() == "session_context"
    }

    /// Stored notes, less whatever is no note: a damaged file must not add a message.
    fn checked(notes: Vec<Self>) -> Vec<Self> {
        let check = |Self { after, entry, account }| {
            Some(Self { account, ..Self::from_entry(after, &entry)? })
        };
        notes.into_iter().filter_map(check).collect()
    }
}
