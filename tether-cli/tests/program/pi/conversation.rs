//! What Pi does to a history, and what that costs.

use std::fs;

use serde_json::json;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Recorded, Response, call, text, thinking};

use super::driver::{MODEL, Pi, bash};
use crate::host::{Machine, finish};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

on_each_pi!(
    a_session_stays_on_one_process_and_resumes_with_its_cache,
    aborts_and_steering_keep_the_cache,
    summaries_keep_the_live_process_and_branches_the_cache,
    models_and_thinking_levels_can_change,
    print_mode_answers_and_leaves_nothing_running,
    other_extensions_can_ask_and_leave_the_live_process_alone,
);

/// Without the deferred placeholder that Pi declares.
fn shown_tools(request: &Recorded) -> Vec<String> {
    request.tool_names().into_iter().filter(|name| !name.contains("placeholder")).collect()
}

async fn a_session_stays_on_one_process_and_resumes_with_its_cache(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let plot = call("toolu_a", "plot", json!(r#"{"y":2,"x":1}"#));
    upstream.script([Response::blocks([thinking("Hm."), plot]), Response::text("a\u{2028}é")]);
    let prompt = ["--append-system-prompt", "Be brief."];
    let mut pi = Pi::start(machine.pi(version, &prompt).env("ANTHROPIC_API_KEY", "placeholder"));

    assert_eq!(pi.ask("Plot it").await, "a\u{2028}é");
    pi.ask("Thanks").await;
    assert_eq!((upstream.count(), sandbox.launches().len()), (3, 1));
    machine.assert_cache_kept_since(1);

    let last = upstream.last().unwrap();
    assert_eq!(shown_tools(&last), ["bash", "edit", "plot", "read", "write"]);
    let plot = last.body["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "plot");
    assert_eq!(plot.unwrap()["input_schema"]["$defs"], json!({"axis": {"type": "number"}}));
    assert!(last.system_text().contains("Be brief."));
    assert_eq!(last.result_text("toolu_a").unwrap(), "plotted");
    assert_eq!(pi.told.iter().filter(|text| text.contains("ANTHROPIC_API_KEY")).count(), 0);
    let report = pi.command("/tether").await;
    assert!(report.starts_with("Last turn append"), "{report}");
    assert!(report.contains("1 append, 1 handoff, 1 import"), "{report}");
    assert!(report.contains("new conversation"), "{report}");
    pi.stop().await;
    assert!(eventually(|| sandbox.alive().is_empty()).await);

    let mut pi = Pi::start(machine.pi(version, &prompt).arg("--continue"));
    let image = json!({"type": "image", "data": PIXEL, "mimeType": "image/png"});
    pi.send("prompt", json!({"message": "And this?", "images": [image]})).await;
    assert_eq!(pi.settled().await["stopReason"], "stop");
    machine.assert_cache_kept_since(2);
    let last = upstream.last().unwrap();
    assert_eq!(last.blocks("assistant")[0], thinking("Hm."));
    assert!(last.blocks("user").iter().any(|block| block["source"]["data"] == PIXEL));
    assert!(String::from_utf8_lossy(&last.raw).contains(r#""input":{"y":2,"x":1}"#));
}

async fn aborts_and_steering_keep_the_cache(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    pi.ask("Zero").await;

    upstream.push(Response::text("Unfinished thought").hold(&Gate::new(), 3));
    pi.submit("One").await;
    pi.until("message_update").await;
    pi.send("abort", json!({})).await;
    assert_eq!(pi.settled().await["stopReason"], "aborted");
    pi.ask("Two").await;
    machine.assert_cache_kept_since(1);
    assert!(!upstream.last().unwrap().contains("Unfinished"));
    let launches = sandbox.launches();

    upstream.push(bash("toolu_a", "sleep 600"));
    pi.submit("Three").await;
    pi.until("tool_execution_start").await;
    pi.send("abort", json!({})).await;
    pi.settled().await;
    pi.ask("Four").await;
    machine.assert_cache_kept_since(3);
    assert!(upstream.last().unwrap().result_text("toolu_a").unwrap().contains("aborted"));

    upstream.push(bash("toolu_b", "until [ -e go ]; do sleep 0.02; done; echo went"));
    pi.submit("Five").await;
    pi.until("tool_execution_start").await;
    pi.rpc("steer", json!({"message": "Turn left"})).await;
    fs::write(sandbox.work().join("go"), "").unwrap();
    pi.settled().await;
    machine.assert_cache_kept_since(5);
    let last = upstream.last().unwrap();
    assert!(last.result_text("toolu_b").unwrap().contains("went"));
    assert!(last.blocks("user").contains(&text("Turn left")));
    assert_eq!((upstream.count(), sandbox.launches()), (7, launches));
}

async fn summaries_keep_the_live_process_and_branches_the_cache(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(machine.pi(version, &[]).env("TETHER_MAX_PARKED", "1"));
    pi.ask("One").await;
    let summary = pi.call(json!({"cacheRetention": "none"})).await;
    assert_eq!(summary["reply"]["stopReason"], "stop", "{summary}");
    pi.ask("Two").await;
    assert_eq!(sandbox.launches().len(), 2);

    upstream.push(Response::text("The road not taken"));
    pi.command("/branch").await;
    // The summary has left the live process alone, so it is the move that ends it.
    let ledger = || fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    assert!(eventually(|| ledger().contains(r#""process":1,"cause":"ended""#)).await);
    pi.ask("Three").await;
    machine.assert_cache_kept_since(0);
    let last = upstream.last().unwrap();
    assert!(last.contains("The road not taken") && !last.blocks("user").contains(&text("Two")));

    let too_long = "prompt is too long: 1000500 tokens > 1000000 maximum";
    upstream.push(Response::error(400, "invalid_request_error", too_long));
    upstream.respond_with(|request| match request.tool_names().is_empty() {
        true => Response::text("The story so far"),
        false => Response::text("Compacted"),
    });
    assert_eq!(pi.ask("Four").await, "Compacted");
    let last = upstream.last().unwrap();
    assert!(last.contains("The story so far") && last.usage.cache_read > 0);
    assert_eq!(pi.retries, 0);
}

async fn models_and_thinking_levels_can_change(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(&mut machine.pi(version, &["--thinking", "xhigh"]));
    pi.ask("One").await;
    let body = &upstream.last().unwrap().body;
    assert_eq!(body["output_config"]["effort"], "xhigh");
    assert_eq!(
        [&body["thinking"]["type"], &body["thinking"]["display"]],
        ["adaptive", "summarized"]
    );

    pi.set_model("other", "other").await;
    upstream.push(Response::text("From elsewhere"));
    pi.ask("Two").await;
    assert!(pi.status["tether"].is_null());
    pi.set_model("tether", MODEL).await;
    pi.rpc("set_thinking_level", json!({"level": "xhigh"})).await;
    pi.ask("Three").await;
    machine.assert_cache_kept_since(0);
    assert!(upstream.last().unwrap().contains("From elsewhere"));

    // This fills the window far enough for Pi to want a lower cap with each turn.
    pi.set_model("tether", "claude-haiku-4-5").await;
    pi.rpc("set_thinking_level", json!({"level": "low"})).await;
    pi.ask(&"word ".repeat(115_000)).await;
    let launches = sandbox.launches();
    pi.ask("Five").await;
    assert_eq!(upstream.last().unwrap().body["thinking"]["budget_tokens"], 2048);
    assert_eq!(sandbox.launches(), launches);

    assert_eq!(pi.times_told("each model has a cache of its own"), 1, "{:?}", pi.told);

    pi.rpc("set_thinking_level", json!({"level": "off"})).await;
    pi.ask("Six").await;
    assert_eq!(pi.times_told("the thinking mode has changed"), 1, "{:?}", pi.told);
    assert!(upstream.last().unwrap().body["thinking"]["budget_tokens"].is_null());
}

async fn print_mode_answers_and_leaves_nothing_running(version: &str) {
    let machine = Machine::with_pi().await;
    machine.upstream.script([bash("toolu_a", "echo hello"), Response::text("Done")]);
    // With this kind of key, Pi's adapter would pose as Claude Code and rename the tools.
    let mut pi = machine.pi(version, &["--api-key", "sk-ant-oat-placeholder", "-p", "Greet"]);
    let finished = finish(&mut pi, "").await;
    assert_eq!((finished.code, &*finished.stdout), (Some(0), "Done\n"), "{}", finished.stderr);
    assert_eq!(shown_tools(&machine.upstream.last().unwrap()), ["bash", "edit", "read", "write"]);
    assert_eq!((machine.upstream.count(), machine.sandbox.launches().len()), (2, 1));
    assert!(eventually(|| machine.sandbox.alive().is_empty()).await);
}

async fn other_extensions_can_ask_and_leave_the_live_process_alone(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(machine.pi(version, &[]).env("TETHER_MAX_PARKED", "2"));
    pi.ask("One").await;
    for (index, function) in ["complete", "completeSimple"].iter().cycle().take(5).enumerate() {
        upstream.push(Response::blocks([call(format!("toolu_{index}"), "verdict", json!({}))]));
        assert_eq!(pi.command(&format!("/aside {function}")).await, "toolUse");
    }
    pi.ask("Two").await;
    machine.assert_cache_kept_since(0);
    let report = pi.command("/tether").await;
    assert!(report.contains("1 append, 1 import, 5 one-off"), "{report}");
    assert_eq!((upstream.count(), sandbox.launches().len()), (7, 2));
}
