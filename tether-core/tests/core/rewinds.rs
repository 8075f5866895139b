//! Which process a call may rewind, and when there is a standby.

use futures::future::join_all;
use tether_core::{Cause, ErrorKind, Message, Request};
use tether_testkit::Answer;

use crate::rig::*;

fn without_standby() -> Rig {
    Rig::rewinding(|builder| builder.spares(false))
}

fn launched(rig: &Rig) -> Vec<Cause> {
    rig.backend.launches().iter().map(|launch| launch.cause).collect()
}

async fn one_off(rig: &Rig, words: &str) -> tether_core::Reply {
    rig.tether.complete(Request::new("sonnet", [Message::user(words)]).one_off()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_may_pass_keeps_the_process_and_no_other_does() {
    for (kind, next) in [
        (ErrorKind::Overloaded, REWIND),
        (ErrorKind::Timeout, import(Cause::Failed)),
        (ErrorKind::InvalidRequest, import(Cause::Failed)),
    ] {
        let rig = without_standby();
        let mut chat = rig.idle("go").await;
        rig.backend.push(Answer::error(error(kind)));
        chat.fail().await;
        assert_eq!(route(&chat.go_on().await), next, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewind_that_is_not_exact_becomes_an_import_with_the_first_cause() {
    let rig = without_standby();
    let mut chat = rig.idle("go").await;
    chat.go_on().await;
    chat.history.truncate(2);
    rig.backend.make_next_stage_inexact();
    assert_eq!(route(&chat.say("other words").await), import(Cause::HistoryChanged));
    assert_eq!((rig.backend.alive(), rig.requests()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_tail_that_is_long_or_has_a_system_message_is_imported() {
    let long = (0..25).flat_map(|_| [Message::user("on"), Message::assistant("foreign")]);
    let directed =
        [Message::user("on"), Message::system("Be brief."), Message::assistant("foreign")];
    for tail in [long.collect(), directed.to_vec()] {
        let rig = without_standby();
        let mut chat = rig.idle("go").await;
        chat.history.extend(tail);
        assert_eq!(route(&chat.go_on().await), import(Cause::HistoryChanged));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_leaves_its_parked_parent_alone_unless_it_has_its_key() {
    for (key, expected) in [(None, import(Cause::HistoryChanged)), (Some("key"), REWIND)] {
        let rig = without_standby();
        let mut parent = Chat { key, ..rig.chat() };
        parent.go_on().await;
        let mut fork = parent.clone();
        rig.backend.push(call("task"));
        parent.go_on().await;
        assert_eq!(route(&fork.say("a task").await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn another_conversations_process_is_taken_only_from_a_full_pool() {
    let rig = Rig::rewinding(|builder| builder.spares(false).max_parked(2));
    let (mut first, mut second) = (rig.idle("one").await, rig.idle("two").await);
    assert_eq!(route(&rig.chat().say("three").await), REWIND);
    assert_eq!(route(&second.go_on().await), APPEND);
    assert_eq!(route(&first.go_on().await), REWIND);
    assert_eq!(rig.backend.requests().last().unwrap().messages, first.history[..3]);
    assert_eq!(launched(&rig).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_one_off_takes_a_spare_but_no_conversations_process() {
    let rig = Rig::rewinding(|builder| builder.spares(false).max_parked(1));
    let mut chat = rig.idle("go").await;
    assert_eq!(route(&one_off(&rig, "a title").await), import(Cause::OneOff));
    assert_eq!(route(&chat.go_on().await), APPEND);

    let rig = without_standby();
    rig.tether.prewarm(rig.chat().request()).await.unwrap();
    one_off(&rig, "a title").await;
    assert_eq!(launched(&rig), [Cause::Prewarm]);
}

#[tokio::test(start_paused = true)]
async fn a_batchs_process_is_recycled_and_waits_only_a_minute() {
    let rig = without_standby();
    for item in 0..202 {
        one_off(&rig, &item.to_string()).await;
    }
    assert_eq!((launched(&rig).len(), rig.retired()), (2, vec![Cause::Recycled]));
    tokio::time::sleep(MINUTE + SECOND).await;
    assert_eq!(rig.backend.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_parent_and_eight_sub_agents_launch_once_each_on_the_defaults() {
    let rig = Rig::rewinding(|builder| builder);
    rig.backend.respond_with(|request| call(&format!("call{}", request.messages.len())));
    let mut parent = rig.chat();
    parent.say("parent").await;
    let child = async |number: usize| {
        let mut chat = rig.chat();
        chat.say(&number.to_string()).await;
        for _ in 0..4 {
            settle().await;
            assert_eq!(route(&chat.go_on().await), HANDOFF);
        }
    };
    join_all((0..8).map(child)).await;
    assert_eq!(route(&parent.go_on().await), HANDOFF);
    assert_eq!((launched(&rig).len(), rig.retired()), (10, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_standby_needs_room_and_is_the_first_to_go() {
    let rig = Rig::rewinding(|builder| builder.max_parked(3));
    let mut first = rig.idle("one").await;
    first.go_on().await;
    rig.idle("two").await;
    settle().await;
    assert_eq!(launched(&rig).last(), Some(&Cause::Standby));
    rig.tether.complete(Request::new("opus", [Message::user("three")])).await.unwrap();
    settle().await;
    assert_eq!((launched(&rig).len(), rig.retired()), (4, vec![Cause::Evicted]));
    assert_eq!(route(&first.go_on().await), APPEND);
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_is_stuck_gives_way_to_a_launch() {
    let rig = Rig::rewinding(|builder| builder);
    let request = Request::new("sonnet", [Message::user("one")]);
    rig.once(Trick::HangInLaunch);
    rig.tether.stand_by(request.clone()).await.unwrap();
    settle().await;
    let reply = rig.tether.complete(request).await.unwrap();
    assert_eq!((reply.latency.as_secs(), rig.requests()), (15, 1));
}
