//! Runs the examples of agents that move to tether.
#![cfg(unix)]

mod common;

use std::time::SystemTime;

use common::output_of;
use serde_json::json;
use tether_core::clock;
use tether_testkit::upstream::{Gate, Response, Upstream, call, thinking};

/// A tool loop, a cancel and a usage limit, of which the last is printed as `failure`.
async fn check(example: &str, failure: &str) {
    let upstream = Upstream::start().await.expect("a port");
    let count = call("toolu_a", "count_letters", json!({"word": "bowline"}));
    upstream.script([
        Response::blocks([thinking("I should count."), count]),
        Response::text("Seven."),
        Response::text("Once upon a time, and never").hold(&Gate::new(), 3),
    ]);
    let reset = clock::to_unix(SystemTime::now()) + 3600;
    upstream.respond_with(move |_| Response::usage_limit(reset));
    let output = output_of(example, &upstream, "").await;
    let lines = Vec::from_iter(output.lines());
    assert_eq!(lines[..2], ["", "Seven."], "{output}");
    assert!(lines[2].starts_with("Once") && lines[2].ends_with("[cancelled]"), "{output}");
    assert!(lines[3].starts_with("failed") && lines[3].contains(failure), "{output}");

    let requests = upstream.requests();
    assert_eq!(requests.len(), 4, "one request for each call");
    assert_eq!(requests[1].result_text("toolu_a").expect("a result"), "7");
    let last = &requests[3];
    assert!(last.contains("I should count.") && !last.contains("Once") && last.dropped.is_empty());
}

#[tokio::test]
async fn on_a_tower_service() {
    check(env!("CARGO_BIN_EXE_port-service"), "429").await;
}

#[tokio::test]
async fn on_reqwest() {
    check(
        env!("CARGO_BIN_EXE_port-reqwest"),
        "(429 Too Many Requests) for url (https://api.anthropic.com",
    )
    .await;
}

#[tokio::test]
async fn on_reqwest_middleware_with_retries() {
    check(env!("CARGO_BIN_EXE_port-middleware"), "429 Too Many Requests").await;
}

#[tokio::test]
async fn on_async_openai_with_retries() {
    check(env!("CARGO_BIN_EXE_port-openai"), "insufficient_quota").await;
}
