//! Which content passes Claude Code unaltered.
//!
//! The lists here name what the behaviour suite has seen arrive. Everything else is refused or
//! gives a notice, also a type of block that the API has yet to gain.

use std::collections::BTreeSet;

use tether_core::model::LONG_WINDOW;
use tether_core::{Block, Error, Json, Message, Notice, NoticeKind, Options, Result, Role};

use crate::Version;
use crate::request::target::LATE_TOOLS;

/// The types of [`Block::Other`] that arrive as they are.
const PASSING: [&str; 11] = [
    "bash_code_execution_tool_result",
    "code_execution_tool_result",
    "container_upload",
    "mcp_tool_result",
    "mcp_tool_use",
    "search_result",
    "server_tool_use",
    "text_editor_code_execution_tool_result",
    "tool_search_tool_result",
    "web_fetch_tool_result",
    "web_search_tool_result",
];

/// JavaScript rounds whole numbers from here on.
const FIRST_INEXACT: f64 = (1u64 << 53) as f64;
const MAX_NAME_CHARS: usize = 60;
const MAX_NOTICES: usize = 16;

/// A notice for each way in which a CLI of this version alters `messages`, or may.
pub(crate) fn notices(messages: &[Message], version: &Version) -> Vec<Notice> {
    let mut changes = BTreeSet::new();
    for message in messages {
        if message.role == Role::Assistant && message.text() == "(no content)" {
            changes.insert("leaves out a reply that is only the text `(no content)`".to_owned());
        }
        changes.extend(blocks(message).filter_map(|block| change(block, message, version)));
    }
    let notice = |change| Notice::new(NoticeKind::InputAdjusted, format!("Claude Code {change}."));
    changes.into_iter().take(MAX_NOTICES).map(notice).collect()
}

fn change(block: &Block, message: &Message, version: &Version) -> Option<String> {
    let name = |name: &str| name.escape_debug().take(MAX_NAME_CHARS).collect::<String>();
    let change = match block {
        Block::Text(text) if cites_a_document(&text.extra) => {
            "leaves the citations of documents and search results out of earlier replies"
        }
        Block::ToolCall(call) if is_rounded(&call.input) => {
            "rounds whole numbers above 2^53 in the arguments of earlier calls; use strings"
        }
        Block::ToolCall(call) => {
            let is_default =
                |key, value: &Json| key == "caller" && value.str("type") == Some("direct");
            let (key, _) = call.extra.fields().find(|(key, value)| !is_default(*key, value))?;
            return Some(format!("leaves `{}` out of earlier calls", name(key)));
        }
        Block::Other(whole) => match whole.str("type").unwrap_or_default() {
            "tool_reference" if *version >= LATE_TOOLS => {
                "adds the words `Tool loaded.` after a `tool_reference`"
            }
            "tool_reference" => "replaces `tool_reference` blocks with a placeholder",
            "server_tool_use" | "mcp_tool_use" if !is_answered(whole, message) => {
                "leaves out a call of a server tool that has no result in the same reply"
            }
            kind if !PASSING.contains(&kind) => {
                return Some(format!("may alter or leave out blocks of type `{}`", name(kind)));
            }
            _ if is_rounded(whole) => "rounds whole numbers above 2^53 in server tools' blocks",
            _ => return None,
        },
        _ => return None,
    };
    Some(change.to_owned())
}

/// A notice for each option, such as an output format, in which the CLI rounds a number.
pub(crate) fn rounded_options(options: &Options) -> impl Iterator<Item = Notice> {
    options.iter().filter(|(_, value)| is_rounded(value)).map(|(name, _)| {
        let message =
            format!("Claude Code rounds whole numbers above 2^53 in `{name}`; use strings.");
        Notice::new(NoticeKind::InputAdjusted, message)
    })
}

fn cites_a_document(extra: &Json) -> bool {
    let citations = extra.get("citations").and_then(Json::as_array).unwrap_or_default();
    citations.iter().any(|citation| citation.str("type") != Some("web_search_result_location"))
}

fn is_answered(call: &Json, message: &Message) -> bool {
    let answers = |block: &Block| matches!(block, Block::Other(result) if result.get("tool_use_id") == call.get("id"));
    message.content.iter().any(answers)
}

/// Whether `json` holds a number that JavaScript cannot.
pub(crate) fn is_rounded(json: &Json) -> bool {
    json.as_f64().is_some_and(|number| number.abs() >= FIRST_INEXACT)
        || children(json).any(is_rounded)
}

/// Whether two values are equal once JavaScript has read them.
pub fn is_same_when_rounded(a: &Json, b: &Json) -> bool {
    match (a.as_f64().zip(b.as_f64()), a.as_array().zip(b.as_array())) {
        (Some((a, b)), _) => a == b,
        (_, Some((a, b))) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_when_rounded(a, b))
        }
        _ if a.is_object() && b.is_object() && is_rounded(a) => {
            let is_in_b = |(key, a): (&str, &Json)| {
                b.get(key).map_or(a.is_null(), |b| is_same_when_rounded(a, b))
            };
            a.fields().count() == b.fields().count() && a.fields().all(is_in_b)
        }
        _ => a == b,
    }
}

/// Whether `block` is or holds an image or a document by URL or file id.
pub(crate) fn has_address(block: &Block) -> bool {
    fn within(json: &Json) -> bool {
        json.get("source").is_some_and(is_address) || children(json).any(within)
    }
    fn is_address(source: &Json) -> bool {
        matches!(source.str("type"), Some("url" | "file"))
    }
    match block {
        Block::Image(media) | Block::Document(media) => {
            is_address(&media.source) || within(&media.source)
        }
        Block::ToolResult(result) => result.content.iter().any(has_address),
        Block::Other(whole) => within(whole),
        _ => false,
    }
}

/// Refuses a history from which the CLI would leave out the oldest images and documents.
pub(crate) fn check_media(messages: &[Message], model: &str, cli_window: u64) -> Result<()> {
    let most = if cli_window >= LONG_WINDOW { 600 } else { 100 };
    let is_media = |block: &&Block| matches!(block, Block::Image(_) | Block::Document(_));
    let count = messages.iter().flat_map(blocks).filter(is_media).count();
    if count > most {
        return Err(Error::invalid(format!(
            "the history holds {count} images and documents, and Claude Code sends at most \
             {most} to {model}; remove some"
        )));
    }
    Ok(())
}

/// The blocks of a message, and those within its results.
pub(crate) fn blocks(message: &Message) -> impl Iterator<Item = &Block> {
    message.content.iter().flat_map(|block| match block {
        Block::ToolResult(result) => &result.content[..],
        block => std::slice::from_ref(block),
    })
}

fn children(json: &Json) -> impl Iterator<Item = &Json> {
    json.fields().map(|(_, value)| value).chain(json.as_array().unwrap_or_default())
}
