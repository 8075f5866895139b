//! A cancel, or a dropped turn, at each phase.

use tether_core::{Cause, ErrorKind, Message, Phase, Turn};
use tether_testkit::Answer;
use tokio::time::timeout;

use crate::rig::*;

/// Makes the next call stop in this phase.
pub(crate) fn stall(rig: &Rig, phase: Phase) {
    match phase {
        Phase::Launch => rig.once(Trick::HangInLaunch),
        Phase::Handoff => rig.once(Trick::HangInStage),
        Phase::Response => rig.backend.push(Answer::hang()),
        Phase::Stream => rig.backend.push(Answer::text("half").then_hang()),
        other => panic!("no way to stall in {other}"),
    }
}

pub(crate) async fn stalled(rig: &Rig, chat: &mut Chat, phase: Phase) -> Turn {
    stall(rig, phase);
    let mut turn = rig.tether.stream(chat.next_request());
    while let Ok(event) = timeout(SECOND, turn.next()).await {
        assert!(event.is_some(), "the call ended before {phase}");
    }
    turn
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_the_process_and_gives_the_partial_reply() {
    for &phase in Phase::ALL {
        let rig = Rig::with(|builder| builder.spares(false));
        let turn = stalled(&rig, &mut rig.chat(), phase).await;
        turn.cancel();
        let error = turn.finish().await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Cancelled, false));
        let partial = (phase == Phase::Stream).then(|| Message::assistant("half"));
        assert_eq!(error.partial(), partial.as_ref());
        settle().await;
        assert_eq!((rig.backend.alive(), rig.retired()), (0, vec![Cause::Cancelled]));
        assert_eq!(rig.requests(), usize::from(phase >= Phase::Response));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_turn_leaves_no_trace_for_a_call_right_after_it() {
    for &phase in Phase::ALL {
        let rig = Rig::new();
        let mut chat = rig.in_a_tool("go").await;
        if phase == Phase::Launch {
            rig.backend.kill_processes();
        }
        drop(stalled(&rig, &mut chat, phase).await);
        assert_eq!(route(&chat.go_on().await), import(Cause::Cancelled), "{phase}");
        assert_eq!(rig.backend.requests().pop().unwrap().messages, chat.history[..3]);
        assert_eq!(rig.backend.alive(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_ends_before_it_starts_touches_no_process() {
    let rig = Rig::new();
    let mut chat = rig.idle("go").await;
    drop(rig.tether.stream(chat.next_request()));
    let turn = rig.tether.stream(chat.next_request());
    turn.cancel();
    assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(rig.requests(), 1);
    assert_eq!(route(&chat.go_on().await), APPEND);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_after_the_end_changes_nothing() {
    let rig = Rig::new();
    let mut chat = rig.chat();
    let mut turn = rig.tether.stream(chat.next_request());
    while turn.next().await.is_some() {}
    turn.cancel();
    chat.history.push(turn.finish().await.unwrap().message);
    assert_eq!(route(&chat.go_on().await), APPEND);
}
