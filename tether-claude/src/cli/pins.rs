//! Makes tether's variables hold in the running CLI.
//!
//! The CLI applies the `env` of its own `.claude.json` over the variables that it was started with.
//! Settings that are given on the command line outrank that, so tether *pins* its variables there. An
//! empty value unsets one. Those that every CLI gets are always pinned, against a wrapper script too.
//!
//! A value in that file may be a credential, so the parser skips the values and keeps only the names.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tether_core::{Account, Error, ErrorKind, Json, Result};

use super::environment;
use super::greeting::LOGIN_TOKEN;
use crate::Claude;

/// The CLI names itself in this one, and tether never changes that name.
const LABEL: &str = "CLAUDE_CODE_ENTRYPOINT";

/// The names that each `.claude.json` had when it was last read, under its path.
#[derive(Debug, Default)]
pub(super) struct Profiles(Mutex<HashMap<PathBuf, Names>>);

type Names = (Stamp, Arc<[String]>);

/// When a file was changed, and its size.
type Stamp = (Option<SystemTime>, u64);

impl Claude {
    /// The `env` setting that makes the variables of `command` hold, on top of the host's own `env`.
    ///
    /// The `live` variables change while the process runs, so they cannot be pinned. It is an error if the
    /// profile sets one of those. This blocks.
    pub(crate) fn pins(
        &self,
        account: &Account,
        command: &Command,
        own: &Json,
        live: &[&str],
    ) -> Result<Json> {
        let environment = &self.config().environment;
        let given = |name: &str| {
            let (_, value) = command.get_envs().find(|(set, _)| set.eq_ignore_ascii_case(name))?;
            value
        };
        let is_passed_on = |name: &str| {
            environment.is_passed(name) && given(name) == environment.variable(name).as_deref()
        };
        let is_ours = |name: &str| {
            environment::matters(name) || given(name) != environment.variable(name).as_deref()
        };

        let mut pins = own.without(live);
        let in_profile = self.profile_variables(account)?;
        let in_profile = in_profile.iter().map(String::as_str).filter(|name| is_ours(name));
        for name in in_profile.clone() {
            // tether stores no value of the host's, so it cannot pin one that is passed on.
            let is_contested =
                is_passed_on(name) && given(name).is_some() && pins.get(name).is_none();
            if is_contested || live.contains(&name) || name == LABEL {
                return Err(self.unpinnable(account, name));
            }
        }
        for name in environment::always_set().chain(in_profile) {
            let is_chosen = is_passed_on(name) || own.get(name).is_some();
            let is_the_login = name == LOGIN_TOKEN && self.unwanted_token(account).is_none();
            if environment::is_fixed(name) || !(is_chosen || is_the_login) {
                pins = pins.with(name, &*given(name).unwrap_or_default().to_string_lossy());
            }
        }
        Ok(pins)
    }

    /// A sentence on the variables in the profile of `account` that calls do without, if there are any.
    /// This blocks.
    pub(crate) fn overruled_variables(&self, account: &Account) -> Option<String> {
        let names = self.profile_variables(account).ok()?;
        let is_overruled = |name: &&str| {
            environment::matters(name)
                && self.config().named_settings().all(|named| named != *name)
                && (*name != LOGIN_TOKEN || self.unwanted_token(account).is_some())
        };
        let names = Vec::from_iter(names.iter().map(String::as_str).filter(is_overruled));
        let path = self.state_file(account).filter(|_| !names.is_empty())?;
        Some(format!(
            "Calls ignore these variables in {}, since they could change who pays or what is sent: {}.",
            path.display(),
            names.join(", ").escape_debug(),
        ))
    }

    /// The names in the `env` of the `.claude.json` of `account`. This blocks.
    pub(crate) fn profile_variables(&self, account: &Account) -> Result<Arc<[String]>> {
        let Some(path) = self.state_file(account) else { return Ok(Arc::default()) };
        match self.profiles().names_in(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Arc::default()),
            names => names.map_err(|error| {
                let message = format!(
                    "cannot tell which variables {} sets ({error}), so nothing was sent; repair it",
                    path.display(),
                );
                Error::new(ErrorKind::Config, message)
            }),
        }
    }

    /// Where the CLI keeps the state of `account`. This blocks.
    fn state_file(&self, account: &Account) -> Option<PathBuf> {
        let environment = &self.config().environment;
        let older = self.profile(account)?.join(".config.json");
        let folder = account.profile.clone().or_else(|| environment.named_profile());
        let current = folder.or_else(|| environment.user_home())?.join(".claude.json");
        Some(if older.exists() { older } else { current })
    }

    fn unpinnable(&self, account: &Account, name: &str) -> Error {
        let message = format!(
            "`env` in {} sets {}, which would replace the value that Claude Code is given, so nothing \
             was sent. Remove it there; for your own sessions it can go into Claude Code's settings.json",
            self.state_file(account).unwrap_or_default().display(),
            name.escape_debug(),
        );
        Error::new(ErrorKind::Config, message)
    }
}

impl Profiles {
    fn names_in(&self, path: &Path) -> io::Result<Arc<[String]>> {
        let file = File::open(path)?;
        let stamp = file.metadata().map(|file| (file.modified().ok(), file.len()))?;
        if let Some((_, names)) = self.0.lock().get(path).filter(|(known, _)| *known == stamp) {
            return Ok(names.clone());
        }
        let names: Arc<[String]> = variables_in(file)?.into();
        self.0.lock().insert(path.to_owned(), (stamp, names.clone()));
        Ok(names)
    }
}

/// The names in the `env` of one of the CLI's JSON files. This blocks.
pub(super) fn variables_in(file: File) -> io::Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Names {
        env: Option<BTreeMap<String, IgnoredAny>>,
    }
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let mut file = BufReader::new(file);
    match file.fill_buf()? {
        [] => return Ok(Vec::new()),
        start if start.starts_with(BOM) => file.consume(BOM.len()),
        _ => {}
    }
    // The parser's message could quote a value.
    let Names { env } = serde_json::from_reader(file)
        .map_err(|error| io::Error::other(format!("line {} is broken", error.line())))?;
    Ok(env.into_iter().flat_map(BTreeMap::into_keys).collect())
}
