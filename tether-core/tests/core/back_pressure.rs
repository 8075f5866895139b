//! A host that reads slowly.

use tether_core::{ErrorKind, Turn};
use tether_testkit::Answer;
use tokio::time::{sleep, timeout};

use crate::rig::*;

const BLOCKS: usize = 500;

async fn unread(rig: &Rig) -> Turn {
    rig.backend.push(Answer::blocks(["a"; BLOCKS]));
    let mut turn = rig.tether.stream(rig.chat().next_request());
    turn.next().await;
    sleep(HOUR).await;
    turn
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_misses_nothing_and_is_not_timed_out() {
    let rig = Rig::new();
    let (mut turn, mut text) = (unread(&rig).await, String::new());
    while let Some(event) = turn.next().await {
        text.extend(event.text());
    }
    assert_eq!(text, "a".repeat(BLOCKS));
    assert_eq!(turn.finish().await.unwrap().message.text(), text);
}

#[tokio::test(start_paused = true)]
async fn the_process_is_read_only_a_little_ahead_and_shutdown_does_not_wait_for_the_host() {
    let rig = Rig::new();
    let turn = unread(&rig).await;
    timeout(SECOND, rig.tether.shutdown()).await.unwrap();
    let error = turn.finish().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(error.partial().unwrap().content.len() < BLOCKS / 10);
}
