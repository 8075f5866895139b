//! Replies after which the CLI would go on by itself still cost one request.

use serde_json::{Value, json};
use tether_core::{Block, Cause, Message, NoticeKind, Stop};

use super::Case;
use crate::suite::fixtures::{has_notice, next_message, open_calls};
use crate::suite::host::Host;
use crate::upstream::{Response, call, text, thinking};

/// The blocks of a reply, given an id for its call.
type Blocks = fn(&str) -> Vec<Value>;

const ODD: [(&str, &str, Blocks); 12] = [
    ("max_tokens", "max_tokens", |_| vec![text("Cut")]),
    ("max_tokens_in_thinking", "max_tokens", |_| vec![thinking("Hm")]),
    ("max_tokens_in_a_call", "max_tokens", |id| vec![call(id, "read", json!(r#"{"path":"a"#))]),
    ("a_full_context", "model_context_window_exceeded", |_| vec![text("Cut")]),
    ("a_refusal", "refusal", |_| vec![text("No")]),
    ("an_empty_reply", "end_turn", |_| vec![]),
    ("only_thinking", "end_turn", |_| vec![thinking("Hm.")]),
    ("tool_use_with_no_call", "tool_use", |_| vec![text("Reading.")]),
    ("an_unknown_tool", "tool_use", |id| vec![call(id, "Bash", json!({"command": "true"}))]),
    ("malformed_arguments", "tool_use", |id| vec![call(id, "read", json!("{path: a}"))]),
    ("arguments_against_the_schema", "tool_use", |id| vec![call(id, "read", json!({"path": 7}))]),
    ("a_lone_surrogate", "tool_use", |id| vec![call(id, "read", json!(r#"{"path":"\ud83e"}"#))]),
];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        the_host_answers_an_unknown_tool,
        malformed_arguments_reach_the_host,
        a_stalled_reader_causes_no_request,
    ];
    cases.extend(ODD.map(|(name, stop, blocks)| {
        Case::new(name, &[], async move |host: &mut Host| {
            costs_one_request(host, stop, blocks).await
        })
    }));
    cases
}

/// The odd reply is the first one, and then the second.
async fn costs_one_request(host: &mut Host, stop: &str, blocks: Blocks) {
    for id in ["toolu_first", "toolu_later"] {
        let message = next_message(&host.chat.history);
        host.chat.history.push(message);
        let turn = host.begin(Response::blocks(blocks(id)).stop(stop).unhurried());
        let reply = host.finish(turn).await;
        assert_eq!((reply.stop.as_str(), reply.message.content.len()), (stop, blocks(id).len()));
        host.stays_quiet().await;
        if reply.message.content.iter().all(Block::is_thinking) {
            host.chat.let_notes_move();
        }
    }
    let reply = host.turn(next_message(&host.chat.history), Response::text("ok")).await;
    host.assert_warm_or(Cause::InexactReply, &reply);
}

async fn the_host_answers_an_unknown_tool(host: &mut Host) {
    let calls = [call("toolu_a", "read", json!({})), call("toolu_b", "absent", json!({}))];
    host.turn(Message::user("Read."), Response::blocks(calls)).await;
    let calls = open_calls(&host.chat.history);
    assert_eq!((&*calls[0].name, &*calls[1].name), ("read", "absent"));
    let results = Message::results([calls[0].result("alpha"), calls[1].error("No such tool")]);
    host.turn(results, Response::text("ok")).await;
}

async fn malformed_arguments_reach_the_host(host: &mut Host) {
    let response = Response::blocks([call("toolu_a", "read", json!("{path: a}"))]);
    let reply = host.turn(Message::user("Read."), response).await;
    assert!(has_notice(&reply, NoticeKind::MalformedArguments));
    assert_eq!(open_calls(&host.chat.history)[0].input.str("INVALID_JSON"), Some("{path: a}"));
}

/// The short reply fits the pipes between the CLI and the host, and the long one does not.
async fn a_stalled_reader_causes_no_request(host: &mut Host) {
    for words in [200, 400_000] {
        let said = "word ".repeat(words);
        host.chat.history.push(Message::user("Write."));
        let mut turn = host.begin(Response::text(&said).stop("max_tokens").unhurried());
        while turn.next().await.expect("some text").text().is_none() {}
        for _ in 0..3 {
            host.stays_quiet().await;
        }
        let reply = host.finish(turn).await;
        assert!(reply.stop == Stop::MaxTokens && reply.message.text() == said);
        host.chat.history.clear();
        host.chat.cached = None;
    }
}
