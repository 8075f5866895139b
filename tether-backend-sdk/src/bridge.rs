//! The command that runs `bridge.mjs`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};
use tether_claude::{Import, stream, tools};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Result};

const SOURCE: &str = include_str!("bridge.mjs");

/// The CLI's variables pass through Node under this prefix. Neither Node nor the SDK can then act
/// on one, as on `NODE_OPTIONS` or `NODE_DEBUG`, and none has to be written to a file.
const FOR_CLI: &str = "TETHER_CLI_";

/// All that Node itself gets.
const FOR_NODE: [&str; 5] =
    ["HOME", "USERPROFILE", "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

pub(crate) struct Bridge {
    pub(crate) node: PathBuf,
    /// The SDK's entry file.
    pub(crate) sdk: PathBuf,
}

impl Bridge {
    pub(crate) fn command(&self, import: &Import) -> Result<Command> {
        let plan = json!({
            "sdk": text(&self.sdk)?,
            "options": options(import)?,
            "variablePrefix": FOR_CLI,
            // The host's lines hold a prompt or a message, which JSON can make six times as long.
            "maxLineLength": 6 * MAX_LINE_BYTES,
        });
        let mut command = import.command(&self.node, &stream::environment(import))?;
        // It would have the SDK turn on the CLI's debug log.
        command.env_remove("DEBUG_CLAUDE_AGENT_SDK");
        set_variables_aside(&mut command);
        command.arg(import.add_file("bridge.mjs", SOURCE.as_bytes())?);
        command.arg(import.add_file("plan.json", plan.to_string().as_bytes())?);
        Ok(command)
    }
}

/// The SDK's `Options`, but for the prompt and the tools, which follow on stdin.
fn options(import: &Import) -> Result<Value> {
    let switches = ["session-mirror", "no-chrome", "disable-slash-commands"];
    let switches = switches.into_iter().map(|flag| (flag.to_owned(), Value::Null));
    let model = import.model_flags().into_iter().map(|(flag, value)| (flag.into(), value.into()));
    let mut options = json!({
        "pathToClaudeCodeExecutable": text(&import.cli.path)?,
        "resume": text(&import.transcript)?,
        "resumeSessionAt": import.last_entry.to_string(),
        "includePartialMessages": true,
        "maxTurns": 1,
        "tools": Vec::from_iter(import.own_tool()),
        "allowedTools": [format!("mcp__{}", tools::SERVER)],
        "strictMcpConfig": true,
        "settingSources": [],
        "extraArgs": switches.chain(model).collect::<Map<_, _>>(),
    });
    if let Some(settings) = &import.settings {
        let file = import.add_file("settings.json", settings.to_string().as_bytes())?;
        options["settings"] = text(&file)?.into();
    }
    Ok(options)
}

fn set_variables_aside(command: &mut Command) {
    let set = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let variables: Vec<(OsString, OsString)> = set.collect();
    command.env_clear();
    for (name, value) in variables {
        if FOR_NODE.iter().any(|kept| name.eq_ignore_ascii_case(kept)) {
            command.env(&name, &value);
        }
        command.env(OsString::from_iter([FOR_CLI.into(), name]), value);
    }
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("Node cannot open {path:?}, which is not UTF-8; use another path");
        Error::new(ErrorKind::Config, message)
    })
}
