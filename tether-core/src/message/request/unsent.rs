//! The fields of a Messages API body that do not reach the model.
//!
//! Each list names what is read. Any other field gives a notice, so a field that the API gains
//! later is never dropped in silence.

use std::collections::BTreeSet;

use crate::{Error, Json, Notice, NoticeKind, Result};

/// `stream`, `metadata` and cache markers change nothing that the model sees.
const BODY: &[&str] = &[
    "model",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "max_tokens",
    "thinking",
    "output_config",
    "stream",
    "metadata",
    "cache_control",
];
const THINKING: &[&str] = &["type", "budget_tokens", "display"];
const TOOL: &[&str] = &["type", "name", "description", "input_schema", "cache_control"];
const TEXT: &[&str] = &["type", "text", "cache_control"];
const RESULT: &[&str] = &["type", "tool_use_id", "content", "is_error", "cache_control"];

/// Switches that are off unless they are set.
const SWITCHES: &[&str] =
    &["strict", "defer_loading", "eager_input_streaming", "disable_parallel_tool_use"];

const MAX_NOTICES: usize = 32;
const MAX_NAME_CHARS: usize = 60;

/// Refuses a field without which the reply would answer another question.
pub(super) fn refuse_essential(body: &Json) -> Result<()> {
    if body.get("thread").is_some_and(|thread| thread.str("type") != Some("create")) {
        return Err(Error::invalid(
            "`thread` cannot be continued, since the model would see no history; leave it out, \
             and send the whole conversation in `messages`",
        ));
    }
    let choice = body.get("tool_choice");
    let format = body.get("output_config").and_then(|output| output.get("format"));
    let field = if choice.is_some_and(|choice| choice.str("type") != Some("auto")) {
        "a `tool_choice` other than `auto`"
    } else if format.or(body.get("output_format")).is_some() {
        "an output format"
    } else if body.get("mcp_servers").is_some_and(|servers| is_set("mcp_servers", servers)) {
        "`mcp_servers`"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("tether does not send {field}; leave it out")))
}

/// A notice for each field that is set and not read.
pub(super) fn notices(body: &Json) -> Vec<Notice> {
    let mut names = BTreeSet::new();
    let mut look = |prefix: &str, object: Option<&Json>, read: &[&str]| {
        for (key, value) in object.into_iter().flat_map(Json::fields) {
            if !read.contains(&key) && is_set(key, value) && names.len() < MAX_NOTICES {
                let key: String = key.escape_debug().take(MAX_NAME_CHARS).collect();
                names.insert(format!("{prefix}{key}"));
            }
        }
    };
    look("", Some(body), BODY);
    look("thinking.", body.get("thinking"), THINKING);
    look("output_config.", body.get("output_config"), &["effort"]);
    look("", body.get("tool_choice"), &["type"]);
    items(body, "tools").for_each(|tool| look("", Some(tool), TOOL));
    items(body, "system").for_each(|block| look("system[].", Some(block), TEXT));
    for message in items(body, "messages") {
        look("messages[].", Some(message), &["role", "content"]);
        for block in items(message, "content") {
            // Blocks of other types keep all their fields.
            let (prefix, read) = match block.str("type") {
                Some("tool_result") => ("tool_result.", RESULT),
                Some("thinking") => ("thinking.", &["type", "thinking", "signature"][..]),
                Some("redacted_thinking") => ("redacted_thinking.", &["type", "data"][..]),
                _ => continue,
            };
            look(prefix, Some(block), read);
        }
    }
    let notice = |name| format!("`{name}` has no effect: tether does not send it.");
    names.into_iter().map(|name| Notice::new(NoticeKind::OptionIgnored, notice(name))).collect()
}

fn items<'a>(object: &'a Json, key: &str) -> impl Iterator<Item = &'a Json> {
    object.get(key).and_then(Json::as_array).into_iter().flatten()
}

fn is_set(key: &str, value: &Json) -> bool {
    let is_off = SWITCHES.contains(&key) && value.as_bool() == Some(false);
    !(value.is_null() || is_off || value.as_array().is_some_and(<[_]>::is_empty))
}
