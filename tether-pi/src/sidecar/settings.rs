//! `pi-settings.json`: what the user has set inside Pi. A variable outranks it.

use std::env;
use std::num::NonZeroU64;
use std::time::Duration;

use clap::{Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tether_claude::SettingsFile;
use tether_claude::accounts::{Roster, threshold};
use tether_core::warming::WarmingMode;
use tether_core::{CacheLifetime, Result};
use tether_frontend::accounts::OnOff;
use tether_frontend::bug_report::PiFacts;
use tether_frontend::options::{BackendName, Options, cache_lifetimes, warming_modes};
use tether_frontend::terminal::blocking;

const OVERAGE: &str = "TETHER_ALLOW_OVERAGE";
const THRESHOLD: &str = "TETHER_STOP_AT_UTILIZATION";
const WAIT: &str = "TETHER_WAIT_FOR_RESET";
const WARM: &str = "TETHER_WARM";
const INTERVAL: &str = "TETHER_WARM_INTERVAL";
const CACHE: &str = "TETHER_CACHE_LIFETIME";
const BACKEND: &str = "TETHER_BACKEND";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PiSettings {
    version: u64,
    overage: bool,
    threshold: Option<f64>,
    warm: Option<WarmingMode>,
    interval_seconds: Option<NonZeroU64>,
    cache: CacheLifetime,
    backend: BackendName,
    wait: bool,
    /// The threshold that is stored for all hosts, which holds unless Pi has its own.
    #[serde(skip)]
    shared_threshold: Option<f64>,
    /// What a newer tether has stored.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

// The full path of `Option` keeps clap from taking `None` for an absent argument.
#[derive(Debug, Clone, Copy, Subcommand)]
pub(crate) enum Change {
    /// Go on once calls are billed beyond the plan, with no question
    Overage { setting: OnOff },
    /// Refuse calls once this much of the plan is used
    Threshold {
        /// Such as 90% or 0.9, or off
        #[arg(value_parser = threshold::parse)]
        share: threshold::Threshold,
    },
    /// At a limit, wait for the reset with no question. Sub-agents do so too
    Wait { setting: OnOff },
    /// Keep the prompt cache of a waiting session alive with probes, which use allowance
    Warm {
        #[arg(value_parser = warming_modes())]
        when: std::option::Option<WarmingMode>,
    },
    /// The time between probes
    Interval {
        /// Such as 50m, or default
        #[arg(value_parser = interval)]
        time: std::option::Option<NonZeroU64>,
    },
    /// How long the prompt cache lasts: an hour outlasts your pauses, and 5m is cheaper to write
    Cache {
        #[arg(value_parser = cache_lifetimes())]
        lifetime: CacheLifetime,
    },
    /// How to drive Claude Code
    Backend { name: BackendName },
}

impl SettingsFile for PiSettings {
    const NAME: &str = "pi-settings.json";
    const FORMAT: u64 = 1;

    fn checked(self) -> Result<Self, String> {
        match self.threshold.map(threshold::check) {
            Some(Err(fault)) => Err(format!("for `threshold`, {fault}")),
            _ => Ok(self),
        }
    }
}

impl PiSettings {
    pub(super) async fn stored(options: &Options) -> Result<Self> {
        let config = options.access.config();
        let home = config.home_dir()?;
        let shared_threshold = Roster::new(config).threshold().await?;
        Ok(Self { shared_threshold, ..blocking(move || Self::load(&home)).await? })
    }

    pub(super) async fn change(options: &Options, change: Change) -> Result<()> {
        let home = options.access.config().home_dir()?;
        let apply = move |settings: &mut Self| {
            settings.version = Self::FORMAT;
            match change {
                Change::Overage { setting } => settings.overage = setting == OnOff::On,
                Change::Threshold { share } => settings.threshold = share,
                Change::Wait { setting } => settings.wait = setting == OnOff::On,
                Change::Warm { when } => settings.warm = when,
                Change::Interval { time } => settings.interval_seconds = time,
                Change::Cache { lifetime } => settings.cache = lifetime,
                Change::Backend { name } => settings.backend = name,
            }
            Ok(())
        };
        blocking(move || Self::update(&home, apply)).await
    }

    /// `options`, with these settings wherever no variable is set.
    pub(super) fn onto(&self, options: &Options) -> Options {
        let mut options = options.clone();
        if !is_set(OVERAGE) {
            options.spending.allow_overage = self.overage;
        }
        if !is_set(THRESHOLD) {
            options.spending.stop_at_utilization = Some(self.threshold.or(self.shared_threshold));
        }
        if !is_set(WAIT) {
            options.spending.wait_for_reset = self.wait;
        }
        if !is_set(INTERVAL) {
            options.processes.warm_interval = self.interval();
        }
        if !is_set(WARM) {
            options.processes.warm = self.warm;
        }
        options.processes.warm_interval.take_if(|_| options.processes.warm.is_none());
        if !is_set(CACHE) {
            options.spending.cache_lifetime = Some(self.cache);
        }
        if !is_set(BACKEND) {
            options.access.installation.backend = self.backend;
        }
        options
    }

    fn interval(&self) -> Option<Duration> {
        self.interval_seconds.map(|seconds| Duration::from_secs(seconds.get()))
    }

    /// A line for each setting, as it holds in this window.
    pub(super) fn describe(&self, options: &Options) -> [String; 7] {
        let Options { spending, processes, access, .. } = self.onto(options);
        let is_shared = self.threshold.is_none() && !is_set(THRESHOLD);
        let origin = if is_shared { ", as `/claude-accounts threshold` has stored it" } else { "" };
        let threshold = spending.stop_at_utilization.flatten();
        let threshold = threshold.map(|share| format!("{:.0}%{origin}", share * 100.0));
        let interval = options.processes.warm_interval.or(self.interval());
        let interval =
            interval.map_or("default".into(), |it| humantime::format_duration(it).to_string());
        let backend = access.installation.backend.to_possible_value();
        [
            ("overage", OVERAGE, spending.allow_overage.then(|| "on".to_owned())),
            ("threshold", THRESHOLD, threshold),
            ("warm", WARM, processes.warm.map(|mode| mode.to_string())),
            ("interval", INTERVAL, Some(interval)),
            ("cache", CACHE, spending.cache_lifetime.map(|lifetime| lifetime.to_string())),
            ("backend", BACKEND, backend.map(|it| it.get_name().to_owned())),
            ("wait", WAIT, spending.wait_for_reset.then(|| "on".to_owned())),
        ]
        .map(|(name, variable, value)| {
            let line = format!("{name:10}{}", value.as_deref().unwrap_or("off"));
            if is_set(variable) {
                format!("{line}, since {variable} outranks what is stored")
            } else {
                line
            }
        })
    }
}

/// What a bug report says of Pi. `version` is Pi's, if this runs in it.
pub async fn facts(options: &Options, version: Option<String>) -> PiFacts {
    let on_one_line = |settings: PiSettings| {
        let lines = settings.describe(options);
        lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).join("; ")
    };
    let settings = PiSettings::stored(options).await.map_or("unreadable".into(), on_one_line);
    PiFacts { version, settings }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn interval(text: &str) -> Result<Option<NonZeroU64>, &'static str> {
    let seconds = || NonZeroU64::new(humantime::parse_duration(text).ok()?.as_secs());
    (text != "default")
        .then(|| seconds().ok_or("give a time from 1s, such as 50m, or default"))
        .transpose()
}

#[test]
fn the_first_format_reads_as_people_save_it_and_a_bad_file_is_named() {
    let home = tempfile::tempdir().unwrap();
    let file = PiSettings::path(home.path());
    let read = |text: &str| {
        std::fs::write(&file, text).unwrap();
        PiSettings::load(home.path())
    };
    let fixture = include_str!("../../fixtures/pi-settings-v1.json");
    let settings = read(fixture).unwrap();
    assert_eq!((settings.overage, settings.threshold), (true, Some(0.9)));
    assert_eq!((settings.warm, settings.backend), (Some(WarmingMode::Both), BackendName::Sdk));
    assert_eq!(read(&format!("\u{feff}{}", fixture.replace('\n', "\r\n"))).unwrap(), settings);

    for (text, fault) in [
        (r#"{"version": 2, "overage": "ask"}"#, "newer tether"),
        (r#"{"threshold": 90}"#, "such as 0.9"),
        (r#"{"backend": "fast"}"#, "`print`"),
        (&fixture[..20], "EOF"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(fault) && message.contains(file.to_str().unwrap()), "{message}");
    }
}
