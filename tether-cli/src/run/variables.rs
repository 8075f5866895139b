//! The environment of a hooked program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};
use serde_json::Value;
use tether_core::{Error, ErrorKind, Result};
use tether_frontend::hooked::{BASE_URL, CARRIED, KEY, NOWHERE, OUTER, PLACEHOLDER, carried};
use tether_frontend::options::Options;

use super::hooks;

/// The new value of each variable. One with none is removed.
pub(super) type Changes = BTreeMap<String, Option<OsString>>;

/// Lists the folder of each `tether run` that a program runs under, from the innermost.
pub(super) const RUNS: &str = "TETHER_RUNS";
const LABEL: &str = "TETHER_LABEL";
const HOME: &str = "TETHER_HOME";
const PROFILE: &str = "CLAUDE_CONFIG_DIR";
const API_HOSTS: &str = "api.anthropic.com,tether.invalid";
/// Where Anthropic serves Chat Completions.
const OPENAI_ADDRESS: &str = "https://api.anthropic.com/v1/";
const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// LiteLLM and LangChain have names of their own for the address.
const ADDRESSES: [&str; 3] = [BASE_URL, "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"];

/// What passes the options in `matches` on to a program's tether, and keeps its clients from any key.
/// `label` names its calls unless the user has.
pub(super) fn settings(
    matches: &ArgMatches,
    home: &Path,
    label: Option<String>,
) -> Result<Changes> {
    let mut changes = options(matches)?;
    if let Some(label) = label {
        changes.entry(LABEL.into()).or_insert(Some(label.into()));
    }
    let mut set = |name: &str, value: Option<OsString>| _ = changes.insert(name.into(), value);
    let program = env::current_exe().map_err(|error| Error::io("find tether", error))?;
    set("TETHER_PROGRAM", Some(program.into()));
    // These decide who pays, and a launcher may drop or change what they are found by.
    set(HOME, Some(home.into()));
    env::var_os(PROFILE).into_iter().for_each(|profile| set(PROFILE, Some(profile)));
    set(CARRIED, Some(carried(passed(matches)).join(",").into()));

    let is_passed = |name: &str| passed(matches).any(|it| it == name);
    if let Some(name) = [KEY, TOKEN].into_iter().find(|name| is_passed(name)) {
        let message = format!(
            "{name} cannot be passed on here, since the program could bill it; run the program without tether"
        );
        return Err(Error::new(ErrorKind::Config, message));
    }
    set(KEY, Some(PLACEHOLDER.into()));
    set(TOKEN, None);
    ADDRESSES.into_iter().for_each(|name| set(name, Some(NOWHERE.into())));
    if matches.get_flag("openai") {
        set("OPENAI_API_KEY", Some(PLACEHOLDER.into()));
        ["OPENAI_BASE_URL", "OPENAI_API_BASE"]
            .into_iter()
            .for_each(|it| set(it, Some(OPENAI_ADDRESS.into())));
    }
    // Past a proxy, a client that escapes the hook would also escape the refusal of its lookup.
    let proxies = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
    if proxies.iter().any(|name| env::var_os(name).is_some()) {
        let lists = ["NO_PROXY", "no_proxy"].map(|name| (name, outer(name)));
        for (name, own) in &lists {
            let any =
                [own].into_iter().chain(lists.iter().map(|(_, it)| it)).find(|it| !it.is_empty());
            let all = any.into_iter().map(|it| &**it).chain([OsStr::new(API_HOSTS)]);
            if any.is_none_or(|it| it != "*") {
                set(name, Some(Vec::from_iter(all).join(OsStr::new(","))));
                set(&format!("{OUTER}{name}"), Some(own.clone()));
            }
        }
    }
    Ok(changes)
}

/// The names that `--pass-env` gives.
pub(super) fn passed(matches: &ArgMatches) -> impl Iterator<Item = &String> {
    matches.get_many("pass_env").into_iter().flatten()
}

/// The address that Claude Code is to get in place of the program's. It can hold a password, so it is not stored.
pub(super) fn passed_address(matches: &ArgMatches) -> Changes {
    let is_passed = passed(matches).any(|it| it == BASE_URL);
    is_passed.then(|| (format!("{OUTER}{BASE_URL}"), Some(outer(BASE_URL)))).into_iter().collect()
}

/// What has a program load the hooks in the folder `hooks`.
pub(super) fn loading(hooks: &Path) -> Result<Changes> {
    let mut changes = Changes::new();
    let mut set = |name: &str, value: Option<OsString>| _ = changes.insert(name.into(), value);
    let preload = hooks.join(hooks::PRELOAD).display().to_string();
    let escaped = preload.replace('\\', "\\\\").replace('"', "\\\"");
    for (name, flag) in [
        ("NODE_OPTIONS", format!("--require \"{escaped}\"")),
        // With a value of its own behind it, the flag would hide a subcommand from Bun.
        ("BUN_OPTIONS", format!("\"--preload={escaped}\"")),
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
    let runs =
        env::join_paths([hooks.to_owned()].into_iter().chain(runs().filter(|it| it != hooks)));
    set(RUNS, runs.ok());
    Ok(changes)
}

/// Tells the launchers that filter the environment of their tasks to keep the variables with these `names`.
pub(super) fn keeping<'a>(names: impl Iterator<Item = &'a String>) -> Changes {
    let names = Vec::from_iter(names.map(String::as_str)).join(",");
    // The Python hook does this too, but a tox that starts with `-E`, as pipx's does, may not load it.
    // The section has another name in tox.ini, tox.toml and pyproject.toml.
    let kept = ["testenv", "env_run_base", "tool.tox.env_run_base"]
        .map(|section| format!("{section}.pass_env+={names}").into());
    let own = env::var_os("TOX_OVERRIDE").filter(|it| !it.is_empty());
    let tox = Vec::from_iter(own.into_iter().chain(kept)).join(OsStr::new(";"));
    // turbo has no variable for a list of names.
    Changes::from([
        ("TOX_OVERRIDE".into(), Some(tox)),
        ("TURBO_ENV_MODE".into(), Some("loose".into())),
    ])
}

/// The folders of the runs that this process is under.
pub(super) fn runs() -> impl Iterator<Item = PathBuf> {
    env::var_os(RUNS).into_iter().flat_map(|list| Vec::from_iter(env::split_paths(&list)))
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

/// `null` stands for a variable that is removed.
pub(super) fn as_json(changes: &Changes) -> Result<String> {
    let text = |text: &OsString| {
        let not_text = || Error::new(ErrorKind::Config, format!("{} is not UTF-8", text.display()));
        text.to_str().map(Value::from).ok_or_else(not_text)
    };
    let entry = |(name, value): (&String, &Option<OsString>)| {
        Ok((name.clone(), value.as_ref().map(text).transpose()?.into()))
    };
    Ok(Value::Object(changes.iter().map(entry).collect::<Result<_>>()?).to_string())
}
