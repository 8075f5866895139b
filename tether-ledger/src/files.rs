//! The ledger's files, which any number of processes share. All of this blocks.
//!
//! A writer takes the lock and opens the file anew for each batch, so none can be left writing to
//! a file that another has rotated away.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Take, Write};
use std::path::{Path, PathBuf};

use tether_core::private;

/// How many rotated files are kept.
const OLDER_FILES: u32 = 3;

/// Adds all of `lines` or none, after a rotation if the file would pass `max_bytes`.
pub(crate) fn append(path: &Path, lines: &[u8], max_bytes: u64) -> io::Result<()> {
    let _alone = private::lock(path)?;
    let is_full = |length| length > 0 && length + lines.len() as u64 > max_bytes;
    if fs::metadata(path).is_ok_and(|file| file.is_file() && is_full(file.len())) {
        rotate(path)?;
    }
    let mut file = private::open(path, File::options().create(true).read(true).append(true))?;
    let length = file.metadata()?.len();
    let separator: &[u8] = if length > 0 && last_byte(&mut file)? != b'\n' { b"\n" } else { b"" };
    file.write_all(separator).and_then(|()| file.write_all(lines)).inspect_err(|_| {
        // They are counted as dropped, so none may stay. If this fails too, one line is torn.
        let _ = file.set_len(length);
    })
}

fn last_byte(file: &mut File) -> io::Result<u8> {
    let mut byte = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte).map(|()| byte[0])
}

fn rotate(path: &Path) -> io::Result<()> {
    (0..OLDER_FILES).rev().try_for_each(|age| {
        if_present(fs::rename(generation(path, age), generation(path, age + 1))).map(drop)
    })
}

/// The files as they are at one moment, oldest first. Later rows and rotations do not show in them.
pub(crate) fn snapshot(path: &Path) -> io::Result<Vec<Take<File>>> {
    // Unlike `private::lock` this creates nothing, so a read-only copy opens too.
    let lock_path = path.with_added_extension("lock");
    let lock = if_present(File::open(&lock_path))?;
    if let Some(lock) = &lock {
        private::wait_for_lock(&lock_path, private::LOCK_TIME, || lock.try_lock_shared())?;
    }
    let open = |age| {
        let file = File::open(generation(path, age))?;
        let length = file.metadata()?.len();
        Ok(file.take(length))
    };
    (0..=OLDER_FILES).rev().filter_map(|age| if_present(open(age)).transpose()).collect()
}

fn generation(path: &Path, age: u32) -> PathBuf {
    if age == 0 { path.to_owned() } else { path.with_added_extension(age.to_string()) }
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
