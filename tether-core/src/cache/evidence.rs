//! What the hosts of one home know of the prompt cache. Losing any of it costs tokens, and fails no call.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::facts::{GENERATION, Moment, Name, Table};
use super::journal::Journal;
use crate::{CacheLifetime, private};

/// Within the backend's folder. A later format gets a folder of its own, so that two releases can run
/// side by side.
const FOLDER: &str = "cache/v1";
/// How long a fact counts, at most. That is long enough to know a job that runs daily.
pub(super) const MEMORY_TIME: Duration = Duration::from_hours(7 * 24);
/// Each of the two files of cuts has 8 MB at most, and takes new ones for half a year.
const CUTS: (usize, Duration) = (1 << 18, Duration::from_hours(183 * 24));

/// Clones share everything.
#[derive(Debug, Clone)]
pub(crate) struct Evidence(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    tables: Mutex<Tables>,
    /// The key of all names, without which nobody can test a guess at a text against the files.
    key: OnceLock<[u8; 32]>,
    files: Option<Files>,
    tasks: TaskTracker,
}

#[derive(Debug, Default)]
pub(super) struct Tables {
    /// On prefixes that end with a block, on kinds of calls, and on how texts were sent.
    pub(super) prefixes: Table,
    /// On prefixes that end within a text. They are many, and must not crowd out a conversation's.
    pub(super) lines: Table,
    /// How many calls whose response has not begun have sent a prefix, or made a kind of bet.
    pub(super) under_way: HashMap<Name, usize>,
    /// The entries that such calls write. A token is cancelled once that response has begun or failed.
    pub(super) writers: HashMap<Name, (Stored, CancellationToken)>,
}

/// An entry of the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stored {
    /// [`CacheLifetime::Default`] only where that has turned out to be less than an hour.
    pub(crate) lifetime: CacheLifetime,
    /// Whether it is at the end of a request that ended here, and so behind any notes of the CLI's.
    pub(crate) is_behind: bool,
}

#[derive(Debug)]
struct Files {
    key: PathBuf,
    prefixes: Journal,
    lines: Journal,
    cuts: Journal,
}

impl Evidence {
    /// With no `home` it stays in memory. This does no I/O.
    pub(crate) fn new(home: Option<&Path>, tasks: TaskTracker) -> Self {
        let files = home.map(|home| home.join(FOLDER)).map(|folder| Files {
            key: folder.join("key"),
            prefixes: Journal::new(folder.join("prefixes"), GENERATION, MEMORY_TIME),
            lines: Journal::new(folder.join("lines"), GENERATION, Duration::from_hours(1)),
            cuts: Journal::new(folder.join("cuts"), CUTS.0, CUTS.1),
        });
        Self(Arc::new(Shared { tables: Mutex::default(), key: OnceLock::new(), files, tasks }))
    }

    pub(super) fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.tables.lock()
    }

    /// Gives names. Before the first [`catch_up`](Self::catch_up) they match no fact.
    pub(super) fn hasher(&self) -> blake3::Hasher {
        blake3::Hasher::new_keyed(self.0.key.get().unwrap_or(&[0; 32]))
    }

    /// The name for some digests, or other parts of which at most the last varies in length.
    pub(super) fn name(&self, parts: &[&[u8]]) -> Name {
        Name::of(parts.iter().fold(&mut self.hasher(), |hasher, it| hasher.update(it)).finalize())
    }

    /// Takes in what other hosts, or earlier runs, have stored.
    pub(super) async fn catch_up(&self) {
        self.with_files(|shared, files| {
            shared.key.get_or_init(|| files.key());
            // A save writes the lines last, so none is seen here without the prefixes of its call.
            let (lines, prefixes) = (files.lines.news(), files.prefixes.news());
            let mut tables = shared.tables.lock();
            prefixes.into_iter().for_each(|(name, fact)| tables.prefixes.learn(name, fact));
            lines.into_iter().for_each(|(name, fact)| tables.lines.learn(name, fact));
        })
        .await;
    }

    /// Stores the new facts, in the background.
    pub(super) fn save(&self) {
        let shared = self.0.clone();
        if shared.files.is_none() {
            return shared.save();
        }
        self.0.tasks.spawn_blocking(move || shared.save());
    }

    /// Runs `work` on the journal of cuts, if there is one.
    pub(super) async fn with_cuts<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Journal) -> T + Send + 'static,
    ) -> Option<T> {
        self.with_files(|_, files| work(&files.cuts)).await
    }

    async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &Files) -> T + Send + 'static,
    ) -> Option<T> {
        let shared = self.0.files.is_some().then(|| self.0.clone())?;
        let work = move || shared.files.as_ref().map(|files| work(&shared, files));
        self.0.tasks.spawn_blocking(work).await.ok()?
    }
}

impl Shared {
    fn save(&self) {
        let mut tables = self.tables.lock();
        let prefixes = std::mem::take(&mut tables.prefixes.unsaved);
        let lines = std::mem::take(&mut tables.lines.unsaved);
        drop(tables);
        if let Some(files) = &self.files {
            let now = Moment::now();
            warn(files.prefixes.add(&prefixes, now).and(files.lines.add(&lines, now)));
        }
    }
}

impl Files {
    /// The stored key. The first host makes it, and one that cannot store it keeps its own.
    fn key(&self) -> [u8; 32] {
        let stored = || fs::read(&self.key).ok()?.try_into().ok();
        stored().unwrap_or_else(|| {
            let _lock = private::lock(&self.key);
            stored().unwrap_or_else(|| {
                let mut key = [0; 32];
                let made = getrandom::fill(&mut key).map_err(|it| io::Error::other(it.to_string()));
                warn(made.and_then(|()| private::replace_unsynced(&self.key, &key)));
                key
            })
        })
    }
}

pub(super) fn warn(saved: io::Result<()>) {
    if let Err(error) = saved {
        tracing::warn!(%error, "what is known of the prompt cache was not stored");
    }
}
