//! Runs the chat example.
#![cfg(unix)]

mod common;

use common::output_of;
use tether_testkit::upstream::{Response, Upstream};

#[tokio::test]
async fn the_chat_stays_on_one_process() {
    let upstream = Upstream::start().await.unwrap();
    upstream.script([Response::text("A bowline."), Response::text("It never jams.")]);
    let output = output_of(env!("CARGO_BIN_EXE_chat"), &upstream, "Name a knot.\n\nWhy?\n").await;
    assert_eq!(output, "A bowline.\n[import]\nIt never jams.\n[append]\n");
    assert_eq!(upstream.count(), 2);
}
