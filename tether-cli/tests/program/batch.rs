//! `tether batch`.

use std::collections::BTreeSet;
use std::fs;
use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Response};

use crate::host::{Machine, finish, user};

/// Questions on two documents, in turn.
fn write_items(machine: &Machine, count: usize) {
    let item = |number: usize| {
        let document = format!("Document {}. ", number % 2).repeat(2000);
        let document =
            json!({"type": "text", "text": document, "cache_control": {"type": "ephemeral"}});
        let content = json!([document, {"type": "text", "text": format!("Question {number}?")}]);
        let params = json!({"model": "claude-sonnet-5-5", "messages": [user(content)]});
        format!("{}\n", json!({"custom_id": format!("item-{number}"), "params": params}))
    };
    fs::write(machine.sandbox.work().join("items.jsonl"), String::from_iter((0..count).map(item)))
        .unwrap();
}

#[tokio::test]
async fn a_batch_outlasts_a_kill_and_a_full_window() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let Machine { upstream, sandbox, .. } = &machine;
    write_items(&machine, 8);
    let command = || machine.tether(&["batch", "items.jsonl", "--parallel", "1"]);
    upstream.script([
        Response::text("ok"),
        Response::text("ok"),
        Response::text("Cut").hold(&gate, 3),
    ]);
    let mut killed = command().spawn().unwrap();
    gate.reached().await;
    killed.kill().await.unwrap();
    assert!(eventually(|| sandbox.alive().is_empty()).await);

    upstream.respond_with({
        let reset = std::sync::OnceLock::new();
        move |_| {
            let now = clock::to_unix(SystemTime::now());
            let reset = *reset.get_or_init(|| now + 4);
            if now < reset { Response::usage_limit(reset) } else { Response::text("ok") }
        }
    });
    let finished = finish(&mut command(), "").await;
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    for told in ["waits until", "8 of 8 items have succeeded"] {
        assert!(finished.stderr.contains(told), "{}", finished.stderr);
    }
    let ids =
        finished.stdout.lines().map(|line| line.parse::<Value>().unwrap()["custom_id"].to_string());
    assert_eq!((finished.stdout.lines().count(), BTreeSet::from_iter(ids).len()), (8, 8));
    // One request was cut by the kill, and one was refused.
    assert_eq!(upstream.count(), 10);
    assert_eq!(upstream.requests().iter().filter(|it| it.usage.cache_write() > 1000).count(), 2);

    assert_eq!(finish(&mut command(), "").await.stdout, finished.stdout);
    assert_eq!(upstream.count(), 10);
    assert_eq!(
        finish(command().args(["--fresh", "--output", "out.jsonl"]), "").await.code,
        Some(0)
    );
    assert_eq!(fs::read_to_string(sandbox.work().join("out.jsonl")).unwrap().lines().count(), 8);
    assert_eq!(upstream.count(), 18);
}

#[tokio::test]
async fn after_a_reply_on_credits_a_batch_sends_nothing_more() {
    let machine = Machine::new().await;
    write_items(&machine, 4);
    machine
        .upstream
        .push(Response::text("Billed").overage(clock::to_unix(SystemTime::now()) + 3600));
    let log = machine.sandbox.work().join("log");
    let mut command = machine.tether(&["batch", "items.jsonl", "--parallel", "1"]);
    let _running = command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
    assert!(eventually(|| fs::read_to_string(&log).unwrap().contains("waits until")).await);
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn a_repeated_id_stops_the_batch_before_any_launch() {
    let machine = Machine::new().await;
    write_items(&machine, 2);
    let path = machine.sandbox.work().join("items.jsonl");
    fs::write(&path, fs::read_to_string(&path).unwrap().repeat(2)).unwrap();
    let finished = finish(&mut machine.tether(&["batch", "items.jsonl"]), "").await;
    assert!(
        finished.stderr.contains(r#"line 3: line 1 has the id "item-0" too"#),
        "{}",
        finished.stderr
    );
    assert_eq!((finished.code, machine.sandbox.launches().len()), (Some(1), 0));
}
