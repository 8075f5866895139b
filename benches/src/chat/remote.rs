//! A host in a process of its own: Pi in its RPC mode, or the driver of the peer crates, which
//! speaks the same way.

use std::fs;
use std::path::Path;

use async_trait::async_trait;
use serde_json::{Value, json};
use tether_testkit::sandbox::PASSED;
use tether_testkit::tools;
use tether_testkit::upstream::Gate;
use tokio::process::Command;

use super::wire::Wire;
use super::{Chat, Steering};
use crate::contender::{Contender, Name, node};
use crate::{Result, workload};

/// The newest Opus that pi-claude-bridge lists. On Sonnet 5 it sends what the stand-in refuses.
const PI_MODEL: &str = "claude-opus-5";

pub(crate) struct Remote {
    command: Command,
    wire: Option<Wire>,
}

impl Remote {
    /// The host is up on return, so its own start is never timed.
    pub(crate) async fn start(contender: &Contender) -> Result<Self> {
        let command =
            if contender.name.runs_in_pi() { pi(contender).await? } else { driver(contender)? };
        let mut this = Self { command, wire: None };
        this.spawn().await?;
        Ok(this)
    }

    async fn spawn(&mut self) -> Result {
        self.wire = Some(Wire::spawn(&mut self.command)?);
        self.exchange(json!({ "type": "get_state" }), &["response"]).await
    }

    /// Sends `command`, and reads up to a line whose type is one of `ends`.
    async fn exchange(&mut self, command: Value, ends: &[&str]) -> Result {
        let wire = self.wire.as_mut().ok_or("the host is closed")?;
        wire.send(command).await?;
        Self::read(wire, ends).await
    }

    async fn read(wire: &mut Wire, ends: &[&str]) -> Result {
        loop {
            let line = wire.next().await?;
            if line["success"] == false {
                return Err(format!("the host refused a command: {line}").into());
            }
            if ends.iter().any(|end| line["type"] == *end) {
                return Ok(());
            }
        }
    }

    /// Prompts, and returns once the reply has come to `gate`.
    async fn prompt_until(&mut self, words: &str, gate: &Gate) -> Result {
        tokio::select! {
            () = gate.reached() => Ok(()),
            ended = self.say(words) => Err(format!("a held call ended: {ended:?}").into()),
        }
    }
}

const SETTLED: &str = "agent_settled";

#[async_trait(?Send)]
impl Chat for Remote {
    async fn prewarm(&mut self) -> Result {
        self.exchange(json!({ "type": "connect" }), &["response"]).await
    }

    async fn say(&mut self, words: &str) -> Result {
        self.exchange(json!({ "type": "prompt", "message": words }), &[SETTLED, "open_call"]).await
    }

    async fn answer(&mut self, result: &str) -> Result {
        self.exchange(json!({ "type": "result", "message": result }), &[SETTLED]).await
    }

    async fn cancel(&mut self, words: &str, gate: &Gate) -> Result {
        self.prompt_until(words, gate).await?;
        self.exchange(json!({ "type": "abort" }), &[SETTLED]).await
    }

    async fn work(&mut self, words: &str, steering: Option<Steering<'_>>) -> Result {
        let Some((gate, more)) = steering else { return self.say(words).await };
        self.prompt_until(words, gate).await?;
        self.exchange(json!({ "type": "steer", "message": more }), &["queue_update"]).await?;
        gate.open();
        Self::read(self.wire.as_mut().ok_or("the host is closed")?, &[SETTLED]).await
    }

    async fn restart(&mut self) -> Result {
        self.close().await?;
        self.spawn().await
    }

    async fn close(&mut self) -> Result {
        match self.wire.take() {
            Some(wire) => wire.close().await,
            None => Ok(()),
        }
    }
}

fn sealed(program: &Path, contender: &Contender) -> Result<Command> {
    let mut command = Command::new(program.canonicalize()?);
    command.env_clear().envs(contender.site.env()).current_dir(contender.site.sandbox.work());
    Ok(command)
}

fn driver(contender: &Contender) -> Result<Command> {
    let program = contender.programs.peers.as_ref().ok_or("the peer crates need --peers")?;
    let mut command = sealed(program, contender)?;
    command.arg(contender.name.label()).arg(&contender.site.claude);
    command.args([workload::MODEL, &workload::system_prompt()]);
    Ok(command)
}

async fn pi(contender: &Contender) -> Result<Command> {
    let site = &contender.site;
    let agent_dir = site.sandbox.home().join(".pi/agent");
    let configure =
        |name: &str, content: Value| fs::write(agent_dir.join(name), content.to_string());
    fs::create_dir_all(&agent_dir)?;
    configure("settings.json", json!({ "retry": { "baseDelayMs": 10 } }))?;

    // The bridge does not run on Pi 1, and tether in Pi needs it.
    let modules = match contender.name {
        Name::PiClaudeBridge | Name::OldPiDirect => tools::find("pi-bridge-0.6.3/node_modules"),
        _ => tools::find("pi-1.11.0/node_modules"),
    };
    let mut command = sealed(&node(), contender)?;
    command.arg(modules.join(".bin/pi")).env("PI_OFFLINE", "1");
    // Each chat has a session file of its own, which a restart continues.
    command.args(["--mode", "rpc", "--session"]);
    command.arg(site.sandbox.tmp().join(format!("{}.jsonl", uuid::Uuid::new_v4())));
    let provider = match contender.name {
        Name::TetherPi => {
            let tether = contender.programs.tether.as_ref().ok_or("tether in Pi needs --tether")?;
            let install = sealed(tether, contender)?.args(["pi", "install"]).output().await?;
            if !install.status.success() {
                return Err(String::from_utf8_lossy(&install.stderr).into());
            }
            command.env("TETHER_CLAUDE", &site.claude).env("TETHER_HOME", site.sandbox.data());
            command.env("TETHER_PASS_ENV", PASSED.join(","));
            "tether"
        }
        Name::PiClaudeBridge => {
            let provider = json!({ "pathToClaudeCodeExecutable": site.claude });
            configure("claude-bridge.json", json!({ "provider": provider }))?;
            command.arg("--extension").arg(modules.join("pi-claude-bridge"));
            "claude-bridge"
        }
        _ => {
            let provider = json!({ "baseUrl": site.upstream.url(), "apiKey": "placeholder" });
            configure("models.json", json!({ "providers": { "anthropic": provider } }))?;
            "anthropic"
        }
    };
    command.args(["--provider", provider, "--model", PI_MODEL]);
    Ok(command)
}
