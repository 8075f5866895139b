//! tether's own install of Claude Code, and the one before it.

use std::fmt;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::Serialize;
use tether_core::{Error, ErrorKind, Remedy, Result};

use super::{CLAUDE_CODE, Candidate, cannot_install, stage};
use crate::cli::claude::unblock;
use crate::manage::table::cell;
use crate::{CEILING, Claude, Cli, Config, Dialog, FLOOR};

/// Installs Claude Code into tether's home, where it is found ahead of the one on `PATH`.
#[derive(Debug, Clone)]
pub struct OwnCli {
    config: Config,
}

/// Which Claude Code runs, and which ones tether has installed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CliStatus {
    /// The one that calls use.
    pub in_use: Option<Cli>,
    /// Why there is none.
    pub problem: Option<String>,
    /// What the user can do about that.
    pub remedy: Option<Remedy>,
    /// tether's own install.
    pub installed: Option<Cli>,
    /// The one that a rollback returns to.
    pub previous: Option<Cli>,
    /// The oldest version that tether runs.
    pub oldest_supported: Version,
    /// The newest version that tether was tested with.
    pub newest_tested: Version,
}

/// Reads an exact version, such as `2.1.358`. A tag, a range or any other npm spec is refused.
pub fn parse_version(text: &str) -> Result<Version> {
    let text = text.trim();
    text.strip_prefix('v').unwrap_or(text).parse().map_err(|_| {
        Error::invalid(format!("{text:?} is not a version; give an exact one, such as {CEILING}"))
    })
}

impl OwnCli {
    /// The install in the home of `config`. This does no I/O.
    pub fn new(config: Config) -> Self {
        Self { config }
    }

    /// Asks each Claude Code for its version.
    pub async fn status(&self) -> Result<CliStatus> {
        let (current, previous) = self.folders()?;
        let in_use = Claude::new(self.config.clone()).locate().await;
        Ok(CliStatus {
            problem: in_use.as_ref().err().map(Error::to_string),
            remedy: in_use.as_ref().err().and_then(Error::remedy).cloned(),
            in_use: in_use.ok(),
            installed: self.inspect(&current).await.ok(),
            previous: self.inspect(&previous).await.ok(),
            oldest_supported: FLOOR,
            newest_tested: CEILING,
        })
    }

    /// Downloads a version, by default [`CEILING`], and puts it in place if `qualify` accepts it.
    /// The one that it replaces is kept. Any failure, and dropping the future, changes nothing.
    ///
    /// `qualify` should run the candidate against a stand-in for the service, away from any login.
    pub async fn install<F: Future<Output = Result<()>>>(
        &self,
        version: Option<Version>,
        qualify: impl FnOnce(Cli) -> F,
        dialog: &dyn Dialog,
    ) -> Result<CliStatus> {
        let (version, (current, previous)) = (version.unwrap_or(CEILING), self.folders()?);
        let refused = |fault: &dyn fmt::Display| {
            let message = format!("Claude Code {version} was not installed: {fault}");
            Error::new(ErrorKind::UnsupportedVersion, message)
        };
        if version < FLOOR {
            return Err(refused(&format!("tether needs {FLOOR} or later")));
        }
        if self.config.strict_version && version > CEILING {
            return Err(refused(&format!("strict mode allows nothing after {CEILING}")));
        }
        if self.inspect(&current).await.is_ok_and(|cli| cli.version == version) {
            dialog.tell(&format!("Claude Code {version} is already installed.")).await;
            return self.status().await;
        }

        dialog.tell(&format!("Downloading {CLAUDE_CODE}@{version} with npm.")).await;
        let staged = stage(CLAUDE_CODE, &version, current).await?;
        let candidate = self.inspect(staged.path()).await.map_err(|error| refused(&error))?;
        if candidate.version != version {
            return Err(refused(&format!("the download says that it is {}", candidate.version)));
        }
        dialog.tell("Trying it out against a stand-in, with no login and no cost.").await;
        qualify(candidate).await.map_err(|error| {
            refused(&format!("{error}. Nothing has changed; try another version"))
                .with_source(error)
        })?;
        staged.commit_keeping(previous).await?;
        dialog.tell(&format!("Claude Code {version} has passed, and is installed.")).await;
        self.status().await
    }

    /// Swaps the install with the one before it, so a second rollback undoes the first.
    pub async fn rollback(&self) -> Result<CliStatus> {
        let (current, previous) = self.folders()?;
        self.inspect(&previous).await.map_err(|error| {
            let message = "there is no working earlier install to return to; \
                           install a version by its number";
            Error::new(ErrorKind::NotInstalled, message)
                .with_source(error)
                .with_remedy(Remedy::InstallCli)
        })?;
        let swap = move || {
            let swapped =
                Candidate::prepare(&current).and_then(|turn| turn.exchange(&current, &previous));
            swapped.map_err(cannot_install(&current))
        };
        unblock(swap).await?;
        self.status().await
    }

    fn folders(&self) -> Result<(PathBuf, PathBuf)> {
        let home = self.config.home_dir()?;
        Ok((home.join("cli/current"), home.join("cli/previous")))
    }

    async fn inspect(&self, folder: &Path) -> Result<Cli> {
        let config = self.config.clone().strict_version(false);
        Claude::new(config.claude(folder.join("node_modules/.bin/claude"))).locate().await
    }
}

impl fmt::Display for CliStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { in_use, problem, installed, previous, oldest_supported, newest_tested, .. } =
            self;
        writeln!(f, "In use     {}", cell(in_use.as_ref()))?;
        writeln!(f, "Installed  {}", cell(installed.as_ref().map(|cli| &cli.version)))?;
        writeln!(f, "Previous   {}", cell(previous.as_ref().map(|cli| &cli.version)))?;
        write!(f, "Tested     {oldest_supported} to {newest_tested}")?;
        match (problem, in_use, installed) {
            (Some(problem), ..) => write!(f, "\n\n{problem}"),
            (None, Some(in_use), Some(own)) if in_use.stamp != own.stamp => {
                f.write_str("\n\nThe one that was named outranks tether's own install.")
            }
            _ => Ok(()),
        }
    }
}
