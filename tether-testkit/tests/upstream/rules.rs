//! Each rule that depends on the model: a request that it refuses, and a near one that it takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tether_testkit::upstream::{Response, Upstream, text, thinking};

use crate::client::{ask, ask_with, scripted};

const CONTROLS: &str = "thinking-binding-controls-2026-08-01";

fn said(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

async fn rejection(upstream: &Upstream, fields: Value) -> Option<String> {
    let status = ask(upstream, fields).await.head.status;
    let rejection = upstream.last().unwrap().rejection.clone();
    assert_eq!(status, if rejection.is_some() { 400 } else { 200 });
    rejection
}

/// `fields` are refused for `fault` on the first model, and taken on the second.
async fn assert_rule(fields: Value, fault: &str, [refusing, taking]: [&str; 2]) {
    let on = |model: &str| {
        let mut fields = fields.clone();
        fields["model"] = format!("claude-{model}").into();
        fields
    };
    assert_boundary(on(refusing), fault, on(taking)).await;
}

async fn assert_boundary(refused: Value, fault: &str, taken: Value) {
    let upstream = scripted([]).await;
    let found = rejection(&upstream, refused.clone()).await;
    assert!(found.as_ref().is_some_and(|found| found.contains(fault)), "{found:?} lacks {fault:?}");
    assert_eq!(rejection(&upstream, taken).await, None, "beside {fault:?}");
    upstream.set_lenient(true);
    assert_eq!(rejection(&upstream, refused).await, None);
}

#[tokio::test]
async fn a_system_message_stands_between_the_user_and_a_reply() {
    let [user, reply, note] = ["user", "assistant", "system"].map(|role| said(role, "x"));
    let valid = json!({"messages": [user, note, reply, user, note]});
    for (messages, fault) in [
        (json!([note, user]), "must follow a user"),
        (json!([user, reply, note, user]), "must follow a user"),
        (json!([user, note, user]), "must precede an assistant"),
    ] {
        assert_boundary(json!({"messages": messages}), fault, valid.clone()).await;
    }
    assert_rule(valid, "not supported on this model", ["sonnet-5", "sonnet-5-5"]).await;
}

#[tokio::test]
async fn newer_models_take_no_prefill() {
    let fields = json!({"messages": [said("user", "x"), said("assistant", "y")]});
    assert_rule(fields, "prefill", ["sonnet-4-6", "sonnet-4-5-20250929"]).await;
}

#[tokio::test]
async fn each_model_takes_its_own_kinds_of_thinking() {
    let enabled = json!({"type": "enabled", "budget_tokens": 1024});
    for (thinking, models) in [
        (enabled, ["opus-4-7", "opus-4-6"]),
        (json!({"type": "adaptive"}), ["haiku-4-5", "sonnet-4-6"]),
        (json!({"type": "disabled"}), ["fable-5", "opus-5"]),
        (json!({"type": "disabled"}), ["opus-5-5", "opus-5"]),
    ] {
        assert_rule(json!({"thinking": thinking, "max_tokens": 2000}), "not supported", models)
            .await;
    }
    for effort in ["xhigh", "max"] {
        let fields = json!({"thinking": {"type": "disabled"}, "output_config": {"effort": effort}});
        assert_rule(fields, "when thinking is disabled", ["opus-5", "opus-4-8"]).await;
    }
}

#[tokio::test]
async fn a_budget_has_a_floor_and_fits_the_cap_unless_it_interleaves() {
    let budget = |tokens: u32| {
        let thinking = json!({"type": "enabled", "budget_tokens": tokens});
        let tools = json!([{"name": "read", "input_schema": {"type": "object"}}]);
        json!({"model": "claude-sonnet-4-5", "max_tokens": 2000, "thinking": thinking, "tools": tools})
    };
    assert_boundary(budget(1023), "greater than or equal to 1024", budget(1024)).await;
    assert_boundary(budget(2000), "`max_tokens` must be greater", budget(1999)).await;
    let beta = [("anthropic-beta", "interleaved-thinking-2025-05-14")];
    assert_eq!(ask_with(&scripted([]).await, &beta, budget(3000)).await.head.status, 200);
}

#[tokio::test]
async fn sampling_needs_an_older_model_that_does_not_think() {
    for (field, value) in [("temperature", 0.5), ("top_p", 0.5), ("top_k", 5.0)] {
        assert_rule(json!({field: value}), field, ["opus-4-7", "sonnet-4-6"]).await;
        let with =
            |kind| json!({"model": "claude-sonnet-4-6", field: value, "thinking": {"type": kind}});
        assert_boundary(with("adaptive"), field, with("disabled")).await;
    }
    assert_rule(json!({"temperature": 1, "top_p": 1}), "both", ["haiku-4-5", "sonnet-4-0"]).await;
    let edits = json!({"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}});
    assert_rule(edits, "clear_thinking", ["sonnet-4-6", "sonnet-5"]).await;
    let between = json!({"thinking": {"type": "between_tools"}});
    assert_rule(between, "between_tools", ["opus-5-5", "sonnet-5-5"]).await;
}

#[tokio::test]
async fn tools_and_formats_have_to_fit_together() {
    let tool = |name: &str| json!({"name": name, "input_schema": {"type": "object"}});
    let forced = json!({"tools": [tool("a")], "tool_choice": {"type": "any"}});
    assert_rule(forced, "tool_choice", ["sonnet-5-5", "sonnet-5"]).await;
    let choosing = |name| json!({"model": "claude-haiku-4-5", "tools": [tool("a")], "tool_choice": {"type": "tool", "name": name}});
    assert_boundary(choosing("b"), "not found", choosing("a")).await;

    let deferring = |is_deferred: bool| json!({"tools": [{"name": "a", "input_schema": {"type": "object"}, "defer_loading": is_deferred}]});
    assert_boundary(deferring(true), "defer_loading", deferring(false)).await;
    let format = |schema: Value| json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}});
    let closed =
        |a: Value| json!({"type": "object", "properties": {"a": a}, "additionalProperties": false});
    assert_boundary(
        format(closed(json!({"type": "object"}))),
        "additionalProperties",
        format(closed(json!({}))),
    )
    .await;
    assert_boundary(format(closed(json!({"minimum": 0}))), "minimum", format(closed(json!({}))))
        .await;
    assert_boundary(
        json!({"stop_sequences": ["\n"]}),
        "stop_sequences",
        json!({"stop_sequences": ["a"]}),
    )
    .await;
}

#[tokio::test]
async fn some_fields_need_their_beta() {
    let definition = json!({"type": "tool_definition", "definition": {"name": "a"}});
    let addition = said("system", json!([{"type": "tool_addition", "tool": definition}]));
    for (beta, fields) in [
        ("task-budgets-2026-03-13", json!({"output_config": {"task_budget": {"total": 50_000}}})),
        ("fast-mode-2026-02-01", json!({"model": "claude-opus-5", "speed": "fast"})),
        ("inline-tools-2026-09-15", json!({"messages": [said("user", "Hi."), addition]})),
    ] {
        let upstream = scripted([]).await;
        assert!(
            rejection(&upstream, fields.clone())
                .await
                .is_some_and(|it| it.contains("not permitted"))
        );
        assert_eq!(ask_with(&upstream, &[("anthropic-beta", beta)], fields).await.head.status, 200);
    }
}

fn media(kind: &str, bytes: &[u8]) -> Value {
    json!({"type": kind, "source": {"type": "base64", "data": STANDARD.encode(bytes)}})
}

/// The head of a GIF that is this wide, and then `padding`.
fn image(width: u16, padding: usize) -> Value {
    media("image", &[&b"GIF89a"[..], &width.to_le_bytes(), &[1, 0], &vec![0; 8 + padding]].concat())
}

fn showing(count: usize, block: &Value) -> Value {
    json!({"messages": [said("user", vec![block.clone(); count])]})
}

#[tokio::test]
async fn images_are_limited_in_number_and_size() {
    let small = image(8, 0);
    assert_rule(showing(101, &small), "too many images", ["haiku-4-5", "sonnet-5-5"]).await;
    assert_boundary(showing(601, &small), "too many images", showing(600, &small)).await;
    assert_boundary(showing(1, &image(8001, 0)), "8000 pixels", showing(1, &image(8000, 0))).await;
    assert_boundary(showing(21, &image(2001, 0)), "2000 pixels", showing(20, &image(2001, 0)))
        .await;
    let [heavy, light] = [8 << 20, 7 << 20].map(|bytes| showing(1, &image(8, bytes)));
    assert_boundary(heavy, "10 MB", light).await;
}

#[tokio::test]
async fn pdf_pages_are_limited() {
    let pdf = |pages: usize| {
        let text = format!("<</Type /Pages>>{}", "<</Type /Page>>".repeat(pages));
        showing(1, &media("document", text.as_bytes()))
    };
    assert_rule(pdf(101), "100 PDF pages", ["haiku-4-5", "sonnet-5-5"]).await;
    assert_boundary(pdf(601), "600 PDF pages", pdf(600)).await;
}

#[tokio::test]
async fn each_model_has_a_window_and_an_output_cap() {
    let of = |tokens: usize| json!({"messages": [said("user", "word".repeat(tokens))]});
    assert_rule(of(200_000), "> 200000 maximum", ["haiku-4-5", "sonnet-5-5"]).await;
    assert_boundary(of(1_000_000), "> 1000000 maximum", of(999_000)).await;
    assert_rule(json!({"max_tokens": 64_001}), "max_tokens", ["haiku-4-5", "opus-4-6"]).await;
}

/// A stand-in that has answered three turns with thinking, and the request for a fourth.
async fn thought_thrice(model: &str) -> (Upstream, Value) {
    let replies = ["a", "b", "c"].map(|thought| [thinking(thought), text("ok")]);
    let upstream = scripted(replies.clone().map(Response::blocks)).await;
    let mut fields = json!({"model": model, "system": "Be brief.", "tools": [{"type": "first"}], "messages": [said("user", "x")]});
    for reply in replies {
        assert_eq!(rejection(&upstream, fields.clone()).await, None);
        let messages = fields["messages"].as_array_mut().unwrap();
        messages.extend([said("assistant", reply), said("user", "x")]);
    }
    (upstream, fields)
}

#[tokio::test]
async fn thinking_is_bound_to_all_that_came_before_it() {
    type Change = fn(&mut Value);
    fn insert(body: &mut Value, message: Value) {
        body["messages"].as_array_mut().unwrap().insert(3, message);
    }
    let voiding: [(Change, usize); 6] = [
        (|body| body["system"] = "Be long.".into(), 1),
        (|body| body["tools"] = json!([{"name": "a", "input_schema": {"type": "object"}}]), 1),
        (|body| body["messages"][2]["content"] = "y".into(), 3),
        (|body| insert(body, said("system", "A note.")), 4),
        (|body| insert(body, json!({"role": "system", "output_config": {"effort": "low"}})), 4),
        (|body| body["messages"][3]["content"] = json!([text("ok")]), 5),
    ];
    let harmless: [Change; 3] = [
        |body| body["messages"][1]["content"] = json!([text("ok")]),
        |body| body["messages"][1]["content"][1]["cache_control"] = json!({"type": "ephemeral"}),
        |body| body["tools"] = json!([{"type": "first"}, {"type": "later", "defer_loading": true}]),
    ];
    for (model, binds) in
        [("claude-sonnet-5-5", true), ("claude-fable-5-1", true), ("claude-opus-5", false)]
    {
        let (upstream, fields) = thought_thrice(model).await;
        let changed = |change: Change| {
            let mut fields = fields.clone();
            change(&mut fields);
            rejection(&upstream, fields)
        };
        for (change, message) in voiding {
            let fault = format!(
                "messages.{message}.content.0: Invalid `signature` in `thinking` block. The block \
                 is bound to a different conversation."
            );
            assert_eq!(changed(change).await, binds.then_some(fault), "{model}");
        }
        for change in harmless {
            assert_eq!(changed(change).await, None);
        }
    }
}

#[tokio::test]
async fn drop_block_leaves_out_only_the_void_thinking_and_needs_its_beta() {
    let (upstream, mut fields) = thought_thrice("claude-sonnet-5-5").await;
    fields["messages"][2]["content"] = "y".into();
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    fields["thinking"] = json!({"type": "adaptive", "block_binding": binding});
    assert!(rejection(&upstream, fields.clone()).await.unwrap().contains("block_binding"));

    let events = ask_with(&upstream, &[("anthropic-beta", CONTROLS)], fields).await.events().await;
    let listed = events[0]["message"]["input_transformations"].as_array().unwrap();
    let paths: Vec<_> = listed.iter().map(|entry| entry["path"].as_str().unwrap()).collect();
    assert_eq!(paths, ["messages.3.content.0", "messages.5.content.0"]);
    assert_eq!(upstream.last().unwrap().dropped.len(), 2);
}

#[tokio::test]
async fn the_latest_thinking_is_unmodified_and_unmarked() {
    let (upstream, fields) = thought_thrice("claude-haiku-4-5").await;
    let marker = json!({"type": "ephemeral"});
    for (field, value, fault) in [
        ("thinking", json!("other"), "cannot be modified"),
        ("cache_control", marker, "not permitted"),
    ] {
        let mut fields = fields.clone();
        fields["messages"][5]["content"][0][field] = value;
        assert!(rejection(&upstream, fields).await.unwrap().contains(fault));
    }
}
