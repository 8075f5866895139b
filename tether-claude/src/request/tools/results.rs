//! The host's results, as a live CLI takes them.

use serde_json::json;
use tether_core::{Block, Json, ToolResult};

/// The most that a tool can ask the CLI to leave in place; a longer result becomes a file path.
pub(super) const MAX_RESULT_CHARS: usize = 500_000;

/// The results at the start of a user message in normal form, and the words after them.
pub fn split_results(blocks: &[Block]) -> (&[Block], &[Block]) {
    blocks.split_at(blocks.partition_point(|block| matches!(block, Block::ToolResult(_))))
}

/// The result of MCP's `tools/call`, for a result that [`survives_live`].
pub(crate) fn call_result(result: &ToolResult) -> Json {
    let texts = result.content.iter().filter_map(Block::as_text);
    let content = texts.map(|text| Json::object([("type", "text".into()), ("text", text.into())]));
    Json::object([("content", Json::array(content)), ("isError", json!(result.is_error).into())])
}

/// Whether a live CLI can be expected to pass this input on as it is. What it would alter has to
/// be fed after a rewind, or imported.
///
/// It also saves such images and long results to disk, so they must not even be tried.
pub fn survives_live(block: &Block) -> bool {
    let Block::ToolResult(result) = block else { return !matches!(block, Block::Image(_)) };
    // MCP has no place for a cache marker.
    if block.cache_marker().is_some() {
        return false;
    }
    let texts: Option<Vec<_>> = result.content.iter().map(Block::as_text).collect();
    let Some(texts) = texts else { return false };
    let length: usize = texts.iter().map(|text| text.encode_utf16().count()).sum();
    match texts.as_slice() {
        _ if length > MAX_RESULT_CHARS || result.content.iter().all(Block::is_blank) => false,
        // Elsewhere the CLI would keep its text in a log in the user's cache folder.
        [text] if result.is_error => cfg!(target_os = "linux") && text.trim() == *text,
        _ => !result.is_error,
    }
}
