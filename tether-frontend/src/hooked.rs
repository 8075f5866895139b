//! What `tether run` sets in a program's environment, and that environment without it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

use tether_core::{Error, ErrorKind, Result};

/// Before a variable's name, this holds the value that it had outside, and is empty for none.
pub const OUTER: &str = "TETHER_OUTER_";

/// Lists those names of `--pass-env` that had a value when the run began. The values may be credentials,
/// so they are not stored, and only the environment can carry them.
pub const CARRIED: &str = "TETHER_CARRIED";

/// No name under `.invalid` resolves, and with TLS not even a proxy sees what is sent there.
pub const NOWHERE: &str = "https://tether.invalid";
/// What a hooked program has in place of a key.
pub const PLACEHOLDER: &str = "tether-placeholder";

/// The variable for the address of the API.
pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// The variable for its key.
pub const KEY: &str = "ANTHROPIC_API_KEY";

/// Within a hooked program, the environment as it was outside. Claude Code would load the hook too.
pub fn unhooked() -> Option<BTreeMap<OsString, OsString>> {
    env::var_os(format!("{OUTER}NODE_OPTIONS"))
        .or_else(|| env::var_os(KEY).filter(|it| it == PLACEHOLDER))?;
    let mut variables: BTreeMap<_, _> =
        env::vars_os().filter(|(_, it)| it != PLACEHOLDER && it != NOWHERE).collect();
    for name in [BASE_URL, "NODE_OPTIONS", "BUN_OPTIONS", "PYTHONPATH", "NO_PROXY", "no_proxy"] {
        match variables.remove(OsStr::new(&format!("{OUTER}{name}"))) {
            Some(value) if value.is_empty() => variables.remove(OsStr::new(name)),
            Some(value) => variables.insert(name.into(), value),
            None => None,
        };
    }
    Some(variables)
}

/// Those of the `passed` names that have a value, or have had one in a run that this process is under.
pub fn carried<'a>(passed: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
    let names = passed.into_iter().map(String::as_str);
    names.filter(|name| has_value(name) || was_carried(name)).collect()
}

/// Fails if one of the `passed` variables was lost on the way. Without it, another party could pay or
/// get the conversation.
pub(crate) fn check_carried(passed: &[String]) -> Result<()> {
    let Some(name) = passed.iter().find(|name| was_carried(name) && !has_value(name)) else {
        return Ok(());
    };
    let carrier = if name == BASE_URL { format!("{OUTER}{name}") } else { name.clone() };
    let message = format!(
        "--pass-env names {name}, but a launcher has filtered it out of the environment; have that keep {carrier}"
    );
    Err(Error::new(ErrorKind::Config, message))
}

fn was_carried(name: &str) -> bool {
    env::var(CARRIED).is_ok_and(|names| names.split_terminator(',').any(|it| it == name))
}

fn has_value(name: &str) -> bool {
    let value = unhooked().map_or_else(|| env::var_os(name), |mut it| it.remove(OsStr::new(name)));
    value.is_some_and(|it| !it.is_empty())
}
