//! The threshold, and calls that wait for a reset.

use std::fs;
use std::time::SystemTime;

use serde_json::json;
use tether_core::clock;
use tether_testkit::upstream::{Gate, Plan, Response};

use crate::host::{Host, Machine, finish, soon, turn, user};

fn now() -> u64 {
    clock::to_unix(SystemTime::now())
}

#[tokio::test]
async fn a_slow_reply_does_not_undo_a_newer_report_of_another_host() {
    let (machine, gate, reset) = (Machine::new().await, Gate::new(), now() + 3600);
    machine.report(&["accounts", "threshold", "90%"]).await;
    machine.upstream.script([
        Response::text("Slow.").utilization(0.5, reset).hold(&gate, 3),
        Response::text("Quick.").utilization(0.95, reset),
    ]);
    let (mut slow, mut quick) = (machine.host(), machine.host());
    slow.send(turn(1, &[user("Slow.")])).await;
    soon(gate.reached()).await;
    quick.done(turn(1, &[user("Quick.")])).await;
    gate.open();
    assert!(slow.verdict().await["done"].is_object());
    slow.send(turn(2, &[user("More.")])).await;
    assert_eq!(slow.verdict().await["error"]["remedy"]["action"], "raise_threshold");
    slow.stop().await;
    quick.stop().await;
    assert_eq!(machine.report(&["usage"]).await["periods"][0]["window"]["used"], 0.95);

    // The host's own threshold outranks the stored one.
    for own in ["99%", "off"] {
        let mut host = Host::start(&mut machine.tether(&["stdio", "--stop-at-utilization", own]));
        host.done(turn(1, &[user("More.")])).await;
    }
}

#[tokio::test]
async fn a_wait_outlasts_a_service_that_is_late() {
    let machine = Machine::new().await;
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Max).await.unwrap();
    machine.upstream.script([Response::usage_limit(now() - 2), Response::text("At last.")]);
    let mut host =
        Host::start(&mut machine.subscribed(&subscriber, &["stdio", "--wait-for-reset"]));
    host.done(turn(1, &[user("Hi.")])).await;
    assert_eq!(machine.upstream.count(), 2);
}

#[tokio::test]
async fn a_wait_ends_at_a_reset_or_a_switch() {
    for (command, payer) in
        [(["allowance", "reset"].as_slice(), "default"), (&["accounts", "switch", "work"], "work")]
    {
        let machine = Machine::new().await;
        fs::create_dir(machine.home()).unwrap();
        let accounts = json!({"accounts": [{"name": "work", "payer": "subscription"}]});
        fs::write(machine.home().join("settings.json"), accounts.to_string()).unwrap();
        machine.upstream.push(Response::usage_limit(now() + 86_400));
        let mut host = Host::start(&mut machine.tether(&["stdio", "--wait-for-reset"]));
        host.send(turn(1, &[user("Hi.")])).await;
        while host.until(&["notice"]).await["notice"]["kind"] != "waiting" {}
        assert_eq!(finish(&mut machine.tether(command), "").await.code, Some(0));
        assert_eq!(host.verdict().await["done"]["account"], payer);
        assert_eq!(machine.upstream.count(), 2);
    }
}
