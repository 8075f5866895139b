//! Records what the real CLI writes, for the tests of the protocol and the session.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tether_backend_print::PrintBackend;
use tether_core::{Block, Effort, Message, Request, Role, Tether, Tool};
use tether_testkit::tools::{self, CEILING, FLOOR};
use tether_testkit::upstream::{Response, call, text};

use crate::{FAULTY_CLAUDE, Fixture};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tether-claude/tests/fixtures/stream");

/// Each scene is one process. The tests of the machine and the session give the same orders.
#[tokio::test]
#[ignore = "it rewrites the recordings; run it when a supported version changes"]
async fn record_frames() {
    for (end, version) in [("floor", FLOOR), ("ceiling", CEILING)] {
        let a_call = Response::blocks([text("Reading."), call("toolu_a", "read", json!({}))]);
        for (scene, responses) in [
            (
                "tool_loop",
                vec![a_call.clone(), Response::text("It is alpha."), Response::text("Done.")],
            ),
            ("cut", vec![Response::text("Half").stop("max_tokens").unhurried()]),
            ("broken", vec![a_call.clone().pace(Duration::from_millis(100)).cut_after(7)]),
            ("overloaded", vec![Response::error(529, "overloaded_error", "Overloaded")]),
        ] {
            let recorder = Recorder::start(version).await;
            recorder.tool_loop(responses).await;
            recorder.save(end, scene).await;
        }

        let recorder = Recorder::start(version).await;
        recorder.ask(&["One."], "A.").await;
        recorder.ask(&["One.", "A.", "Two."], "B.").await;
        recorder.ask(&["One.", "A.", "Three."], "C.").await;
        recorder.ask(&["One.", "A.", "Three.", "Edited.", "Four."], "D.").await;
        recorder.save(end, "rewinds").await;

        let recorder = Recorder::start(version).await;
        recorder.ask(&["One.", "A.", "Two."], "B.").await;
        recorder.save(end, "second_start").await;

        let recorder = Recorder::start(version).await;
        recorder.tether.stand_by(request(&[])).await.unwrap();
        recorder.ask(&["One."], "A.").await;
        recorder.save(end, "standby").await;
    }
}

fn request(history: &[Message]) -> Request {
    let tools = [Tool::new("read", "", json!({ "type": "object" }))];
    Request::new("claude-sonnet-5-5", history).tools(tools).effort(Effort::Low).conversation("it")
}

struct Recorder {
    fixture: Fixture,
    tether: Tether,
}

impl Recorder {
    async fn start(version: &str) -> Self {
        let fixture = Fixture::new().await;
        let mut variables = fixture.sandbox.env(fixture.upstream.url());
        variables.push(("FAULT".into(), "record".into()));
        variables.push(("REAL_CLAUDE".into(), tools::claude(version).into()));
        let config =
            fixture.config().claude(FAULTY_CLAUDE).environment(variables).claude_notes(true);
        let tether = Tether::builder(PrintBackend::with_config(config)).spares(false).build();
        Self { fixture, tether }
    }

    async fn tool_loop(&self, responses: Vec<Response>) {
        let (turns, mut history) = (responses.len(), vec![Message::user("Read it.")]);
        self.fixture.upstream.script(responses);
        for effort in [Effort::Low, Effort::Low, Effort::High].into_iter().take(turns) {
            let Ok(reply) = self.tether.complete(request(&history).effort(effort)).await else {
                break;
            };
            let results = Message::results(reply.message.calls().map(|call| call.result("alpha")));
            let next = if results.content.is_empty() { Message::user("Thanks.") } else { results };
            history.extend([reply.message, next]);
        }
        assert_eq!(self.fixture.upstream.count(), turns);
    }

    /// In `texts` the user and the model take turns.
    async fn ask(&self, texts: &[&str], answer: &str) {
        let speakers = [Role::User, Role::Assistant].into_iter().cycle();
        let history: Vec<_> = speakers
            .zip(texts)
            .map(|(role, text)| Message::new(role, [Block::text(*text)]))
            .collect();
        self.fixture.upstream.push(Response::text(answer));
        self.tether.complete(request(&history)).await.unwrap();
    }

    /// Keeps the frames of the first process.
    async fn save(self, end: &str, scene: &str) {
        self.tether.shutdown().await;
        let frames = fs::read_to_string(self.fixture.sandbox.home().join("frames")).unwrap();
        let frames = frames.lines().map(|line| format!("{}\n", scrubbed(line.parse().unwrap())));
        fs::create_dir_all(FOLDER).unwrap();
        fs::write(format!("{FOLDER}/{end}-{scene}.jsonl"), frames.collect::<String>()).unwrap();
    }
}

/// Leaves out the CLI's prose and whatever names this machine.
fn scrubbed(mut frame: Value) -> Value {
    fn scrub(value: &mut Value) {
        match value {
            Value::String(text) if text.len() > 80 || text.contains("/tether-") => {
                *text = "…".into()
            }
            Value::Array(items) => items.iter_mut().for_each(scrub),
            Value::Object(fields) => fields.values_mut().for_each(scrub),
            _ => {}
        }
    }
    for entry in frame.get_mut("entries").and_then(Value::as_array_mut).into_iter().flatten() {
        let (message, attachment) = (&entry["message"], &entry["attachment"]);
        *entry = match entry["type"].as_str() {
            Some("user" | "assistant") => json!({
                "type": entry["type"],
                "uuid": entry["uuid"],
                "isApiErrorMessage": entry["isApiErrorMessage"],
                "message": { "role": message["role"], "content": message["content"] },
            }),
            Some("attachment") => {
                let (kind, rendered) = (&attachment["type"], entry.get("rendered").map(|_| "…"));
                json!({ "type": "attachment", "attachment": { "type": kind }, "rendered": rendered })
            }
            _ => json!({ "type": entry["type"] }),
        };
    }
    // The greeting, and the table of what the CLI holds.
    if ["1", "3"].iter().any(|id| frame["response"]["request_id"] == *id) {
        frame["response"]["response"] = json!({});
    }
    scrub(&mut frame);
    frame
}
