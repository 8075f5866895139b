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
            json!({"messages": [{"role": "system", "content": "hi"}]}),
            "`messages[0]`: a message's `role` must be `user` or `assistant`",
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
        (
            json!({"tools": [{"name": "search", "type": "web_search"}]}),
            r#"`tools[0]`: tool "search" has the type "web_search"; only the host's own tools can be offered"#,
        ),
        (json!({"max_tokens": -1}), "`max_tokens` must be a whole number of tokens"),
        (json!({"max_tokens": 1u64 << 32}), "`max_tokens` must be a whole number of tokens"),
        (
            json!({"thinking": {"type": "enabled"}}),
            "`thinking.type` must be `disabled`, `adaptive`, or `enabled` with `budget_tokens`",
        ),
        (
            json!({"output_config": {"effort": "most"}}),
            r#"`effort`: "most" is not one of low, medium, high, xhigh, max"#,
        ),
        (
            json!({"tool_choice": {"type": "any"}}),
            "tether does not send a `tool_choice` other than `auto`; leave it out",
        ),
        (
            json!({"output_config": {"format": {}}}),
            "tether does not send an output format; leave it out",
        ),
        (
            json!({"thread": {"type": "continue", "previous_message_id": "msg_a"}}),
            "`thread` cannot be continued, since the model would see no history; leave it out, \
             and send the whole conversation in `messages`",
        ),
        (json!({"mcp_servers": [{}]}), "tether does not send `mcp_servers`; leave it out"),
    ];
    for (fields, expected) in cases {
        let error = read(fields).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::InvalidRequest, expected));
    }
}
