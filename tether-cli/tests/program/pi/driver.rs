//! Starts Pi on a scratch machine, and drives it over RPC.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::{clock, private};
use tether_testkit::tools;
use tether_testkit::upstream::{Response, call};
use tokio::process::Command;

use crate::host::{Host, Machine, finish};

pub(super) const NEWEST: &str = "1.11.0";
pub(super) const OLDEST: &str = "1.5.0";
pub(super) const MODEL: &str = "claude-sonnet-5-5";

const HELPER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/program/pi/helper.ts");

impl Machine {
    /// A machine with the extension installed, and a second provider, `other`, on the stand-in.
    pub(super) async fn with_pi() -> Self {
        Self::new().await.and_pi().await
    }

    pub(super) async fn and_pi(self) -> Self {
        let machine = self;
        let installed = finish(&mut machine.tether(&["pi", "install"]), "").await;
        assert_eq!(installed.code, Some(0), "{}", installed.stderr);
        let other = json!({
            "baseUrl": machine.upstream.url(), "apiKey": "placeholder",
            "api": "anthropic-messages", "models": [{"id": "other"}],
        });
        let settings = json!({"retry": {"baseDelayMs": 1}, "compaction": {"keepRecentTokens": 1}});
        let write = |name, json: Value| fs::write(machine.agent_dir().join(name), json.to_string());
        let anthropic = json!({"baseUrl": machine.upstream.url()});
        write("models.json", json!({"providers": {"other": other, "anthropic": anthropic}}))
            .unwrap();
        write("settings.json", settings).unwrap();
        // Asking Claude Code for its models would add launches to those that the tests count.
        let models = json!({
            "version": 1, "cli": tools::CEILING, "account": "default", "models": [],
            "asked_at": clock::to_unix(SystemTime::now()),
        });
        private::replace(&machine.stored_models(), models.to_string().as_bytes()).unwrap();
        machine
    }

    pub(super) fn stored_models(&self) -> PathBuf {
        self.home().join("pi-models.json")
    }

    pub(super) fn agent_dir(&self) -> PathBuf {
        self.sandbox.home().join(".pi/agent")
    }

    pub(super) fn pi(&self, version: &str, arguments: &[&str]) -> Command {
        self.plain_pi(version, &[&["--provider", "tether", "--model", MODEL], arguments].concat())
    }

    /// Pi, with no model chosen.
    pub(super) fn plain_pi(&self, version: &str, arguments: &[&str]) -> Command {
        let node = tools::find("node/bin/node");
        let mut command = self.command(node.to_str().unwrap(), &[]);
        command.arg(tools::find(format!("pi-{version}/node_modules/.bin/pi")));
        command.args(arguments);
        // The tests share one compiled copy of Pi.
        command.env("PI_OFFLINE", "1").env("NODE_COMPILE_CACHE", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// The last request repeats the whole of request number `earlier`, and reads the cache.
    pub(super) fn assert_cache_kept_since(&self, earlier: usize) {
        let (last, earlier) = (self.upstream.last().unwrap(), &self.upstream.requests()[earlier]);
        assert_eq!(last.lost_since(earlier), [""; 0]);
        assert!(last.usage.cache_read > 0 && last.rejection.is_none(), "{last:?}");
    }
}

pub(super) struct Pi {
    host: Host,
    /// Every notification so far.
    pub(super) told: Vec<String>,
    /// The status line, by key.
    pub(super) status: BTreeMap<String, Value>,
    pub(super) retries: usize,
    last_reply: Value,
}

impl Pi {
    pub(super) fn start(command: &mut Command) -> Self {
        let host = Host::start(command.args(["--mode", "rpc", "--extension", HELPER]));
        let (told, status, retries, last_reply) = Default::default();
        Self { host, told, status, retries, last_reply }
    }

    /// The next event of this type, or the next request for this method of the UI.
    pub(super) async fn until(&mut self, wanted: &str) -> Value {
        loop {
            let event = self.host.until(&["type"]).await;
            let text = |key: &str| event[key].as_str().unwrap().to_owned();
            let name = event["method"].as_str().or(event["type"].as_str()).unwrap();
            match name {
                "notify" => self.told.push(text("message")),
                "setStatus" => {
                    _ = self.status.insert(text("statusKey"), event["statusText"].clone())
                }
                "auto_retry_start" => self.retries += 1,
                "message_end" if event["message"]["role"] == "assistant" => {
                    self.last_reply = event["message"].clone();
                }
                "extension_error" => panic!("{event}"),
                "response" => assert_eq!(event["success"], true, "{event}"),
                _ => {}
            }
            if name == wanted {
                return event;
            }
        }
    }

    pub(super) async fn send(&mut self, kind: &str, mut fields: Value) {
        fields["type"] = kind.into();
        self.host.send(fields).await;
    }

    /// Runs an RPC command, and gives its data.
    pub(super) async fn rpc(&mut self, kind: &str, fields: Value) -> Value {
        self.send(kind, fields).await;
        loop {
            let mut response = self.until("response").await;
            if response["command"] == kind {
                return response["data"].take();
            }
        }
    }

    pub(super) async fn submit(&mut self, message: &str) {
        self.send("prompt", json!({"message": message})).await;
    }

    /// Waits for Pi to come to rest, and gives the last reply.
    pub(super) async fn settled(&mut self) -> Value {
        self.until("agent_settled").await;
        self.last_reply.take()
    }

    /// Sends a message that must be answered, and gives the answer's text.
    pub(super) async fn ask(&mut self, message: &str) -> String {
        self.submit(message).await;
        let reply = self.settled().await;
        assert_eq!(reply["stopReason"], "stop", "{reply}");
        reply["content"].as_array().unwrap().iter().filter_map(|b| b["text"].as_str()).collect()
    }

    /// Runs a slash command, and gives what it told the user.
    pub(super) async fn command(&mut self, line: &str) -> String {
        let before = self.told.len();
        self.rpc("prompt", json!({"message": line})).await;
        self.told[before..].join("\n")
    }

    /// Waits for a dialog of this method, and answers it.
    pub(super) async fn answer(&mut self, method: &str, mut answer: Value) {
        answer["id"] = self.until(method).await["id"].take();
        self.send("extension_ui_response", answer).await;
    }

    /// Waits for a choice, takes the option that starts so, and gives them all.
    pub(super) async fn choose(&mut self, start: &str) -> Vec<String> {
        let question = self.until("select").await;
        let options: Vec<String> = serde_json::from_value(question["options"].clone()).unwrap();
        let chosen = options.iter().find(|it| it.starts_with(start)).expect(start);
        self.send("extension_ui_response", json!({"id": question["id"], "value": chosen})).await;
        options
    }

    /// Calls the model as another extension would. See `helper.ts`.
    pub(super) async fn call(&mut self, options: Value) -> Value {
        self.command(&format!("/call {options}")).await;
        serde_json::from_str(self.status.remove("call").unwrap().as_str().unwrap()).unwrap()
    }

    /// How many notifications so far have held `text`.
    pub(super) fn times_told(&self, text: &str) -> usize {
        self.told.iter().filter(|told| told.contains(text)).count()
    }

    pub(super) async fn set_model(&mut self, provider: &str, id: &str) {
        self.rpc("set_model", json!({"provider": provider, "modelId": id})).await;
    }

    pub(super) async fn stop(self) {
        self.host.stop().await;
    }
}

/// A program with only the `auth` commands of Claude Code, and no login at first.
pub(super) const FAKE_CLAUDE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tether-claude/tests/fixtures/fake-claude");

pub(super) fn in_an_hour() -> u64 {
    clock::to_unix(SystemTime::now()) + 3600
}

pub(super) fn bash(id: &str, command: &str) -> Response {
    Response::blocks([call(id, "bash", json!({"command": command}))])
}
