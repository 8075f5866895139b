//! The history and the setup are checked on every call, also while a tool is pending.

use serde_json::json;
use tether_core::{Block, Cause, Message, NoticeKind, Route, ToolCall};

use super::Case;
use crate::suite::fixtures::{HAIKU, has_notice, results, tool};
use crate::suite::host::Host;
use crate::upstream::Response;

pub(super) fn cases() -> Vec<Case> {
    cases![
        an_edit_takes_effect,
        a_compaction_takes_effect,
        a_new_setup_takes_effect,
        another_providers_turn_is_adapted,
        a_history_in_another_spelling_stays_warm[Append],
    ]
}

/// Answers the pending calls after a change, which must need no second run of them.
async fn finish_changed(host: &mut Host, cause: Cause) {
    let reply = host.finish_tools().await;
    assert_eq!((reply.route, reply.cause), (Route::Import, Some(cause)));
    assert_eq!(reply.message.calls().count(), 0);
}

async fn an_edit_takes_effect(host: &mut Host) {
    host.say("Hello.").await;
    let before_the_edit = host.chat.clone();
    host.start_tools().await;
    host.chat.history[2] = Message::user("Read both files, with care.");
    host.chat.branch_from(&before_the_edit);
    finish_changed(host, Cause::HistoryChanged).await;
}

async fn a_compaction_takes_effect(host: &mut Host) {
    host.work().await;
    host.start_tools().await;
    host.chat.history.splice(..5, [Message::user("In short: two files were read.")]);
    host.chat.cached = None;
    assert_eq!(host.finish_tools().await.route, Route::Import);
    host.restart().await;
    host.say("Go on.").await;
}

async fn a_new_setup_takes_effect(host: &mut Host) {
    host.start_tools().await;
    (host.chat.system, host.chat.cached) = ("A new prompt.".into(), None);
    finish_changed(host, Cause::SystemChanged).await;
    assert!(host.sent().contains("A new prompt.") && !host.sent().contains("host's agent"));

    host.start_tools().await;
    (host.chat.model, host.chat.cached) = (HAIKU, None);
    finish_changed(host, Cause::ModelChanged).await;
    assert!(host.sent().body["model"].as_str().is_some_and(|model| model.starts_with(HAIKU)));
    assert!(!host.sent().contains("Sonnet"), "the model is told that it is another");

    host.start_tools().await;
    (host.chat.tools, host.chat.cached) = (vec![tool("grep")], None);
    finish_changed(host, Cause::ToolsChanged).await;
    assert!(matches!(&host.sent().tool_names()[..], [only] if only.ends_with("grep")));
}

async fn another_providers_turn_is_adapted(host: &mut Host) {
    host.say("Hello.").await;
    let call = ToolCall::new("call|0:read", "read", json!({"path": "a"}));
    let foreign = Message::assistant(Block::thinking("UNSIGNED", "")).with(call);
    host.chat.history.extend([Message::user("Read a."), foreign]);
    assert!(has_notice(&host.finish_tools().await, NoticeKind::InputAdjusted));
    assert!(!host.sent().contains("UNSIGNED"));
    host.restart().await;
    host.say("Go on.").await;
}

async fn a_history_in_another_spelling_stays_warm(host: &mut Host) {
    host.start_tools().await;
    host.chat.history[1].content.retain(|block| !block.is_thinking());
    let one_message_each = results(&host.chat.history).content.into_iter().map(Message::user);
    host.chat.history.extend(one_message_each);
    assert_eq!(host.call(Response::text("ok")).await.route, Route::Handoff);
    assert_eq!(host.say("Go on.").await.route, Route::Append);
}
