//! A request from a Messages API body.

use serde_json::{Value, json};
use tether_core::{
    Effort, ErrorKind, Json, Message, Request, Result, ThinkingDisplay, ThinkingMode, Tool,
};

/// A minimal body with these fields added.
pub(crate) fn read(fields: Value) -> Result<Request> {
    let mut body = json!({"model": "sonnet", "messages": [{"role": "user", "content": "hi"}]});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Request::try_from(Json::from(body))
}

#[test]
fn a_body_gives_the_same_request_as_the_builder() {
    let schema = json!({"type": "object"});
    let request = read(json!({
        "system": [
            {"type": "text", "text": "One.", "cache_control": {"type": "ephemeral"}},
            {"type": "text", "text": "Two."},
        ],
        "tools": [{"type": "custom", "name": "read", "description": "Reads.", "input_schema": schema}],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "enabled", "budget_tokens": 2000, "display": "omitted"},
        "output_config": {"effort": "xhigh"},
        "max_tokens": 4000,
        "stream": true,
    }))
    .unwrap();
    let built = Request::new("sonnet", [Message::user("hi")])
        .system("One.\n\nTwo.")
        .tools([Tool::new("read", "Reads.", schema)])
        .thinking(ThinkingMode::Budget(2000))
        .thinking_display(ThinkingDisplay::Omitted)
        .effort(Effort::ExtraHigh)
        .max_tokens(4000);
    assert_eq!((request.setup(), request.messages()), (built.setup(), built.messages()));
}

#[test]
fn null_is_the_same_as_missing() {
    let nulls = json!({"system": null, "tools": null, "thinking": null, "max_tokens": null});
    assert_eq!(read(nulls).unwrap().setup(), Request::new("sonnet", []).setup());
}

#[test]
fn each_refusal_names_its_field() {
    let block = |block: Value| json!({"messages": [{"role": "user", "content": [block]}]});
    let cases = [
        (json!({"model": null}), "the request has no `model`"),
        (json!({"messages": "hi"}), "`messages` must be a list"),
        (
            json!({"messages": [{"role": "tool", "content": "hi"}]}),
            "`messages[0]`: a message's `role` must be `user`, `assistant` or `system`",
        ),
        (
            json!({"messages": [{"role": "user", "content": 1}]}),
            "`messages[0]`: content must be text or a list",
        ),
        (block(json!({"text": "hi"})), "`messages[0]`: a block has no `type`"),
        (
            block(json!({"type": "document"})),
            "`messages[0]`: a `document` block has no valid `source`",
        ),
        (
            block(json!({"type": "tool_result", "tool_use_id": "a", "is_error": "yes"})),
            "`messages[0]`: a `tool_result` block has no valid `is_error`",
        ),
        (json!({"system": [{"type": "novel"}]}), "`system` can only hold text"),
        (json!({"tools": [{}]}), "`tools[0]`: a tool has no `name`"),
        (
            json!({"tools": [{"name": "read", "description": ["Reads."]}]}),
            r#"`tools[0]`: the description of tool "read" must be text"#,
        ),
        (json!({"max_tokens": -1}), "`max_tokens` must be a whole number of tokens"),
        (json!({"max_tokens": 1u64 << 32}), "`max_tokens` must be a whole number of tokens"),
        (
            json!({"thinking": {"type": "enabled"}}),
            "`thinking.type` must be `disabled`, `adaptive`, `between_tools`, or `enabled` with `budget_tokens`",
        ),
        (
            json!({"output_config": {"effort": "most"}}),
            r#"`effort`: "most" is not one of low, medium, high, xhigh, max"#,
        ),
        (
            json!({"thread": {"type": "continue", "previous_message_id": "msg_a"}}),
            "`thread` cannot be continued, since the model would see no history; leave it out, \
             and send the whole conversation in `messages`",
        ),
    ];
    for (fields, expected) in cases {
        let error = read(fields).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::InvalidRequest, expected));
    }
}

#[test]
fn a_whole_body_is_written_as_it_was_read() {
    let schema = json!({"type": "object", "additionalProperties": false});
    let body = json!({
        "model": "sonnet",
        "max_tokens": 4000,
        "system": "Be brief.",
        "betas": ["a-2026", "b-2026"],
        "temperature": 0.5,
        "stop_sequences": ["END"],
        "container": "container_a",
        "thinking": {"type": "adaptive", "display": "updates", "block_binding": {"a": 1}},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
        "tool_choice": {"type": "tool", "name": "read", "disable_parallel_tool_use": true},
        "tools": [
            {"name": "read", "description": "", "input_schema": schema, "strict": true},
            {"type": "web_search_20250305", "name": "web_search", "max_uses": 1},
            {"type": "mcp_toolset", "mcp_server_name": "wiki"},
        ],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "hi"}]},
            {"role": "system", "content": [], "output_config": {"effort": "high"}},
        ],
    });
    assert_eq!(json!(read(body.clone()).unwrap()), body);
}

#[test]
fn what_is_the_default_or_an_older_spelling_changes_no_setup() {
    let format = json!({"type": "json_schema", "schema": {}});
    let tool = json!({"name": "a", "input_schema": {}});
    let spelled_out =
        json!({"name": "a", "input_schema": {}, "strict": false, "eager_input_streaming": true});
    for (one, other) in [
        (json!({"tool_choice": {"type": "auto", "disable_parallel_tool_use": false}}), json!({})),
        (json!({"stop_sequences": [], "temperature": null}), json!({})),
        (json!({"output_format": format}), json!({"output_config": {"format": format}})),
        (json!({"betas": "b, a"}), json!({"betas": ["a", "b", "a"]})),
        (json!({"tools": [spelled_out]}), json!({"tools": [tool]})),
    ] {
        assert_eq!(read(one).unwrap().setup(), read(other).unwrap().setup());
    }
}

#[test]
fn the_manual_lists_every_option() {
    let table = include_str!("../../../docs/requests.md");
    for name in tether_core::Options::names() {
        assert!(table.contains(&format!("`{name}`")), "{name}");
    }
}
