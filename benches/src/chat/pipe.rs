//! The floor: the CLI on a bare pipe, with the least client that will do.

use async_trait::async_trait;
use serde_json::{Value, json};
use tether_claude::cli::Mode;
use tether_claude::request::tools::{SERVER, Toolset};
use tether_core::{Message, Role};
use tether_testkit::upstream::Gate;
use tokio::process::Command;
use uuid::Uuid;

use super::recording::{BRAKE, Recording};
use super::wire::Wire;
use super::{Chat, Steering};
use crate::contender::{Contender, Name};
use crate::{Result, workload};

pub(crate) struct Pipe {
    command: Command,
    steps: bool,
    /// Whether it sets and lifts the brake as tether does.
    brakes: bool,
    wire: Option<Wire>,
    /// The control request of the open call.
    call: Option<Value>,
    /// Whether the transcript already ends in the first words, as that of an import does.
    holds_words: bool,
}

impl Pipe {
    pub(crate) async fn new(contender: &Contender, past: Vec<Message>) -> Result<Self> {
        let (site, steps) = (&contender.site, contender.name != Name::Unstepped);
        let recording = Recording::of(site, &past).await?;
        let recording = if steps { recording } else { recording.without_stepping()? };
        let mut command = Command::new(&site.claude);
        command.args(recording.arguments).env_clear().envs(recording.environment);
        command.current_dir(site.sandbox.work());
        let holds_words = past.last().is_some_and(|last| last.role == Role::User);
        let brakes = contender.name == Name::Braked;
        Ok(Self { command, steps, brakes, wire: None, call: None, holds_words })
    }

    async fn wire(&mut self) -> Result<&mut Wire> {
        if self.wire.is_none() {
            let request = json!({
                "subtype": "initialize",
                "sdkMcpServers": [SERVER],
                "systemPrompt": [workload::system_prompt()],
                "systemPromptSnapshot": false,
            });
            self.wire = Some(Wire::spawn(&mut self.command)?);
            self.ask(request).await?;
        }
        Ok(self.wire.as_mut().ok_or("no CLI")?)
    }

    async fn send_user(&mut self, words: Option<&str>) -> Result {
        let content = Vec::from_iter(words.map(|text| json!({ "type": "text", "text": text })));
        let message = json!({ "role": "user", "content": content });
        let line = json!({
            "type": "user", "message": message, "parent_tool_use_id": null, "client_composed": true,
        });
        self.wire().await?.send(line).await
    }

    /// The next line. MCP is answered on the way, but for a call.
    async fn next(&mut self) -> Result<Value> {
        let line = self.wire().await?.next().await?;
        let message = &line["request"]["message"];
        let result = match message["method"].as_str() {
            None => return Ok(line),
            Some("tools/call") => return Ok(self.call.insert(line).clone()),
            Some("tools/list") => json!(Toolset::new(&[workload::tool()], Mode::Print)?.listing()),
            Some("initialize") => json!({
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": SERVER, "version": "0" },
            }),
            Some(_) => json!({}),
        };
        self.respond(&line, result).await?;
        Ok(line)
    }

    async fn respond(&mut self, to: &Value, result: Value) -> Result {
        let id = to["request"]["message"].get("id").unwrap_or(&json!(0)).clone();
        let response = json!({
            "subtype": "success",
            "request_id": to["request_id"],
            "response": { "mcp_response": { "jsonrpc": "2.0", "id": id, "result": result } },
        });
        self.wire().await?.send(json!({ "type": "control_response", "response": response })).await
    }

    async fn set_brake(&mut self, limit: &str) -> Result {
        if !self.brakes {
            return Ok(());
        }
        let request =
            json!({ "subtype": "apply_flag_settings", "settings": { "env": { BRAKE: limit } } });
        self.ask(request).await
    }

    async fn ask(&mut self, request: Value) -> Result {
        let line =
            json!({ "type": "control_request", "request_id": Uuid::new_v4(), "request": request });
        self.wire.as_mut().ok_or("no CLI")?.send(line).await
    }

    /// Reads until the turn has ended, or waits on a call after its whole reply.
    async fn finish(&mut self) -> Result {
        let mut has_stopped = false;
        while !(has_stopped && self.call.is_some()) {
            let line = self.next().await?;
            has_stopped |= line["event"]["type"] == "message_stop";
            if line["status"] == "requesting" {
                self.set_brake("1").await?;
            }
            if line["type"] == "result" {
                break;
            }
        }
        if has_stopped { self.set_brake("1000000000").await } else { Ok(()) }
    }
}

#[async_trait(?Send)]
impl Chat for Pipe {
    async fn prewarm(&mut self) -> Result {
        while self.next().await?["request"]["message"]["method"] != "tools/list" {}
        Ok(())
    }

    async fn say(&mut self, words: &str) -> Result {
        let is_held = std::mem::take(&mut self.holds_words);
        self.send_user((!is_held).then_some(words)).await?;
        self.finish().await
    }

    async fn answer(&mut self, result: &str) -> Result {
        let call = self.call.take().ok_or("no call is open")?;
        self.respond(&call, json!({ "content": [{ "type": "text", "text": result }] })).await?;
        if self.steps {
            self.finish().await?;
            self.send_user(None).await?;
        }
        self.finish().await
    }

    async fn cancel(&mut self, _: &str, _: &Gate) -> Result {
        Err("the floor has no way to cancel".into())
    }

    async fn work(&mut self, _: &str, _: Option<Steering<'_>>) -> Result {
        Err("the floor is no agent".into())
    }

    async fn restart(&mut self) -> Result {
        Err("the floor keeps no history".into())
    }

    async fn close(&mut self) -> Result {
        match self.wire.take() {
            Some(wire) => wire.close().await,
            None => Ok(()),
        }
    }
}
