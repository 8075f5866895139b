//! The flags that commands share. Each has a variable, which is how Pi and the packages set it.

mod engine;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, Resettable};
use clap::{Args, Command, ValueEnum};
use serde::{Deserialize, Serialize};
use tether_claude::accounts::threshold;
use tether_core::warming::WarmingMode;
use tether_core::{CacheLifetime, CachePolicy, ThinkingDisplay};

use self::values::{VariableName, thinking_displays, timeout};
pub use self::values::{cache_lifetimes, warming_modes};

/// A way to drive Claude Code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendName {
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
pub struct Installation {
    /// How to drive Claude Code
    #[arg(long, env = "TETHER_BACKEND", value_enum, default_value_t, value_name = "NAME")]
    pub backend: BackendName,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,

    /// The Claude Code program [default: tether's own install, else `claude` on PATH]
    #[arg(long, env = "TETHER_CLAUDE", value_name = "PATH")]
    pub claude: Option<PathBuf>,

    /// The folder whose node_modules holds the Agent SDK [default: tether's own install]
    #[arg(long, env = "TETHER_AGENT_SDK", value_name = "DIR")]
    pub agent_sdk: Option<PathBuf>,

    /// Refuse a Claude Code that is newer than any that tether was tested with
    #[arg(long, env = "TETHER_STRICT_VERSION", value_parser = BoolishValueParser::new())]
    pub strict_version: bool,
}

/// Which Claude Code runs, and on whose login.
#[derive(Debug, Clone, Default, Args)]
pub struct Access {
    /// Which Claude Code runs.
    #[command(flatten)]
    pub installation: Installation,

    /// The login to use [default: the one set with `tether accounts switch`]
    #[arg(long, env = "TETHER_ACCOUNT", value_name = "NAME", help_heading = "Who pays")]
    pub account: Option<String>,

    /// Let Claude Code see this inherited ANTHROPIC_* or CLAUDE* variable; repeatable
    #[arg(long, env = "TETHER_PASS_ENV", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = VariableName, help_heading = "Who pays")]
    pass_env: Vec<String>,
}

/// Everything that shapes a call.
#[derive(Debug, Clone, Default, Args)]
pub struct Options {
    /// Which Claude Code runs, and on whose login.
    #[command(flatten)]
    pub access: Access,
    /// What calls may cost.
    #[command(flatten)]
    pub spending: Spending,
    /// What Claude Code is told.
    #[command(flatten)]
    pub behaviour: Behaviour,
    /// What stays warm.
    #[command(flatten)]
    pub processes: Processes,
}

/// The limits on what calls cost, and the record of it.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Who pays")]
pub struct Spending {
    /// Go on once calls are billed beyond the plan
    #[arg(long, env = "TETHER_ALLOW_OVERAGE", value_parser = BoolishValueParser::new())]
    pub allow_overage: bool,

    /// Refuse calls once this much of the plan is used, such as 90% or 0.9, or off [default: the stored one]
    #[arg(long, env = "TETHER_STOP_AT_UTILIZATION", value_name = "SHARE", value_parser = threshold::parse)]
    pub stop_at_utilization: Option<threshold::Threshold>,

    /// At a usage limit or that share, wait for the reset instead of failing
    #[arg(long, env = "TETHER_WAIT_FOR_RESET", value_parser = BoolishValueParser::new())]
    pub wait_for_reset: bool,

    /// How long the prompt cache lasts, unless the request says [default: 1h on a plan]
    #[arg(long, env = "TETHER_CACHE_LIFETIME", value_name = "TIME", value_parser = cache_lifetimes())]
    pub cache_lifetime: Option<CacheLifetime>,

    /// Whether texts may be cut into blocks for the prompt cache, or nothing is cached [default: auto]
    #[arg(long, env = "TETHER_CACHE_POLICY", value_name = "POLICY", value_parser = values::cache_policies())]
    cache_policy: Option<CachePolicy>,

    /// What `tether usage` calls these requests [default: the batch's file, or the program that is run]
    #[arg(long, env = "TETHER_LABEL", value_name = "NAME")]
    pub label: Option<String>,

    /// Keep no ledger of requests
    #[arg(long, env = "TETHER_NO_LEDGER", value_parser = BoolishValueParser::new())]
    no_ledger: bool,
}

/// Where Claude Code works, and what it adds to a call.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Claude Code")]
pub struct Behaviour {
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
    pub thinking_display: Option<ThinkingDisplay>,
}

/// The processes and the caches that wait between calls.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Warm processes")]
pub struct Processes {
    /// How many may wait between calls, at about 150 MB each [default: 10]
    #[arg(long, env = "TETHER_MAX_PARKED", value_name = "N")]
    max_parked: Option<usize>,

    /// How long an idle one lives, such as 90s, 10m or 0 [default: as long as its prompt cache]
    #[arg(long, env = "TETHER_KEEP_ALIVE", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    keep_alive: Option<Duration>,

    /// How long a call may see no progress [default: 5m]
    #[arg(long, env = "TETHER_IDLE_TIMEOUT", value_name = "TIME", value_parser = timeout)]
    pub idle_timeout: Option<Duration>,

    /// How long one waits for tool results; later ones are imported [default: 30m]
    #[arg(long, env = "TETHER_HANDOFF_WAIT", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    handoff_wait: Option<Duration>,

    /// Keep the prompt cache of waiting conversations alive with probes, which use allowance
    #[arg(long, env = "TETHER_WARM", value_name = "WHEN", value_parser = warming_modes())]
    // The full path keeps clap from taking `None` for an absent flag.
    #[arg(default_value = "off")]
    pub warm: std::option::Option<WarmingMode>,

    /// Probe more often than the cache's lifetime asks for
    #[arg(long, env = "TETHER_WARM_INTERVAL", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    pub warm_interval: Option<Duration>,
}

/// Calls a builder's method if there is a value, so that its default stays the library's.
pub fn set<B, T>(builder: B, value: Option<T>, method: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => method(builder, value),
        None => builder,
    }
}

/// Makes an empty variable count as unset, in every subcommand.
pub fn without_empty_variables(command: Command) -> Command {
    let command = command.mut_args(|arg| match arg.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => arg.env(Resettable::Reset),
        _ => arg.hide_env_values(true),
    });
    command.mut_subcommands(without_empty_variables)
}
