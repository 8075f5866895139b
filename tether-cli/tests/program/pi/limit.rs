//! The ways on from a usage limit, and what the status line says of accounts and costs.

use std::time::{Duration, SystemTime};

use serde_json::json;
use tether_core::clock;
use tether_testkit::upstream::{Plan, Response, Subscriber};

use super::driver::{NEWEST, Pi, in_an_hour};
use crate::accounts::with_failover_to_spare;
use crate::host::{Machine, finish, on_the_login_of};

#[tokio::test]
async fn a_limit_offers_a_ready_account_or_the_wait_and_stops_by_default() {
    let machine = Machine::with_pi().await;
    let upstream = &machine.upstream;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.command("/claude-accounts add work").await;
    upstream.script([0, 1].map(|_| Response::usage_limit(in_an_hour())));
    let unattended = finish(&mut machine.pi(NEWEST, &["-p", "Hi"]), "").await.stderr;
    for remedy in ["TETHER_ACCOUNT=work", "/tether set wait on"] {
        assert!(unattended.contains(remedy), "{unattended}");
    }

    pi.submit("One").await;
    let ways = pi.choose("Switch to account \"work\"").await;
    assert!(
        matches!(&ways[..], [stop, _, wait] if stop == "Stop here" && wait.starts_with("Wait"))
    );
    assert_eq!(pi.settled().await["stopReason"], "stop");
    assert_eq!((upstream.count(), &pi.status["tether"]), (3, &json!("claude work")));

    // Now the other account is known to be full.
    let reset = clock::to_unix(SystemTime::now()) + 8;
    upstream.script([Response::usage_limit(reset), Response::text("Later")]);
    pi.submit("Two").await;
    assert_eq!(pi.choose("Wait").await.len(), 2);
    assert_eq!(pi.settled().await["content"][0]["text"], "Later");
    assert!(clock::to_unix(SystemTime::now()) >= reset);
    assert_eq!((upstream.count(), pi.retries), (5, 0));
}

#[tokio::test]
async fn a_model_that_runs_only_on_credits_is_asked_about() {
    let machine = Machine::with_pi().await;
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Pro).await.unwrap();
    subscriber.sign_in(None, Subscriber::EMAIL, Duration::from_hours(8)).unwrap();
    let mut pi = Pi::start(&mut on_the_login_of(&subscriber, machine.pi(NEWEST, &[])));
    pi.set_model("tether", "claude-fable-5-1").await;
    pi.submit("One").await;
    assert_eq!(pi.choose("Go on, and pay").await.len(), 2);
    assert_eq!(pi.settled().await["stopReason"], "stop");
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn a_sub_agent_follows_the_stored_wait_and_is_listed_under_its_session() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.ask("One").await;
    pi.command("/tether set wait on").await;
    let session = pi.rpc("get_state", json!({})).await["sessionId"].clone();

    let reset = clock::to_unix(SystemTime::now()) + 8;
    machine.upstream.script([Response::usage_limit(reset), Response::text("Later")]);
    let mut child = machine.pi(NEWEST, &["-p", "Two"]);
    child.env("TETHER_PI_SESSION", session.as_str().unwrap());
    assert_eq!(finish(&mut child, "").await.stdout, "Later\n");
    let usage = pi.command("/tether usage").await;
    let mut rows = usage.lines().skip_while(|line| !line.contains("(this one)"));
    assert!(rows.nth(1).is_some_and(|row| row.contains("sub-agent")), "{usage}");
}

#[tokio::test]
async fn after_a_failover_everything_names_the_account_that_answers() {
    let machine = with_failover_to_spare().await.and_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    machine.upstream.push(Response::usage_limit(in_an_hour()));
    pi.ask("One").await;
    pi.command("/again").await;
    let list = pi.command("/claude-accounts list").await;
    assert!(list.lines().any(|line| line.starts_with('*') && line.contains("spare")), "{list}");
    assert_eq!(pi.status["tether"], "claude spare");
    pi.ask("Two").await;
    machine.assert_cache_kept_since(1);

    let switched = pi.command("/claude-accounts switch default").await;
    assert!(switched.contains("no room until") && switched.contains("fails over"), "{switched}");
    pi.ask("Three").await;
    assert_eq!((machine.upstream.count(), &pi.status["tether"]), (4, &json!("claude spare")));
}

#[tokio::test]
async fn the_cost_of_a_cold_cache_shows_before_the_turn() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.ask(&"A long history. ".repeat(8000)).await;
    assert_eq!(pi.status["tether"], "claude");
    pi.command("/claude-accounts add work").await;
    pi.command("/claude-accounts switch --session work").await;
    assert!(pi.status["tether"].to_string().contains("(another account), $0."), "{:?}", pi.status);
    pi.command("/claude-accounts switch --session default").await;
    assert_eq!(pi.status["tether"], "claude");
    pi.set_model("tether", "claude-sonnet-4-6").await;
    assert!(pi.status["tether"].to_string().contains("(another model)"), "{:?}", pi.status);
    pi.ask("Two").await;
    assert_eq!((machine.upstream.count(), &pi.status["tether"]), (2, &json!("claude")));
}

#[tokio::test]
async fn an_idle_window_on_a_virtual_model_follows_the_others() {
    let machine = Machine::with_pi().await;
    let reset = in_an_hour();
    machine.upstream.script([0.4, 0.95].map(|used| Response::text("Hi").utilization(used, reset)));
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.set_model("router", "auto").await;
    pi.ask("One").await;
    assert_eq!(pi.status["tether"], "claude · 5h 40%");

    assert_eq!(finish(&mut machine.tether(&["chat", "Hi"]), "").await.code, Some(0));
    assert_eq!(pi.until("setStatus").await["statusText"], "claude · 5h 95%");
    let usage = pi.command("/tether usage --by model").await;
    assert!(usage.contains("95% used") && !usage.contains('\u{fffd}'), "{usage}");
    let report = pi.command("/tether doctor --report").await;
    assert!(report.contains(NEWEST) && !report.contains('/'), "{report}");
    assert!(pi.command("/tether doctor").await.contains(tether_testkit::tools::CEILING));
}
