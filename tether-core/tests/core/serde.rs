//! Replies, events, usage and JSON as a host stores and reads them.

use serde_json::{Value, json};
use tether_core::backend::Assembler;
use tether_core::{Event, Json, Notice, NoticeKind, Reply, Route, Stop, Usage};

const REPLY_1: &str = include_str!("../fixtures/reply-1.json");

#[test]
fn a_reply_of_format_1_opens_whole() {
    let reply: Reply = serde_json::from_str(REPLY_1).unwrap();
    assert_eq!((&reply.stop, reply.stop_sequence.as_deref()), (&Stop::StopSequence, Some("END")));
    assert_eq!(
        (reply.route, reply.cost_usd, reply.context_share()),
        (Route::Import, Some(0.25), Some(0.5))
    );
    assert_eq!(reply.extra["container"]["id"].as_str(), Some("container_a"));
    assert_eq!(json!(reply), REPLY_1.parse::<Value>().unwrap());

    let later = REPLY_1.replace(r#""version": 1"#, r#""version": 2"#);
    assert!(serde_json::from_str::<Reply>(&later).unwrap_err().to_string().contains("format 1"));
}

#[test]
fn events_keep_what_the_service_says_of_the_message() {
    let usage = json!(Usage::default());
    let start = json!({
        "id": "msg_a", "type": "message", "role": "assistant", "model": "m", "content": [],
        "stop_reason": null, "stop_sequence": null, "usage": usage, "diagnostics": {"a": 1},
    });
    let delta =
        json!({"stop_reason": "compaction", "stop_sequence": null, "container": {"id": "c"}});
    let events = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "compaction", "content": null}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "compaction_delta", "content": "So far."}}),
        json!({"type": "message_delta", "delta": delta, "usage": usage, "context_management": {"b": 2}}),
        json!({"type": "notice", "notice": Notice::new(NoticeKind::CacheMiss, "Missed.")}),
        json!({"type": "message_stop"}),
    ];
    let mut reply = Assembler::default();
    for json in events {
        let event: Event = serde_json::from_value(json.clone()).unwrap();
        assert_eq!(json!(event), json);
        reply.push(&event).unwrap();
    }
    assert_eq!(
        json!(reply.message().content),
        json!([{"type": "compaction", "content": "So far."}])
    );
    let extra =
        json!({"diagnostics": {"a": 1}, "container": {"id": "c"}, "context_management": {"b": 2}});
    assert_eq!(Value::from(reply.extra()), extra);
}

#[test]
fn usage_adds_up() {
    let usage = serde_json::from_str::<Reply>(REPLY_1).unwrap().usage;
    let sum: Usage = [usage, usage].iter().sum();
    assert_eq!((sum.input, sum.thinking, sum.web_searches, sum.web_fetches), (160, 10, 4, 6));
    assert_eq!(sum, usage + usage);
}

#[test]
fn json_is_indexed_and_keeps_the_order_of_a_struct() {
    #[derive(::serde::Serialize)]
    struct Found {
        z: [i32; 2],
        a: bool,
    }
    let found = Found { z: [1, -2], a: true };
    let json = Json::encode(&found).unwrap();
    assert_eq!(
        (json["z"][1].as_i64(), json["z"][2].is_null(), json["b"]["c"].is_null()),
        (Some(-2), true, true)
    );
    assert_eq!(
        json.with("z", "x").with("b", 1.5).with("a", Json::NULL).to_string(),
        r#"{"z":"x","b":1.5}"#
    );
}
