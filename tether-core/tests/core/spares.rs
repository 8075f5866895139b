//! Processes that are launched ahead of their call.

use tether_core::{Cause, ErrorKind, Phase};
use tether_testkit::Answer;
use tokio::time::sleep;

use crate::cancel::stalled;
use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_prewarmed_process_makes_no_request_and_serves_the_next_call() {
    let rig = Rig::new();
    let resumed = Rig::new().idle("go").await.history;
    for (launches, history) in (1..).zip([Vec::new(), resumed]) {
        let mut chat = Chat { history, ..rig.chat() };
        for _ in 0..2 {
            rig.tether.prewarm(chat.request()).await.unwrap();
        }
        assert_eq!((rig.backend.launches().len(), rig.requests()), (launches, launches - 1));
        assert_eq!(route(&chat.go_on().await), import(Cause::Prewarm));
        assert_eq!(rig.backend.launches().len(), launches);
        chat.history.pop();
        assert_eq!(rig.backend.requests().pop().unwrap().messages, chat.history);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_prewarm_says_why_and_holds_no_place() {
    let rig = Rig::new();
    for _ in 0..2 {
        rig.backend.fail_next_launch(error(ErrorKind::SignedOut));
        let failure = rig.tether.prewarm(rig.chat().request()).await.unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::SignedOut);
    }
    rig.tether.prewarm(rig.chat().request()).await.unwrap();
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::Failed; 2]));
}

#[tokio::test(start_paused = true)]
async fn a_spare_that_has_died_is_replaced_by_the_next_prewarm() {
    let rig = Rig::new();
    rig.tether.prewarm(rig.chat().request()).await.unwrap();
    rig.backend.kill_processes();
    rig.tether.prewarm(rig.chat().request()).await.unwrap();
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::Exited]));
}

#[tokio::test(start_paused = true)]
async fn open_calls_cannot_be_prewarmed() {
    let chat = Rig::new().in_a_tool("go").await;
    let error = chat.tether.prewarm(chat.request()).await.unwrap_err();
    assert!(error.to_string().ends_with("add their results"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn the_spare_after_a_cancel_takes_other_words_too() {
    let rig = Rig::new();
    let mut chat = rig.idle("go").await;
    drop(stalled(&rig, &mut chat, Phase::Stream).await);
    settle().await;
    assert_eq!((rig.backend.launches().len(), rig.requests()), (2, 2));

    chat.history.pop();
    assert_eq!(route(&chat.say("other words").await), import(Cause::Cancelled));
    assert_eq!(rig.backend.launches().len(), 2);
    assert_eq!(rig.backend.requests()[2].messages, chat.history[..3]);
}

#[tokio::test(start_paused = true)]
async fn only_an_error_that_is_worth_a_retry_gets_a_spare_and_it_expires() {
    for (kind, spares) in [(ErrorKind::Overloaded, 1), (ErrorKind::ContextOverflow, 0)] {
        let rig = Rig::new();
        rig.backend.push(Answer::error(error(kind)));
        rig.chat().fail().await;
        settle().await;
        assert_eq!(rig.backend.alive(), spares);
        sleep(MINUTE * 5).await;
        assert_eq!((rig.backend.alive(), rig.requests()), (0, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_guess_displaces_nothing_but_a_prewarm_does() {
    let rig = Rig::with(|builder| builder.max_parked(1));
    let mut parked = rig.idle("go").await;
    drop(stalled(&rig, &mut rig.chat(), Phase::Stream).await);
    assert_eq!(route(&parked.go_on().await), APPEND);
    rig.tether.prewarm(rig.chat().request()).await.unwrap();
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::Cancelled, Cause::Evicted]));
}
