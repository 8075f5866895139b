//! What a test can learn about a request.

use std::fmt;
use std::time::Instant;

use serde_json::Value;

use super::Usage;
use super::prompt::{self, blocks, items};

/// A request to `/v1/messages`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Recorded {
    /// When the whole request had arrived.
    pub at: Instant,
    /// Header names, in lower case, and their values as sent. `Debug` shows only the names.
    pub headers: Vec<(String, String)>,
    /// The body, or `null` if it was too large or not JSON.
    pub body: Value,
    /// The body as it was sent, with its keys in their order. It is empty if it was too large.
    pub raw: Vec<u8>,
    /// What the cache model answered. It is zero if the response was an HTTP error.
    pub usage: Usage,
    /// Why the request was refused, if it was.
    pub rejection: Option<String>,
    /// The thinking that the model did not get, since its prefix had changed.
    pub dropped: Vec<Dropped>,
}

/// A thinking block that was left out of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Its place, such as `messages.1.content.0`.
    pub path: String,
    /// Its signature.
    pub signature: String,
}

/// A request to a route that the stand-in does not serve.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stray {
    /// The HTTP method.
    pub method: String,
    /// The path, without the query.
    pub path: String,
}

impl Recorded {
    pub(super) fn new(headers: Vec<(String, String)>, raw: Vec<u8>) -> Self {
        let (at, usage) = (Instant::now(), Usage::default());
        Self { at, headers, body: Value::Null, raw, usage, rejection: None, dropped: Vec::new() }
    }

    pub(super) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// What tells its payer from others. The token of a login changes, but the CLI names its account.
    pub(super) fn account(&self) -> String {
        let user =
            self.body["metadata"]["user_id"].as_str().and_then(|it| it.parse::<Value>().ok());
        let named =
            user.as_ref().and_then(|it| it["account_uuid"].as_str()).filter(|it| !it.is_empty());
        named
            .or(self.header("x-api-key"))
            .or(self.header("authorization"))
            .unwrap_or_default()
            .into()
    }

    pub(crate) fn has_beta(&self, name: &str) -> bool {
        self.header("anthropic-beta").is_some_and(|betas| betas.contains(name))
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The request as the cache reads it: tools, system blocks, then message blocks.
    ///
    /// A part is `tool`, `prompt` (the system prompt) or a role, then a space and JSON with sorted
    /// keys. String content counts as one text block. Cache markers, deferred tools and the CLI's
    /// `x-anthropic-billing-header` block are left out.
    pub fn prompt(&self) -> Vec<String> {
        prompt::parts(&self.body).into_iter().map(|part| part.text).collect()
    }

    /// The parts of `earlier` from the first one that this request does not repeat in place.
    ///
    /// It is empty when this [`prompt`](Self::prompt) starts with the whole earlier one.
    pub fn lost_since(&self, earlier: &Self) -> Vec<String> {
        let mut parts = earlier.prompt();
        let shared = parts.iter().zip(self.prompt()).take_while(|(old, new)| *old == new).count();
        parts.split_off(shared)
    }

    /// The blocks of all messages with this role, in order and without cache markers.
    pub fn blocks(&self, role: &str) -> Vec<Value> {
        items(&self.body["messages"])
            .iter()
            .filter(|message| message["role"] == role)
            .flat_map(|message| blocks(&message["content"]).into_owned())
            .map(prompt::unmarked)
            .collect()
    }

    /// The system prompt's blocks, joined by newlines, without the CLI's billing header.
    pub fn system_text(&self) -> String {
        joined_text(&prompt::system_blocks(&self.body))
    }

    /// The names of the offered tools, in order.
    pub fn tool_names(&self) -> Vec<String> {
        let tools = items(&self.body["tools"]).iter();
        tools.filter_map(|tool| tool["name"].as_str()).map(str::to_owned).collect()
    }

    /// The text blocks of this call's result, joined by newlines, or `None` if it has no result.
    pub fn result_text(&self, call_id: &str) -> Option<String> {
        let result = items(&self.body["messages"])
            .iter()
            .flat_map(|message| items(&message["content"]))
            .find(|block| block["type"] == "tool_result" && block["tool_use_id"] == call_id)?;
        Some(joined_text(&blocks(&result["content"])))
    }

    /// Whether any string or key in the body contains `needle`. Write it without JSON escapes.
    pub fn contains(&self, needle: &str) -> bool {
        holds(&self.body, needle)
    }
}

impl fmt::Debug for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, headers, body, raw: _, usage, rejection, dropped } = self;
        let header_names: Vec<_> = headers.iter().map(|(name, _)| name).collect();
        f.debug_struct("Recorded")
            .field("at", at)
            .field("headers", &header_names)
            .field("body", &format_args!("{body}"))
            .field("usage", usage)
            .field("rejection", rejection)
            .field("dropped", dropped)
            .finish()
    }
}

fn joined_text(blocks: &[Value]) -> String {
    blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn holds(value: &Value, needle: &str) -> bool {
    match value {
        Value::String(text) => text.contains(needle),
        Value::Array(items) => items.iter().any(|item| holds(item, needle)),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| key.contains(needle) || holds(field, needle))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::upstream::text;

    fn recorded(body: Value) -> Recorded {
        let headers = vec![("authorization".into(), "Bearer hunter2".into())];
        Recorded { body, ..Recorded::new(headers, Vec::new()) }
    }

    fn said(words: &[&str]) -> Recorded {
        let content: Vec<_> = words.iter().copied().map(text).collect();
        recorded(json!({"messages": [{"role": "user", "content": content}]}))
    }

    #[test]
    fn everything_after_the_first_difference_is_lost() {
        let earlier = said(&["a", "b", "c"]);
        assert_eq!(said(&["a", "b", "c", "d"]).lost_since(&earlier), [""; 0]);
        assert_eq!(said(&["a", "x", "c"]).lost_since(&earlier), said(&["b", "c"]).prompt());
        assert_eq!(said(&["a", "b"]).lost_since(&earlier), said(&["c"]).prompt());
    }

    #[test]
    fn accessors_read_either_spelling() {
        let request = recorded(json!({
            "tools": [{"name": "read"}, {"name": "write", "defer_loading": true}],
            "system": [text("x-anthropic-billing-header: 1"), text("Be"), text("\"brief\"")],
            "messages": [
                {"role": "assistant", "content": "plain"},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "one"},
                    {"type": "tool_result", "tool_use_id": "b", "content": [text("x"), text("y")]},
                ]},
                {"role": "assistant", "content": [
                    {"type": "text", "text": "marked", "cache_control": {"type": "ephemeral"}},
                ]},
            ],
        }));
        assert_eq!(request.tool_names(), ["read", "write"]);
        assert_eq!(request.system_text(), "Be\n\"brief\"");
        assert_eq!(request.blocks("assistant"), [text("plain"), text("marked")]);
        assert_eq!(request.result_text("a").as_deref(), Some("one"));
        assert_eq!(request.result_text("b").as_deref(), Some("x\ny"));
        assert_eq!(request.result_text("c"), None);
        assert!(request.contains("\"brief\"") && !request.contains("absent"));
    }

    #[test]
    fn debug_hides_header_values() {
        let request = said(&["a"]);
        assert_eq!(request.header("Authorization"), Some("Bearer hunter2"));
        let shown = format!("{request:?}");
        assert!(shown.contains("authorization") && !shown.contains("hunter2"), "{shown}");
    }
}
