//! Histories after a reply that did not end as it should.

use serde_json::json;
use tether_core::backend::History;
use tether_core::{Block, ErrorKind, Message, Stop, ToolCall, mend};

use crate::rig::{Rig, call, error};

#[tokio::test(start_paused = true)]
async fn a_conversation_goes_on_after_a_cut_or_broken_call() {
    for answer in [call("a").stop(Stop::MaxTokens), call("a").then_fail(error(ErrorKind::Upstream))]
    {
        let rig = Rig::new();
        rig.backend.push(answer);
        let mut chat = rig.chat();
        chat.history.push(Message::user("Read."));
        let outcome = rig.tether.complete(chat.request()).await;
        chat.history
            .push(outcome.map_or_else(|error| error.partial().unwrap().clone(), |it| it.message));
        chat.history.push(Message::user("Go on."));
        assert!(History::new(chat.history.clone()).is_err());

        assert!(mend(&mut chat.history));
        rig.tether.complete(chat.request()).await.unwrap();
    }
}

#[test]
fn only_what_is_missing_is_added_and_only_what_is_hollow_goes() {
    let [a, b] = ["a", "b"].map(|id| ToolCall::new(id, "read", json!({})));
    let calls = Message::assistant(a.clone()).with(b.clone());
    let hollow = Message::assistant(Block::thinking("hm", "")).with(" ");
    let mut history = vec![Message::user("Read."), calls, Message::user(b.result("beta")), hollow];
    assert!(mend(&mut history));
    let mended = History::new(history.clone()).unwrap();
    let [Block::ToolResult(first), Block::ToolResult(second)] = mended.unanswered() else {
        panic!("{history:?}")
    };
    assert_eq!((first.is_error, second), (true, &b.result("beta")));

    let before = history.clone();
    assert!(!mend(&mut history) && history == before);
}

#[test]
fn an_interrupted_call_of_a_server_tool_goes() {
    let call =
        serde_json::json!({ "type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search" });
    let reply = Message::assistant("Looking.").with(tether_core::Block::Other(call.into()));
    let mut history = vec![Message::user("Find it."), reply];
    assert!(!mend(&mut history));
    history.push(Message::user("Stop."));
    assert!(mend(&mut history));
    assert_eq!(history[1], Message::assistant("Looking."));
}
