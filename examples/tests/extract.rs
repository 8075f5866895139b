//! Runs the example of typed output.
#![cfg(unix)]

mod common;

use std::fs;

use common::{output_in, output_of};
use serde_json::json;
use tether_testkit::sandbox::Sandbox;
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

#[tokio::test]
async fn the_users_account_pays_and_the_ledger_shows_it() {
    let (upstream, sandbox) = (Upstream::start().await.unwrap(), Sandbox::new().unwrap());
    let work = json!({"name": "work", "payer": "subscription"});
    let settings = json!({"default_account": "work", "accounts": [work]});
    fs::write(sandbox.data().join("settings.json"), settings.to_string()).unwrap();
    upstream.script([Response::text(r#"{"seller": "Rope", "total": 1250, "status": "Paid"}"#)]);
    output_in(&sandbox, env!("CARGO_BIN_EXE_extract"), &upstream, "").await;

    let ledger = fs::read_to_string(sandbox.data().join("ledger.jsonl")).unwrap();
    let requests = Vec::from_iter(ledger.lines().filter(|row| row.contains(r#""type":"request""#)));
    assert!(matches!(requests[..], [row] if row.contains(r#""account":"work""#)), "{ledger}");
}
