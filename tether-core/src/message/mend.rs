//! Making a history valid after a reply that did not end as it should.

use crate::{Block, Message, Role};

const NOT_RUN: &str = "This call was not run: the reply that made it was cut short.";

/// Makes `history` valid again after a reply that was cut or cancelled, and returns whether it
/// changed anything.
///
/// Each call that has no result gets an error that says so, and a reply that holds neither text nor a
/// call goes, as does a server tool's call that the user has interrupted. Nothing else changes, so the prompt cache is kept. Call it before you add the user's next
/// message, or after.
///
/// ```
/// use serde_json::json;
/// use tether_core::{Message, ToolCall, mend};
///
/// let cut = Message::assistant(ToolCall::new("toolu_1", "write", json!({})));
/// let mut history = vec![Message::user("Write it."), cut];
/// assert!(mend(&mut history));
/// assert_eq!(history.len(), 3);
/// assert!(!mend(&mut history));
/// ```
pub fn mend(history: &mut Vec<Message>) -> bool {
    let is_hollow = |block: &Block| block.is_thinking() || block.is_blank();
    let is_reply = |message: &Message| message.role == Role::Assistant;
    let mut mended = Vec::with_capacity(history.len());
    let mut has_changed = false;
    let mut turns = history.chunk_by(|a, b| is_reply(a) == is_reply(b)).peekable();
    while let Some(turn) = turns.next() {
        if turn.iter().all(|message| is_reply(message) && message.content.iter().all(is_hollow)) {
            has_changed = true;
            continue;
        }
        let next = turns.peek().copied().unwrap_or_default();
        let blocks = turn.iter().flat_map(|message| &message.content);
        let finished: Vec<_> = blocks.filter_map(Block::server_result_id).collect();
        for mut message in turn.iter().cloned() {
            // At the end of the history the reply may only be paused.
            let is_open = |block: &mut Block| {
                !next.is_empty() && block.server_call_id().is_some_and(|id| !finished.contains(&id))
            };
            has_changed |= message.content.extract_if(.., is_open).count() > 0;
            mended.push(message);
        }
        let is_answered = |id: &str| {
            let mut blocks = next.iter().flat_map(|message| &message.content);
            blocks.any(|block| matches!(block, Block::ToolResult(result) if *result.call_id == *id))
        };
        let open = turn.iter().flat_map(Message::calls).filter(|call| !is_answered(&call.id));
        let results = Message::results(open.map(|call| call.error(NOT_RUN)));
        if !results.content.is_empty() {
            has_changed = true;
            mended.push(results);
        }
    }
    *history = mended;
    has_changed
}
