//! The settings that are changed inside Pi, and the question on overage.

use serde_json::json;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::Response;

use super::driver::{NEWEST, Pi, in_an_hour};
use crate::host::{Machine, finish};

async fn refusal(pi: &mut Pi) -> String {
    pi.settled().await["errorMessage"].as_str().unwrap().to_owned()
}

/// The first command that `text` tells the user to enter.
fn remedy(text: &str) -> &str {
    text.split('`').nth(1).unwrap()
}

#[tokio::test]
async fn overage_is_asked_about_and_a_yes_lasts_for_the_session() {
    let machine = Machine::with_pi().await;
    let upstream = &machine.upstream;
    upstream.respond_with(|_| Response::text("Billed").overage(in_an_hour()));
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.ask("One").await;

    pi.submit("Two").await;
    let ways = pi.choose("Stop").await;
    assert!(ways[0] == "Stop here" && ways.len() == 3, "{ways:?}");
    let error = refusal(&mut pi).await;
    assert_eq!(upstream.count(), 1);

    pi.submit("Three").await;
    pi.choose("Go on, and pay").await;
    assert_eq!(pi.settled().await["stopReason"], "stop");
    pi.ask("Four").await;
    machine.assert_cache_kept_since(0);

    let unattended = finish(&mut machine.pi(NEWEST, &["-p", "Five"]), "").await;
    assert_eq!(unattended.code, Some(1));
    pi.rpc("new_session", json!({})).await;
    pi.submit("Six").await;
    pi.answer("select", json!({"cancelled": true})).await;
    refusal(&mut pi).await;
    assert_eq!(upstream.count(), 3);

    pi.command(remedy(&error)).await;
    pi.ask("Seven").await;
    assert_eq!(finish(&mut machine.pi(NEWEST, &["-p", "Eight"]), "").await.stdout, "Billed\n");
    let mut outranked = machine.pi(NEWEST, &["-p", "Nine"]);
    assert_eq!(finish(outranked.env("TETHER_ALLOW_OVERAGE", "0"), "").await.code, Some(1));
}

#[tokio::test]
async fn a_reset_also_lifts_a_latch_that_was_never_saved() {
    let machine = Machine::with_pi().await;
    machine.upstream.script([Response::text("Billed").overage(in_an_hour()), Response::text("Hi")]);
    let obstacle = machine.home().join("allowance.json.lock");
    std::fs::create_dir_all(&obstacle).unwrap();
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.ask("One").await;
    assert_eq!(pi.times_told("could not be saved"), 1);

    std::fs::remove_dir(obstacle).unwrap();
    pi.command("/claude-accounts reset").await;
    assert_eq!(pi.ask("Two").await, "Hi");
}

#[tokio::test]
async fn a_full_window_is_warned_of_once_and_a_threshold_stops_calls() {
    let machine = Machine::with_pi().await;
    let reset = in_an_hour();
    machine
        .upstream
        .script([0.89, 0.91, 0.93].map(|used| Response::text("Hi").utilization(used, reset)));
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    for warnings in [0, 1, 1] {
        pi.ask("Hello").await;
        assert_eq!(pi.times_told("of its 5h window"), warnings, "{:?}", pi.told);
    }
    assert!(pi.command("/claude-accounts status").await.contains("93%"));

    assert!(pi.command("/tether set threshold 90").await.contains("such as 0.9 or 90%"));
    assert!(pi.command("/tether set threshold 90%").await.contains("threshold 90%"));
    pi.submit("Again").await;
    pi.choose("Stop").await;
    let error = refusal(&mut pi).await;
    assert!(error.contains("calls stop at 90%"), "{error}");
    pi.command(remedy(&error)).await;
    pi.ask("Again").await;
    assert_eq!((machine.upstream.count(), machine.sandbox.launches().len()), (4, 1));
}

#[tokio::test]
async fn the_lifetime_of_the_cache_changes_in_a_running_session() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    for lifetime in ["5m", "1h"] {
        assert!(pi.command(&format!("/tether set cache {lifetime}")).await.contains(lifetime));
        pi.ask("Hello").await;
        let usage = machine.upstream.last().unwrap().usage;
        let written = [usage.cache_write_5m, usage.cache_write_1h].map(|tokens| tokens > 0);
        assert_eq!(written, [lifetime == "5m", lifetime == "1h"], "{usage:?}");
    }
    assert_eq!(machine.sandbox.launches().len(), 1);
}

#[tokio::test]
async fn warming_starts_for_the_waiting_session_and_a_backend_takes_over() {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(machine.pi(NEWEST, &[]).env("TETHER_WARM_INTERVAL", "1s"));
    pi.ask("One").await;
    assert_eq!(pi.command("/warm status").await, "warm      off\nsession   off");
    assert!(pi.command("/warm on").await.contains("next probe"));
    assert!(eventually(|| upstream.count() > 1).await);
    assert!(upstream.requests()[1].contains("cache refresh 1"));
    assert_eq!(pi.command("/warm off").await, "warm      off\nsession   off");
    pi.command("/tether set backend print").await;
    assert!(pi.command("/tether").await.starts_with("Last turn import"));

    // The window that waits follows another one, with no call or command of its own.
    let probes = upstream.count();
    let mut other = Pi::start(&mut machine.plain_pi(NEWEST, &["--model", "other/other"]));
    other.command("/warm on").await;
    assert!(eventually(|| upstream.count() > probes + 1).await);
    other.stop().await;
    pi.command("/warm off").await;

    pi.command("/tether set backend tui").await;
    assert!(eventually(|| sandbox.alive().is_empty()).await);
    pi.ask("Two").await;
    let agent = upstream.last().unwrap().header("user-agent").unwrap().to_owned();
    assert!(agent.contains("external, cli"), "{agent}");
    pi.stop().await;

    let mut pi = Pi::start(machine.pi(NEWEST, &[]).env("TETHER_WARM", "tools"));
    let settings = pi.command("/tether set").await;
    assert!(
        settings.ends_with(
            "tools, since TETHER_WARM outranks what is stored\ninterval  default\ncache     default\nbackend   tui\nwait      off"
        ),
        "{settings}"
    );
}

#[tokio::test]
async fn the_threshold_of_all_hosts_holds_in_pi_and_shows_there() {
    let machine = Machine::with_pi().await;
    machine.upstream.push(Response::text("Hi").utilization(0.92, in_an_hour()));
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.command("/claude-accounts threshold 90%").await;
    let shown = pi.command("/tether set threshold off").await;
    assert!(shown.contains("90%, as `/claude-accounts threshold`"), "{shown}");
    pi.ask("One").await;
    assert_eq!(finish(&mut machine.pi(NEWEST, &["-p", "Two"]), "").await.code, Some(1));
    pi.command("/tether set threshold 95%").await;
    pi.ask("Three").await;
    assert_eq!(machine.upstream.count(), 2);
}
