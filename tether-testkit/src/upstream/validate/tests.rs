use serde_json::json;

use super::*;
use crate::upstream::{call, prompt, text, thinking};

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

fn read(id: &str) -> Value {
    call(id, "read", json!({}))
}

fn result(id: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": "done"})
}

fn tool(name: &str) -> Value {
    json!({"name": name, "input_schema": {"type": "object"}})
}

fn marked(ttl: &str) -> Value {
    json!({"type": "text", "text": "x", "cache_control": {"type": "ephemeral", "ttl": ttl}})
}

fn with(mut value: Value, field: &str, content: impl Into<Value>) -> Value {
    value[field] = content.into();
    value
}

fn chat<const N: usize>(messages: [Value; N]) -> Value {
    json!({"model": "claude-opus-5-5", "messages": messages.to_vec()})
}

fn offering<const N: usize>(tools: [Value; N]) -> Value {
    with(chat([user("hi")]), "tools", tools)
}

fn check(body: &Value) -> Check {
    validate(body, &prompt::parts(body))
}

#[track_caller]
fn assert_refused(body: Value, expected: &str) {
    let fault = check(&body).unwrap_err();
    assert!(fault.contains(expected), "{fault}");
}

#[test]
fn accepts_what_the_cli_sends() {
    let reference = json!([{"type": "tool_reference", "tool_name": "fetch"}]);
    let body = chat([
        user("hi"),
        json!({"role": "system", "content": "# Environment", "output_config": {"effort": "low"}}),
        assistant([thinking(""), text("Reading."), read("a"), read("b")]),
        user([result("b"), with(result("a"), "content", reference), text("Tool loaded.")]),
        json!({"role": "system", "content": [marked("1h")]}),
    ]);
    let tools = [tool("read"), with(tool("fetch"), "defer_loading", true)];
    assert_eq!(check(&with(body, "tools", tools)), Ok(()));
}

#[test]
fn accepts_what_else_the_api_does() {
    let split_turns = chat([
        user([json!({"type": "future_block"})]),
        assistant([read("a")]),
        assistant([read("b")]),
        user([result("a")]),
        user([with(result("b"), "content", "")]),
        assistant(""),
    ]);
    assert_eq!(check(&with(split_turns, "system", "")), Ok(()));
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    assert_eq!(check(&offering([search, tool(&"n".repeat(64))])), Ok(()));
}

#[test]
fn refuses_a_body_of_the_wrong_shape() {
    assert_refused(json!([1]), "model");
    assert_refused(chat([]), "at least one message");
    assert_refused(chat([json!(7)]), "messages.0.role");
    assert_refused(chat([user([json!(7)])]), "messages.0.content.0: `type`");
    assert_refused(offering([json!(7)]), "tools.0.name");
}

#[test]
fn refuses_unpaired_calls_and_results() {
    let calls = || assistant([read("a"), read("b")]);
    assert_refused(chat([user("hi"), calls()]), "immediately after: a, b");
    assert_refused(chat([user("hi"), calls(), user([result("a")])]), "messages.1: `tool_use` ids");
    assert_refused(chat([user([result("a")])]), "unexpected `tool_use_id`");
    assert_refused(chat([calls(), user([result("a"), result("a")])]), "content.1: unexpected");
    let late = [calls(), user([result("a")]), assistant("so"), user([result("b")])];
    assert_refused(chat(late), "immediately after: b");
}

#[test]
fn refuses_misplaced_calls_and_results() {
    let call = || assistant([read("a")]);
    assert_refused(chat([call(), user([text("wait"), result("a")])]), "must come first");
    assert_refused(chat([call(), user("wait"), user([result("a")])]), "must come first");
    assert_refused(chat([user([read("a")])]), "only the assistant");
    assert_refused(chat([assistant([result("a")])]), "only the user");
}

#[test]
fn refuses_bad_calls() {
    let exchange = |id| [assistant([read(id)]), user([result(id)])];
    assert_refused(chat(exchange("call|1")), "`id` should match");
    assert_refused(chat(exchange("")), "`id` should match");
    assert_refused(with(chat([]), "messages", [exchange("a"), exchange("a")].concat()), "unique");
    assert_refused(chat([assistant([with(read("a"), "input", "{")])]), "dictionary");
    assert_refused(chat([assistant([with(read("a"), "name", "")])]), "`name`");
}

#[test]
fn refuses_bad_tools() {
    for name in ["", "fs.read", "é", &"n".repeat(65)] {
        assert_refused(offering([tool(name)]), "tools.0.name: String should match");
    }
    assert_refused(offering([tool("a"), tool("a")]), "must be unique");
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let schema = json!({"type": "object", keyword: []});
        assert_refused(offering([with(tool("a"), "input_schema", schema)]), "at the top level");
    }
    assert_refused(offering([with(tool("a"), "input_schema", json!({}))]), "should be 'object'");
}

#[test]
fn refuses_empty_content() {
    assert_refused(chat([user("")]), "non-empty content");
    assert_refused(chat([assistant(json!([])), user("hi")]), "non-empty content");
    assert_refused(chat([user([text("")])]), "must be non-empty");
    assert_refused(chat([user(" \n")]), "non-whitespace");
    assert_refused(with(chat([user("hi")]), "system", [text("")]), "system.0");

    let answered = |result| chat([assistant([read("a")]), user([result])]);
    assert_refused(answered(with(result("a"), "content", [text("")])), "must be non-empty");
    for empty in [json!(""), json!([]), Value::Null] {
        let failure = with(with(result("a"), "content", empty), "is_error", true);
        assert_refused(answered(failure), "`is_error`");
    }
}

#[test]
fn refuses_unsigned_thinking() {
    assert_refused(chat([assistant([with(thinking("hm"), "signature", "")])]), "`signature`");
    assert_refused(chat([assistant([json!({"type": "redacted_thinking"})])]), "`data`");
}

#[test]
fn refuses_bad_breakpoints() {
    let four = chat([user(["1h", "1h", "5m", "5m"].map(marked))]);
    assert_eq!(check(&four), Ok(()));
    assert_refused(with(four.clone(), "system", [marked("1h")]), "Found 5");
    assert_refused(with(four, "cache_control", json!({"type": "ephemeral"})), "Found 5");
    assert_refused(chat([user(["5m", "1h"].map(marked))]), "must not come after");
}
