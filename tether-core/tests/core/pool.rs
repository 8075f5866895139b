//! The bound on parked processes, and who has to go.

use tether_core::backend::{Capabilities, Reuse};
use tether_core::{Cause, Message, Request};
use tether_testkit::Answer;
use tokio::time::timeout;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_goes_first() {
    let rig = Rig::with(|builder| builder.max_parked(2));
    let (mut first, mut second) = (rig.idle("one").await, rig.idle("two").await);
    first.go_on().await;
    rig.idle("three").await;
    assert_eq!((rig.backend.alive(), rig.retired()), (2, vec![Cause::Evicted]));
    assert_eq!(route(&first.go_on().await), APPEND);
    assert_eq!(route(&second.go_on().await), import(Cause::Evicted));
}

#[tokio::test(start_paused = true)]
async fn one_that_waits_for_a_tool_outranks_an_idle_one() {
    let rig = Rig::with(|builder| builder.max_parked(1));
    let (mut parent, mut child) = (rig.in_a_tool("parent").await, rig.idle("child").await);
    assert_eq!(route(&parent.go_on().await), HANDOFF);
    assert_eq!(route(&child.go_on().await), import(Cause::Evicted));
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_none_parks_nothing() {
    let rig = Rig::with(|builder| builder.max_parked(0));
    let mut chat = rig.in_a_tool("go").await;
    assert_eq!(rig.backend.alive(), 0);
    assert_eq!(route(&chat.go_on().await), import(Cause::Evicted));
}

#[tokio::test(start_paused = true)]
async fn parked_parents_do_not_starve_their_children() {
    let rig = Rig::with(|builder| builder.max_parked(2).max_running(1));
    let mut parents = [rig.in_a_tool("one").await, rig.in_a_tool("two").await];
    let child = async { rig.in_a_tool("child").await.go_on().await };
    assert_eq!(route(&timeout(SECOND, child).await.unwrap()), HANDOFF);
    assert_eq!(route(&parents[1].go_on().await), HANDOFF);
    assert_eq!(route(&parents[0].go_on().await), import(Cause::Evicted));
}

#[tokio::test(start_paused = true)]
async fn calls_beyond_the_running_limit_wait_their_turn() {
    let rig = Rig::with(|builder| builder.max_running(1));
    rig.backend.push(Answer::text("half").then_hang());
    let mut running = rig.tether.stream(rig.chat().next_request());
    running.next().await;
    let mut waiting = rig.tether.stream(rig.chat().next_request());
    assert!(timeout(MINUTE, waiting.next()).await.is_err());
    assert_eq!(rig.backend.launches().len(), 1);
    drop(running);
    waiting.finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_key_lets_a_superseded_process_go_at_once() {
    let rig = Rig::new();
    let mut chat = rig.chat().keyed("key");
    chat.go_on().await;
    chat.history[0] = Message::user("a summary");
    assert_eq!(route(&chat.go_on().await), import(Cause::HistoryChanged));
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::HistoryChanged]));
}

#[tokio::test(start_paused = true)]
async fn a_one_off_neither_takes_nor_displaces_nor_parks() {
    let rig = Rig::with(|builder| builder.max_parked(1));
    let mut chat = rig.chat().keyed("key");
    chat.go_on().await;
    let summary = chat.clone().try_with(Request::one_off).await.unwrap();
    assert_eq!(route(&summary), import(Cause::OneOff));
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::OneOff]));
    assert_eq!(route(&chat.go_on().await), APPEND);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_nobody_reads_keeps_no_other_call_from_running() {
    let rig = Rig::with(|builder| builder.max_running(1));
    rig.backend.push(Answer::blocks(["word"; 100]));
    let mut unread = rig.tether.stream(rig.chat().next_request());
    unread.next().await;
    timeout(MINUTE, rig.chat().go_on()).await.unwrap();
    assert_eq!(unread.finish().await.unwrap().message.content.len(), 100);
}

#[tokio::test]
async fn single_questions_share_processes_until_they_turn_out_to_be_conversations() {
    let backend = tether_testkit::MemoryBackend::new();
    backend.set_capabilities(Capabilities::new(Reuse::Standby));
    let tether = tether_core::Tether::new(backend.clone());
    let ask = async |history: &mut Vec<Message>, words: String| {
        history.push(Message::user(words));
        let reply = tether.complete(tether_core::Request::new("sonnet", &history)).await.unwrap();
        history.push(reply.message);
        reply.route
    };
    for number in 0..12 {
        ask(&mut Vec::new(), format!("Question {number}")).await;
    }
    assert_eq!(backend.launches().len(), 2);

    // One that is followed up keeps its process, and the run goes on in the others.
    let mut followed = Vec::new();
    ask(&mut followed, "Why?".into()).await;
    assert_eq!(ask(&mut followed, "How?".into()).await, tether_core::Route::Append);
    for number in 12..24 {
        ask(&mut Vec::new(), format!("Question {number}")).await;
    }
    assert_eq!(backend.launches().len(), 3);

    let mut routes = Vec::new();
    for round in 0..2 {
        let mut histories = vec![Vec::new(); 5];
        routes.clear();
        for _ in 0..3 {
            for (number, history) in histories.iter_mut().enumerate() {
                routes.push(ask(history, format!("Talk {round} {number}")).await);
            }
        }
        assert_eq!(routes[10..], [tether_core::Route::Append; 5]);
    }
    assert_eq!(routes[5..10], [tether_core::Route::Append; 5]);
}
