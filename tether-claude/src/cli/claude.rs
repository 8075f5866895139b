//! One configured Claude Code.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tether_core::backend::{Digest, Identity};
use tether_core::plan::Signature;
use tether_core::told::Told;
use tether_core::{Account, Error, ErrorKind, Notice, NoticeKind, Remedy, Result};
use tokio::sync::Mutex;

use crate::cli::pins::Profiles;
use crate::cli::{environment, version};
use crate::process::pending::Pending;
use crate::process::run_dir;
use crate::{CEILING, Cli, Config, Version};

/// A [`Config`], and what has been learnt about its CLI. Clones share that.
#[derive(Debug, Clone)]
pub struct Claude(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    config: Config,
    home: Option<PathBuf>,
    /// Held during a probe, so that concurrent calls share it.
    probed: Mutex<Option<Cli>>,
    /// The notices about the installation that the host has had.
    told: Told,
    pending_notes: Pending,
    pending_reports: Pending,
    rehearsals: Told<(Cli, Signature)>,
    profiles: Profiles,
}

impl Claude {
    /// This does no I/O: a fault in `config` shows on the first use.
    pub fn new(config: Config) -> Self {
        Self(Arc::new(Inner { home: config.home_dir().ok(), config, ..Inner::default() }))
    }

    /// What it was made with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// tether's own folder, unless the platform has no place for one.
    pub fn home(&self) -> Option<&Path> {
        self.0.home.as_deref()
    }

    /// Finds the CLI and refuses an unsupported version. It is only run to ask for its version
    /// when the binary has changed.
    pub async fn locate(&self) -> Result<Cli> {
        let this = self.clone();
        let (path, stamp) = unblock(move || version::find(this.config())).await?;
        let mut probed = self.0.probed.lock().await;
        let cli = match probed.as_ref().filter(|cli| cli.path == path && cli.stamp == stamp) {
            Some(cli) => cli,
            None => {
                let is_named = self.config().claude.is_some();
                let version =
                    version::probe(self.command(&path, &Account::default()), is_named).await?;
                probed.insert(Cli { path, version, stamp, is_named })
            }
        };
        let checked = cli.check(self.config().strict_version).map(|()| cli.clone());
        // A version manager can switch to another with no change to the program.
        checked.inspect_err(|_| *probed = None)
    }

    /// The same, or the CLI that was last found while there is none, as during an update by npm. A
    /// process that runs needs no program.
    pub async fn locate_or_recall(&self) -> Result<Cli> {
        match self.locate().await {
            Err(error) if error.kind() == ErrorKind::NotInstalled => {
                self.0.probed.lock().await.clone().ok_or(error)
            }
            outcome => outcome,
        }
    }

    /// Takes the version that a process of `cli` has given, and says whether that was the expected
    /// one. Behind a version manager's shim it can change while the program stays the same.
    pub async fn confirm_version(&self, cli: &Cli, running: Version) -> Result<bool> {
        if running == cli.version {
            return Ok(true);
        }
        let cli = Cli { version: running, ..cli.clone() };
        let checked = cli.check(self.config().strict_version);
        *self.0.probed.lock().await = checked.is_ok().then_some(cli);
        checked.map(|()| false)
    }

    /// Has the next [`locate`](Self::locate) ask for the version again.
    pub async fn forget_version(&self) {
        *self.0.probed.lock().await = None;
    }

    /// The identity of a backend that runs `cli` on `account`.
    pub async fn identity(&self, backend: &str, cli: &Cli, account: &Account) -> Result<Identity> {
        let (stamp, dir) = (format!("{:?}", cli.stamp), self.config().absolute_working_dir()?);
        // A running CLI may apply a variable that its profile has gained, and has no pin against that.
        let (this, account) = (self.clone(), account.clone());
        let in_profile = unblock(move || this.profile_variables(&account)).await?;
        let in_profile = in_profile.iter().filter(|name| environment::matters(name));
        let parts = [stamp.as_bytes(), dir.as_os_str().as_encoded_bytes()];
        let configuration = Digest::of(parts.into_iter().chain(in_profile.map(String::as_bytes)));
        Ok(Identity::new(backend, cli.version.to_string()).configured(configuration))
    }

    /// A command with the environment policy applied, on the login of `account`.
    pub fn command(&self, program: impl AsRef<OsStr>, account: &Account) -> Command {
        let mut command = Command::new(program);
        self.config().environment.apply(&mut command, account);
        command
    }

    /// The names of the inherited variables that the CLI does not get.
    pub fn withheld(&self) -> Vec<String> {
        self.config().environment.withheld()
    }

    pub(super) fn profiles(&self) -> &Profiles {
        &self.0.profiles
    }

    /// Removes the runtime files of hosts that were killed. Every launch does that too.
    pub async fn sweep(&self) -> Result<()> {
        let home = self.config().home_dir()?;
        unblock(move || {
            run_dir::sweep(&home);
            Ok(())
        })
        .await
    }

    /// The notices about the environment, the version and these `findings` on settings, unless they have
    /// been given before.
    pub fn first_notices(&self, cli: &Cli, findings: Vec<String>) -> Vec<Notice> {
        let mut notices = Vec::new();
        let withheld = self.withheld();
        if !withheld.is_empty() {
            let message = format!(
                "Withheld from Claude Code, since they could change who pays or what is sent: {}. \
                 Any can be passed on by name.",
                withheld.join(", "),
            );
            notices.push(
                Notice::new(NoticeKind::EnvironmentWithheld, message).with_remedy(Remedy::PassEnv),
            );
        }
        if cli.is_untested() {
            let message = format!(
                "Claude Code {} is newer than {CEILING}, the newest that tether was tested with.",
                cli.version,
            );
            notices.push(Notice::new(NoticeKind::UntestedVersion, message));
        }
        notices.extend(findings.into_iter().map(|it| Notice::new(NoticeKind::ClaudeSettings, it)));
        notices.retain(|notice| self.0.told.is_news(&notice.message));
        notices
    }

    /// The folder in which the CLI keeps the login and the sessions of `account`.
    pub(crate) fn profile(&self, account: &Account) -> Option<PathBuf> {
        account.profile.clone().or_else(|| self.config().environment.own_profile())
    }

    /// The processes that have been billed, and may still report the allowance.
    pub(crate) fn pending_reports(&self) -> &Pending {
        &self.0.pending_reports
    }

    /// The processes that may still report notes.
    pub(crate) fn pending_notes(&self) -> &Pending {
        &self.0.pending_notes
    }

    /// The launches whose rehearsal has shown that the CLI holds its brake and takes every tool.
    /// Forgetting one only costs a rehearsal.
    pub(crate) fn rehearsals(&self) -> &Told<(Cli, Signature)> {
        &self.0.rehearsals
    }
}

/// Runs file work off the async runtime.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| {
        Err(match error.is_panic() {
            true => Error::new(ErrorKind::Internal, format!("tether has a bug: {error}")),
            false => Error::new(ErrorKind::Cancelled, "the runtime is shutting down"),
        })
    })
}

#[tokio::test]
async fn a_panic_is_no_cancel() {
    let error = unblock::<()>(|| panic!("on purpose")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
}
