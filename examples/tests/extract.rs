//! Runs the example of typed output.
#![cfg(unix)]

mod common;

use common::output_of;
use tether_testkit::upstream::{Response, Upstream};

#[tokio::test]
async fn the_reply_becomes_an_invoice() {
    let upstream = Upstream::start().await.unwrap();
    upstream.script([Response::text(r#"{"seller": "Rope", "total": 1250, "status": "Paid"}"#)]);
    let output = output_of(env!("CARGO_BIN_EXE_extract"), &upstream, "").await;
    assert_eq!(output, "\"Rope\": 1250 cents, Paid\n");
    let sent = upstream.last().unwrap();
    assert_eq!(sent.body["output_config"]["format"]["schema"]["required"][1], "total");
}
