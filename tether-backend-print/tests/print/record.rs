//! Records what the real CLI writes, for the tests of the protocol's state machine.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tether_backend_print::PrintBackend;
use tether_core::{Effort, Message, Request, Tether, Tool};
use tether_testkit::tools::{self, CEILING, FLOOR};
use tether_testkit::upstream::{Response, call, text};

use crate::{FAULTY_CLAUDE, Fixture};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tether-claude/tests/fixtures/stream");

/// Each scene is one process. The machine's tests give the same orders.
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
            fs::create_dir_all(FOLDER).unwrap();
            fs::write(format!("{FOLDER}/{end}-{scene}.jsonl"), record(version, responses).await)
                .unwrap();
        }
    }
}

async fn record(version: &str, responses: Vec<Response>) -> String {
    let fixture = Fixture::new().await;
    let mut variables = fixture.sandbox.env(fixture.upstream.url());
    variables.push(("FAULT".into(), "record".into()));
    variables.push(("REAL_CLAUDE".into(), tools::claude(version).into()));
    let backend =
        PrintBackend::with_config(fixture.config().claude(FAULTY_CLAUDE).environment(variables));
    let tether = Tether::builder(backend).spares(false).build();

    let (turns, mut history) = (responses.len(), vec![Message::user("Read it.")]);
    fixture.upstream.script(responses);
    for effort in [Effort::Low, Effort::Low, Effort::High].into_iter().take(turns) {
        let tools = [Tool::new("read", "", json!({ "type": "object" }))];
        let request = Request::new("claude-sonnet-5-5", &history).tools(tools).effort(effort);
        let Ok(reply) = tether.complete(request).await else { break };
        let results = Message::results(reply.message.calls().map(|call| call.result("alpha")));
        let next = if results.content.is_empty() { Message::user("Thanks.") } else { results };
        history.extend([reply.message, next]);
    }
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), turns);

    let frames = fs::read_to_string(fixture.sandbox.home().join("frames")).unwrap();
    frames.lines().map(|line| format!("{}\n", scrubbed(line.parse().unwrap()))).collect()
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
        *entry = json!({ "type": entry["type"] });
    }
    // The greeting, and the table of what the CLI holds.
    if ["1", "3"].iter().any(|id| frame["response"]["request_id"] == *id) {
        frame["response"]["response"] = json!({});
    }
    scrub(&mut frame);
    frame
}
