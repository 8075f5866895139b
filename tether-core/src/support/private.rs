//! Files that only their owner can read, for backends and stores. All of this blocks.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// Whoever takes one of these locks needs it for milliseconds, so a holder this slow is stuck.
pub const LOCK_TIME: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_millis(2);

/// Makes a folder, and any that are missing above it, with mode 0700 whatever the umask.
pub fn create_dir(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    create_parent(path)?;
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    match builder.create(path) {
        Err(_) if path.is_dir() => Ok(()),
        made => made.and_then(|()| set_mode(path, 0o700)),
    }
}

/// Opens a file with mode 0600 whatever the umask. Its folder must exist. The target of a link
/// is the user's choice, and keeps its mode.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    let file = options.open(path)?;
    if !path.is_symlink() {
        set_mode(path, 0o600)?;
    }
    Ok(file)
}

/// Replaces a file in one step, so that a reader sees the old content or the new, also after a
/// loss of power.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let file = draft(path, content)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

/// [`replace`] without the wait for the disk, for a file that is safe to lose.
pub fn replace_unsynced(path: &Path, content: &[u8]) -> io::Result<()> {
    Ok(draft(path, content)?.persist(path).map(drop)?)
}

fn draft(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    create_parent(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    set_mode(file.path(), 0o600)?;
    file.write_all(content).map(|()| file)
}

/// Waits up to [`LOCK_TIME`] for the sole right to change `path`, which lasts until the returned
/// file is dropped.
///
/// The lock is on a second file beside it, since [`replace`] swaps the first.
pub fn lock(path: &Path) -> io::Result<File> {
    lock_within(path, LOCK_TIME)
}

/// [`lock`], for work that may take up to `time`.
pub fn lock_within(path: &Path, time: Duration) -> io::Result<File> {
    create_parent(path)?;
    let path = path.with_added_extension("lock");
    let file = open(&path, File::options().create(true).write(true))?;
    wait_for_lock(&path, time, || file.try_lock()).map(|()| file)
}

/// Calls `try_lock` on the file at `path` until it succeeds, or `time` has passed.
pub fn wait_for_lock(
    path: &Path,
    time: Duration,
    try_lock: impl Fn() -> Result<(), TryLockError>,
) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < time => {
                std::thread::sleep(LOCK_POLL)
            }
            Err(TryLockError::WouldBlock) => {
                let message = format!("another process has held {} for {time:?}", path.display());
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_dir)
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
