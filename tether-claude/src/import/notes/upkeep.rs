//! The notes store as a whole: its size, and removing from it. All of this blocks.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::Serialize;
use tether_core::{Error, Result};

use super::record::{self, ListedFile};
use super::{ARCHIVE, FOLDER, Note, RECENT};

/// How much the store holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Size {
    /// Where it is.
    pub folder: PathBuf,
    /// The number of its files.
    pub records: u64,
    /// What they take on disk.
    pub bytes: u64,
}

/// Measures the store in tether's folder `home`.
pub fn size(home: &Path) -> Size {
    let (records, bytes) = entries(home).fold((0, 0), |(n, sum), entry| (n + 1, sum + entry.bytes));
    Size { folder: home.join(FOLDER), records, bytes }
}

/// Empties the store, and returns what it held. Conversations that are resumed afterwards lose
/// their prompt cache and their earlier thinking.
pub fn clear(home: &Path) -> Result<Size> {
    let held = size(home);
    entries(home).try_for_each(remove).map(|()| held)
}

/// Removes every record that holds the email address of `account`, or may.
pub(crate) fn forget_address(home: &Path, account: &str) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Notes {
        notes: Vec<Note>,
    }
    let may_name = |note: &Note| {
        note.holds_address() && note.account.as_deref().is_none_or(|own| own == account)
    };
    let holds_it = |entry: &ListedFile| {
        let text = fs::read(&entry.path).unwrap_or_default();
        match serde_json::from_slice(&text) {
            Ok(Notes { notes }) => notes.iter().any(may_name),
            Err(_) => text.contains(&b'@'),
        }
    };
    entries(home).filter(holds_it).try_for_each(remove)
}

fn entries(home: &Path) -> impl Iterator<Item = ListedFile> {
    let root = home.join(FOLDER);
    let archive = fs::read_dir(root.join(ARCHIVE)).into_iter().flatten().flatten();
    let folders = [root.join(RECENT), root].into_iter().chain(archive.map(|entry| entry.path()));
    folders.flat_map(|folder| record::list(&folder))
}

fn remove(ListedFile { path, .. }: ListedFile) -> Result<()> {
    match fs::remove_file(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        done => done.map_err(|error| Error::io(format!("delete {}", path.display()), error)),
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { folder, records, bytes } = self;
        let plural = if *records == 1 { "" } else { "s" };
        write!(f, "{records} record{plural}, {} KiB, in {}", bytes >> 10, folder.display())
    }
}
