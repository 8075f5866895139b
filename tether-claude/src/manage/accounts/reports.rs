//! What a roster says of its accounts.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::login::{Login, Method, Payer};
use crate::manage::settings::{Settings, StoredAccount};

/// The accounts as they are stored.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The account for calls that name none.
    pub selected: String,
    /// The stored default, which the host's own choice outranks.
    pub default_account: String,
    /// Whether a call at a limit moves to another account.
    pub failover: bool,
    /// The accounts that a call on the selected one can move to, in order.
    pub fallbacks: Vec<String>,
    /// The stored share of a plan at which calls stop.
    pub stop_at_utilization: Option<f64>,
    /// All accounts.
    pub accounts: Vec<Listed>,
}

/// One stored account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// The user's name for it.
    pub name: String,
    /// Whether it was logged in when Claude Code was last asked.
    pub state: LoginState,
    /// Who paid then.
    pub payer: Option<Payer>,
    /// How it logs in.
    pub method: Method,
    /// Its profile, or `None` for the user's own login.
    pub profile: Option<PathBuf>,
}

/// Whether an account is known to be logged in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum LoginState {
    /// Claude Code has confirmed its login.
    Ready,
    /// It has not, so calls on it are refused.
    Pending,
    /// The user's own login, which calls try even though it is not confirmed.
    Unconfirmed,
}

impl Overview {
    pub(super) fn new(home: &Path, settings: &Settings, selected: &str) -> Self {
        let listed = |entry: &StoredAccount| Listed {
            name: entry.name.clone(),
            state: match entry.payer {
                Some(_) => LoginState::Ready,
                None if entry.is_own_login() => LoginState::Unconfirmed,
                None => LoginState::Pending,
            },
            payer: entry.payer,
            method: entry.method.clone(),
            profile: super::account(home, &entry.name).profile,
        };
        Self {
            selected: selected.to_owned(),
            default_account: settings.default_account.clone(),
            failover: settings.failover,
            fallbacks: settings.fallbacks(selected).map(|entry| entry.name.clone()).collect(),
            stop_at_utilization: settings.stop_at_utilization,
            accounts: settings.accounts.iter().map(listed).collect(),
        }
    }
}

/// A new account, which is pending.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Added {
    /// The user's name for it.
    pub name: String,
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        write!(f, "Account {name:?} is added, and pending until it is logged in.")
    }
}

/// What Claude Code has just said about an account.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The user's name for it.
    pub name: String,
    /// Its login, or `None` if it has none.
    pub login: Option<Login>,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.login {
            Some(login) => write!(f, "Account {name:?} is logged in: {login}."),
            None => write!(f, "Account {name:?} has no login."),
        }
    }
}

/// The [`Status`] of several accounts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Statuses {
    /// One for each.
    pub accounts: Vec<Status>,
}

impl From<Status> for Statuses {
    fn from(status: Status) -> Self {
        Self { accounts: vec![status] }
    }
}
