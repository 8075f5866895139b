//! The fields of a Messages API body that do not reach the model.
//!
//! Each list names what is read. Any other field gives a notice, so a field that the API gains
//! later is never dropped in silence.

use std::collections::BTreeSet;

use crate::message::tool::EXTRA_FIELDS;
use crate::{Error, Json, Notice, NoticeKind, Options, Result};

/// `stream` and `metadata` change nothing that the model sees.
const BODY: &[&str] = &[
    "model",
    "messages",
    "system",
    "tools",
    "betas",
    "output_format",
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

const MAX_NOTICES: usize = 32;
const MAX_NAME_CHARS: usize = 60;

/// Without the thread the reply would answer another question.
pub(super) fn refuse_thread(body: &Json) -> Result<()> {
    if body.get("thread").is_some_and(|thread| thread.str("type") != Some("create")) {
        return Err(Error::invalid(
            "`thread` cannot be continued, since the model would see no history; leave it out, \
             and send the whole conversation in `messages`",
        ));
    }
    Ok(())
}

/// A notice for each field that is set and not read.
pub(super) fn notices(body: &Json) -> Vec<Notice> {
    let mut names = BTreeSet::new();
    let mut look = |prefix: &str, object: Option<&Json>, read: &[&str]| {
        for (key, value) in object.into_iter().flat_map(Json::fields) {
            let is_option = || Options::names().any(|name| name.strip_prefix(prefix) == Some(key));
            if !read.contains(&key) && is_set(value) && !is_option() && names.len() < MAX_NOTICES {
                names.insert(format!("{prefix}{key}"));
            }
        }
    };
    look("", Some(body), BODY);
    look("thinking.", body.get("thinking"), THINKING);
    look("output_config.", body.get("output_config"), &["effort"]);
    // Anthropic's tools keep all their fields.
    let own = items(body, "tools").filter(|tool| tool.str("type").is_none_or(|it| it == "custom"));
    let read = [TOOL, &EXTRA_FIELDS].concat();
    own.for_each(|tool| look("tools[].", Some(tool), &read));
    items(body, "system").for_each(|block| look("system[].", Some(block), TEXT));
    for message in items(body, "messages") {
        if message.str("role") == Some("system") {
            look("messages[].", Some(message), &["role", "content", "output_config"]);
            look("messages[].output_config.", message.get("output_config"), &["effort"]);
        } else if message.get("stop_reason").is_none() {
            // A reply that a host has kept whole also says how it came about.
            look("messages[].", Some(message), &["role", "content"]);
        }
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
    names.iter().map(|name| notice(name)).collect()
}

pub(super) fn notice(name: &str) -> Notice {
    let name: String = name.escape_debug().take(MAX_NAME_CHARS).collect();
    let message = format!("`{name}` has no effect: tether does not send it.");
    Notice::new(NoticeKind::OptionIgnored, message)
}

fn items<'a>(object: &'a Json, key: &str) -> impl Iterator<Item = &'a Json> {
    object.get(key).and_then(Json::as_array).into_iter().flatten()
}

fn is_set(value: &Json) -> bool {
    !(value.is_null() || value.as_array().is_some_and(<[_]>::is_empty))
}
