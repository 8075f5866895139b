//! What Pi asks of the model, and why.

use tether_core::{Error, Json, Request, Result};

/// A request from Pi's Anthropic adapter, with what the adapter leaves out.
#[derive(Debug, Clone)]
pub struct Call {
    pub(crate) request: Request,
    pub(crate) purpose: Purpose,
    pub(crate) session: Option<String>,
    pub(crate) account: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A step of a conversation.
    Turn,
    /// A summary or a title, which nothing follows.
    Aside,
    /// A repeat of the last request, only to keep its cache.
    Refresh,
}

impl TryFrom<&Json> for Call {
    type Error = Error;

    /// Reads the extension's `turn` frame.
    fn try_from(frame: &Json) -> Result<Self> {
        let body = frame.get("request").cloned().unwrap_or_default();
        let request = Request::try_from(body)?;
        let mut tools = request.setup().tools.clone();
        for tool in &mut tools {
            if let Some(whole) = frame.get("schemas").and_then(|schemas| schemas.get(&tool.name)) {
                tool.input_schema = restored(&tool.input_schema, whole);
            }
        }
        let session = frame.str("session").map(str::to_owned);
        let is_uncached = frame.str("cache_retention") == Some("none") || session.is_none();
        // The body's own cap will not do: the adapter adds the thinking budget to it.
        let purpose = match frame.get("max_tokens").and_then(Json::as_u64) {
            Some(1) => Purpose::Refresh,
            _ if is_uncached && tools.is_empty() => Purpose::Aside,
            _ => Purpose::Turn,
        };
        let account = frame.str("account").map(str::to_owned);
        Ok(Self { request: request.tools(tools), purpose, session, account })
    }
}

/// Puts back what the adapter has trimmed from a schema's root, such as the `$defs` that its
/// properties refer to. The combinators stay out, since the service refuses them there.
fn restored(sent: &Json, whole: &Json) -> Json {
    let is_lost =
        |key: &str| sent.get(key).is_none() && !["anyOf", "oneOf", "allOf"].contains(&key);
    let lost = whole.fields().filter(|(key, _)| is_lost(key));
    Json::object(sent.fields().chain(lost).map(|(key, value)| (key, value.clone())))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn call(mut frame: Value, tools: Value) -> Call {
        let messages = json!([{"role": "user", "content": "Hi"}]);
        frame["request"] = json!({"model": "sonnet", "messages": messages, "tools": tools});
        Call::try_from(&Json::from(frame)).unwrap()
    }

    #[test]
    fn the_purpose_follows_from_pis_options() {
        let read = json!([{"name": "read", "input_schema": {"type": "object"}}]);
        for (frame, tools, purpose) in [
            (json!({"session": "s"}), &json!([]), Purpose::Turn),
            (json!({"session": "s", "cache_retention": "none"}), &read, Purpose::Turn),
            (json!({}), &read, Purpose::Turn),
            (json!({"session": "s", "cache_retention": "none"}), &json!([]), Purpose::Aside),
            (json!({}), &json!([]), Purpose::Aside),
            (json!({"session": "s", "max_tokens": 1}), &read, Purpose::Refresh),
        ] {
            assert_eq!(call(frame.clone(), tools.clone()).purpose, purpose, "{frame}");
        }
    }

    #[test]
    fn a_trimmed_root_is_restored_and_a_hooks_change_is_kept() {
        let whole = json!({"$defs": {"n": {}}, "oneOf": [], "required": ["a"], "type": "object"});
        let sent = json!([{"name": "t", "input_schema": {"required": [], "type": "object"}}]);
        let call = call(json!({"schemas": {"t": whole}}), sent);
        assert_eq!(
            call.request.setup().tools[0].input_schema.to_string(),
            r#"{"required":[],"type":"object","$defs":{"n":{}}}"#
        );
    }
}
