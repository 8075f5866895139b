//! `settings.json`: the accounts, and which of them calls use. All of this blocks.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tether_core::{Account, Error, ErrorKind, Remedy, Result, private};

use crate::login::{Method, Payer};

const FORMAT: u64 = 1;
const MAX_NAME_BYTES: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    version: u64,
    pub(crate) default_account: String,
    pub(crate) failover: bool,
    /// In the order of failover. It always holds the user's own login.
    pub(crate) accounts: Vec<Entry>,
    /// What a newer tether or a host has stored.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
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
            version: FORMAT,
            default_account: Account::DEFAULT_NAME.into(),
            failover: false,
            accounts: vec![Entry::new(Account::DEFAULT_NAME, Method::default())],
            unknown: Map::new(),
        }
    }
}

impl Entry {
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

impl Settings {
    pub(crate) fn path(home: &Path) -> PathBuf {
        home.join("settings.json")
    }

    pub(crate) fn load(home: &Path) -> Result<Self> {
        let path = Self::path(home);
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => Self::parse(text.trim_start_matches('\u{feff}')),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err("it is not UTF-8; save it as that".to_owned())
            }
            Err(error) => return Err(Error::io(format!("read {}", path.display()), error)),
        };
        parsed.map_err(|fault| {
            Error::new(ErrorKind::Config, format!("cannot use {}: {fault}", path.display()))
        })
    }

    /// Applies `change` with no other writer in between. A failed change writes nothing.
    pub(crate) fn update<T>(home: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = Self::path(home);
        let failed = |error| Error::io(format!("write {}", path.display()), error);
        let _lock = private::lock(&path).map_err(failed)?;
        let before = Self::load(home)?;
        let mut settings = before.clone();
        let outcome = change(&mut settings)?;
        if settings != before {
            let text = serde_json::to_string_pretty(&settings).map_err(io::Error::from);
            // The file may be a link into the user's dotfiles.
            let target = path.canonicalize().unwrap_or_else(|_| path.clone());
            text.and_then(|text| private::replace(&target, (text + "\n").as_bytes()))
                .map_err(failed)?;
        }
        Ok(outcome)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let broken = |fault: &dyn std::fmt::Display| format!("{fault}; correct it or remove it");
        let loose: Map<_, _> = serde_json::from_str(text).map_err(|error| broken(&error))?;
        if let Some(version) = loose.get("version").and_then(Value::as_u64).filter(|v| *v > FORMAT)
        {
            return Err(format!("it has format {version}; use a newer tether"));
        }
        let mut settings: Self = serde_json::from_str(text).map_err(|error| broken(&error))?;
        if !settings.accounts.iter().any(Entry::is_own_login) {
            settings.accounts.splice(..0, Self::default().accounts);
        }
        for (index, Entry { name, .. }) in settings.accounts.iter().enumerate() {
            check_name(name).map_err(|error| error.to_string())?;
            if settings.position(name).ok() != Some(index) {
                return Err(broken(&format!("account {name:?} is listed twice")));
            }
        }
        Ok(settings)
    }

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

    pub(crate) fn entry(&self, name: &str) -> Result<&Entry> {
        Ok(&self.accounts[self.position(name)?])
    }

    /// The entry of an account that calls can use.
    pub(crate) fn usable(&self, name: &str) -> Result<&Entry> {
        let entry = self.entry(name)?;
        // The user's own login comes and goes without tether's knowledge.
        if entry.payer.is_some() || entry.is_own_login() {
            return Ok(entry);
        }
        Err(signed_out(name))
    }

    /// The accounts that a call on `name` can move to, starting after it.
    pub(crate) fn fallbacks(&self, name: &str) -> impl Iterator<Item = &Entry> {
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
