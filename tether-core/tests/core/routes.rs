//! How a call reaches a process, and the cause of each import.

use serde_json::json;
use tether_core::backend::{Capabilities, Identity};
use tether_core::{
    Account, Block, Cause, Effort, ErrorKind, Message, Request, Selection, Stop, ThinkingDisplay,
    ThinkingMode, Tool, ToolCall,
};
use tether_testkit::Answer;

use crate::rig::*;

fn tool(name: &str) -> Tool {
    Tool::new(name, "", json!({"type": "object"}))
}

#[tokio::test(start_paused = true)]
async fn a_tool_loop_runs_on_one_process_with_one_request_a_call() {
    let rig = Rig::new();
    rig.backend.script([Answer::text("hello"), call("a"), call("b")]);
    let mut chat = rig.chat();
    for (calls, expected) in (1..).zip([import(Cause::NewConversation), APPEND, HANDOFF, HANDOFF]) {
        assert_eq!(route(&chat.go_on().await), expected);
        assert_eq!(rig.requests(), calls);
        assert_eq!(rig.backend.requests()[calls - 1].messages, chat.history[..calls * 2 - 1]);
    }
    assert_eq!(rig.backend.launches().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn results_in_any_order_and_steering_go_out_in_one_request() {
    let rig = Rig::new();
    let [a, b] = ["a", "b"].map(|id| ToolCall::new(id, "read", json!({})));
    let mut chat = rig.started("go", Answer::blocks([a.clone(), b.clone()])).await;
    chat.history.extend([b.result("2"), a.result("1")].map(Message::user));
    assert_eq!(route(&chat.say("and hurry").await), HANDOFF);
    let sent = Message::results([a.result("1"), b.result("2")]).with("and hurry");
    assert_eq!(rig.backend.requests()[1].messages[2..], [sent]);
}

#[tokio::test(start_paused = true)]
async fn dropped_thinking_and_reordered_tools_stay_warm() {
    let rig = Rig::new();
    rig.backend.push(Answer::blocks([Block::thinking("hm", "signed")]).with("hello"));
    let mut chat = rig.chat();
    chat.try_with(|request| request.tools([tool("a"), tool("b")])).await.unwrap();
    chat.history[1] = Message::assistant("hello");
    let reply = chat.try_with(|request| request.tools([tool("b"), tool("a")])).await.unwrap();
    assert_eq!(route(&reply), APPEND);
}

#[tokio::test(start_paused = true)]
async fn a_changed_setting_takes_effect_at_once_also_during_a_tool() {
    type Change = fn(Request) -> Request;
    let changes: [(Change, _); 8] = [
        (|request| Request::new("opus", request.messages()), Cause::ModelChanged),
        (|request| request.system("Be brief."), Cause::SystemChanged),
        (|request| request.tools([tool("a")]), Cause::ToolsChanged),
        (|request| request.thinking(ThinkingMode::Off), Cause::ThinkingChanged),
        (|request| request.thinking_display(ThinkingDisplay::Omitted), Cause::ThinkingChanged),
        (|request| request.effort(Effort::Low), Cause::EffortChanged),
        (|request| request.max_tokens(9), Cause::MaxTokensChanged),
        (|request| request.account("work"), Cause::AccountChanged),
    ];
    for (change, cause) in changes {
        let accounts = Selection::new(Account::default(), [Account::new("work", "work")]);
        let rig = Rig::with(|builder| builder.accounts(accounts));
        let mut chat = rig.in_a_tool("go").await;
        assert_eq!(route(&chat.try_with(change).await.unwrap()), import(cause));
        let sent = &rig.backend.requests()[1];
        assert_eq!(*sent.setup, *change(chat.request()).setup());
        assert_eq!(sent.messages, chat.history[..3]);
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_befalls_a_parked_process_the_call_is_imported_once() {
    type Mishap = fn(&Rig, &mut Chat);
    let mishaps: [(Mishap, _); 8] = [
        (|rig, _| rig.backend.set_identity(Identity::new("memory", "2")), Cause::BackendChanged),
        (|_, chat| chat.history[1] = Message::assistant("edited"), Cause::HistoryChanged),
        (|_, chat| chat.history[0] = Message::user("a summary"), Cause::NoProcess),
        (|rig, _| rig.backend.kill_processes(), Cause::Exited),
        (|rig, _| rig.backend.make_next_stage_inexact(), Cause::InexactInput),
        (|rig, _| rig.backend.fail_next_stage(error(ErrorKind::Protocol)), Cause::Failed),
        (|rig, _| rig.backend.fail_next_stage(error(ErrorKind::Exited)), Cause::Exited),
        (|rig, _| rig.backend.fail_next_request(error(ErrorKind::Io)), Cause::Exited),
    ];
    for (mishap, cause) in mishaps {
        let rig = Rig::new();
        let mut chat = rig.in_a_tool("go").await;
        mishap(&rig, &mut chat);
        assert_eq!(route(&chat.go_on().await), import(cause));
        assert_eq!(rig.requests(), 2);
        assert_eq!(rig.backend.requests()[1].messages, chat.history[..3]);
        assert_eq!(route(&chat.go_on().await), APPEND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_process_that_cannot_send_the_history_is_not_tried_again() {
    let rig = Rig::new();
    rig.backend.make_next_stage_inexact();
    assert_eq!(rig.chat().fail().await.kind(), ErrorKind::Protocol);
    assert_eq!((rig.backend.launches().len(), rig.requests(), rig.backend.alive()), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_repeats_the_request_with_no_trace_of_the_failure() {
    let rig = Rig::new();
    let mut chat = rig.in_a_tool("go").await;
    rig.backend.push(Answer::text("half").then_fail(error(ErrorKind::Overloaded)));
    let failure = chat.fail().await;
    assert!(failure.is_retryable());
    assert_eq!((failure.partial(), rig.requests()), (Some(&Message::assistant("half")), 2));

    assert_eq!(route(&chat.go_on().await), import(Cause::Failed));
    let requests = rig.backend.requests();
    assert_eq!(requests[2].messages, requests[1].messages);
}

#[tokio::test(start_paused = true)]
async fn a_cut_reply_keeps_its_stop_reason_and_retires_its_process() {
    let rig = Rig::new();
    rig.backend.push(Answer::text("half").stop(Stop::MaxTokens));
    let mut chat = rig.chat();
    assert_eq!(chat.go_on().await.stop, Stop::MaxTokens);
    assert_eq!(route(&chat.go_on().await), import(Cause::InexactReply));
}

#[tokio::test(start_paused = true)]
async fn a_process_whose_reply_no_history_can_hold_is_never_reused() {
    let rig = Rig::new();
    rig.once(Trick::ClaimReusable);
    let mut chat = rig.started("go", Answer::blocks([Block::thinking("hm", "signed")])).await;
    assert_eq!(route(&chat.say("well?").await), import(Cause::InexactReply));
    assert_eq!(rig.backend.requests()[1].messages, [Message::user("go").with("well?")]);
}

#[tokio::test(start_paused = true)]
async fn a_backend_with_no_capabilities_imports_every_call() {
    let rig = Rig::new();
    rig.backend.set_capabilities(Capabilities::default());
    let mut chat = rig.in_a_tool("go").await;
    for _ in 0..2 {
        assert_eq!(rig.backend.alive(), 0);
        assert_eq!(route(&chat.go_on().await), import(Cause::OneOff));
    }
}

#[tokio::test(start_paused = true)]
async fn two_calls_on_one_history_both_work_and_stay_apart() {
    let rig = Rig::new();
    let mut left = rig.idle("go").await;
    let mut right = left.clone();
    tokio::join!(left.say("left"), right.say("right"));
    for chat in [&mut left, &mut right] {
        assert_eq!(route(&chat.go_on().await), APPEND);
        assert_eq!(rig.backend.requests().pop().unwrap().messages, chat.history[..5]);
    }
}
