//! A cancel works at every phase, and the model never sees a trace of it.

use futures::FutureExt;
use tether_core::{ErrorKind, Message};

use super::Case;
use crate::suite::fixtures::{results, two_calls};
use crate::suite::host::{Host, expect_error};
use crate::upstream::{Gate, Response};

pub(super) fn cases() -> Vec<Case> {
    cases![
        before_the_launch,
        during_the_launch[Cli],
        before_the_reply,
        between_two_calls_of_a_reply,
        by_dropping_the_stream,
        then_more_words,
        then_other_words,
        then_steering,
    ]
}

async fn before_the_launch(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    let turn = host.tether.stream(host.chat.request());
    turn.cancel();
    expect_error(turn, ErrorKind::Cancelled).await;
    assert_eq!(host.launches(), []);
    host.call(Response::text("ok")).await;
}

async fn during_the_launch(host: &mut Host) {
    host.configure(|builder| builder.spares(false)).await;
    host.chat.history.push(Message::user("Hello."));
    let mut turn = host.tether.stream(host.chat.request());
    // One step of the runtime at a time, so that the launch cannot get far unseen.
    while host.sandbox.launches().is_empty() {
        turn.next().now_or_never();
        tokio::task::yield_now().await;
    }
    turn.cancel();
    expect_error(turn, ErrorKind::Cancelled).await;
    host.until_alive(0).await;
    host.call(Response::text("ok")).await;
}

async fn before_the_reply(host: &mut Host) {
    host.work().await;
    host.chat.history.push(Message::user("Talk."));
    cancel_after(host, Response::text("never"), 0).await;
    host.call(Response::text("ok")).await;
}

async fn between_two_calls_of_a_reply(host: &mut Host) {
    host.chat.history.push(Message::user("Read both files."));
    cancel_after(host, two_calls(0), 13).await;
    host.stays_quiet().await;
    host.call(two_calls(0)).await;
    host.finish_tools().await;
}

async fn cancel_after(host: &mut Host, response: Response, events: usize) {
    let gate = Gate::new();
    let mut turn = host.begin(response.hold(&gate, events));
    for _ in 0..events {
        turn.next().await.expect("an event");
    }
    tokio::select! {
        () = gate.reached() => turn.cancel(),
        () = async { while turn.next().await.is_some() {} } => {}
    }
    expect_error(turn, ErrorKind::Cancelled).await;
    host.check_request();
}

async fn by_dropping_the_stream(host: &mut Host) {
    host.configure(|builder| builder.spares(false)).await;
    host.chat.history.push(Message::user("Talk."));
    let gate = Gate::new();
    let mut turn = host.begin(Response::text("Half of it").hold(&gate, 3));
    tokio::select! {
        () = gate.reached() => drop(turn),
        () = async { while turn.next().await.is_some() {} } => panic!("a held call has ended"),
    }
    gate.left().await;
    host.check_request();
    host.until_alive(host.rewinds().into()).await;
    host.call(Response::text("ok")).await;
}

async fn abandon(host: &mut Host, message: Message) {
    host.chat.history.push(message);
    drop(host.begin_halfway().await);
    host.chat.let_notes_move();
}

async fn then_more_words(host: &mut Host) {
    for _ in ["on the first turn", "on a later one"] {
        abandon(host, Message::user("Talk.")).await;
        host.say("Never mind.").await;
    }
    host.restart().await;
    host.say("Go on.").await;
}

async fn then_other_words(host: &mut Host) {
    for _ in ["on the first turn", "on a later one"] {
        let before = host.chat.clone();
        abandon(host, Message::user("Talk.")).await;
        host.chat = before;
        host.say("Sing instead.").await;
    }
    host.restart().await;
    host.say("Go on.").await;
}

async fn then_steering(host: &mut Host) {
    host.start_tools().await;
    abandon(host, results(&host.chat.history)).await;
    host.say("Stop and summarise.").await;
    host.restart().await;
    host.say("Go on.").await;
}
