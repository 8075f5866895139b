//! One CLI, whose lines pass through the SDK.
//!
//! The SDK says which command it would run, and tether runs it. The CLI is thus supervised as on the
//! print backend, and its variables never reach Node.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tether_claude::import::Import;
use tether_claude::process::lines::Line;
use tether_claude::request::tools;
use tether_claude::stream::{self, Link, Pipes, Transport};
use tether_core::backend::async_trait;
use tether_core::{Error, ErrorKind, Result};

use crate::bridge::{Bridge, Inbox, Kind, failure};

/// The SDK keeps the first two from a CLI. The third would turn on the CLI's debug log.
const REMOVED: [&str; 3] = ["NODE_OPTIONS", "DEBUG", "DEBUG_CLAUDE_AGENT_SDK"];

pub(crate) struct ThroughSdk {
    bridge: Arc<Bridge>,
    /// Those of the last command, as JSON.
    options: String,
}

/// The command that the SDK would run, if it had no variables to pass on.
#[derive(Deserialize)]
struct Planned {
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
}

impl ThroughSdk {
    pub(crate) fn new(bridge: Arc<Bridge>) -> Self {
        Self { bridge, options: String::new() }
    }
}

#[async_trait(?Send)]
impl Transport for ThroughSdk {
    async fn command(&mut self, import: &Import) -> Result<Command> {
        self.options = options(import)?.to_string();
        let mut session = BridgeLink::join(&self.bridge, None);
        session.send(Kind::Plan, self.options.as_bytes())?;
        let (_, answer) = session.next().await?;
        let Planned { command, args, env } =
            serde_json::from_slice(&answer).map_err(|error| failure(&error.to_string()))?;
        let mut command = import.command(command, &stream::ENVIRONMENT)?;
        command.args(args).envs(env);
        REMOVED.into_iter().for_each(|name| _ = command.env_remove(name));
        Ok(command)
    }

    fn connect(&mut self, pipes: Pipes) -> Result<Box<dyn Link>> {
        let session = BridgeLink::join(&self.bridge, Some(&pipes));
        session.send(Kind::Open, self.options.as_bytes())?;
        Ok(Box::new(Tunnel { session, pipes, has_ended: false, is_prompted: false, holds: 0 }))
    }
}

struct BridgeLink {
    bridge: Arc<Bridge>,
    number: u64,
    inbox: Inbox,
}

impl BridgeLink {
    fn join(bridge: &Arc<Bridge>, cli: Option<&Pipes>) -> Self {
        let (number, inbox) = bridge.join(cli.map(Pipes::input));
        Self { bridge: bridge.clone(), number, inbox }
    }

    fn send(&self, kind: Kind, payload: &[u8]) -> Result<()> {
        self.bridge.send(self.number, kind, payload)
    }

    async fn next(&mut self) -> Result<(Kind, Vec<u8>)> {
        match self.inbox.recv().await.ok_or_else(|| self.bridge.failure())? {
            (Kind::End, error) if !error.is_empty() => {
                Err(failure(&String::from_utf8_lossy(&error)))
            }
            line => Ok(line),
        }
    }
}

impl Drop for BridgeLink {
    fn drop(&mut self) {
        self.bridge.leave(self.number);
    }
}

struct Tunnel {
    session: BridgeLink,
    pipes: Pipes,
    has_ended: bool,
    /// Whether a prompt has gone in whose request the CLI has yet to announce.
    is_prompted: bool,
    /// How many announcements the CLI is stopped for.
    holds: usize,
}

impl Tunnel {
    /// The protocol kills a CLI that announces a request of its own too soon for the brake, and has only
    /// milliseconds for that. So that the way through Node costs none of them, the CLI is stopped until
    /// the announcement has come out at the other end.
    fn pass_on(&mut self, line: &[u8]) -> Result<()> {
        let is_held = stream::announces_request(line) && !std::mem::take(&mut self.is_prompted);
        if is_held {
            self.pipes.hold(true);
            self.holds += 1;
        }
        self.session.send(Kind::Cli, line)?;
        if is_held { self.session.send(Kind::Sync, b"") } else { Ok(()) }
    }
}

#[async_trait(?Send)]
impl Link for Tunnel {
    fn send(&mut self, line: Vec<u8>, starts_turn: bool) -> Result<()> {
        self.is_prompted |= starts_turn;
        self.session.send(Kind::Host, &line)
    }

    async fn next(&mut self) -> Result<Option<Line>> {
        loop {
            tokio::select! {
                biased;
                line = self.pipes.next(), if !self.has_ended => match line? {
                    Some(Line::Whole(line)) => self.pass_on(&line)?,
                    Some(Line::TooLong) => return Ok(Some(Line::TooLong)),
                    None => {
                        self.has_ended = true;
                        self.session.send(Kind::End, b"")?;
                    }
                },
                line = self.session.next() => match line? {
                    (Kind::Host, line) => return Ok(Some(Line::Whole(line))),
                    (Kind::Sync, _) => {
                        self.holds = self.holds.saturating_sub(1);
                        self.pipes.hold(self.holds > 0);
                    }
                    _ => return Ok(None),
                },
            }
        }
    }
}

/// The SDK's `Options`, but for the prompt and the tools, which follow as lines.
fn options(import: &Import) -> Result<Value> {
    let switches = ["session-mirror", "debug-to-stderr", "no-chrome", "disable-slash-commands"];
    let switches = switches.into_iter().map(|flag| (flag.to_owned(), Value::Null));
    let model =
        import.fit.model_flags().into_iter().map(|(flag, value)| (flag.into(), value.into()));
    let settings =
        import.settings_file(&import.command(&import.cli.path, &stream::ENVIRONMENT)?)?;
    Ok(json!({
        "pathToClaudeCodeExecutable": text(&import.cli.path)?,
        "resume": text(&import.files.transcript)?,
        "resumeSessionAt": import.files.last_entry().to_string(),
        "includePartialMessages": true,
        "maxTurns": 1,
        "tools": Vec::from_iter(import.fit.own_tool()),
        "allowedTools": [format!("mcp__{}", tools::SERVER)],
        "permissionMode": "default",
        "strictMcpConfig": true,
        "settingSources": [],
        "settings": text(&settings)?,
        "extraArgs": switches.chain(model).collect::<Map<_, _>>(),
    }))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("Node cannot open {path:?}, which is not UTF-8; use another path");
        Error::new(ErrorKind::Config, message)
    })
}
