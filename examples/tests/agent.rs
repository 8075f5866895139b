//! Runs the example of an agent.
#![cfg(unix)]

mod common;

use common::output_of;
use serde_json::json;
use tether_testkit::upstream::{Response, Upstream, call};

#[tokio::test]
async fn the_agent_retries_delegates_and_goes_on_after_a_cut() {
    assert!(include_str!("../agent.rs").lines().count() < 100);
    let upstream = Upstream::start().await.unwrap();
    let read = |id, file| call(id, "files", json!({"_value": {"action": "read", "file": file}}));
    upstream.script([
        Response::error(529, "overloaded_error", "Overloaded"),
        Response::blocks([call("toolu_a", "delegate", json!({"question": "Is there a parent?"}))]),
        Response::blocks([read("toolu_b", "..")]),
        Response::text("None that I may see."),
        Response::blocks([read("toolu_c", "a")]).stop("max_tokens").unhurried(),
        Response::text("Nothing."),
    ]);
    assert_eq!(output_of(env!("CARGO_BIN_EXE_agent"), &upstream, "").await, "Nothing.\n");
    let requests = upstream.requests();
    assert_eq!(requests[3].result_text("toolu_b").unwrap(), "that is outside the project");
    assert_eq!(requests[5].result_text("toolu_a").unwrap(), "None that I may see.");
    assert!(requests[5].result_text("toolu_c").unwrap().contains("not run"));
    assert_eq!(requests.len(), 6);
}
