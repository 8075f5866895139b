//! What a user can do about an error or a notice.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A step that only the host can put into exact words, since it knows its own flags and commands.
///
/// The message of the [`Error`](crate::Error) or [`Notice`](crate::Notice) already says what to do,
/// in words that suit any host. This lets a host add how.
///
/// ```
/// use tether_core::{Error, ErrorKind, Remedy};
///
/// fn explain(error: &Error) -> String {
///     match error.remedy() {
///         Some(Remedy::LogIn { account }) => format!("{error}: run `my-agent login {account}`"),
///         _ => error.to_string(),
///     }
/// }
///
/// let error = Error::new(ErrorKind::SignedOut, "log in").with_remedy(Remedy::log_in("work"));
/// assert_eq!(explain(&error), "log in: run `my-agent login work`");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// Let calls be billed beyond the plan.
    AllowOverage,
    /// Raise the share of the plan at which calls stop.
    RaiseThreshold,
    /// Have calls wait for the plan to reset.
    WaitForReset,
    /// Run on another account, which has room.
    UseAccount {
        /// Its name.
        account: Arc<str>,
    },
    /// Let a call wait longer for progress.
    RaiseIdleTimeout,
    /// Keep the prompt cache of a waiting conversation alive with probes.
    KeepWarm,
    /// Log in to an account.
    LogIn {
        /// Its name.
        account: Arc<str>,
    },
    /// Add an account.
    AddAccount,
    /// Log out of a removed account, and delete its profile.
    PurgeAccount {
        /// Its name.
        account: Arc<str>,
    },
    /// Have tether install Claude Code.
    InstallCli,
    /// Correct or remove the setting that names the Claude Code to run.
    NameCli,
    /// Have tether install the Agent SDK.
    InstallSdk,
    /// Correct the setting that names the Agent SDK's folder.
    NameSdk,
    /// Name another folder as tether's home.
    NameHome,
    /// Change the list of variables that are passed on to Claude Code.
    PassEnv,
    /// Let tether tell Claude Code that the working directory is trusted.
    TrustWorkingDir,
    /// Have tether check the installation and the login.
    RunDoctor,
    /// Choose the backend that runs on the Agent SDK.
    UseSdk,
}

impl Remedy {
    /// A [`Remedy::LogIn`].
    pub fn log_in(account: impl Into<Arc<str>>) -> Self {
        Self::LogIn { account: account.into() }
    }
}
