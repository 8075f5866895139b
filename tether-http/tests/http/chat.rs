//! Chat Completions.

use serde_json::{Value, json};
use tether_core::{Block, Error, ErrorKind, Json, Message, Role, Stop, ToolCall};
use tether_testkit::Answer;

use crate::Rig;

const SONNET: &str = "claude-sonnet-5-5";

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

/// A body with one question, a tool and these `fields`.
fn body(fields: Value) -> Value {
    let tools = json!([{"type": "function", "function": {"name": "read"}}]);
    let mut body = json!({"model": SONNET, "messages": [user("Go.")], "tools": tools});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

fn thinking(words: &str) -> Block {
    Block::thinking(words, format!("signed {words}"))
}

fn thoughts(rig: &Rig) -> Vec<Block> {
    rig.sent().messages.into_iter().flat_map(|it| it.content).filter(Block::is_thinking).collect()
}

#[tokio::test]
async fn each_option_becomes_its_counterpart() {
    let closed = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let strict = json!([{"type": "function", "function": {"name": "read", "parameters": closed, "strict": true}}]);
    let format = json!({"type": "json_schema", "json_schema": {"name": "a", "schema": closed}});
    let named = json!({"type": "function", "function": {"name": "read"}});
    let allowed =
        json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}});
    for (fields, pointer, expected) in [
        (json!({"max_tokens": 5, "max_completion_tokens": 7}), "/max_tokens", json!(7)),
        (json!({"stop": "END"}), "/stop_sequences", json!(["END"])),
        (
            json!({"temperature": 0, "frequency_penalty": 0, "n": 1, "user": "a"}),
            "/temperature",
            json!(0),
        ),
        (json!({"tool_choice": "required"}), "/tool_choice", json!({"type": "any"})),
        (json!({"tool_choice": "none"}), "/tool_choice", json!({"type": "none"})),
        (json!({"tool_choice": named}), "/tool_choice", json!({"type": "tool", "name": "read"})),
        (json!({"tool_choice": allowed}), "/tool_choice", json!({"type": "any"})),
        (
            json!({"parallel_tool_calls": false}),
            "/tool_choice/disable_parallel_tool_use",
            json!(true),
        ),
        (json!({"tools": strict}), "/tools/0/strict", json!(true)),
        (json!({"web_search_options": {}}), "/tools/1/name", json!("web_search")),
        (json!({"response_format": format}), "/output_config/format/schema", closed.clone()),
        (json!({"reasoning_effort": "minimal"}), "/output_config/effort", json!("low")),
        (json!({"reasoning_effort": "none"}), "/thinking/type", json!("disabled")),
        (
            json!({"reasoning_effort": "high", "model": "claude-sonnet-4-6"}),
            "/thinking/type",
            json!("adaptive"),
        ),
        (
            json!({"reasoning_effort": "high", "model": "claude-haiku-4-5", "max_tokens": 4000}),
            "/thinking/budget_tokens",
            json!(2000),
        ),
    ] {
        let rig = Rig::new();
        assert_eq!(rig.chat(body(fields.clone())).await.0, 200, "{fields}");
        let sent = json!(tether_core::Request::with_setup((*rig.sent().setup).clone(), []));
        assert_eq!((sent.pointer(pointer), &*rig.told()), (Some(&expected), ""), "{fields}");
    }
}

#[tokio::test]
async fn a_strict_function_stays_strict_with_a_schema_that_only_openai_takes() {
    let of = |field| json!({"type": "object", "properties": {"a": field}, "additionalProperties": false});
    let or_null = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    let described = json!({"type": "integer", "description": "(minimum: 1)"});
    for (given, expected, is_told) in [
        (of(json!({"type": "integer", "minimum": 1})), of(described), true),
        (of(json!({"type": "string", "nullable": true})), of(or_null), false),
        (Value::Null, json!({"type": "object", "additionalProperties": false}), false),
    ] {
        let rig = Rig::new();
        let function = json!({"name": "read", "parameters": given, "strict": true});
        rig.chat(body(json!({"tools": [{"type": "function", "function": function}]}))).await;
        let sent = json!(rig.sent().setup.tools[0].definition());
        assert_eq!((&sent["strict"], &sent["input_schema"]), (&json!(true), &expected));
        assert_eq!(rig.told().contains("`tools[0]` was adapted"), is_told);
    }
}

#[tokio::test]
async fn a_field_with_no_counterpart_gives_a_notice_or_an_error() {
    let format = |schema| json!({"type": "json_schema", "json_schema": {"schema": schema}});
    let object = |field| json!({"type": "object", "properties": {"a": field}});
    let image = json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}});
    let audio = json!([user(json!([{"type": "input_audio"}]))]);
    let upload = json!([user(json!([{"type": "file", "file": {"file_id": "a"}}]))]);
    for (fields, status, words) in [
        (json!({"logprobs": true}), 200, "`logprobs` has no effect"),
        (json!({"seed": 7}), 200, "`seed` has no effect"),
        (json!({"temperature": 1.5}), 200, "lowered to 1"),
        (json!({"stop": ["\n", "END"]}), 200, "only white space"),
        (json!({"response_format": {"type": "json_object"}}), 200, "not enforced"),
        (json!({"response_format": format(object(json!({"type": "string"})))}), 200, "was adapted"),
        (json!({"response_format": format(object(json!({"type": "object"})))}), 400, "free keys"),
        (json!({"messages": [user(json!([image]))]}), 200, "`image_url.detail` has no effect"),
        (json!({"n": 2}), 400, "`n` must be 1"),
        (json!({"modalities": ["text", "audio"]}), 400, "only in text"),
        (json!({"functions": [{"name": "a"}]}), 400, "use `tools`"),
        (json!({"tools": [{"type": "custom"}]}), 400, "`tools[0]`"),
        (json!({"reasoning_effort": "some"}), 400, "`reasoning_effort` must be"),
        (json!({"messages": audio}), 400, "`messages[0]`"),
        (json!({"messages": upload}), 400, "`file_data`"),
        (json!({"model": "gpt-5"}), 404, "use one of: sonnet"),
    ] {
        let rig = Rig::new();
        let (got, response) = rig.chat(body(fields.clone())).await;
        let said = response["error"]["message"].as_str().map_or_else(|| rig.told(), str::to_owned);
        assert!(got == status && said.contains(words), "{fields}: {got} {said}");
        assert_eq!(rig.backend.requests().len(), usize::from(status == 200));
    }
}

#[tokio::test]
async fn each_kind_of_message_arrives() {
    let parts = json!([
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,BBBB"}},
        {"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,aGk="}},
    ]);
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "read", "arguments": arguments}});
    let result = |id| json!({"role": "tool", "tool_call_id": id, "content": "x"});
    let messages = json!([
        {"role": "system", "content": "One."},
        {"role": "developer", "content": [{"type": "text", "text": "Two."}]},
        user(parts),
        {"role": "assistant", "content": null, "tool_calls": [call("a", ""), call("b", "{\"cut")]},
        result("a"),
        result("b"),
        {"role": "developer", "content": "Three."},
    ]);
    let rig = Rig::new();
    assert_eq!(rig.chat(body(json!({"messages": messages}))).await.0, 200);
    let block = |value: Value| Block::try_from(Json::from(value)).unwrap();
    let calls = [
        ToolCall::new("a", "read", json!({})),
        ToolCall::new("b", "read", json!({ToolCall::INVALID_JSON: "{\"cut"})),
    ];
    let expected = [
        Message::user("Look.")
            .with(Block::image("image/png", "AAAA"))
            .with(block(json!({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}})))
            .with(Block::pdf("BBBB"))
            .with(block(json!({"type": "document", "title": "a.txt", "source": {"type": "text", "media_type": "text/plain", "data": "hi"}}))),
        Message::new(Role::Assistant, calls.clone()),
        Message::results(calls.iter().map(|call| call.result("x"))),
        Message::system("Three."),
    ];
    assert_eq!((&*rig.sent().setup.system, &*rig.sent().messages), ("One.\n\nTwo.", &expected[..]));
}

#[tokio::test]
async fn a_stream_adds_up_to_the_whole_reply() {
    let rig = Rig::new();
    rig.backend.respond_with(|_| {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5});
        Answer::blocks([thinking("hm"), "Reading.".into()])
            .with(ToolCall::new("a", "read", json!({"path": "é"})))
            .with(ToolCall::new("b", "read", json!({})))
            .usage(Json::from(usage).into())
    });
    let (_, whole) = rig.chat(body(json!({}))).await;
    let choice = &whole["choices"][0];
    assert_eq!(
        (&choice["finish_reason"], &choice["message"]["content"]),
        (&json!("tool_calls"), &json!("Reading."))
    );
    assert_eq!(
        (
            &whole["usage"]["total_tokens"],
            &whole["usage"]["prompt_tokens_details"]["cached_tokens"]
        ),
        (&json!(105), &json!(90))
    );

    let fields = json!({"stream": true, "stream_options": {"include_usage": true}});
    let (_, text) = rig.post("/v1/chat/completions", body(fields)).await;
    let mut data = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("data: ")));
    assert_eq!(data.pop(), Some("[DONE]"));
    let mut chunks = Vec::from_iter(data.iter().map(|it| it.parse::<Value>().unwrap()));
    assert_eq!(chunks.pop().unwrap()["usage"], whole["usage"]);
    assert_eq!(chunks.last().unwrap()["choices"][0]["finish_reason"], "tool_calls");
    let deltas = || chunks.iter().map(|chunk| &chunk["choices"][0]["delta"]);
    assert_eq!(deltas().filter_map(|it| it["content"].as_str()).collect::<String>(), "Reading.");
    for (index, call) in choice["message"]["tool_calls"].as_array().unwrap().iter().enumerate() {
        let pieces = || deltas().map(|it| &it["tool_calls"][0]).filter(|it| it["index"] == index);
        let arguments: String =
            pieces().filter_map(|it| it["function"]["arguments"].as_str()).collect();
        assert_eq!(
            (&pieces().next().unwrap()["id"], &json!(arguments)),
            (&call["id"], &call["function"]["arguments"])
        );
    }
}

#[tokio::test]
async fn stops_and_failures_have_openais_names() {
    let rig = Rig::new();
    for (stop, name) in [
        (Stop::StopSequence, "stop"),
        (Stop::MaxTokens, "length"),
        (Stop::Refusal, "content_filter"),
    ] {
        rig.backend.push(Answer::text(name).stop(stop));
        assert_eq!(rig.chat(body(json!({}))).await.1["choices"][0]["finish_reason"], name);
    }
    for (kind, status, code) in [
        (ErrorKind::UsageLimit, 429, "insufficient_quota"),
        (ErrorKind::RateLimited, 429, "rate_limit_exceeded"),
        (ErrorKind::ContextOverflow, 400, "context_length_exceeded"),
    ] {
        rig.backend.push(Answer::error(Error::new(kind, "No.")));
        let (got, response) = rig.chat(body(json!({}))).await;
        assert_eq!(
            (got, &response["error"]["code"], &response["error"]["message"]),
            (status, &json!(code), &json!("No."))
        );
    }
    rig.backend.push(Answer::text("Half").then_fail(Error::new(ErrorKind::Upstream, "Broke.")));
    let (_, text) = rig.post("/v1/chat/completions", body(json!({"stream": true}))).await;
    assert!(text.contains(r#"data: {"error":{"#) && !text.contains("[DONE]"), "{text}");
}

#[tokio::test]
async fn thinking_outlives_its_process_and_its_loss_is_told_once() {
    let (rig, call) = (Rig::new(), ToolCall::new("a", "read", json!({"z": 1, "a": 2})));
    rig.backend.push(Answer::blocks([thinking("first")]).with(call));
    let (_, response) = rig.chat(body(json!({}))).await;
    let result = json!({"role": "tool", "tool_call_id": "a", "content": "x"});
    let next = body(json!({"messages": [user("Go."), response["choices"][0]["message"], result]}));
    rig.backend.kill_processes();
    rig.chat(next.clone()).await;
    assert_eq!((thoughts(&rig), &*rig.told()), (vec![thinking("first")], ""));

    let restarted = Rig::new();
    assert_eq!(restarted.chat(next.clone()).await.0, 200);
    assert!(thoughts(&restarted).is_empty() && restarted.told().contains("no place for thinking"));
    restarted.chat(next).await;
    assert_eq!(restarted.told(), "");
}

#[tokio::test]
async fn no_conversation_gets_anothers_thinking() {
    let rig = Rig::new();
    for (thought, said) in [("first", "Yes."), ("second", "No."), ("third", "No.")] {
        rig.backend.push(Answer::blocks([thinking(thought)]).with(said));
        rig.chat(body(json!({}))).await;
    }
    for (said, expected) in [("Yes.", vec![thinking("first")]), ("No.", vec![])] {
        rig.chat(body(json!({"messages": [user("Go."), {"role": "assistant", "content": said}, user("Why?")]}))).await;
        assert_eq!(thoughts(&rig), expected);
    }
    assert!(rig.told().contains("cannot tell apart"));
    let prompt = json!({"role": "system", "content": "Another tenant's data."});
    let yes = json!({"role": "assistant", "content": "Yes."});
    rig.chat(body(json!({"messages": [prompt, user("Go."), yes, user("Why?")]}))).await;
    assert_eq!(thoughts(&rig), []);
}
