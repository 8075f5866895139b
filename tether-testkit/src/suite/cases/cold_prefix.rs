//! Calls that start together on a prefix that is not cached: one writes it, and the others wait.

use std::time::Duration;

use futures::future::join_all;
use tether_core::{ErrorKind, Message, Turn};

use super::Case;
use crate::suite::bills::{DOCUMENT, marked, question, tokens};
use crate::suite::fixtures::{HAIKU, filler, overloaded};
use crate::suite::host::{Host, expect_error};
use crate::upstream::{Gate, Response};

pub(super) fn cases() -> Vec<Case> {
    cases![
        calls_that_start_together_write_once[Rewind],
        a_failed_writer_releases_the_others[Rewind],
        calls_wait_for_one_that_ends_in_their_document[Rewind],
        no_call_waits_for_a_prefix_that_its_model_cannot_cache[Rewind],
    ]
}

/// Starts a call that writes a document, and two more that wait for it. The writer asks no question
/// if it `ends_in_it`.
async fn start_together(host: &mut Host, first: Response, ends_in_it: bool) -> (Gate, Vec<Turn>) {
    let gate = Gate::new();
    host.upstream.script([first.hold(&gate, 0)]);
    let document = marked(filler("Contract", DOCUMENT));
    let ask = |number| match number {
        0 if ends_in_it => {
            host.tether.stream(host.chat.request_for([Message::user(document.clone())]))
        }
        _ => host.tether.stream(question(host, document.clone(), number)),
    };
    let mut turns = Vec::from_iter((0..3).map(ask));
    tokio::select! {
        () = async { while turns[0].next().await.is_some() {} } => panic!("the reply was not held"),
        () = host.upstream.wait_for(1) => {}
    }
    let others =
        join_all(turns[1..].iter_mut().map(async |turn| while turn.next().await.is_some() {}));
    assert!(tokio::time::timeout(Duration::from_secs(3), others).await.is_err());
    host.requests += 1;
    host.stays_quiet().await;
    (gate, turns)
}

async fn calls_that_start_together_write_once(host: &mut Host) {
    let (gate, mut turns) = start_together(host, Response::text("ok"), false).await;
    let cancelled = turns.pop().expect("a call");
    cancelled.cancel();
    expect_error(cancelled, ErrorKind::Cancelled).await;
    gate.open();
    for turn in turns {
        turn.finish().await.expect("a reply");
    }
    host.requests += 1;
    assert!(host.sent().usage.cache_read >= tokens(DOCUMENT));
}

async fn a_failed_writer_releases_the_others(host: &mut Host) {
    let (gate, turns) = start_together(host, overloaded(), false).await;
    gate.open();
    let verdicts = join_all(turns.into_iter().map(|turn| turn.finish())).await;
    host.requests += 2;
    assert_eq!(Vec::from_iter(verdicts.iter().map(Result::is_ok)), [false, true, true]);
}

async fn calls_wait_for_one_that_ends_in_their_document(host: &mut Host) {
    let (gate, turns) = start_together(host, Response::text("ok"), true).await;
    gate.open();
    for verdict in join_all(turns.into_iter().map(|turn| turn.finish())).await {
        verdict.expect("a reply");
    }
    host.requests += 2;
    assert!(host.sent().usage.cache_read >= tokens(DOCUMENT));
}

async fn no_call_waits_for_a_prefix_that_its_model_cannot_cache(host: &mut Host) {
    host.chat.model = HAIKU;
    let gate = Gate::new();
    host.upstream.script([(); 2].map(|()| Response::text("ok").hold(&gate, 0)));
    let ask = |number| host.tether.complete(question(host, marked(filler("Note", 10_000)), number));
    let both_sent = async {
        // The wait for a writer would end by itself, but only after this.
        let sent = tokio::time::timeout(Duration::from_secs(25), host.upstream.wait_for(2)).await;
        gate.open();
        sent
    };
    let (first, second, sent) = tokio::join!(ask(0), ask(1), both_sent);
    host.requests += 2;
    assert!(first.is_ok() && second.is_ok() && sent.is_ok());
}
