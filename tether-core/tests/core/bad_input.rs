//! What a call refuses before any launch, and what it lets pass with a notice.

use serde_json::{Value, json};
use tether_core::limits::{MAX_JSON_DEPTH, MAX_TOOLS};
use tether_core::{
    Block, ErrorKind, Event, Message, NoticeKind, Request, Tool, ToolCall, ToolChoice,
};
use tether_testkit::Answer;

use crate::normal_form::nested;
use crate::request_body::read;
use crate::rig::*;

fn tools(count: usize) -> Vec<Tool> {
    (0..count).map(|n| Tool::new(format!("t{n}"), "", json!({"type": "object"}))).collect()
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_the_remedy_and_the_next_call_is_warm() {
    let rig = Rig::new();
    let mut chat = rig.idle("go").await;
    let answered = chat.request();
    let good = chat.next_request();
    let offering = |name, schema: Value| good.clone().tools([Tool::new(name, "", schema)]);
    let calling =
        [Message::user("Read."), Message::assistant(ToolCall::new("a", "read", json!({})))];
    let prefill = "the history ends with a reply, and Claude Code takes no prefill; add a user message, \
                   or the results of the reply's calls";
    let cases = [
        (Request::new("sonnet", []), "the history is empty; add a user message with some text"),
        (
            Request::new("sonnet", [Message::user(" ")]),
            "the history is empty; add a user message with some text",
        ),
        (answered, prefill),
        (Request::new("sonnet", &calling), prefill),
        (
            Request::new("sonnet", [&calling[..], &[Message::user("Go on.")]].concat()),
            r#"message 2: call "a" has no result; answer it, if only with an error"#,
        ),
        (
            Request::new("--help", good.messages()),
            r#""--help" is not a model name; use an id, or an alias such as `sonnet`"#,
        ),
        (
            good.clone().max_tokens(0).thinking(tether_core::ThinkingMode::Budget(2000)),
            "an output cap of 0 leaves no room for a thinking budget",
        ),
        (good.clone().tools(tools(MAX_TOOLS + 1)), "1025 tools are too many; offer at most 1024"),
        (good.clone().tools([tools(1), tools(1)].concat()), r#"tool "t0" is offered twice"#),
        (
            good.clone().tool_choice(ToolChoice::Any),
            "`tool_choice` forces a call, but no tool is offered",
        ),
        (
            good.clone().tools(tools(1)).tool_choice(ToolChoice::tool("b")),
            r#"`tool_choice` names "b", which is not offered"#,
        ),
        (
            good.clone().output_format("text"),
            "`output_config.format` has to be of the type `json_schema`, with a `schema`",
        ),
        (
            Request::new(
                "sonnet",
                [Message::user("Hi."), Message::system(Block::tool_removal("b"))],
            ),
            r#"a system message names the tool "b"; add it to `tools`"#,
        ),
        (
            Request::new("sonnet", [Message::user("Hi."), Message::system(Block::pdf("AAAA"))]),
            "a system message can only hold text, `tool_addition` and `tool_removal`",
        ),
        (offering("", json!({"type": "object"})), r#"tool "" has no name"#),
        (offering("a", json!({})), r#"tool "a" needs a schema with "type": "object""#),
        (
            offering("a", json!({"type": "object", "anyOf": []})),
            r#"tool "a" has `anyOf` at the root of its schema; move it into a property"#,
        ),
        (
            offering("a", json!({"type": "object", "allOf": []})),
            r#"tool "a" has `allOf` at the root of its schema; move it into a property"#,
        ),
        (
            offering("a", json!({"type": "object", "oneOf": []})),
            r#"tool "a" has `oneOf` at the root of its schema; move it into a property"#,
        ),
        (
            offering("a", json!({"type": "object", "properties": nested(MAX_JSON_DEPTH)})),
            r#"tool "a" has a schema more than 64 levels deep; flatten it"#,
        ),
    ];
    for (request, expected) in cases {
        let error = rig.tether.complete(request).await.unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::InvalidRequest, expected));
    }
    let error = rig.tether.complete(good.clone().account("other")).await.unwrap_err();
    assert_eq!(error.to_string(), r#"there is no account "other"; use one of: default"#);

    assert_eq!((rig.requests(), rig.backend.launches().len()), (1, 1));
    assert_eq!(route(&chat.go_on().await), APPEND);
    rig.tether.complete(good.tools(tools(MAX_TOOLS))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_option_with_no_effect_is_streamed_and_kept_as_a_notice() {
    let body = json!({"temperature": 1.5, "stop_sequences": [], "metadata": {}});
    let mut turn = Rig::new().tether.stream(read(body).unwrap());
    let Some(Event::Notice(notice)) = turn.next().await else { panic!("no notice came first") };
    assert_eq!(notice.message, "`temperature` has no effect: it has to be a number from 0 to 1.");
    assert_eq!(turn.finish().await.unwrap().notices, [notice]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_is_told_when_it_is_sent_and_not_on_every_call() {
    let mut chat = Rig::new().chat();
    let foreign = Message::assistant(Block::thinking("unsigned", "")).with("hello");
    chat.history = vec![Message::user("go"), foreign];
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::InputAdjusted]);
    assert_eq!(notices(&chat.go_on().await), []);
}

#[tokio::test(start_paused = true)]
async fn malformed_arguments_reach_the_host_with_a_notice() {
    let rig = Rig::new();
    rig.backend.push(Answer::call("a", "read", json!([1])));
    let mut chat = rig.chat();
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::MalformedArguments]);
    chat.go_on().await;
}

#[tokio::test(start_paused = true)]
async fn every_field_that_is_not_sent_is_named() {
    let call = json!({"type": "tool_use", "id": "a", "name": "read", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "x", "g": 1});
    let body = json!({
        "a\u{1b}": false,
        "thread": {"type": "create"},
        "thinking": {"type": "adaptive", "b": 1},
        "output_config": {"h": 1},
        "system": [{"type": "text", "text": "Be brief.", "c": 1}],
        "tools": [{"name": "read", "input_schema": {"type": "object"}, "strict": false, "d": 1}],
        "messages": [
            {"role": "user", "content": "hi", "e": 1},
            {"role": "assistant", "stop_reason": "tool_use", "usage": {}, "content": [{"type": "redacted_thinking", "data": "x", "f": 1}, call]},
            {"role": "user", "content": [result]},
        ],
    });
    let reply = Rig::new().tether.complete(read(body).unwrap()).await.unwrap();
    let named: Vec<_> =
        reply.notices.iter().filter_map(|it| it.message.split('`').nth(1)).collect();
    let expected = r"a\u{1b} messages[].e output_config.h redacted_thinking.f system[].c thinking.b thread tool_result.g tools[].d";
    assert_eq!(named.join(" "), expected);
}

#[tokio::test]
async fn a_blank_last_message_is_called_blank() {
    let history = [Message::user("Hi."), Message::assistant("Hello."), Message::user(" ")];
    let error = Rig::new().tether.complete(Request::new("sonnet", history)).await.unwrap_err();
    assert!(error.to_string().contains("blank"), "{error}");
}
