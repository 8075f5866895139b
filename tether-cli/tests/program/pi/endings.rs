//! A conversation that has ended keeps no process and gets no probe, and one that goes on keeps both.

use serde_json::json;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::Response;

use super::driver::{NEWEST, Pi, in_an_hour};
use crate::host::Machine;

on_each_pi!(a_reload_keeps_warming_and_a_compaction_or_another_provider_ends_it);

async fn warming(pi: &mut Pi) -> String {
    pi.command("/warm status").await.rsplit("   ").next().unwrap().to_owned()
}

async fn a_reload_keeps_warming_and_a_compaction_or_another_provider_ends_it(version: &str) {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(machine.pi(version, &[]).env("TETHER_WARM", "both"));
    pi.ask("One").await;
    pi.command("/again").await;
    assert!(warming(&mut pi).await.starts_with("next probe"));
    pi.ask("Two").await;
    assert!(pi.command("/tether").await.starts_with("Last turn append"));

    pi.set_model("other", "other").await;
    assert_eq!(warming(&mut pi).await, "nothing waits");
    assert!(eventually(|| machine.sandbox.alive().is_empty()).await);

    pi.set_model("tether", super::driver::MODEL).await;
    pi.ask("Three").await;
    machine.assert_cache_kept_since(1);
    pi.rpc("compact", json!({})).await;
    assert_eq!(warming(&mut pi).await, "nothing waits");
}

#[tokio::test]
async fn a_compaction_after_an_edit_of_the_prompt_is_the_cause_that_is_named() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    pi.ask(&"A long history. ".repeat(4000)).await;
    std::fs::write(machine.sandbox.work().join("AGENTS.md"), "Splice ropes.").unwrap();
    pi.command("/again").await;
    pi.ask("Two").await;
    pi.rpc("compact", json!({})).await;
    pi.ask("Three").await;
    assert_eq!(
        [pi.times_told("history"), pi.times_told("prompt has changed")],
        [1, 0],
        "{:?}",
        pi.told
    );
}

#[tokio::test]
async fn finished_sub_agents_leave_nothing() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(machine.pi(NEWEST, &[]).env("TETHER_WARM", "both"));
    pi.ask("One").await;
    for name in ["a", "b", "c", "d"] {
        let call = pi.call(json!({"sessionId": name, "onPayload": true})).await;
        assert_eq!(call["reply"]["stopReason"], "stop", "{call}");
    }
    let ended = || {
        let ledger = std::fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
        ledger.matches(r#""cause":"ended""#).count()
    };
    assert!(eventually(|| ended() == 4 && machine.sandbox.alive().len() <= 2).await);
    pi.ask("Two").await;
    assert!(pi.command("/tether").await.starts_with("Last turn append"));
}

#[tokio::test]
async fn probes_follow_the_stored_interval_are_counted_and_never_run_on_credits() {
    let machine = Machine::with_pi().await;
    let upstream = &machine.upstream;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    assert!(pi.command("/tether set interval 0s").await.contains("from 1s"));
    assert!(pi.command("/tether set interval 40m").await.contains("interval  40m"));
    pi.command("/warm on").await;
    pi.ask("One").await;
    pi.command("/warm").await;
    let report = pi.command("/tether").await;
    assert!(report.contains("next probe in 40 min") && report.contains("Probes    1"), "{report}");

    pi.command("/tether set overage on").await;
    upstream.push(Response::text("Billed").overage(in_an_hour()));
    pi.ask("Two").await;
    assert!(!pi.command("/warm").await.contains("refreshed"));
    assert_eq!(upstream.count(), 3);
}
