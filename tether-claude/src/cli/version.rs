//! Finding the CLI, and the versions that it may have.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use semver::Version;
use serde::Serialize;
use tether_core::{Error, ErrorKind, Remedy, Result};

use crate::Config;
use crate::cli::supported;

/// The oldest CLI that tether runs.
pub const FLOOR: Version = supported::version(supported::FLOOR);

/// The newest CLI that tether was tested with, and the one that it installs.
pub const CEILING: Version = supported::version(supported::CEILING);

const ENOEXEC: i32 = 8;
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// A Claude Code that was found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cli {
    /// The program.
    pub path: PathBuf,
    /// What it says its version is.
    pub version: Version,
    #[serde(skip)]
    pub(crate) stamp: Stamp,
    #[serde(skip)]
    pub(crate) is_named: bool,
}

/// What changes when a binary is replaced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stamp {
    target: PathBuf,
    modified: Option<SystemTime>,
    bytes: u64,
}

/// The error for a CLI that cannot be used. An install of tether's own would outrank the one on
/// `PATH`, but not one that the host has named.
fn unusable(kind: ErrorKind, fault: &str, is_named: bool) -> Error {
    let (advice, remedy) = match is_named {
        true => ("name another, or none", Remedy::NameCli),
        false => ("install a supported version", Remedy::InstallCli),
    };
    Error::new(kind, format!("{fault}; {advice}")).with_remedy(remedy)
}

/// Looks for the CLI. This blocks.
pub(crate) fn find(config: &Config) -> Result<(PathBuf, Stamp)> {
    let search = |name: &Path| {
        let here = std::env::current_dir().unwrap_or_default();
        let path = which::which_in(name, config.environment.variable("PATH"), here).ok()?;
        let path = behind_npms_script(&path).unwrap_or(path);
        let (target, file) = (path.canonicalize().ok()?, path.metadata().ok()?);
        let stamp = Stamp { target, modified: file.modified().ok(), bytes: file.len() };
        Some((std::path::absolute(path).ok()?, stamp))
    };
    let (found, fault) = match &config.claude {
        Some(path) => (search(path), format!("there is no program at {}", path.display())),
        None => {
            let own = config.home_dir()?.join("cli/current/node_modules/.bin/claude");
            // The native installer puts it there, and leaves PATH to the user.
            let native = config.environment.user_home().map(|home| home.join(".local/bin/claude"));
            let mut places = [own, "claude".into()].into_iter().chain(native);
            (
                places.find_map(|it| search(&it)),
                "`claude` is neither on PATH nor in ~/.local/bin".into(),
            )
        }
    };
    found.ok_or_else(|| {
        let fault = format!("Claude Code was not found: {fault}");
        unusable(ErrorKind::NotInstalled, &fault, config.claude.is_some())
    })
}

/// On Windows npm installs a `claude.cmd`. To kill that would leave the CLI running, and it would read
/// our arguments as commands.
fn behind_npms_script(script: &Path) -> Option<PathBuf> {
    const PROGRAM: &str = "@anthropic-ai/claude-code/bin/claude.exe";
    let folder = script
        .parent()
        .filter(|_| script.extension().is_some_and(|it| it.eq_ignore_ascii_case("cmd")))?;
    // A global install has the script beside `node_modules`, and any other in `node_modules/.bin`.
    let packages = [Some(folder.join("node_modules")), folder.parent().map(Path::to_owned)];
    packages.into_iter().flatten().map(|it| it.join(PROGRAM)).find(|it| it.is_file())
}

/// Runs `command --version`.
pub(crate) async fn probe(mut command: Command, is_named: bool) -> Result<Version> {
    let path = Path::new(command.get_program()).display().to_string();
    let broken = |fault: String| {
        unusable(ErrorKind::NotInstalled, &format!("`{path} --version` {fault}"), is_named)
    };
    command.arg("--version").stdin(Stdio::null());
    let running = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(PROBE_TIMEOUT, running)
        .await
        .map_err(|_| broken(format!("gave no answer in {PROBE_TIMEOUT:?}")))?
        .map_err(|error| {
            // Until that script has run, npm's `claude` is a text file that no system can start.
            let hint = match error.raw_os_error() {
                Some(ENOEXEC) => ", as when npm has not run the package's install script",
                _ => "",
            };
            broken(format!("did not start ({error}){hint}"))
        })?;
    let answer = String::from_utf8_lossy(&output.stdout);
    let version = answer.split_whitespace().find_map(|word| word.parse().ok());
    version.ok_or_else(|| broken(format!("gave no version ({})", output.status)))
}

impl Cli {
    /// Refuses a CLI older than `floor`, which a backend may set above [`FLOOR`].
    pub fn require(&self, floor: &Version) -> Result<()> {
        if self.version < *floor {
            return Err(self.unsupported(&format!("older than {floor}, the oldest that works")));
        }
        Ok(())
    }

    /// Whether it is newer than [`CEILING`].
    pub(crate) fn is_untested(&self) -> bool {
        self.version > CEILING
    }

    pub(crate) fn check(&self, strict: bool) -> Result<()> {
        if strict && self.is_untested() {
            return Err(self.unsupported("newer than any that was tested, and strict mode is on"));
        }
        self.require(&FLOOR)
    }

    fn unsupported(&self, fault: &str) -> Error {
        let fault = format!("Claude Code {self} is {fault}");
        unusable(ErrorKind::UnsupportedVersion, &fault, self.is_named)
    }
}

impl fmt::Display for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.version, self.path.display())
    }
}

#[test]
fn npms_script_leads_to_the_program() {
    let root = tempfile::tempdir().unwrap();
    let program = root.path().join("node_modules/@anthropic-ai/claude-code/bin/claude.exe");
    tether_core::private::replace_unsynced(&program, b"").unwrap();
    for (script, is_npms) in
        [("claude.cmd", true), ("node_modules/.bin/claude.CMD", true), ("claude", false)]
    {
        assert_eq!(behind_npms_script(&root.path().join(script)), is_npms.then(|| program.clone()));
    }
}
