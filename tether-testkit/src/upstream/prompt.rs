//! A request body as the sequence of parts that the prompt cache reads.

use std::borrow::Cow;

use serde_json::Value;

use super::text;

const MARKER: &str = "cache_control";
/// The CLI's attribution line varies between requests. It is bookkeeping, not prompt.
const BILLING_HEADER: &str = "x-anthropic-billing-header";

/// A tool, a block of the system prompt or a block of a message.
pub(super) struct Part {
    /// Equal for two parts exactly when they differ at most in spelling.
    pub(super) text: String,
    pub(super) kind: Kind,
    pub(super) breakpoint: Option<Ttl>,
    /// The index of its message.
    pub(super) message: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Tool,
    /// A block of the system prompt.
    Prompt,
    Call,
    Result,
    Thinking,
    /// The effort that a message sets from there on.
    Effort,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ttl {
    FiveMinutes,
    OneHour,
}

impl Ttl {
    /// The lifetime that a block, a tool or a whole request is marked with.
    pub(super) fn marked_on(value: &Value) -> Option<Self> {
        let marker = value.get(MARKER).filter(|marker| !marker.is_null())?;
        Some(if marker["ttl"] == "1h" { Self::OneHour } else { Self::FiveMinutes })
    }
}

pub(super) fn parts(body: &Value) -> Vec<Part> {
    // A deferred tool reaches the model only through a reference in a message.
    let tools = items(&body["tools"]).iter().filter(|tool| tool["defer_loading"] != true);
    let mut parts: Vec<_> = tools.map(|tool| Part::new("tool", Kind::Tool, tool)).collect();
    parts.extend(system_blocks(body).iter().map(|block| Part::new("prompt", Kind::Prompt, block)));
    for (index, message) in items(&body["messages"]).iter().enumerate() {
        let role = message["role"].as_str().unwrap_or_default();
        let effort = message.get("output_config").map(|it| Part::new(role, Kind::Effort, it));
        let blocks = blocks(&message["content"]);
        let content = blocks.iter().map(|block| Part::new(role, Kind::of(block), block));
        let own = effort.into_iter().chain(content);
        parts.extend(own.map(|part| Part { message: Some(index), ..part }));
    }
    parts
}

impl Part {
    fn new(label: &str, kind: Kind, block: &Value) -> Self {
        let nested = items(&block["content"]).iter();
        let breakpoint = Ttl::marked_on(block).or(nested.filter_map(Ttl::marked_on).max());
        let mut block = unmarked(block.clone());
        if let Some(content) = block.get_mut("content").filter(|content| content.is_string()) {
            *content = blocks(content).into_owned().into();
        }
        // Any crate in the build can switch on `preserve_order`.
        block.sort_all_objects();
        Self { text: format!("{label} {block}"), kind, breakpoint, message: None }
    }
}

impl Kind {
    fn of(block: &Value) -> Self {
        match block["type"].as_str() {
            Some("tool_use") => Self::Call,
            Some("tool_result") => Self::Result,
            Some("thinking" | "redacted_thinking") => Self::Thinking,
            _ => Self::Other,
        }
    }
}

/// A block without its cache markers. A `cache_control` in arguments or a schema is data and stays.
pub(super) fn unmarked(mut block: Value) -> Value {
    if let Some(fields) = block.as_object_mut() {
        fields.remove(MARKER);
    }
    if let Some(Value::Array(nested)) = block.get_mut("content") {
        for inner in nested {
            *inner = unmarked(inner.take());
        }
    }
    block
}

pub(super) fn system_blocks(body: &Value) -> Vec<Value> {
    let mut system = blocks(&body["system"]).into_owned();
    system.retain(|block| !block["text"].as_str().is_some_and(|s| s.starts_with(BILLING_HEADER)));
    system
}

/// Content as blocks, whether it is spelled as a string or as a list.
pub(super) fn blocks(content: &Value) -> Cow<'_, [Value]> {
    match content {
        Value::String(string) if !string.is_empty() => Cow::Owned(vec![text(string)]),
        other => Cow::Borrowed(items(other)),
    }
}

/// The items of an array. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn texts(body: &Value) -> Vec<String> {
        parts(body).into_iter().map(|part| part.text).collect()
    }

    #[test]
    fn parts_come_in_cache_order_with_sorted_keys() {
        let body = json!({
            "messages": [{"role": "user", "content": "hi"}, {"role": "system", "content": "note"}],
            "system": [text("x-anthropic-billing-header: 1"), text("Be brief.")],
            "tools": [{"name": "a", "input_schema": {"z": 1, "cache_control": 2}}, {"defer_loading": true}],
        });
        let expected = [
            r#"tool {"input_schema":{"cache_control":2,"z":1},"name":"a"}"#,
            r#"prompt {"text":"Be brief.","type":"text"}"#,
            r#"user {"text":"hi","type":"text"}"#,
            r#"system {"text":"note","type":"text"}"#,
        ];
        assert_eq!(texts(&body), expected);
    }

    #[test]
    fn spelling_and_markers_are_not_content() {
        let marked = json!([{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}]);
        let body = |content: Value| {
            json!({"system": content, "messages": [
                {"role": "user", "content": [{"type": "tool_result", "content": content}]},
                {"role": "user", "content": content},
            ]})
        };
        assert_eq!(texts(&body(json!("x"))), texts(&body(marked.clone())));
        let breakpoints: Vec<_> = parts(&body(marked)).iter().map(|part| part.breakpoint).collect();
        assert_eq!(breakpoints, [Some(Ttl::FiveMinutes); 3]);
    }
}
