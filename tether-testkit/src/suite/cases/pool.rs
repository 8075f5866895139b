//! Conversations share a bounded pool, and nothing else.

use std::time::Duration;

use futures::future::join_all;
use tether_core::{Cause, ErrorKind, Message, Reply, Route};

use super::Case;
use crate::sandbox::eventually;
use crate::suite::chat::{Chat, assert_kept};
use crate::suite::fixtures::results;
use crate::suite::host::{Host, expect_error};
use crate::upstream::{Gate, Response};

pub(super) fn cases() -> Vec<Case> {
    cases![
        children_run_at_once_beside_a_parked_parent,
        two_calls_on_one_history_both_work,
        the_least_recently_used_goes_first[Append, Processes],
        a_one_off_call_parks_nothing[Append, Processes],
        a_one_shot_host_keeps_only_its_tool_loop[Append, Processes],
        a_process_waits_long_for_a_tool[Append],
        an_idle_process_goes_with_its_cache[Append, Processes],
        shutdown_cancels_a_call,
        dropping_the_tether_ends_a_parked_call[Append, Processes],
    ]
}

/// No reply starts before all requests have come.
async fn at_once(host: &mut Host, histories: Vec<Vec<Message>>) -> Vec<Reply> {
    let gate = Gate::new();
    host.requests += histories.len();
    host.upstream.script(histories.iter().map(|_| Response::text("ok").hold(&gate, 0)));
    let calls =
        histories.iter().map(|history| host.tether.complete(host.chat.request_for(history)));
    let calls = calls.map(async |call| call.await.expect("a reply"));
    let open = async {
        host.upstream.wait_for(host.requests).await;
        gate.open();
    };
    tokio::join!(join_all(calls), open).0
}

async fn children_run_at_once_beside_a_parked_parent(host: &mut Host) {
    host.configure(|builder| builder.max_parked(2)).await;
    host.start_tools().await;
    let tasks = ["CHILD-0", "CHILD-1", "CHILD-2"];
    at_once(host, tasks.iter().map(|task| vec![Message::user(*task)]).collect()).await;
    for request in &host.upstream.requests()[1..] {
        assert_eq!(tasks.iter().filter(|task| request.contains(task)).count(), 1);
        assert!(!request.contains("Read both files."));
    }
    assert!(eventually(|| host.alive() <= 2).await, "the pool is not bounded");
    assert_eq!(host.finish_tools().await.route == Route::Handoff, host.appends());
}

async fn two_calls_on_one_history_both_work(host: &mut Host) {
    host.start_tools().await;
    host.chat.history.push(results(&host.chat.history));
    let replies = at_once(host, vec![host.chat.history.clone(); 2]).await;
    let warm = replies.iter().filter(|reply| reply.route == Route::Handoff).count();
    assert_eq!(warm, usize::from(host.appends()));
    let sent = host.upstream.requests();
    assert_kept(&sent[1], &sent[2]);
    host.check_request();
}

async fn the_least_recently_used_goes_first(host: &mut Host) {
    host.configure(|builder| builder.max_parked(2)).await;
    host.say("First.").await;
    // With prompts of their own, none can take over another's process.
    let first = std::mem::replace(&mut host.chat, Chat { system: "Second.".into(), ..Chat::new() });
    host.say("Second.").await;
    let second = std::mem::replace(&mut host.chat, first);
    host.say("First again.").await;
    let first = std::mem::replace(&mut host.chat, Chat { system: "Third.".into(), ..Chat::new() });
    host.say("Third.").await;
    host.chat = first;
    host.until_alive(2).await;
    assert_eq!(host.say("First once more.").await.route, Route::Append);
    host.chat = second;
    assert_eq!(host.say("Second again.").await.cause, Some(Cause::Evicted));
}

async fn a_one_off_call_parks_nothing(host: &mut Host) {
    host.configure(|builder| builder.spares(false)).await;
    host.say("Hello.").await;
    let main = host.chat.clone();
    host.chat.options = |request| request.one_off();
    host.say("Give this a title.").await;
    host.skip(Duration::from_secs(61)).await;
    host.until_alive(1).await;
    host.chat = main;
    assert_eq!(host.say("Go on.").await.route, Route::Append);
}

async fn a_one_shot_host_keeps_only_its_tool_loop(host: &mut Host) {
    host.configure(|builder| builder.keep_alive(Duration::ZERO)).await;
    host.start_tools().await;
    assert_eq!(host.finish_tools().await.route, Route::Handoff);
    host.until_alive(0).await;
    host.say("Go on.").await;
}

/// Far past the idle timeout, and just short of the handoff wait.
async fn a_process_waits_long_for_a_tool(host: &mut Host) {
    host.start_tools().await;
    host.skip(Duration::from_mins(25)).await;
    assert_eq!(host.finish_tools().await.route, Route::Handoff);
}

async fn an_idle_process_goes_with_its_cache(host: &mut Host) {
    let usage = host.say("Hello.").await.usage;
    let minutes = if usage.cache_write_5m() == 0 { 57 } else { 2 };
    host.skip(Duration::from_mins(minutes)).await;
    assert_eq!(host.say("Go on.").await.route, Route::Append);
    host.skip(Duration::from_mins(minutes + 4)).await;
    host.until_alive(0).await;
}

async fn shutdown_cancels_a_call(host: &mut Host) {
    host.chat.history.push(Message::user("Talk."));
    let turn = host.begin_halfway().await;
    host.stop().await;
    expect_error(turn, ErrorKind::Cancelled).await;
    host.refuses(ErrorKind::Cancelled, host.chat.request()).await;
}

async fn dropping_the_tether_ends_a_parked_call(host: &mut Host) {
    host.start_tools().await;
    assert_eq!(host.alive(), 1);
    host.tether = host.another_tether();
    host.until_alive(0).await;
    host.finish_tools().await;
}
