//! The environment of a hooked program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};
use tether_core::{Error, ErrorKind, Result};
use tether_frontend::hooked::{BASE_URL, KEY, NOWHERE, OUTER, PLACEHOLDER};
use tether_frontend::options::Options;

use super::hooks;

/// The new value of each variable. One with none is removed.
pub(super) type Changes = BTreeMap<String, Option<OsString>>;

/// Names a file that grows when a call comes through.
pub(super) const WITNESS: &str = "TETHER_RUN_WITNESS";
const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// LiteLLM and LangChain have names of their own for the address.
const ADDRESSES: [&str; 3] = [BASE_URL, "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"];

/// What a program needs to load the `hooks`, and to pass the options in `matches` on to its tether.
pub(super) fn changes(matches: &ArgMatches, hooks: &Path) -> Result<Changes> {
    let mut changes = options(matches)?;
    let mut set = |name: &str, value: Option<OsString>| _ = changes.insert(name.into(), value);
    let program = env::current_exe().map_err(|error| Error::io("find tether", error))?;
    set("TETHER_PROGRAM", Some(program.into()));

    let passed: Vec<&String> = matches.get_many("pass_env").into_iter().flatten().collect();
    let is_passed = |name: &str| passed.iter().any(|it| *it == name);
    if let Some(name) = [KEY, TOKEN].into_iter().find(|name| is_passed(name)) {
        let message = format!(
            "{name} cannot be passed on here, since the program could bill it; run the program without tether"
        );
        return Err(Error::new(ErrorKind::Config, message));
    }
    set(KEY, Some(PLACEHOLDER.into()));
    set(TOKEN, None);
    ADDRESSES.into_iter().for_each(|name| set(name, Some(NOWHERE.into())));
    if is_passed(BASE_URL) {
        set(&format!("{OUTER}{BASE_URL}"), Some(outer(BASE_URL)));
    }

    let preload = hooks.join(hooks::PRELOAD).display().to_string();
    // Bun takes no quotes there.
    let escaped =
        preload.replace('\\', "\\\\").replace(' ', "\\ ").replace('"', "\\\"").replace('\'', "\\'");
    let quoted = format!("\"{}\"", preload.replace('\\', "\\\\").replace('"', "\\\""));
    for (name, flag) in [
        ("NODE_OPTIONS", format!("--require {quoted}")),
        ("BUN_OPTIONS", format!("--preload {escaped}")),
    ] {
        let own = outer(name);
        // Ours is first, so that the program's own preloads find the hook in place.
        set(
            name,
            Some([OsStr::new(&flag), &own].join(OsStr::new(if own.is_empty() { "" } else { " " }))),
        );
        set(&format!("{OUTER}{name}"), Some(own));
    }

    let own = outer("PYTHONPATH");
    // An empty entry would stand for the working directory.
    let folders = [hooks.join(hooks::PYTHON)]
        .into_iter()
        .chain(env::split_paths(&own).filter(|_| !own.is_empty()));
    let joined = env::join_paths(folders).map_err(|error| {
        let message =
            format!("Python cannot load from {} ({error}); name another home", hooks.display());
        Error::new(ErrorKind::Config, message)
    })?;
    set("PYTHONPATH", Some(joined));
    set(&format!("{OUTER}PYTHONPATH"), Some(own));
    Ok(changes)
}

/// Each option that is given, as its variable.
fn options(matches: &ArgMatches) -> Result<Changes> {
    let mut changes = Changes::new();
    for option in Options::augment_args(Command::new("")).get_arguments() {
        let id = option.get_id().as_str();
        let is_given = matches!(
            matches.value_source(id),
            Some(ValueSource::CommandLine | ValueSource::EnvVariable)
        );
        let Some(name) = option.get_env().filter(|_| is_given) else { continue };
        let value = match matches.try_get_one::<PathBuf>(id) {
            // The program may change its folder. A bare name of a CLI is for `PATH` to resolve.
            Ok(Some(path)) if id != "claude" || path.components().count() > 1 => {
                path::absolute(path)
                    .map_err(|error| Error::io(format_args!("use {}", path.display()), error))?
                    .into()
            }
            _ => Vec::from_iter(matches.get_raw(id).into_iter().flatten()).join(OsStr::new(",")),
        };
        changes.insert(name.display().to_string(), Some(value));
    }
    Ok(changes)
}

/// The value that a variable had before any hook was set.
fn outer(name: &str) -> OsString {
    env::var_os(format!("{OUTER}{name}")).or_else(|| env::var_os(name)).unwrap_or_default()
}

/// Tells `tether run` that a call has come through, if this process runs under it. This blocks.
pub(crate) fn bear_witness() {
    let file =
        env::var_os(WITNESS).and_then(|path| std::fs::File::options().append(true).open(path).ok());
    file.and_then(|mut file| file.write_all(b".").ok());
}
