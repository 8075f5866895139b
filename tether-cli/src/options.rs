//! The options that subcommands share, and the one place where they become a [`Tether`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, Resettable, TypedValueParser};
use clap::{Args, Command, ValueEnum};
use serde::{Deserialize, Serialize};
use tether_backend_print::PrintBackend;
use tether_backend_sdk::SdkBackend;
#[cfg(unix)]
use tether_backend_tui::TuiBackend;
use tether_batch::Batches;
use tether_claude::accounts::{Roster, threshold};
use tether_claude::{Claude, Config};
use tether_core::warming::{Warming, WarmingMode};
use tether_core::{
    Backend, Builder, CacheLifetime, Error, ErrorKind, Json, Request, Result, Tether,
    ThinkingDisplay,
};

/// A way to drive Claude Code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BackendName {
    /// `claude -p`, over pipes
    #[default]
    Print,
    /// The official Agent SDK, in Node
    Sdk,
    /// The interactive UI, in a pseudo-terminal; its requests pass through tether
    #[cfg(unix)]
    Tui,
}

/// Which Claude Code runs and how it is driven. Nothing here touches a login.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct Installation {
    /// How to drive Claude Code
    #[arg(long, env = "TETHER_BACKEND", value_enum, default_value_t, value_name = "NAME")]
    pub(crate) backend: BackendName,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    pub(crate) home: Option<PathBuf>,

    /// The Claude Code program [default: tether's own install, else `claude` on PATH]
    #[arg(long, env = "TETHER_CLAUDE", value_name = "PATH")]
    pub(crate) claude: Option<PathBuf>,

    /// The folder whose node_modules holds the Agent SDK [default: tether's own install]
    #[arg(long, env = "TETHER_AGENT_SDK", value_name = "DIR")]
    pub(crate) agent_sdk: Option<PathBuf>,

    /// Refuse a Claude Code that is newer than any that tether was tested with
    #[arg(long, env = "TETHER_STRICT_VERSION", value_parser = BoolishValueParser::new())]
    pub(crate) strict_version: bool,
}

impl Installation {
    pub(crate) fn config(&self) -> Config {
        let config = Config::new().strict_version(self.strict_version);
        let config = set(config, crate::run::variables::unhooked(), Config::environment);
        let config = set(config, self.home.clone(), Config::home);
        set(config, self.claude.clone(), Config::claude)
    }
}

/// Which Claude Code runs, and on whose login.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Access {
    #[command(flatten)]
    pub(crate) installation: Installation,

    /// The login to use [default: the one set with `tether accounts switch`]
    #[arg(long, env = "TETHER_ACCOUNT", value_name = "NAME", help_heading = "Who pays")]
    pub(crate) account: Option<String>,

    /// Let Claude Code see this inherited ANTHROPIC_* or CLAUDE* variable; repeatable
    #[arg(long, env = "TETHER_PASS_ENV", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = VariableName, help_heading = "Who pays")]
    pass_env: Vec<String>,
}

impl Access {
    pub(crate) fn config(&self) -> Config {
        let names = self.pass_env.iter().filter(|name| !name.is_empty()).cloned();
        self.installation.config().pass_env(names)
    }

    pub(crate) fn roster(&self) -> Roster {
        self.roster_with(self.config())
    }

    fn roster_with(&self, config: Config) -> Roster {
        set(Roster::new(config), self.account.as_deref(), Roster::prefer)
    }
}

/// Everything that shapes a call.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(crate) access: Access,
    #[command(flatten)]
    pub(crate) spending: Spending,
    #[command(flatten)]
    behaviour: Behaviour,
    #[command(flatten)]
    pub(crate) processes: Processes,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Who pays")]
pub(crate) struct Spending {
    /// Go on once calls are billed beyond the plan
    #[arg(long, env = "TETHER_ALLOW_OVERAGE", value_parser = BoolishValueParser::new())]
    pub(crate) allow_overage: bool,

    /// Refuse calls once this much of the plan is used, such as 90% or 0.9 [default: the stored one]
    #[arg(long, env = "TETHER_STOP_AT_UTILIZATION", value_name = "SHARE", value_parser = threshold::parse)]
    pub(crate) stop_at_utilization: Option<f64>,

    /// At a usage limit or that share, wait for the reset instead of failing
    #[arg(long, env = "TETHER_WAIT_FOR_RESET", value_parser = BoolishValueParser::new())]
    pub(crate) wait_for_reset: bool,

    /// How long the prompt cache lasts, unless the request says [default: 1h on a plan]
    #[arg(long, env = "TETHER_CACHE_LIFETIME", value_name = "TIME", value_parser = cache_lifetimes())]
    pub(crate) cache_lifetime: Option<CacheLifetime>,

    /// Keep no ledger of requests
    #[arg(long, env = "TETHER_NO_LEDGER", value_parser = BoolishValueParser::new())]
    no_ledger: bool,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Claude Code")]
struct Behaviour {
    /// The folder to work in [default: the current one]
    #[arg(long, env = "TETHER_WORKING_DIR", value_name = "DIR")]
    working_dir: Option<PathBuf>,

    /// With `--backend tui`, answer yes when Claude Code asks whether that folder is trusted
    #[cfg(unix)]
    #[arg(long, env = "TETHER_TRUST_WORKING_DIR", value_parser = BoolishValueParser::new())]
    trust_working_dir: bool,

    /// A JSON file of Claude Code settings; no other settings are loaded
    #[arg(long, env = "TETHER_CLAUDE_SETTINGS", value_name = "FILE")]
    claude_settings: Option<PathBuf>,

    /// Let Claude Code tell the model of its folder, its name, its tools and the date
    #[arg(long, env = "TETHER_CLAUDE_NOTES", value_parser = BoolishValueParser::new())]
    claude_notes: bool,

    /// How much reasoning a reply shows, unless the request says
    #[arg(long, env = "TETHER_THINKING_DISPLAY", value_name = "HOW")]
    #[arg(value_parser = thinking_displays())]
    thinking_display: Option<ThinkingDisplay>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Warm processes")]
pub(crate) struct Processes {
    /// How many may wait between calls, at about 150 MB each [default: 10]
    #[arg(long, env = "TETHER_MAX_PARKED", value_name = "N")]
    max_parked: Option<usize>,

    /// How long an idle one lives, such as 90s, 10m or 0 [default: as long as its prompt cache]
    #[arg(long, env = "TETHER_KEEP_ALIVE", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    keep_alive: Option<Duration>,

    /// How long a call may see no progress [default: 5m]
    #[arg(long, env = "TETHER_IDLE_TIMEOUT", value_name = "TIME", value_parser = timeout)]
    pub(crate) idle_timeout: Option<Duration>,

    /// How long one waits for tool results; later ones are imported [default: 30m]
    #[arg(long, env = "TETHER_HANDOFF_WAIT", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    handoff_wait: Option<Duration>,

    /// Keep the prompt cache of waiting conversations alive with probes, which use allowance
    #[arg(long, env = "TETHER_WARM", value_name = "WHEN", value_parser = warming_modes())]
    // The full path keeps clap from taking `None` for an absent flag.
    #[arg(default_value = "off")]
    pub(crate) warm: std::option::Option<WarmingMode>,

    /// Probe more often than the cache's lifetime asks for
    #[arg(long, env = "TETHER_WARM_INTERVAL", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    pub(crate) warm_interval: Option<Duration>,
}

impl Processes {
    pub(crate) fn warming(&self) -> Result<Option<Warming>> {
        if self.warm.is_none() && self.warm_interval.is_some() {
            return Err(Error::new(
                ErrorKind::Config,
                "--warm-interval (TETHER_WARM_INTERVAL) has no effect without --warm (TETHER_WARM)",
            ));
        }
        Ok(self.warm.map(|mode| set(Warming::new(mode), self.warm_interval, Warming::interval)))
    }
}

impl Options {
    /// The defaults, on this installation.
    pub(crate) fn on(installation: Installation) -> Self {
        Self { access: Access { installation, ..Access::default() }, ..Self::default() }
    }

    /// The real path of the folder to work in.
    pub(crate) fn working_dir(&self) -> Result<PathBuf> {
        let given = self.behaviour.working_dir.as_deref().unwrap_or(Path::new("."));
        given.canonicalize().ok().filter(|real| real.is_dir()).ok_or_else(|| {
            let message = format!(
                "{} is not a folder; check --working-dir (TETHER_WORKING_DIR)",
                given.display()
            );
            Error::new(ErrorKind::Config, message)
        })
    }

    /// How Claude Code is found and launched.
    pub(crate) fn config(&self) -> Result<Config> {
        let config = self.access.config().working_dir(self.working_dir()?);
        let config = config.claude_notes(self.behaviour.claude_notes);
        let settings = self.behaviour.claude_settings.as_deref().map(read_settings).transpose()?;
        Ok(set(config, settings, Config::settings))
    }

    /// The stored batches. New ones run on the account that is named, if one is.
    pub(crate) fn batches(&self) -> Result<Batches> {
        let batches =
            Batches::new(self.access.config().home_dir()?.join(tether_batch::FOLDER_NAME));
        Ok(set(batches, self.access.account.as_deref(), Batches::account))
    }

    /// The tether that these options describe. The files of killed hosts and old batches are removed first.
    pub(crate) async fn tether(&self) -> Result<Tether> {
        let config = self.config()?;
        let (claude, batches) = (Claude::new(config.clone()), self.batches()?);
        if let Err(error) = tokio::try_join!(claude.sweep(), batches.sweep()) {
            tracing::warn!("{error}");
        }
        self.tether_with(config)
    }

    pub(crate) fn backend(&self, config: Config) -> Arc<dyn Backend> {
        match self.access.installation.backend {
            BackendName::Print => Arc::new(PrintBackend::with_config(config)),
            BackendName::Sdk => {
                let dir = self.access.installation.agent_sdk.clone();
                Arc::new(set(SdkBackend::with_config(config), dir, SdkBackend::agent_sdk))
            }
            #[cfg(unix)]
            BackendName::Tui => Arc::new(
                TuiBackend::with_config(config).trust_working_dir(self.behaviour.trust_working_dir),
            ),
        }
    }

    /// Builds the backend and the tether. All that they store goes under `config`'s home.
    pub(crate) fn tether_with(&self, config: Config) -> Result<Tether> {
        let roster = self.access.roster_with(config.clone());
        let Self { spending, processes, .. } = self;
        let config = config.ledger(!spending.no_ledger);
        let builder = tether::builder_on(self.backend(config.clone()), config).accounts(roster);
        let builder = builder.allow_overage(spending.allow_overage);
        let builder = set(builder, spending.stop_at_utilization, Builder::stop_at_utilization);
        let builder = set(builder, spending.cache_lifetime, Builder::cache_lifetime);
        let builder = builder.warming(processes.warming()?);
        let builder = set(builder, processes.max_parked, Builder::max_parked);
        let builder = set(builder, processes.keep_alive, Builder::keep_alive);
        let builder = set(builder, processes.idle_timeout, Builder::idle_timeout);
        Ok(set(builder, processes.handoff_wait, Builder::handoff_wait).build())
    }

    pub(crate) fn thinking_display(&self) -> Option<ThinkingDisplay> {
        self.behaviour.thinking_display
    }

    /// Fills in what a request leaves open. `account` is the one that its host has named.
    pub(crate) fn complete(&self, request: Request, account: Option<&str>) -> Request {
        let display = request.setup().thinking_display.or(self.behaviour.thinking_display);
        let request = set(request, display, Request::thinking_display);
        let request = if self.spending.wait_for_reset { request.wait_for_reset() } else { request };
        set(request, account, Request::account)
    }
}

/// Calls a builder's method if there is a value, so that its default stays the library's.
pub(crate) fn set<B, T>(builder: B, value: Option<T>, method: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => method(builder, value),
        None => builder,
    }
}

/// Makes an empty variable count as unset, in every subcommand.
pub(crate) fn without_empty_variables(command: Command) -> Command {
    let command = command.mut_args(|arg| match arg.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => arg.env(Resettable::Reset),
        _ => arg.hide_env_values(true),
    });
    command.mut_subcommands(without_empty_variables)
}

fn read_settings(path: &Path) -> Result<Json> {
    let broken = |fault: &dyn std::fmt::Display| {
        let path = path.display();
        let message = format!("cannot use {path} as Claude Code settings: {fault}");
        Error::new(ErrorKind::Config, message + "; give a JSON object, saved as UTF-8")
    };
    let text = std::fs::read_to_string(path).map_err(|error| broken(&error))?;
    let settings = text.trim_start_matches('\u{feff}').parse::<Json>();
    let settings = settings.map_err(|error| broken(&error))?;
    if settings.is_object() { Ok(settings) } else { Err(broken(&"it holds another kind of value")) }
}

/// Its error does not repeat the text, since `NAME=secret` is the likely mistake.
#[derive(Clone)]
struct VariableName;

impl TypedValueParser for VariableName {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<String, clap::Error> {
        let is_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        text.to_str().map(str::trim).filter(is_name).map(str::to_owned).ok_or_else(|| {
            let message = "--pass-env (TETHER_PASS_ENV) takes the names of variables, with commas and no values";
            command.clone().error(clap::error::ErrorKind::InvalidValue, message)
        })
    }
}

fn thinking_displays() -> impl TypedValueParser<Value = ThinkingDisplay> {
    let names = ThinkingDisplay::ALL.iter().map(|display| display.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

pub(crate) fn cache_lifetimes() -> impl TypedValueParser<Value = CacheLifetime> {
    let names = CacheLifetime::ALL.iter().map(|lifetime| lifetime.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

pub(crate) fn warming_modes() -> impl TypedValueParser<Value = Option<WarmingMode>> {
    let names = WarmingMode::ALL.iter().map(|mode| mode.as_str());
    PossibleValuesParser::new(["off"].into_iter().chain(names)).map(|name| name.parse().ok())
}

fn timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("every call would time out; give a time such as 90s".into()),
        time => Ok(time),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_open_as_people_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            read_settings(file.path())
        };
        let settings = read("\u{feff}{\r\n  \"b\": 1,\r\n  \"a\": 2\r\n}\r\n\r\n").unwrap();
        assert_eq!(settings.to_string(), r#"{"b":1,"a":2}"#);

        for (text, fault) in [("{\n\"a\": 1,\n}", "line 3"), ("[]", "another kind"), ("", "EOF")] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
            assert!(message.contains(file.path().to_str().unwrap()), "{message}");
        }
    }
}
