//! The command line, the environment and the settings of the UI. All of this blocks.

use std::process::Command;

use serde_json::{Value, json};
use tether_claude::import::Import;
use tether_claude::request::tools::SERVER;
use tether_core::backend::Purpose;
use tether_core::{Error, ErrorKind, Result};

use crate::endpoint::{Address, SECRET_HEADER};
use crate::hold::{self, Hold};

pub(crate) const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const NO_ATTACHMENTS: &str = "CLAUDE_CODE_DISABLE_ATTACHMENTS";
/// Core ends a wait long before this; the CLI never should.
const A_DAY_IN_MS: &str = "86400000";

/// Linux starts no program, and so no hook, with a variable of 128 KiB.
const MAX_BODY_BYTES: usize = 127 << 10;

const ENVIRONMENT: [(&str, &str); 11] = [
    ("TERM", "xterm-256color"),
    // Notes are read from the transcript.
    ("CLAUDE_CODE_EAGER_FLUSH", "1"),
    // No request for a title or a suggestion, and no `@file` in the host's text is read.
    ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
    ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "0"),
    (NO_ATTACHMENTS, "1"),
    ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
    // It waits for the relay and for the host's tools.
    ("API_TIMEOUT_MS", A_DAY_IN_MS),
    ("MCP_TOOL_TIMEOUT", A_DAY_IN_MS),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    // The input box has to be on the screen as it is known.
    ("CLAUDE_CODE_NO_FLICKER", "0"),
    ("CLAUDE_AX_SCREEN_READER", "0"),
];

/// With any of these the CLI would send its requests past the relay.
const DETOURS: [&str; 6] = [
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
];

/// The UI's command before it is pointed at the relay.
pub(crate) struct Draft<'a> {
    import: &'a Import,
    command: Command,
    settings: Value,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(import: &'a Import) -> Result<Self> {
        let mut command = import.command(&import.cli.path, &ENVIRONMENT)?;
        if import.fit.adds_tools() {
            // Such a UI is given no words; see `can_take`.
            command.env_remove(NO_ATTACHMENTS);
        }
        // Whether a history fits is for the service to say; the CLI only estimates.
        command.env("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", "1000000000");
        let mut settings = json!(import.settings_for(&command)?);
        if let Some(settings) = settings.as_object_mut()
            && import.launch.purpose == Purpose::Probe
        {
            // Our own hooks are needed, so whatever would run the user's has to go instead.
            for key in ["disableAllHooks", "enabledPlugins", "hooks", "statusLine"] {
                settings.remove(key);
            }
        }
        let draft = Self { import, command, settings };
        match DETOURS.iter().find(|name| draft.variable(name).is_some()) {
            Some(name) => Err(Error::new(
                ErrorKind::Config,
                format!("the TUI backend cannot run with {name}; use the print backend"),
            )),
            None => Ok(draft),
        }
    }

    /// The value that the CLI would see if there were no relay. An empty one is unset.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let inherited = || self.command.get_envs().find(|(set, _)| *set == name)?.1?.to_str();
        let value = self.settings["env"][name].as_str().or_else(inherited);
        value.filter(|value| !value.is_empty()).map(str::to_owned)
    }

    /// Where the CLI would send its requests if there were no relay.
    pub(crate) fn base_url(&self) -> String {
        self.variable(BASE_URL).unwrap_or_else(|| "https://api.anthropic.com".to_owned())
    }

    /// The command, and what holds the UI back. Neither the host's
    /// text nor the secret is in the arguments.
    pub(crate) fn finish(
        mut self,
        address: &Address,
        unwanted_token: Option<&str>,
    ) -> Result<(Command, Hold)> {
        let exempt = self.variable("no_proxy").or_else(|| self.variable("NO_PROXY"));
        let exempt = match exempt {
            Some(all) if all == "*" => all,
            Some(hosts) => hosts + ",127.0.0.1",
            None => "127.0.0.1".to_owned(),
        };
        // Settings outrank the environment, but are only applied once the folder is trusted.
        let routing = [(BASE_URL, &address.relay()), ("NO_PROXY", &exempt), ("no_proxy", &exempt)];
        for (name, value) in routing {
            self.command.env(name, value);
            *field(field(&mut self.settings, "env")?, name)? = json!(value);
        }
        // A script that starts the UI could set these, and the relay would never know.
        for name in DETOURS.into_iter().chain(unwanted_token) {
            *field(field(&mut self.settings, "env")?, name)? = json!("");
        }
        *field(field(&mut self.settings, "env")?, Import::BODY_VARIABLE)? =
            body(self.import)?.into();
        let headers = json!({ SECRET_HEADER: address.secret() });
        let at = |url: String| json!({ "type": "http", "url": url, "headers": headers });
        self.add_hook("SessionStart", json!({ "type": "command", "command": hold::HOOK }))?;
        self.add_hook("StopFailure", at(address.hook()))?;
        for (key, value) in quiet_settings() {
            *field(&mut self.settings, key)? = value;
        }

        let Self { import, mut command, settings } = self;
        let servers = json!({ "mcpServers": { SERVER: at(address.mcp()) } });
        let hold = Hold::place(import, &mut command, address)?;
        command
            .args([
                "--tools",
                import.fit.own_tool().unwrap_or_default(),
                "--strict-mcp-config",
                "--no-chrome",
                "--setting-sources",
                "",
            ])
            .args(["--allowedTools", &format!("mcp__{SERVER}"), "--permission-mode", "dontAsk"])
            .args(["--system-prompt-snapshot", "off", "--resume"])
            .arg(&import.files.transcript);
        for (flag, name, content) in [
            ("--system-prompt-file", "prompt.txt", &*import.fit.setup.system),
            ("--mcp-config", "mcp.json", &servers.to_string()),
            ("--settings", "settings.json", &settings.to_string()),
        ] {
            command.arg(flag).arg(import.files.add(name, content.as_bytes())?);
        }
        for (flag, value) in import.fit.model_flags() {
            command.arg(format!("--{flag}")).arg(value);
        }
        if !import.launch.history.unanswered().is_empty() {
            command.arg("--reply-on-resume");
        }
        Ok((command, hold))
    }

    fn add_hook(&mut self, event: &str, hook: Value) -> Result<()> {
        let ours = json!({ "hooks": [hook] });
        match field(field(&mut self.settings, "hooks")?, event)? {
            Value::Array(theirs) => theirs.push(ours),
            unset @ Value::Null => *unset = json!([ours]),
            _ => return Err(misshapen(event)),
        }
        Ok(())
    }
}

/// The UI can be told the call's options only in its settings file, and hands them on to its hooks.
fn body(import: &Import) -> Result<String> {
    let servers = import.fit.setup.options["mcp_servers"].as_array().unwrap_or_default();
    let body = import.fit.body();
    let fault = if servers.iter().any(|server| server.get("authorization_token").is_some()) {
        "would have to write the token of an MCP server to a file".into()
    } else if body.len() > MAX_BODY_BYTES {
        format!("takes {} KiB of options and of tools with special fields", MAX_BODY_BYTES >> 10)
    } else {
        return Ok(body);
    };
    Err(Error::invalid(format!("the TUI backend {fault}; use the print backend")))
}

/// What keeps the UI from acting by itself, taking input from elsewhere or changing the desktop.
fn quiet_settings() -> [(&'static str, Value); 11] {
    [
        ("autoContinueAtUsageLimit", json!(false)),
        ("awaySummaryEnabled", json!(false)),
        ("crossSessionInbound", json!("refuse")),
        ("disableAgentView", json!(true)),
        ("disableDeepLinkRegistration", json!("disable")),
        ("disableRemoteControl", json!(true)),
        ("editorMode", json!("normal")),
        ("feedbackSurveyRate", json!(0)),
        ("prefersReducedMotion", json!(true)),
        ("spinnerTipsEnabled", json!(false)),
        ("switchModelsOnFlag", json!(false)),
    ]
}

fn field<'a>(object: &'a mut Value, key: &str) -> Result<&'a mut Value> {
    if object.is_object() || object.is_null() { Ok(&mut object[key]) } else { Err(misshapen(key)) }
}

fn misshapen(key: &str) -> Error {
    let message = format!(
        "the Claude settings have no place for `{key}`; `env` and `hooks` must be objects, and \
         each event of `hooks` a list"
    );
    Error::new(ErrorKind::Config, message)
}
