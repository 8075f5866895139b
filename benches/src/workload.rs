//! The prompt, the tool and the histories that every contender gets.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use serde_json::json;
use tether_core::{Block, Message, Request, Tool, ToolCall};
use tether_testkit::upstream::{Response, call};

pub(crate) const MODEL: &str = "claude-sonnet-5-5";

/// The file that the model asks to read. Pi really reads it.
pub(crate) const FILE: &str = "notes.txt";

/// The size of a message's text, unless a measure says otherwise.
pub(crate) const MESSAGE_BYTES: usize = 250;

pub(crate) fn system_prompt() -> String {
    prose("You are a coding agent.", 4000)
}

pub(crate) fn tool() -> Tool {
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    Tool::new("read", "Reads a file.", schema)
}

pub(crate) fn file_content() -> String {
    prose("The notes.", MESSAGE_BYTES)
}

/// A request for the prompt and the tool, to continue `history`.
pub(crate) fn request(history: &[Message]) -> Request {
    Request::new(MODEL, history).system(system_prompt()).tools([tool()])
}

/// Text that no earlier message has had, so that nothing is remembered of its conversation.
pub(crate) fn new_words() -> String {
    prose(&format!("Step {:08}.", next_number()), MESSAGE_BYTES)
}

/// 1,280 by 800 pixels, with a band of noise that makes it about as large as a real one.
pub(crate) fn screenshot() -> crate::Result<Block> {
    let (mut pixels, mut file) = (vec![0; 1280 * 800], Vec::new());
    blake3::Hasher::new()
        .update(&next_number().to_le_bytes())
        .finalize_xof()
        .fill(&mut pixels[..100_000]);
    png::Encoder::new(&mut file, 1280, 800).write_header()?.write_image_data(&pixels)?;
    Ok(Block::image("image/png", base64::engine::general_purpose::STANDARD.encode(file)))
}

pub(crate) fn text_reply() -> Response {
    Response::text("That is done.")
}

pub(crate) fn call_reply() -> Response {
    let id = format!("toolu_{:024}", next_number());
    Response::blocks([call(id, &*tool().name, json!({ "path": FILE }))])
}

/// A new history that ends in a reply, of `messages` rounded up to an even number. Its turns are
/// words, a call, its result and an answer, and each text has `bytes`.
pub(crate) fn history(messages: usize, bytes: usize) -> Vec<Message> {
    let (mut history, name) = (Vec::with_capacity(messages + 1), tool().name);
    let text = || prose(&format!("Part {:08}.", next_number()), bytes);
    while history.len() < messages {
        history.push(Message::user(text()));
        if history.len() + 2 < messages {
            let id = format!("toolu_{:024}", next_number());
            let call = ToolCall::new(id, name.clone(), json!({ "path": FILE }));
            history.extend([Message::assistant(call.clone()), Message::user(call.result(text()))]);
        }
        history.push(Message::assistant(text()));
    }
    history
}

fn next_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn prose(opening: &str, bytes: usize) -> String {
    const FILLER: &str = " The build reads \"Cargo.toml\", and then compiles each crate in turn.\n";
    let mut text = opening.to_owned() + &FILLER.repeat(bytes / FILLER.len() + 1);
    text.truncate(bytes - 1);
    text + "."
}
