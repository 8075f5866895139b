//! Files that only their owner can read, for backends and stores. All of this blocks.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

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

/// Opens a file with mode 0600 whatever the umask. Its folder must exist.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    let file = options.open(path)?;
    set_mode(path, 0o600)?;
    Ok(file)
}

/// Replaces a file in one step, so that a reader sees the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    create_parent(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    set_mode(file.path(), 0o600)?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Waits for the sole right to change `path`, which lasts until the returned file is dropped.
///
/// The lock is on a second file beside it, since [`replace`] swaps the first.
pub fn lock(path: &Path) -> io::Result<File> {
    create_parent(path)?;
    let file = open(&path.with_added_extension("lock"), File::options().create(true).write(true))?;
    file.lock()?;
    Ok(file)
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
