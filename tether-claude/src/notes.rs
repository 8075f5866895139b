//! The notes that Claude Code adds to a conversation, kept so that an import can replay them.
//!
//! The CLI tells the model its environment, its name and the date after a user message. A new
//! process would put those notes after the *last* one, and so change the prefix from its second
//! block on. For every request, the store keeps all notes that it held, under the digest of its
//! history. An import replays those of the longest prefix that has been requested.
//!
//! A history that was never requested gets the notes that a new conversation would open with, after
//! its first message. At its end they would move, and all of it be cached again, as soon as the user
//! cancelled and added a word.
//!
//! The store is a cache. It holds no text of the conversation, and whatever is missing, stale or
//! broken in it only costs the prompt cache. Its methods block.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tether_core::backend::{Digest, History, Mark};
use tether_core::{Json, Role, private};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const FORMAT: u32 = 1;
/// The longest life of a prompt cache, and some slack.
const LIFETIME: Duration = Duration::from_secs(70 * 60);
const MAX_RECORDS: usize = 2048;
const MAX_RECORD_BYTES: usize = 256 << 10;

/// Attachments that are the CLI's bookkeeping, or that hold the host's text.
const NOT_NOTES: [&str; 3] = ["prompt_snapshot", "max_turns_reached", "queued_command"];

/// The type under which a preface is stored. The CLI never sees it.
const PREFACE: &str = "tether_preface";

/// A transcript entry of the CLI's own, and its place.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// The index of the user message that it follows.
    pub after: usize,
    /// The entry, without what ties it to one transcript.
    pub entry: Json,
}

impl Note {
    /// The note that a transcript entry is, if it is one.
    pub fn from_entry(after: usize, entry: &Json) -> Option<Self> {
        let kind = entry.get("attachment")?.str("type")?;
        let kept = ["type", "attachment", "rendered", "renderedRole"];
        let fields = kept.into_iter().filter_map(|key| Some((key, entry.get(key)?.clone())));
        (entry.str("type") == Some("attachment") && !NOT_NOTES.contains(&kind))
            .then(|| Self { after, entry: Json::object(fields) })
    }

    /// A block of `text` that the CLI has put before the user's words in the message `at`.
    pub fn preface(at: usize, text: &str) -> Self {
        let attachment = Json::object([("type", PREFACE.into()), ("text", text.into())]);
        let entry = Json::object([("type", "attachment".into()), ("attachment", attachment)]);
        Self { after: at, entry }
    }

    /// The text of a [`preface`](Self::preface).
    pub fn as_preface(&self) -> Option<&str> {
        self.entry.get("attachment").filter(|it| it.str("type") == Some(PREFACE))?.str("text")
    }
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

#[derive(Serialize, Deserialize)]
struct Requested {
    working_dir: String,
    notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct Alias {
    model: String,
}

/// The records of one backend, CLI version and account.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    scope: Digest,
    working_dir: String,
}

impl Store {
    /// The records under `scope` in tether's folder `home`.
    pub fn new(home: &Path, scope: Digest, working_dir: &Path) -> Self {
        Self { dir: home.join("notes"), scope, working_dir: working_dir.display().to_string() }
    }

    /// The notes of the longest prefix of `history` that was requested. They now live on.
    pub fn find(&self, model: &str, history: &History) -> Vec<Note> {
        self.known(model, history).unwrap_or_default()
    }

    /// As [`Store::find`], but `None` for a history whose notes the CLI would put in a bad place.
    pub(crate) fn known(&self, model: &str, history: &History) -> Option<Vec<Note>> {
        let requested = history.marks().find_map(|mark| self.at(model, history, mark));
        requested.or_else(|| {
            if !history.has_reply() {
                return Some(Vec::new());
            }
            // Not renewed by its use, since it names a date.
            let (Requested { notes, .. }, _) = self.read(&self.opening_path(model))?;
            let first = history.messages().iter().position(|message| message.role == Role::User)?;
            Some(notes.iter().filter_map(|note| Note::from_entry(first, &note.entry)).collect())
        })
    }

    /// Keeps the notes that a conversation in this folder opens with.
    pub(crate) fn save_opening(&self, model: &str, notes: Vec<Note>) {
        let working_dir = self.working_dir.clone();
        self.write(&self.opening_path(model), Requested { working_dir, notes });
    }

    /// The notes of the request that ended at `mark` of `history`, if there was one.
    pub fn at(&self, model: &str, history: &History, mark: Mark) -> Option<Vec<Note>> {
        // Two projects may well open with the same words.
        let applies =
            |found: &Requested| found.working_dir == self.working_dir || history.has_reply();
        let notes = self.renew(&self.path(model, mark.digest)).filter(applies)?.notes;
        Some(notes.iter().filter_map(|note| Note::from_entry(note.after, &note.entry)).collect())
    }

    /// Keeps the notes of the request whose history ends in `end`.
    pub fn save(&self, model: &str, end: Digest, notes: Vec<Note>) {
        self.write(
            &self.path(model, end),
            Requested { working_dir: self.working_dir.clone(), notes },
        );
    }

    /// What `alias` last turned out to mean.
    pub fn resolve(&self, alias: &str) -> Option<String> {
        self.renew(&self.path(alias, self.scope)).map(|Alias { model }| model)
    }

    /// Keeps what `alias` means.
    pub fn save_alias(&self, alias: &str, model: &str) {
        self.write(&self.path(alias, self.scope), Alias { model: model.to_owned() });
    }

    /// Removes what has expired, and the oldest of what is too much.
    pub fn sweep(&self) {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let is_ours = |name: &str| name.ends_with(".notes") || name.starts_with(".tmp");
        let mut files: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
            .filter_map(|entry| Some((age(&entry.metadata().ok()?), entry.path())))
            .collect();
        files.sort_unstable();
        let kept = files.partition_point(|(age, _)| *age < LIFETIME).min(MAX_RECORDS);
        for (_, path) in &files[kept..] {
            let _ = fs::remove_file(path);
        }
    }

    fn path(&self, model: &str, key: Digest) -> PathBuf {
        let name = Digest::of([self.scope.as_bytes(), model.as_bytes(), key.as_bytes()]);
        self.dir.join(format!("{name:.40}.notes"))
    }

    fn opening_path(&self, model: &str) -> PathBuf {
        self.path(model, Digest::of([b"opening", self.working_dir.as_bytes()]))
    }

    /// Reads a record for a request, which is about to refresh the cache that it belongs to.
    fn renew<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        let (body, file) = self.read(path)?;
        let _ = file.set_modified(SystemTime::now());
        Some(body)
    }

    fn read<T: DeserializeOwned>(&self, path: &Path) -> Option<(T, File)> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        file.metadata().ok().filter(|file| age(file) < LIFETIME)?;
        let mut text = Vec::new();
        (&file).take(MAX_RECORD_BYTES as u64).read_to_end(&mut text).ok()?;
        let record: Record<T> = serde_json::from_slice(&text).ok()?;
        (record.version == FORMAT).then_some((record.body, file))
    }

    fn write(&self, path: &Path, body: impl Serialize) {
        let text = serde_json::to_vec(&Record { version: FORMAT, body });
        let Some(text) = text.ok().filter(|text| text.len() <= MAX_RECORD_BYTES) else { return };
        if let Err(error) = private::replace(path, &text) {
            tracing::warn!(%error, "notes were not saved, so an import may miss the prompt cache");
        }
    }
}

fn age(file: &fs::Metadata) -> Duration {
    file.modified().map_or(Duration::MAX, |modified| modified.elapsed().unwrap_or_default())
}

/// The processes that may still report notes. The CLI does so late, at the latest as it exits.
#[derive(Debug, Default)]
pub(crate) struct Debts(Mutex<Vec<(CancellationToken, watch::Receiver<bool>)>>);

impl Debts {
    /// The process says through the sender whether it owes notes; dropping it settles them.
    pub(crate) fn open(&self, retired: CancellationToken) -> watch::Sender<bool> {
        let (owes, debt) = watch::channel(false);
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        debts.retain(|(_, debt)| debt.has_changed().is_ok());
        debts.push((retired, debt));
        owes
    }

    /// Waits until no retired process owes any.
    pub(crate) async fn collect(&self) {
        let debts = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (_, mut debt) in debts.into_iter().filter(|(retired, _)| retired.is_cancelled()) {
            let _ = debt.wait_for(|owes| !owes).await;
        }
    }
}
