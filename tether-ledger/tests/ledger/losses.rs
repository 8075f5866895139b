use std::fs;

use tether_core::{Message, Observer, Request, Tether, private};
use tether_ledger::{Ledger, Line};
use tether_testkit::MemoryBackend;

use crate::{lines, numbered_requests, scratch, summary};

#[tokio::test]
async fn a_row_is_not_glued_onto_a_torn_line() {
    let (_folder, path) = scratch();
    let (ledger, request) = (Ledger::new(&path), numbered_requests().await);
    // The second crash comes while this ledger is already in use.
    for number in 0..2 {
        let before = fs::read_to_string(&path).unwrap_or_default();
        fs::write(&path, before + r#"{"v":1,"time_ms":17"#).unwrap();
        ledger.observe(&request(number));
        ledger.flush().await;
    }
    let lines = lines(&path);
    assert!(matches!(lines[..], [Line::Torn, Line::Row(_), Line::Torn, Line::Row(_)]), "{lines:?}");
}

#[tokio::test]
async fn a_failing_file_fails_no_turn_and_the_loss_is_told_once() {
    let (_folder, path) = scratch();
    fs::create_dir(&path).unwrap();
    let ledger = Ledger::new(&path);
    let tether = Tether::builder(MemoryBackend::new()).observer(ledger.clone()).build();
    tether.complete(Request::new("sonnet", [Message::user("Hello")])).await.unwrap();
    tether.shutdown().await;
    // The launch, the request, the retirement and the exit.
    assert_eq!(ledger.dropped(), 4);

    fs::remove_dir(&path).unwrap();
    for _ in 0..2 {
        ledger.flush().await;
        assert_eq!((summary(&path).dropped_rows, lines(&path).len()), (4, 1));
    }
}

#[tokio::test]
async fn a_held_lock_blocks_no_observer_and_every_row_is_written_or_counted() {
    const ROWS: u64 = 10_000;
    let (_folder, path) = scratch();
    let (ledger, request) = (Ledger::new(&path), numbered_requests().await);
    let lock = private::lock(&path).unwrap();
    (0..ROWS).for_each(|number| ledger.observe(&request(number)));
    drop(lock);
    ledger.flush().await;

    let summary = summary(&path);
    assert!(ledger.dropped() > 0);
    assert_eq!(summary.dropped_rows, ledger.dropped());
    assert_eq!(summary.requests.count + summary.dropped_rows, ROWS);
}

#[tokio::test(start_paused = true)]
async fn a_held_lock_does_not_hang_a_shutdown() {
    let (_folder, path) = scratch();
    let ledger = Ledger::new(&path);
    let lock = private::lock(&path).unwrap();
    let tether = Tether::builder(MemoryBackend::new()).observer(ledger.clone()).build();
    tether.complete(Request::new("sonnet", [Message::user("Hello")])).await.unwrap();
    tether.shutdown().await;
    assert!(!path.exists());

    drop(lock);
    tokio::time::resume();
    ledger.flush().await;
    assert_eq!(summary(&path).requests.count, 1);
}
