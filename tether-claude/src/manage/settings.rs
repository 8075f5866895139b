//! `settings.json`: the accounts, and which of them calls use.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tether_core::{Account, Error, ErrorKind, Remedy, Result};

use super::settings_file::{SettingsFile, broken};
use crate::accounts::threshold;
use crate::login::{Method, Payer};

const MAX_NAME_BYTES: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    version: u64,
    pub(crate) default_account: String,
    pub(crate) failover: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stop_at_utilization: Option<f64>,
    /// In the order of failover. It always holds the user's own login.
    pub(crate) accounts: Vec<StoredAccount>,
    /// What a newer tether or a host has stored.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredAccount {
    pub(crate) name: String,
    /// Who paid when `auth status` last confirmed the login. `None` is a pending account.
    #[serde(default)]
    pub(crate) payer: Option<Payer>,
    #[serde(flatten)]
    pub(crate) method: Method,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: Self::FORMAT,
            default_account: Account::DEFAULT_NAME.into(),
            failover: false,
            stop_at_utilization: None,
            accounts: vec![StoredAccount::new(Account::DEFAULT_NAME, Method::default())],
            unknown: Map::new(),
        }
    }
}

impl StoredAccount {
    pub(crate) fn new(name: &str, method: Method) -> Self {
        Self { name: name.to_owned(), method, ..Self::default() }
    }

    pub(crate) fn is_own_login(&self) -> bool {
        self.name == Account::DEFAULT_NAME
    }

    /// Failover must never turn a limit into a bill.
    pub(crate) fn can_take_over(&self) -> bool {
        self.payer.is_some_and(Payer::has_plan) && !self.method.console
    }
}

impl SettingsFile for Settings {
    const NAME: &str = "settings.json";
    const FORMAT: u64 = 1;

    fn checked(mut self) -> Result<Self, String> {
        let share = self.stop_at_utilization.map(threshold::check).transpose();
        share.map_err(|fault| format!("for `stop_at_utilization`, {fault}"))?;
        if !self.accounts.iter().any(StoredAccount::is_own_login) {
            self.accounts.splice(..0, Self::default().accounts);
        }
        for (index, StoredAccount { name, .. }) in self.accounts.iter().enumerate() {
            check_name(name).map_err(|error| error.to_string())?;
            if self.position(name).ok() != Some(index) {
                return Err(broken(format!("account {name:?} is listed twice")));
            }
        }
        Ok(self)
    }
}

impl Settings {
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.accounts.iter().position(|entry| entry.name == name).ok_or_else(|| {
            let known: Vec<_> = self.accounts.iter().map(|entry| entry.name.as_str()).collect();
            let message = format!(
                "there is no account {name:?}; use one of: {}, or add it",
                known.join(", "),
            );
            Error::new(ErrorKind::Config, message).with_remedy(Remedy::AddAccount)
        })
    }

    pub(crate) fn entry(&self, name: &str) -> Result<&StoredAccount> {
        Ok(&self.accounts[self.position(name)?])
    }

    /// The entry of an account that calls can use.
    pub(crate) fn usable(&self, name: &str) -> Result<&StoredAccount> {
        let entry = self.entry(name)?;
        // The user's own login comes and goes without tether's knowledge.
        if entry.payer.is_some() || entry.is_own_login() {
            return Ok(entry);
        }
        Err(signed_out(name))
    }

    /// The accounts that a call on `name` can move to, starting after it.
    pub(crate) fn fallbacks(&self, name: &str) -> impl Iterator<Item = &StoredAccount> {
        let at = self.position(name).unwrap_or_default();
        let others = self.accounts.iter().skip(at + 1).chain(&self.accounts[..at]);
        others.filter(|entry| self.failover && entry.can_take_over())
    }
}

pub(crate) fn signed_out(name: &str) -> Error {
    let message = format!("account {name:?} is not logged in; log in to it");
    Error::new(ErrorKind::SignedOut, message).with_remedy(Remedy::log_in(name))
}

/// A name is also a folder, which must be the same one on every file system.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    let is_device = matches!(
        name.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    let fault = if is_device {
        "Windows reserves it, so choose another".to_owned()
    } else if name.len() > MAX_NAME_BYTES
        || !name.starts_with(char::is_alphanumeric)
        || !name.chars().all(is_plain)
    {
        format!("use up to {MAX_NAME_BYTES} of a-z, 0-9, - and _, starting with a letter or digit")
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("{name:?} cannot name an account: {fault}")))
}
