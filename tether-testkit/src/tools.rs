//! Finds what `scripts/test` installs into the workspace's `.tools` folder.
//!
//! `PATH` is never searched, so a test cannot run the developer's own Claude Code by mistake.

use std::path::{Path, PathBuf};

use tether_claude::cli::supported;

/// The oldest Claude Code that tether supports.
pub const FLOOR: &str = supported::FLOOR;

/// The oldest Claude Code that the TUI backend supports.
pub const TUI_FLOOR: &str = supported::TUI_FLOOR;

/// The newest Claude Code that tether is tested with.
pub const CEILING: &str = supported::CEILING;

/// The Claude Code CLI of this version, such as [`CEILING`].
///
/// # Panics
///
/// As [`find`] does.
#[track_caller]
pub fn claude(version: &str) -> PathBuf {
    find(format!("cli-{version}/node_modules/.bin/claude"))
}

/// The folder whose `node_modules` holds the Agent SDK of this version.
///
/// # Panics
///
/// As [`find`] does.
#[track_caller]
pub fn agent_sdk(version: impl std::fmt::Display) -> PathBuf {
    find(format!("sdk-{version}"))
}

/// The Node that ran `scripts/test`, alone in its folder.
///
/// # Panics
///
/// As [`find`] does.
#[track_caller]
pub fn node() -> PathBuf {
    find("bin/node")
}

/// `.tools/<path>`, in the working directory or the nearest folder above it that has it. Cargo
/// runs a test in its package's folder.
///
/// # Panics
///
/// Panics, with the remedy, if there is none: a test that needs a tool fails and never skips.
#[track_caller]
pub fn find(path: impl AsRef<Path>) -> PathBuf {
    let path = Path::new(".tools").join(path);
    let start = std::env::current_dir().unwrap_or_default();
    let Some(found) = start.ancestors().map(|dir| dir.join(&path)).find(|path| path.exists())
    else {
        panic!("{} is missing; run scripts/test, which installs it", path.display());
    };
    found
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "run scripts/test")]
    fn a_missing_tool_fails_with_the_remedy() {
        super::claude("0.0.0");
    }
}
