//! One file of the notes store. All of this blocks.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tether_core::private;

pub(super) const EXTENSION: &str = "notes";
const MAX_BYTES: u64 = 256 << 10;
/// What the smallest file takes on most disks.
const BLOCK: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

/// A file of the store, as its folder lists it.
pub(super) struct ListedFile {
    pub(super) age: Duration,
    pub(super) bytes: u64,
    pub(super) path: PathBuf,
}

/// A record of this format that was used within `lifetime`. Anything else is a miss.
pub(super) fn read<T: DeserializeOwned>(path: &Path, format: u32, lifetime: Duration) -> Option<T> {
    let file = File::open(path).ok()?;
    file.metadata().ok().filter(|file| age(file) <= lifetime)?;
    let mut text = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut text).ok()?;
    let record: Versioned<T> = serde_json::from_slice(&text).ok()?;
    (record.version == format).then_some(record.body)
}

/// Starts a record's lifetime again, and returns whether there is one.
pub(super) fn renew(path: &Path) -> bool {
    let file = File::options().write(true).open(path);
    file.map(|file| file.set_modified(SystemTime::now())).is_ok()
}

pub(super) fn write(path: &Path, format: u32, body: impl Serialize) {
    let written = serde_json::to_vec(&Versioned { version: format, body })
        .map_err(std::io::Error::from)
        .and_then(|text| match text.len() as u64 {
            ..=MAX_BYTES => private::replace_unsynced(path, &text),
            _ => Err(std::io::ErrorKind::FileTooLarge.into()),
        });
    if let Err(error) = written {
        tracing::warn!(%error, "notes were not saved, so an import may lose cache and thinking");
    }
}

/// The records directly in `folder`, and what an interrupted write has left there.
pub(super) fn list(folder: &Path) -> impl Iterator<Item = ListedFile> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let path = entry.path();
        let is_ours = path.extension().is_some_and(|extension| extension == EXTENSION)
            || entry.file_name().as_encoded_bytes().starts_with(b".tmp");
        let file = entry.metadata().ok().filter(|file| is_ours && file.is_file())?;
        Some(ListedFile { age: age(&file), bytes: file.len().next_multiple_of(BLOCK), path })
    })
}

/// Removes from `folder` what was not used within `lifetime`, and the oldest beyond `max_bytes`.
pub(super) fn sweep(folder: &Path, lifetime: Duration, max_bytes: u64) {
    let mut entries: Vec<_> = list(folder).collect();
    entries.sort_unstable_by_key(|entry| entry.age);
    let mut total = 0;
    for ListedFile { age, bytes, path } in entries {
        total += bytes;
        if age > lifetime || total > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

fn age(file: &fs::Metadata) -> Duration {
    file.modified().map_or(Duration::MAX, |modified| modified.elapsed().unwrap_or_default())
}
