//! What `tether run` sets in a program's environment, and that environment without it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

/// Before a variable's name, this holds the value that it had outside, and is empty for none.
pub const OUTER: &str = "TETHER_OUTER_";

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
