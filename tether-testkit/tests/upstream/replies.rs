//! What a script puts on the wire.

use serde_json::{Value, json};
use tether_testkit::upstream::{Response, call, text, thinking};

use crate::client::{ask, deltas, scripted};

fn starts(events: &[Value]) -> Vec<Value> {
    events.iter().filter_map(|event| event.get("content_block")).cloned().collect()
}

#[tokio::test]
async fn the_script_comes_first_and_then_the_responder() {
    let upstream = scripted([Response::text("replaced")]).await;
    upstream.script([Response::text("one")]);
    upstream.push(Response::text("two"));
    for expected in ["one", "two", "ok"] {
        assert_eq!(ask(&upstream, json!({})).await.text().await, expected);
    }
    upstream.respond_with(|request| Response::text(request.system_text()));
    assert_eq!(ask(&upstream, json!({"system": "echo"})).await.text().await, "echo");
}

#[tokio::test]
async fn blocks_stream_as_deltas() {
    let (thought, input) = (thinking("let me see"), json!({"path": "src/upstream.rs"}));
    let blocks = [thought.clone(), text("I will read"), call("a", "read", input.clone())];
    let upstream = scripted([Response::blocks(blocks)]).await;
    let events = ask(&upstream, json!({})).await.events().await;

    let unsigned = json!({"type": "thinking", "thinking": "", "signature": ""});
    assert_eq!(starts(&events), [unsigned, text(""), call("a", "read", json!({}))]);
    assert_eq!(deltas(&events, "thinking"), ["let ", "me ", "see"]);
    assert_eq!(deltas(&events, "signature"), [thought["signature"].as_str().unwrap()]);
    assert_eq!(deltas(&events, "text"), ["I ", "will ", "read"]);
    let arguments = deltas(&events, "partial_json");
    assert!(arguments.len() > 1);
    assert_eq!(arguments.concat(), input.to_string());
    assert_eq!(deltas(&events, "stop_reason"), ["tool_use"]);
    assert_eq!(events[0]["message"]["model"], "claude-opus-5-5");
    assert_eq!(events.last().unwrap()["type"], "message_stop");
}

#[tokio::test]
async fn other_blocks_arrive_whole() {
    let blocks =
        [json!({"type": "redacted_thinking", "data": "x"}), json!({"type": "new", "n": 1})];
    let upstream = scripted([Response::blocks(blocks.clone())]).await;
    let events = ask(&upstream, json!({})).await.events().await;
    assert_eq!(starts(&events), blocks);
    assert_eq!(deltas(&events, "stop_reason"), ["end_turn"]);
}

#[tokio::test]
async fn string_arguments_stream_verbatim() {
    let broken = r#"{"path": "src/upstr"#;
    let reply = Response::blocks([call("a", "read", json!(broken))]).stop("max_tokens");
    let upstream = scripted([reply]).await;
    let events = ask(&upstream, json!({})).await.events().await;
    assert_eq!(deltas(&events, "partial_json").concat(), broken);
    assert_eq!(deltas(&events, "stop_reason"), ["max_tokens"]);
}

#[tokio::test]
async fn a_call_takes_a_prefix_only_when_it_needs_one() {
    let upstream = scripted([]).await;
    upstream.respond_with(|_| Response::blocks([call("a", "read", json!({}))]));
    for (offered, expected) in [
        (["write", "mcp__host__read"], "mcp__host__read"),
        (["mcp__host__read", "read"], "read"),
        (["write", "mcp__host__proof__read"], "read"),
    ] {
        let tools = offered.map(|name| json!({"name": name, "input_schema": {"type": "object"}}));
        let events = ask(&upstream, json!({"tools": tools})).await.events().await;
        assert_eq!(starts(&events)[0]["name"], expected);
    }
}

#[tokio::test]
async fn a_request_without_stream_gets_a_whole_message_with_its_own_id() {
    let upstream = scripted([]).await;
    let first = ask(&upstream, json!({"stream": false})).await.json().await;
    let second = ask(&upstream, json!({"stream": null})).await.json().await;
    assert_eq!(first["content"], json!([text("ok")]));
    assert_eq!(first["stop_reason"], "end_turn");
    assert_ne!(first["id"], second["id"]);
}

#[tokio::test]
async fn allowance_headers_combine_in_any_order() {
    let ok = || Response::text("ok");
    let names = ["status", "overage-status", "reset", "5h-utilization"];
    for (response, status, expected) in [
        (ok().utilization(0.25, 9), 200, ["allowed", "", "9", "0.25"]),
        (ok().utilization(1.0, 9).overage(9), 200, ["rejected", "allowed", "9", "1"]),
        (ok().overage(9).utilization(1.0, 9), 200, ["rejected", "allowed", "9", "1"]),
        (Response::usage_limit(9), 429, ["rejected", "rejected", "9", ""]),
    ] {
        let upstream = scripted([response]).await;
        let head = ask(&upstream, json!({})).await.head;
        let values = names.map(|name| {
            let value = head.headers.get(format!("anthropic-ratelimit-unified-{name}"));
            value.map_or("", |value| value.to_str().unwrap())
        });
        assert_eq!((head.status.as_u16(), values), (status, expected));
    }
}
