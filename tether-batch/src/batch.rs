//! One batch, which is a folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tether_core::{Error, ErrorKind, Result, private};

use crate::lines::{Lines, cannot};
use crate::{ItemResult, Status, unblock};

/// The version of the files of a batch, which its status states.
const FORMAT: u32 = 1;

/// The status file is written last, so a folder that has one holds a whole batch.
const STATUS: &str = "batch.json";
/// The items in the order in which they are sent, until the batch has ended.
pub(crate) const REQUESTS: &str = "requests.jsonl";
pub(crate) const RESULTS: &str = "results.jsonl";
/// An empty file, by which any process can stop the one that runs the batch.
pub(crate) const CANCEL: &str = "cancel";
/// Why a run has stopped after its host had left.
const FAILURE: &str = "failure.json";
const OWNER: &str = "owner.lock";

/// A stored batch. Clones name the same one.
#[derive(Debug, Clone)]
pub struct Batch {
    folder: Arc<Path>,
    /// The account that its [`Batches`](crate::Batches) has named.
    pub(crate) account: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    status: T,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    kind: ErrorKind,
    message: String,
}

impl Batch {
    /// How it stands.
    pub async fn status(&self) -> Result<Status> {
        self.unblock(Self::read_status).await
    }

    /// Asks it to stop. Its runner finishes the replies that have begun, and marks the other items as
    /// cancelled.
    pub async fn cancel(&self) -> Result<()> {
        self.unblock(|batch| {
            let path = batch.file(CANCEL);
            private::open(&path, File::options().create(true).append(true))
                .map(drop)
                .map_err(cannot("write", &path))
        })
        .await
    }

    /// Removes it with its results. It has to have ended.
    pub async fn delete(self) -> Result<()> {
        self.unblock(|batch| {
            batch.require_end()?;
            fs::remove_dir_all(&batch.folder).map_err(cannot("remove", &batch.folder))
        })
        .await
    }

    /// Its results, in the order in which they came. It has to have ended.
    pub async fn results(&self) -> Result<Results> {
        self.unblock(Self::require_end).await?;
        self.results_so_far().await
    }

    /// The results that it has by now, whether or not it has ended.
    pub async fn results_so_far(&self) -> Result<Results> {
        self.unblock(|batch| batch.result_lines().map(Results)).await
    }

    /// Keeps the `error` that has stopped a run, where nobody is left to tell.
    pub async fn keep_failure(&self, error: &Error) -> Result<()> {
        let path = self.file(FAILURE);
        let text = serde_json::to_vec(&Failure { kind: error.kind(), message: error.to_string() });
        let keep = move || {
            text.map_err(Into::into)
                .and_then(|text| private::replace(&path, &text))
                .map_err(cannot("write", &path))
        };
        unblock(keep).await
    }

    /// Fails once with the error that [was kept](Self::keep_failure), if there is one.
    pub async fn take_failure(&self) -> Result<()> {
        self.unblock(|batch| {
            let path = batch.file(FAILURE);
            let text = fs::read(&path).and_then(|text| fs::remove_file(&path).map(|()| text));
            let kept = text.ok().and_then(|text| serde_json::from_slice(&text).ok());
            kept.map_or(Ok(()), |Failure { kind, message }| Err(Error::new(kind, message)))
        })
        .await
    }

    pub(crate) fn at(folder: PathBuf, account: Option<String>) -> Self {
        Self { folder: folder.into(), account }
    }

    /// Runs any of the methods below, which block.
    pub(crate) async fn unblock<T: Send + 'static>(
        &self,
        work: fn(&Self) -> Result<T>,
    ) -> Result<T> {
        let batch = self.clone();
        unblock(move || work(&batch)).await
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn result_lines(&self) -> Result<Option<Lines>> {
        let path = self.file(RESULTS);
        path.exists().then(|| Lines::open(&path)).transpose()
    }

    /// The sole right to add results, unless a runner has it. The system releases it even after a kill.
    pub(crate) fn own(&self) -> Result<Option<File>> {
        let path = self.file(OWNER);
        let owner = private::open(&path, File::options().create(true).write(true));
        let owner = owner.map_err(cannot("write", &path))?;
        match owner.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(owner)).map_err(|it| cannot("lock", &path)(it.into())),
        }
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.file(STATUS).is_file()
    }

    pub(crate) fn read_status(&self) -> Result<Status> {
        let path = self.file(STATUS);
        let text = fs::read(&path).map_err(cannot("read", &path))?;
        let broken = |fault: String| {
            Error::new(ErrorKind::Config, format!("cannot use {}: {fault}", path.display()))
        };
        let unreadable = |error: serde_json::Error| broken(error.to_string());
        let Versioned { version, status: serde::de::IgnoredAny } =
            serde_json::from_slice(&text).map_err(unreadable)?;
        if version != FORMAT {
            let message =
                format!("cannot use {}: it has format {version}; upgrade tether", path.display());
            return Err(Error::new(ErrorKind::UnsupportedVersion, message));
        }
        let status = serde_json::from_slice(&text).map_err(unreadable)?;
        let cancelled_at = self.file(CANCEL).metadata().and_then(|file| file.modified()).ok();
        Ok(Status { cancelled_at, ..status })
    }

    pub(crate) fn write_status(&self, status: &Status) -> Result<()> {
        let path = self.file(STATUS);
        let text = serde_json::to_vec(&Versioned { version: FORMAT, status }).map_err(Into::into);
        text.and_then(|text| private::replace(&path, &text)).map_err(cannot("write", &path))
    }

    fn require_end(&self) -> Result<()> {
        match self.read_status()? {
            Status { ended_at: Some(_), .. } => Ok(()),
            Status { id, .. } => {
                Err(Error::invalid(format!("{id} has not ended; wait for it, or cancel it")))
            }
        }
    }
}

/// Reads the results of a batch one by one, so that they need not fit in memory.
#[derive(Debug)]
pub struct Results(Option<Lines>);

impl Results {
    /// The next result, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<ItemResult>> {
        crate::lines::take_next(&mut self.0).await
    }
}
