//! Runs the tool loop example.
#![cfg(unix)]

mod common;

use common::output_of;
use serde_json::json;
use tether_testkit::upstream::{Response, Upstream, call};

#[tokio::test]
async fn the_tool_loop_hands_its_results_over() {
    let upstream = Upstream::start().await.unwrap();
    let count = |id, word| call(id, "count_letters", json!({"word": word}));
    let calls = Response::blocks([count("toolu_a", "bowline"), count("toolu_b", "sheepshank")]);
    upstream.script([calls, Response::text("Sheepshank.")]);
    let output = output_of(env!("CARGO_BIN_EXE_tool-loop"), &upstream, "").await;
    assert_eq!(output, "[import] \"\"\n[handoff] \"Sheepshank.\"\n");
    let last = upstream.last().unwrap();
    assert_eq!(["toolu_a", "toolu_b"].map(|id| last.result_text(id).unwrap()), ["7", "10"]);
}
