//! How the values of options are read.

use std::time::Duration;

use clap::Command;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tether_core::warming::WarmingMode;
use tether_core::{CacheLifetime, CachePolicy, ThinkingDisplay};

/// Its error does not repeat the text, since `NAME=secret` is the likely mistake.
#[derive(Clone)]
pub(super) struct VariableName;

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

pub(super) fn thinking_displays() -> impl TypedValueParser<Value = ThinkingDisplay> {
    let names = ThinkingDisplay::ALL.iter().map(|display| display.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// Reads `5m`, `1h` or `default`.
pub fn cache_lifetimes() -> impl TypedValueParser<Value = CacheLifetime> {
    let names = CacheLifetime::ALL.iter().map(|lifetime| lifetime.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

pub(super) fn cache_policies() -> impl TypedValueParser<Value = CachePolicy> {
    let names = CachePolicy::ALL.iter().map(|policy| policy.as_str());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// Reads a mode of warming, or `off`.
pub fn warming_modes() -> impl TypedValueParser<Value = Option<WarmingMode>> {
    let names = WarmingMode::ALL.iter().map(|mode| mode.as_str());
    PossibleValuesParser::new(["off"].into_iter().chain(names)).map(|name| name.parse().ok())
}

pub(super) fn timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("every call would time out; give a time such as 90s".into()),
        time => Ok(time),
    }
}
