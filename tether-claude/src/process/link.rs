//! Links to folders.

use std::io;
use std::path::Path;

/// On Windows this is a junction, since a symbolic link needs admin rights there.
pub(crate) fn to_folder(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(windows)]
    return junction::create(target, link);
    #[cfg(unix)]
    std::os::unix::fs::symlink(target, link)
}
