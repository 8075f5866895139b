//! What Pi asks of the model, and why.

use std::time::Duration;

use tether_core::{Error, Json, Request, Result};

use super::schemas;

/// A request from Pi's Anthropic adapter, with what the adapter leaves out.
#[derive(Debug, Clone)]
pub(crate) struct PiCall {
    pub(crate) request: Request,
    pub(crate) purpose: Intent,
    pub(crate) session: Option<String>,
    /// The session that the user sits in, if that is another.
    pub(crate) parent: Option<String>,
    pub(crate) account: Option<String>,
    /// How long Pi's settings let a provider be silent.
    pub(crate) timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    /// A step of a conversation.
    Turn,
    /// A summary, a title or another extension's question, which nothing follows.
    Aside,
    /// A repeat of the last request, only to keep its cache.
    Refresh,
}

impl PiCall {
    /// Whether it only repeats the last request to keep its cache, so that no user waits for it.
    pub(crate) fn is_refresh(&self) -> bool {
        self.purpose == Intent::Refresh
    }
}

impl TryFrom<&Json> for PiCall {
    type Error = Error;

    /// Reads the extension's `turn` frame.
    fn try_from(frame: &Json) -> Result<Self> {
        let body = schemas::restore(&frame["request"], &frame["schemas"]);
        let request = Request::try_from(body)?.betas(frame.str("betas"));
        let session = frame.str("session").map(str::to_owned);
        let is_uncached = frame.str("cache_retention") == Some("none") || session.is_none();
        // Only an agent's own loop runs Pi's hooks.
        let has_hooks = frame["hooks"].as_bool().ok_or_else(super::extension::outdated)?;
        let is_aside = is_uncached || !has_hooks;
        // The body's own cap will not do: the adapter adds the thinking budget to it.
        let purpose = match frame["max_tokens"].as_u64() {
            Some(1) => Intent::Refresh,
            _ if is_aside => Intent::Aside,
            _ => Intent::Turn,
        };
        let account = frame.str("account").map(str::to_owned);
        let timeout = frame["timeout_ms"].as_u64().filter(|it| *it > 0).map(Duration::from_millis);
        let parent = frame.str("parent").filter(|it| Some(*it) != session.as_deref());
        let parent = parent.map(str::to_owned);
        Ok(Self { request, purpose, session, parent, account, timeout })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn call(mut frame: Value, tools: Value) -> Result<PiCall> {
        let messages = json!([{"role": "user", "content": "Hi"}]);
        frame["request"] = json!({"model": "sonnet", "messages": messages, "tools": tools});
        PiCall::try_from(&Json::from(frame))
    }

    #[test]
    fn the_purpose_follows_from_pis_options() {
        for (frame, purpose) in [
            (json!({"session": "s", "hooks": true}), Intent::Turn),
            (json!({"session": "s", "hooks": true, "cache_retention": "none"}), Intent::Aside),
            (json!({"session": "s", "hooks": true, "max_tokens": 1}), Intent::Refresh),
            (json!({"session": "s", "hooks": false}), Intent::Aside),
            (json!({"hooks": true}), Intent::Aside),
        ] {
            assert_eq!(call(frame.clone(), json!([])).unwrap().purpose, purpose, "{frame}");
        }
        let outdated = call(json!({"session": "s"}), json!([])).unwrap_err();
        assert!(outdated.to_string().contains("`tether pi install`"), "{outdated}");
    }

    #[test]
    fn a_trimmed_root_is_restored_and_a_hooks_change_is_kept() {
        let whole = json!({"$defs": {"n": {}}, "oneOf": [], "required": ["a"], "type": "object"});
        let sent = json!([{"name": "t", "input_schema": {"required": [], "type": "object"}}]);
        let call = call(json!({"schemas": {"t": whole}, "hooks": true}), sent).unwrap();
        assert_eq!(
            call.request.setup().tools[0].input_schema.to_string(),
            r#"{"required":[],"type":"object","$defs":{"n":{}}}"#
        );
    }
}
