//! Installs an npm package into a folder, such that the folder never holds half of it.
//!
//! [`OwnCli`] does that for Claude Code, with a trial before the swap and a way back. By hand:
//!
//! ```no_run
//! use tether_claude::install;
//! use tether_claude::{CEILING, Config};
//!
//! # async fn install() -> tether_core::Result<()> {
//! let folder = Config::new().home_dir()?.join("cli/current");
//! let staged = install::stage("@anthropic-ai/claude-code", &CEILING, folder).await?;
//! // `staged.path()` can be tried out here. Dropping `staged` would change nothing.
//! staged.commit().await
//! # }
//! ```

mod own;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use semver::Version;
use tether_core::{Error, ErrorKind, Result, private};
use tokio::process::Command;

pub use self::own::{CliStatus, OwnCli, parse_version};
use crate::cli::claude::unblock;

const CLAUDE_CODE: &str = "@anthropic-ai/claude-code";

const REGISTRY_TIME: Duration = Duration::from_secs(10);

/// How long another install into the same folder is waited for.
const OTHER_INSTALL_TIME: Duration = Duration::from_mins(10);

/// How much of npm's complaint an error repeats.
const MAX_COMPLAINT_LINES: usize = 8;

/// Downloads the package `name` beside `folder`, with the `npm` on `PATH` and the user's registry
/// settings. It waits for any other install into `folder`. Dropping the future stops npm.
pub async fn stage(name: &str, version: &Version, folder: impl Into<PathBuf>) -> Result<Candidate> {
    let package = format!("{name}@{version}");
    let mut npm = npm(&format!("installing {package}"))?;
    let folder = folder.into();
    let staged =
        unblock(move || Candidate::prepare(&folder).map_err(cannot_install(&folder))).await?;
    let output = npm
        .args(["install", "--loglevel=error", "--no-audit", "--no-fund", "--global=false"])
        // Claude Code's program is an optional dependency, which a script puts in place.
        .args(["--include=optional", "--ignore-scripts=false", "--save-exact", "--prefix"])
        .arg(staged.path())
        .args(["--", &package])
        .current_dir(staged.path())
        .output();
    let output = output.await.map_err(|error| Error::io("run npm", error))?;
    if output.status.success() {
        return Ok(staged);
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint: Vec<_> = complaint.lines().take(MAX_COMPLAINT_LINES).collect();
    let message = format!(
        "npm could not install {package} ({}); check the version and the network\n{}",
        output.status,
        complaint.join("\n")
    );
    Err(Error::new(ErrorKind::NotInstalled, message))
}

/// Asks npm for the newest published version of Claude Code.
pub async fn newest_published() -> Result<Version> {
    let mut npm = npm("asking for the newest version")?;
    let output = npm.args(["view", "--json=false", CLAUDE_CODE, "version"]).output();
    let output = tokio::time::timeout(REGISTRY_TIME, output).await.ok().and_then(Result::ok);
    let version = output.and_then(|it| parse_version(&String::from_utf8_lossy(&it.stdout)).ok());
    version.ok_or_else(|| Error::new(ErrorKind::Io, "npm did not say; check the network"))
}

fn npm(purpose: &str) -> Result<Command> {
    let program = which::which("npm").map_err(|_| {
        let message = format!("{purpose} needs npm; get it from https://nodejs.org");
        Error::new(ErrorKind::NotInstalled, message)
    })?;
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).kill_on_drop(true);
    Ok(command)
}

/// A package that is downloaded and not yet in place. Dropping it discards the download.
#[derive(Debug)]
#[must_use = "nothing is installed until it is committed"]
pub struct Candidate {
    folder: PathBuf,
    scratch: PathBuf,
    download: PathBuf,
    _lock: File,
}

impl Candidate {
    fn prepare(folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let lock = private::lock_within(&folder, OTHER_INSTALL_TIME)?;
        let scratch = folder.with_added_extension("staging");
        // With the lock held, this can only be what a killed install has left.
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        let download = scratch.join("new");
        private::create_dir(&download)?;
        Ok(Self { folder, scratch, download, _lock: lock })
    }

    /// The folder that holds the download's `node_modules`.
    pub fn path(&self) -> &Path {
        &self.download
    }

    /// Puts the package in place of whatever the folder held.
    pub async fn commit(self) -> Result<()> {
        let discarded = self.scratch.join("old");
        self.commit_keeping(discarded).await
    }

    /// As [`Self::commit`], but what the folder held takes the place of `previous`.
    async fn commit_keeping(self, previous: PathBuf) -> Result<()> {
        let commit = move || {
            let settled = if cfg!(windows) { self.put_behind_a_link() } else { Ok(()) };
            settled.and_then(|()| self.swap(&previous)).map_err(cannot_install(&self.folder))
        };
        unblock(commit).await
    }

    /// Windows moves no folder from which a program runs. So there each download keeps a place of its
    /// own, and only links to it are swapped.
    fn put_behind_a_link(&self) -> io::Result<()> {
        let store = self.folder.with_added_extension("installs");
        private::create_dir(&store)?;
        let links = fs::read_dir(self.folder.parent().unwrap_or(&store))?.flatten();
        let linked: Vec<_> = links.filter_map(|link| link.path().canonicalize().ok()).collect();
        for install in fs::read_dir(&store)?.flatten() {
            if !linked.contains(&install.path().canonicalize()?) {
                // This fails while it is in use, and a later install tries again.
                fs::rename(install.path(), self.scratch.join(install.file_name())).ok();
            }
        }
        let place = store.join(uuid::Uuid::new_v4().simple().to_string());
        fs::rename(&self.download, &place)?;
        crate::process::link::to_folder(&place, &self.download)
    }

    fn swap(&self, previous: &Path) -> io::Result<()> {
        let Self { folder, download, .. } = self;
        if !folder.exists() {
            return fs::rename(download, folder);
        }
        self.exchange(download, folder)?;
        rename_all(&[(previous, &self.scratch.join("older")), (download, previous)])
            .or_else(|error| self.exchange(download, folder).and(Err(error)))
    }

    /// Swaps two folders, in one step where the file system can: a call that found none in place
    /// would run the Claude Code on `PATH`.
    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        let aside = self.scratch.join("aside");
        rename_all(&[(one, &aside), (other, one), (&aside, other)])
    }
}

/// Renames each that exists, in order. If one fails, those before it are undone.
fn rename_all(moves: &[(&Path, &Path)]) -> io::Result<()> {
    match moves {
        [] => Ok(()),
        [(from, _), rest @ ..] if !from.exists() => rename_all(rest),
        [(from, to), rest @ ..] => {
            fs::rename(from, to)?;
            rename_all(rest).or_else(|error| fs::rename(to, from).and(Err(error)))
        }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        // The next install removes whatever stays.
        fs::remove_dir_all(&self.scratch).ok();
    }
}

fn cannot_install(folder: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::io(format!("install into {}", folder.display()), error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_commit_changes_the_folder() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("cli/current");
        let stage = |version: &str| {
            let staged = Candidate::prepare(&folder).unwrap();
            assert_eq!(fs::read_dir(staged.path()).unwrap().count(), 0);
            fs::write(staged.path().join("version"), version).unwrap();
            staged
        };
        let installed = || fs::read_to_string(folder.join("version")).ok();
        let scratch = home.path().join("cli/current.staging");
        fs::create_dir_all(scratch.join("new/left-by-a-killed-install")).unwrap();

        let first = stage("1");
        assert_eq!(installed(), None);
        first.commit().await.unwrap();
        drop(stage("2"));
        assert_eq!(installed().as_deref(), Some("1"));
        stage("3").commit().await.unwrap();
        assert_eq!(installed().as_deref(), Some("3"));
        assert!(!scratch.exists());
    }

    #[test]
    fn behind_a_link_an_install_never_moves_and_an_old_one_goes() {
        let home = tempfile::tempdir().unwrap();
        let (folder, previous) = (home.path().join("current"), home.path().join("previous"));
        let install = || {
            let staged = Candidate::prepare(&folder).unwrap();
            staged.put_behind_a_link().and_then(|()| staged.swap(&previous)).unwrap();
            folder.canonicalize().unwrap()
        };
        let places = [(); 4].map(|()| install());
        assert_eq!(previous.canonicalize().unwrap(), places[2]);
        assert_eq!(places.map(|it| it.exists()), [false, true, true, true]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_folder_is_in_place_throughout_a_swap() {
        let home = tempfile::tempdir().unwrap();
        let (folder, previous) = (home.path().join("current"), home.path().join("previous"));
        let install = || Candidate::prepare(&folder).unwrap().swap(&previous).unwrap();
        install();
        std::thread::scope(|scope| {
            let installs = scope.spawn(|| (0..300).for_each(|_| install()));
            while !installs.is_finished() {
                assert!(folder.exists());
            }
        });
        assert!(previous.exists());
    }
}
