//! The things that cases say, offer and answer.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde_json::json;
use tether_core::{Block, CacheLifetime, Message, NoticeKind, Reply, Tool, ToolCall, clock};

use crate::upstream::{Response, call, text, thinking};

pub(super) const SONNET: &str = "claude-sonnet-5-5";
/// The CLI words its requests differently for this older model.
pub(super) const HAIKU: &str = "claude-haiku-4-5";

/// All that arrives of a reply that is interrupted.
pub(super) const HALF: &str = "HALF ";
/// Words that no file may hold once their conversation is over.
pub(super) const PRIVATE: &str = "PRIVATE-WORDS";
/// Longer than a process is kept for any reason.
pub(super) const HOURS: Duration = Duration::from_hours(3);

pub(super) fn tool(name: &str) -> Tool {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    Tool::new(name, format!("The host's {name}."), schema)
}

/// `turn` keeps the ids of one conversation apart.
pub(super) fn two_calls(turn: usize) -> Response {
    Response::blocks([
        thinking(format!("Both, at {turn}.")),
        text("Reading."),
        call(format!("toolu_{turn}a"), "read", json!({"path": "a"})),
        call(format!("toolu_{turn}b"), "read", json!({})),
    ])
}

pub(super) fn overloaded() -> Response {
    Response::error(529, "overloaded_error", "Overloaded")
}

pub(super) fn block(json: serde_json::Value) -> Block {
    tether_core::Json::from(json).try_into().expect("a block")
}

pub(super) fn open_calls(history: &[Message]) -> Vec<ToolCall> {
    history.last().into_iter().flat_map(Message::calls).cloned().collect()
}

/// A result for each call of the last reply, in reverse order.
pub(super) fn results(history: &[Message]) -> Message {
    let calls = open_calls(history);
    Message::results(calls.iter().rev().map(|call| call.result(format!("Result of {}", call.id))))
}

/// Results if the last reply has calls, and else some words.
pub(super) fn next_message(history: &[Message]) -> Message {
    if open_calls(history).is_empty() { Message::user("Go on.") } else { results(history) }
}

pub(super) fn has_notice(reply: &Reply, kind: NoticeKind) -> bool {
    reply.notices.iter().any(|notice| notice.kind == kind)
}

pub(super) fn in_an_hour() -> u64 {
    clock::to_unix(SystemTime::now() + Duration::from_hours(1))
}

/// 8 by 8 pixels.
pub(super) fn image() -> Block {
    Block::image(
        "image/png",
        "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAIAQAAAADsdIMmAAAAC0lEQVR42mNgQAUAABAAAaoZ+IIAAAAA\
         SUVORK5CYII=",
    )
}

/// 2,400 by 8 pixels: wider than the CLI lets through on its input.
pub(super) fn wide_image() -> Block {
    Block::image(
        "image/png",
        "iVBORw0KGgoAAAANSUhEUgAACWAAAAAIAQAAAABVCfknAAAAGUlEQVR42u3BMQEAAADCoPVPbQo/oAAA\
         eBgJaAABhrJX/AAAAABJRU5ErkJggg==",
    )
}

/// One empty page.
pub(super) fn pdf() -> Block {
    Block::pdf(
        "JVBERi0xLjQKMSAwIG9iajw8L1R5cGUvQ2F0YWxvZy9QYWdlcyAyIDAgUj4+ZW5kb2JqCjIgMCBvYmo8\
         PC9UeXBlL1BhZ2VzL0tpZHNbMyAwIFJdL0NvdW50IDE+PmVuZG9iagozIDAgb2JqPDwvVHlwZS9QYWdl\
         L1BhcmVudCAyIDAgUi9NZWRpYUJveFswIDAgOSA5XT4+ZW5kb2JqCnRyYWlsZXI8PC9Sb290IDEgMCBS\
         Pj4KJSVFT0YK",
    )
}

/// Text of so many bytes, which no other `name` starts as.
pub(super) fn filler(name: &str, bytes: usize) -> String {
    format!("{name} rope and sail. ").chars().cycle().take(bytes).collect()
}

/// So many bytes of lines, which start with `name`, and then `question`, as a template would fill them in.
pub(super) fn filled_in(name: &str, bytes: usize, question: &str) -> String {
    let line = |number| format!("{name}, line {number}: rope and sail, tar and twine.\n");
    (0..bytes / 40).map(line).chain([format!("\n{question}")]).collect()
}

/// Takes the cache markers off a history, and puts up to three on its last blocks.
pub(super) fn move_markers(history: &mut [Message], rng: &mut Rng) {
    let blocks = history.iter_mut().flat_map(|message| &mut message.content);
    let (mut left, mut lifetime) = (rng.u8(..4), CacheLifetime::FiveMinutes);
    for (back, block) in blocks.rev().enumerate() {
        block.take_cache_marker();
        if left > 0 && back < 6 && rng.bool() {
            lifetime = lifetime.max(CacheLifetime::ALL[rng.usize(..CacheLifetime::ALL.len())]);
            (*block, left) = (block.clone().cached(lifetime), left - 1);
        }
    }
}
