//! The private folder of one process. All of this blocks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tether_core::private;
use uuid::Uuid;

use super::link::to_folder;

const OWNER: &str = "owner.lock";
/// A link to the link that leads to the folder, by which a sweep finds that.
const BACKLINK: &str = "backlink";

/// A folder that is removed on drop. Its lock, which the system releases even after SIGKILL, tells
/// a live host's folder from a dead one's.
#[derive(Debug)]
pub(crate) struct RunDir {
    path: PathBuf,
    _owner: File,
}

impl RunDir {
    pub(crate) fn create(home: &Path) -> io::Result<Self> {
        let root = home.join("run");
        sweep(home);
        let path = root.join(Uuid::new_v4().simple().to_string());
        private::create_dir(&path)?;
        // Under its name only once it is locked, or a sweep could take the folder.
        let draft = path.join("owner");
        let owner = private::open(&draft, File::options().create_new(true).write(true))?;
        owner.try_lock()?;
        fs::rename(draft, path.join(OWNER))?;
        Ok(Self { path, _owner: owner })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn create_file(&self, name: &str) -> io::Result<(PathBuf, File)> {
        let path = self.path.join(name);
        let file = private::open(&path, File::options().create_new(true).write(true))?;
        Ok((path, file))
    }

    /// Makes a link to this folder in `parent`, for as long as this folder lasts.
    pub(crate) fn link_from(&self, parent: &Path) -> io::Result<PathBuf> {
        let link = parent.join(format!("tether-{}", Uuid::new_v4().simple()));
        private::create_dir(parent)?;
        to_folder(&link, &self.path.join(BACKLINK))?;
        to_folder(&self.path, &link).map(|()| link)
    }
}

impl Drop for RunDir {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn remove(folder: &Path) {
    let link = fs::read_link(folder.join(BACKLINK)).ok();
    // On a link this removes only the link.
    let _ = link.filter(|link| link.is_symlink()).map(fs::remove_dir_all);
    let _ = fs::remove_dir_all(folder);
}

/// Removes the folders of hosts that were killed.
pub(crate) fn sweep(home: &Path) {
    for entry in fs::read_dir(home.join("run")).into_iter().flatten().flatten() {
        // The home may be a folder in which the user keeps other things too.
        let is_ours = entry.file_name().to_str().is_some_and(|name| Uuid::try_parse(name).is_ok());
        let is_free =
            || File::open(entry.path().join(OWNER)).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_ours && is_free() {
            remove(&entry.path());
        }
    }
}
