//! How to run Claude Code.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use tether_core::{Error, ErrorKind, Json, Remedy, Result};

use crate::cli::environment::Environment;
use crate::cli::policy::names_in;

/// The settings that every backend shares. Nothing here does I/O.
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(crate) claude: Option<PathBuf>,
    home: Option<PathBuf>,
    working_dir: Option<PathBuf>,
    pub(crate) settings: Option<Json>,
    pub(crate) environment: Environment,
    pub(crate) strict_version: bool,
    pub(crate) has_notes: bool,
    has_ledger: bool,
}

impl Default for Config {
    fn default() -> Self {
        let is_off = |value: OsString| {
            ["0", "n", "no", "f", "false", "off"].iter().any(|off| value.eq_ignore_ascii_case(off))
        };
        Self {
            claude: user_variable("TETHER_CLAUDE").map(Into::into),
            home: user_variable("TETHER_HOME").map(Into::into),
            working_dir: None,
            settings: None,
            environment: Environment::default(),
            strict_version: false,
            has_notes: false,
            has_ledger: user_variable("TETHER_NO_LEDGER").is_none_or(is_off),
        }
    }
}

/// A variable with which the user sets up every host. An empty one is unset.
pub(crate) fn user_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Config {
    /// The defaults: the user's own Claude Code and login, in the host's working directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// The CLI to run. The default is `TETHER_CLAUDE`, tether's own install, or else `claude` on `PATH`
    /// or in `~/.local/bin`.
    pub fn claude(mut self, path: impl Into<PathBuf>) -> Self {
        self.claude = Some(path.into());
        self
    }

    /// tether's own folder. The default is `TETHER_HOME`, or else `tether` in the platform's data folder.
    pub fn home(mut self, dir: impl Into<PathBuf>) -> Self {
        self.home = Some(dir.into());
        self
    }

    /// Where the CLI runs. It reads nothing there, and tells the model this path only in its [notes](Self::claude_notes).
    pub fn working_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.working_dir = Some(dir.into());
        self
    }

    /// Claude Code settings, as a JSON object. No settings file of the user or the project is read.
    pub fn settings(mut self, settings: impl Into<Json>) -> Self {
        self.settings = Some(settings.into());
        self
    }

    /// Lets these variables through. Otherwise those that could change who pays, where requests go
    /// or what they hold are withheld, with a notice.
    pub fn pass_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.environment.passed.extend(names.into_iter().map(Into::into));
        self
    }

    /// Uses these variables in place of the host's. The same policy applies to them.
    pub fn environment<K, V>(mut self, variables: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.environment.replaced = Some(variables.collect());
        self
    }

    /// Whether a CLI newer than [`CEILING`](crate::CEILING) is refused. By default it gives one
    /// notice.
    pub fn strict_version(mut self, strict: bool) -> Self {
        self.strict_version = strict;
        self
    }

    /// Whether the CLI tells the model of its environment, its name, its tools and the date, as it does
    /// when it is an agent. By default it does not, if it has a switch for that.
    pub fn claude_notes(mut self, has_notes: bool) -> Self {
        self.has_notes = has_notes;
        self
    }

    /// Whether a tether that is set up from this keeps the ledger in its home. By default it does, unless
    /// `TETHER_NO_LEDGER` is set.
    pub fn ledger(mut self, has_ledger: bool) -> Self {
        self.has_ledger = has_ledger;
        self
    }

    /// What [`Self::ledger`] has set.
    pub fn has_ledger(&self) -> bool {
        self.has_ledger
    }

    /// The [working directory](Self::working_dir), as an absolute path.
    pub fn absolute_working_dir(&self) -> Result<PathBuf> {
        let dir = self.working_dir.as_deref().unwrap_or(".".as_ref());
        std::path::absolute(dir).map_err(|error| Error::io("find the working directory", error))
    }

    /// The names of the variables and settings that the host has given the CLI on purpose.
    pub(crate) fn named_settings(&self) -> impl Iterator<Item = &str> {
        let passed = self.environment.passed.iter().filter_map(|name| name.to_str());
        passed.chain(self.settings.iter().flat_map(names_in))
    }

    /// tether's own folder, as an absolute path. It may not exist yet.
    pub fn home_dir(&self) -> Result<PathBuf> {
        let home = match &self.home {
            Some(home) => home.clone(),
            None => {
                let folders =
                    etcetera::base_strategy::choose_native_strategy().map_err(|error| {
                        let message = "the user has no home folder; name one for tether";
                        Error::new(ErrorKind::Config, message)
                            .with_source(error)
                            .with_remedy(Remedy::NameHome)
                    })?;
                folders.data_dir().join("tether")
            }
        };
        std::path::absolute(&home)
            .map_err(|error| Error::io(format!("use {home:?} as home"), error))
    }
}

/// The values of variables and settings may be credentials.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("claude", &self.claude)
            .field("home", &self.home)
            .field("working_dir", &self.working_dir)
            .field("pass_env", &self.environment.passed)
            .field("strict_version", &self.strict_version)
            .field("claude_notes", &self.has_notes)
            .finish_non_exhaustive()
    }
}
