use std::fs::{self, File};
use std::time::SystemTime;

use rustix::process::Signal;
use serde_json::json;
use tether_core::clock;
use tether_testkit::upstream::Response;

use crate::host::{Host, Machine, turn, user};

fn on_credits() -> Response {
    Response::text("ok").overage(clock::to_unix(SystemTime::now()) + 3600)
}

#[tokio::test]
async fn a_reset_frees_a_running_host_until_it_is_billed_again() {
    let machine = Machine::new().await;
    let response = on_credits();
    machine.upstream.script([response.clone(), response]);
    let (mut host, mut history) = (machine.host(), vec![user("Hi.")]);
    for _ in ["reported", "unchanged, and so not reported"] {
        history.extend([host.done(turn(1, &history)).await["message"].take(), user("More.")]);
        host.send(turn(2, &history)).await;
        assert_eq!(host.verdict().await["error"]["remedy"], json!({"action": "allow_overage"}));
        let reset = machine.report(&["allowance", "reset"]).await;
        assert_eq!(reset["accounts"][0]["overage_until"], json!(null));
    }
    assert_eq!(machine.sandbox.launches().len(), 1);
}

#[tokio::test]
async fn held_locks_cost_no_reply_and_keep_nothing_from_stopping() {
    for signal in [None, Some(Signal::TERM)] {
        let machine = Machine::new().await;
        fs::create_dir(machine.home()).unwrap();
        let _held = ["allowance.json.lock", "run.lock", "ledger.jsonl.lock"].map(|name| {
            let file = File::create(machine.home().join(name)).unwrap();
            file.lock().map(|()| file).unwrap()
        });
        machine.upstream.script([on_credits()]);
        let mut host = machine.host();
        host.done(turn(1, &[user("Hi.")])).await;
        assert!(host.lines.iter().any(|line| line.contains("guard_impaired")), "{:?}", host.lines);
        match signal {
            Some(signal) => host.signal(signal),
            None => host.input = None,
        }
        assert!(host.exit().await.success());
    }
}

#[tokio::test]
async fn the_ledger_can_be_turned_off() {
    let machine = Machine::new().await;
    let mut host = Host::start(&mut machine.tether(&["stdio", "--no-ledger"]));
    host.done(turn(1, &[user("Hi.")])).await;
    host.stop().await;
    assert!(!machine.home().join("ledger.jsonl").exists());
}

#[tokio::test]
async fn a_line_of_too_many_values_is_refused_but_not_a_text_of_commas() {
    let machine = Machine::new().await;
    let (mut host, zeros) = (machine.host(), "0,".repeat(1_000_001));
    host.write(format!("{{\"id\":1,\"op\":\"warming\",\"x\":[{zeros}0]}}\n")).await;
    let verdict = host.verdict().await;
    assert!(
        verdict["id"] == 1 && verdict["error"]["message"].to_string().contains("1000000 values"),
        "{verdict}"
    );
    host.send(json!({"id": 2, "op": "warming", "x": format!("\\\"{zeros}")})).await;
    assert!(host.verdict().await["done"].is_object());
}
