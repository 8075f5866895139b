//! Warming through `tether stdio`.

use serde_json::{Value, json};

use crate::host::{Host, Machine, finish, turn, user};

async fn converse(machine: &Machine, flags: &[&str]) -> Host {
    machine.upstream.set_cache_minimum(0);
    let mut host = Host::start(machine.tether(&["stdio"]).args(flags));
    let mut frame = turn(1, &[user("Hello.")]);
    frame["conversation"] = "abc".into();
    host.done(frame).await;
    host
}

async fn lease(host: &mut Host) -> Value {
    host.done(json!({"id": 2, "op": "warming"})).await["leases"][0].clone()
}

#[tokio::test]
async fn a_probe_on_demand_works_with_warming_off_and_is_a_ledger_row() {
    let machine = Machine::new().await;
    let mut host = converse(&machine, &[]).await;
    let status = lease(&mut host).await;
    assert_eq!((&status["conversation"], &status["stopped"]), (&json!("abc"), &json!("off")));

    let probed = host.done(json!({"id": 3, "op": "warm", "conversation": "abc"})).await;
    assert_eq!((&probed["hit"], machine.upstream.count()), (&json!(true), 2));

    host.send(json!({"id": 4, "op": "warm", "conversation": "nonesuch"})).await;
    assert_eq!(host.verdict().await["error"]["kind"], "invalid_request");
    host.stop().await;
    let ledger = std::fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    assert_eq!((ledger.matches(r#""type":"probe""#).count(), machine.upstream.count()), (1, 2));
}

#[tokio::test]
async fn the_flags_set_the_schedule() {
    let machine = Machine::new().await;
    let mut host = converse(&machine, &["--warm", "idle", "--warm-interval", "20m"]).await;
    let wait = lease(&mut host).await["next_probe_ms"].as_u64().unwrap();
    assert_eq!(wait.div_ceil(5 * 60_000), 4, "{wait} ms");

    let refused = finish(&mut machine.tether(&["stdio", "--warm-interval", "20m"]), "").await;
    assert!(refused.stderr.contains("without --warm"), "{}", refused.stderr);
}
