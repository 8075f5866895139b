//! The files of one process, in its private folder.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tether_core::{Error, Message, Result};
use uuid::Uuid;

use super::transcript::{self, Transcript, UserEntry};
use crate::process::run_dir::RunDir;

/// The folder goes when the last clone is dropped.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Files {
    /// The history, for `--resume`.
    pub transcript: PathBuf,
    pub(crate) user_entries: Vec<UserEntry>,
    folder: Arc<RunDir>,
    session: Uuid,
}

impl Files {
    pub(super) fn create(home: &Path) -> io::Result<Self> {
        let (folder, session) = (RunDir::create(home)?.into(), Uuid::new_v4());
        Ok(Self { transcript: PathBuf::new(), user_entries: Vec::new(), folder, session })
    }

    /// Writes the transcript, which must not exist. With `sessions`, the CLI finds it through a link in
    /// that folder.
    pub(super) fn write(
        mut self,
        transcript: Transcript<'_>,
        messages: &[Message],
        sessions: Option<PathBuf>,
    ) -> io::Result<Self> {
        let name = format!("{}.jsonl", self.session);
        let (path, file) = self.folder.create_file(&name)?;
        self.transcript = match sessions {
            Some(sessions) => self.folder.link_from(&sessions)?.join(name),
            None => path,
        };
        let file = BufWriter::with_capacity(64 << 10, file);
        self.user_entries = transcript.write(file, self.session, messages)?;
        Ok(self)
    }

    /// The transcript's last entry, for `--resume-session-at`. Without that the CLI invents an ending.
    pub fn last_entry(&self) -> Uuid {
        transcript::last_entry(self.session)
    }

    /// Writes one more private file, and returns its path.
    pub fn add(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let write = || -> io::Result<_> {
            let (path, mut file) = self.folder.create_file(name)?;
            file.write_all(content).map(|()| path)
        };
        write().map_err(|error| Error::io(format!("write {name}"), error))
    }

    /// Empties the transcript. The CLI reads it a second time before it first adds to it, and never
    /// after that.
    pub(crate) fn erase_transcript(&self) {
        let _ = File::options().write(true).truncate(true).open(&self.transcript);
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }
}
