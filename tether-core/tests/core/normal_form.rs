//! The one form of a history, and what cannot be brought into it.

use proptest::prelude::*;
use serde_json::{Value, json};
use tether_core::backend::History;
use tether_core::limits::MAX_JSON_DEPTH;
use tether_core::{Block, ErrorKind, Message, Role, ToolCall, ToolResult};

use crate::arbitrary::{self, seeded};

fn normal(messages: &[Message]) -> Vec<Message> {
    History::new(messages.to_vec()).unwrap().messages().to_vec()
}

fn calls(ids: &[&str]) -> Message {
    Message::new(Role::Assistant, ids.iter().map(|id| ToolCall::new(*id, "read", json!({}))))
}

fn results(ids: &[&str]) -> Message {
    Message::results(ids.iter().map(|id| ToolResult::new(*id, [format!("for {id}")])))
}

pub(crate) fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(0), |inner, _| json!({"a": inner}))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_normal_history_stays_as_it_is(history in arbitrary::history()) {
        prop_assert_eq!(normal(&history), history);
    }
}

#[test]
fn results_come_first_in_the_order_of_their_calls() {
    let sent = [calls(&["a", "b"]), Message::user("stop"), results(&["b"]), results(&["a"])];
    assert_eq!(normal(&sent), [calls(&["a", "b"]), results(&["a", "b"]).with("stop")]);
}

#[test]
fn what_the_api_refuses_is_left_out() {
    let sent = [
        Message::user("one").with("").with(" \n"),
        Message::assistant(Block::thinking("alone", "signed")),
        Message::user("two"),
        Message::assistant(Block::thinking("foreign", "")).with("three"),
    ];
    assert_eq!(normal(&sent), [Message::user("one").with("two"), Message::assistant("three")]);
}

#[test]
fn foreign_and_reused_ids_are_mapped_in_a_way_that_later_turns_keep() {
    let long = "x".repeat(65);
    let round = [calls(&["0", "call|1", &long]), results(&["0", "call|1", &long])];
    let mapped = normal(&[round.clone(), round.clone()].concat());
    assert_eq!(mapped[..2], normal(&round));
    assert_eq!(normal(&mapped), mapped, "the ids are valid, distinct and paired");
    let ids: Vec<_> = mapped.iter().flat_map(Message::calls).map(|call| &*call.id).collect();
    assert_eq!(ids[0], "0");
    assert!(ids[1..].iter().all(|id| id.starts_with("toolu_")), "{ids:?}");
}

#[test]
fn empty_results_have_one_form() {
    let content = |result: ToolResult| {
        json!(normal(&[calls(&["a"]), Message::results([result])]))[1]["content"][0]["content"]
            .take()
    };
    assert_eq!(content(ToolResult::new("a", [""])), json!([]));
    assert_eq!(content(ToolResult::new("a", [" "])), " ");
    assert_eq!(content(ToolResult::new("a", [" ", "b"])), json!([{"type": "text", "text": "b"}]));
    assert_eq!(content(ToolResult::new("a", [" "]).failed()), "(no output)");
}

#[test]
fn each_refusal_names_the_message_and_the_remedy() {
    let answer = |result| vec![calls(&["a"]), Message::results([result])];
    let call_with = |arguments| vec![Message::assistant(ToolCall::new("a", "read", arguments))];
    let unpaired = r#"message 2: result "a" is repeated, or answers no call of the reply before it; send one result for each call"#;
    let in_a_result = "message 2: a result cannot hold calls, results or thinking";
    let cases = [
        (vec![calls(&["a"]), results(&["a", "a"])], unpaired),
        (vec![Message::assistant("hi"), results(&["a"])], unpaired),
        (
            vec![calls(&["a", "b", "c"]), results(&["a"])],
            r#"message 2: call "b" has no result; answer it, if only with an error"#,
        ),
        (vec![calls(&["a", "a"])], r#"message 1: two calls share the id "a"; give each its own"#),
        (
            vec![Message::assistant(ToolResult::new("a", ["x"]))],
            "message 1: a tool result belongs in a user message",
        ),
        (
            vec![Message::assistant("hi"), Message::user(Block::thinking("a", "b"))],
            "message 2: calls and thinking belong in an assistant message",
        ),
        (call_with(json!([])), r#"message 1: the arguments of call "a" must be a JSON object"#),
        (
            call_with(nested(MAX_JSON_DEPTH + 1)),
            "message 1: a block holds JSON more than 64 levels deep; flatten it",
        ),
        (
            answer(ToolResult::new("a", [Block::image("image/png", "AA==")]).failed()),
            r#"message 2: error result "a" can only hold text; send the rest after it"#,
        ),
        (answer(ToolResult::new("a", [Block::thinking("a", "b")])), in_a_result),
        (answer(ToolResult::new("a", [Block::RedactedThinking("a".into())])), in_a_result),
    ];
    for (rest, expected) in cases {
        let error = History::new([vec![Message::user("go")], rest].concat()).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::InvalidRequest, expected));
    }
    assert!(History::new(call_with(nested(MAX_JSON_DEPTH))).is_ok());
}
