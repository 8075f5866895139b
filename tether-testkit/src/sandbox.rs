//! Runs the real Claude Code CLI where it sees no login and none of the user's files.
//!
//! ```no_run
//! # fn main() -> std::io::Result<()> {
//! # let (claude, upstream_url) = ("node_modules/.bin/claude", "http://127.0.0.1:8000");
//! let sandbox = tether_testkit::sandbox::Sandbox::new()?;
//! let output = std::process::Command::new(claude)
//!     .args(["-p", "Hello"])
//!     .env_clear()
//!     .envs(sandbox.env(upstream_url))
//!     .current_dir(sandbox.work())
//!     .output()?;
//! # Ok(())
//! # }
//! ```
//!
//! A sandbox decides what the CLI is told. It does not confine the process or its network.

#[cfg(unix)]
mod process;
#[cfg(unix)]
pub(crate) mod tracking;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde_json::json;
use tempfile::TempDir;

/// The variables of [`Sandbox::env`] that tether withholds from the CLI unless told to pass them.
pub const PASSED: [&str; 3] =
    ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"];

/// Long enough for a loaded machine. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Polls `condition` until it holds, and returns `false` if it still does not after a minute.
#[must_use = "assert that the condition came true"]
pub async fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    true
}

/// A scratch folder for one test. Dropping it kills the CLIs that it tracks and removes it.
#[derive(Debug)]
pub struct Sandbox {
    root: PathBuf,
    home: PathBuf,
    work: PathBuf,
    tmp: PathBuf,
    data: PathBuf,
    _folder: TempDir,
}

impl Sandbox {
    /// Creates the folders, and a profile that is past onboarding and trusts [`work`](Self::work).
    ///
    /// # Errors
    ///
    /// Fails if the system's temporary folder cannot be written to.
    pub fn new() -> io::Result<Self> {
        let folder = TempDir::with_prefix("tether-")?;
        // The CLI looks trust up by the real path, and macOS reaches this one through a link.
        let root = folder.path().canonicalize()?;
        let [home, work, tmp, data] = ["home", "work", "tmp", "data"].map(|name| root.join(name));
        [&home, &work, &tmp, &data].into_iter().try_for_each(fs::create_dir)?;
        // Without onboarding, the interactive CLI calls Anthropic's host despite the base URL.
        let profile = json!({
            "hasCompletedOnboarding": true,
            "projects": {work.to_string_lossy(): {"hasTrustDialogAccepted": true}},
        });
        fs::write(home.join(".claude.json"), profile.to_string())?;
        Ok(Self { root, home, work, tmp, data, _folder: folder })
    }

    /// The CLI's `HOME`.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A working directory that the CLI trusts.
    pub fn work(&self) -> &Path {
        &self.work
    }

    /// The CLI's `TMPDIR`.
    pub fn tmp(&self) -> &Path {
        &self.tmp
    }

    /// A folder for tether's own files.
    pub fn data(&self) -> &Path {
        &self.data
    }

    /// The complete environment for a CLI that talks to `upstream_url` with a placeholder token.
    ///
    /// Nothing in it is inherited but Windows' own folder. Clear the child's environment before you apply it.
    pub fn env(&self, upstream_url: &str) -> Vec<(OsString, OsString)> {
        let [base_url, token, essential_traffic_only] = PASSED;
        let variables: [(&str, OsString); _] = [
            ("HOME", self.home().into()),
            ("TMPDIR", self.tmp().into()),
            ("PATH", "/usr/bin:/bin".into()),
            ("LANG", "C.UTF-8".into()),
            (base_url, upstream_url.into()),
            (token, "placeholder".into()),
            (essential_traffic_only, "1".into()),
        ];
        let variables = variables.into_iter().chain(self.windows_env().filter(|_| cfg!(windows)));
        // A later value replaces an earlier one.
        let variables: BTreeMap<_, _> = variables.collect();
        variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// Windows finds the user's folders by other names, and opens no socket without `SystemRoot`.
    fn windows_env(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let system = PathBuf::from(std::env::var_os("SystemRoot").unwrap_or_default());
        let variables = [
            ("USERPROFILE", self.home.clone()),
            ("APPDATA", self.home.join("AppData/Roaming")),
            ("LOCALAPPDATA", self.home.join("AppData/Local")),
            ("TEMP", self.tmp.clone()),
            ("TMP", self.tmp.clone()),
            ("PATH", system.join("System32")),
            ("SystemRoot", system),
        ];
        variables.into_iter().map(|(name, path)| (name, path.into()))
    }

    /// The files anywhere in the sandbox that contain `needle`, sorted.
    ///
    /// Links are not followed. What cannot be read is passed over, since a running CLI removes
    /// files at any time.
    pub fn files_holding(&self, needle: &str) -> Vec<PathBuf> {
        let holds = |path: &Path| {
            fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle))
        };
        self.files().into_iter().filter(|path| holds(path)).collect()
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                    Ok(kind) if kind.is_file() => found.push(entry.path()),
                    _ => {}
                }
            }
        }
        found.sort();
        found
    }
}
