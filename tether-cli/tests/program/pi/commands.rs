//! Slash commands, the status line and warming.

use std::time::SystemTime;

use serde_json::json;
use tether_core::clock;
use tether_testkit::upstream::Response;

use super::driver::Pi;
use crate::host::Machine;

on_each_pi!(the_allowance_is_shown_and_only_warm_probes);

async fn the_allowance_is_shown_and_only_warm_probes(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    assert!(pi.command("/warm").await.starts_with("Nothing to warm"));

    upstream.push(Response::text("Hi").utilization(0.61, clock::to_unix(SystemTime::now()) + 3600));
    pi.ask("One").await;
    assert_eq!(pi.status["tether"], "claude · 5h 61%");

    let refresh = pi.call(json!({"maxTokens": 1, "reasoning": "high"})).await;
    assert!(refresh["reply"]["stopReason"] == "error" && refresh["retry"] == false, "{refresh}");
    assert_eq!(upstream.count(), 1);

    let warmed = pi.command("/warm").await;
    assert!(warmed.starts_with("Cache refreshed"), "{warmed}");
    machine.assert_cache_kept_since(0);

    pi.ask("Two").await;
    assert_eq!((upstream.count(), sandbox.launches().len()), (3, 2));
    let headers = pi.status["headers"].as_str().unwrap();
    assert!(
        headers.contains(r#""anthropic-ratelimit-unified-5h-utilization":"0.61""#),
        "{headers}"
    );
    let last = upstream.last().unwrap();
    assert!(!last.contains("61%") && !last.contains("Cache refreshed"));
}
