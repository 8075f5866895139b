//! `tether batch`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Response};

use crate::host::{Host, Machine, TETHER, finish, soon, user};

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

fn question(id: &str, model: &str) -> String {
    format!("{}\n", json!({"custom_id": id, "params": {"model": model, "messages": [user(id)]}}))
}

#[tokio::test]
async fn after_ctrl_c_the_results_so_far_are_written_and_the_batch_can_be_managed() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    write_items(&machine, 3);
    machine.upstream.script([Response::text("ok"), Response::text("Cut").hold(&gate, 3)]);
    let mut command = machine.tether(&["batch", "items.jsonl", "--parallel", "1"]);
    let running = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    gate.reached().await;
    kill_process(Pid::from_raw(running.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    let output = soon(running.wait_with_output()).await.unwrap();
    let [results, told] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(results.lines().count() == 1 && told.contains("send the other 2"), "{told}");

    let run =
        async |words: &[&str]| finish(machine.tether(&["batch"]).args(words), "").await.stdout;
    let list = run(&["list"]).await;
    assert!(list.contains("items.jsonl") && list.contains("open"), "{list}");
    assert_eq!(run(&["results", "items.jsonl"]).await, results);
    assert!(run(&["cancel", "items.jsonl"]).await.contains("cancelled"));
    assert_eq!(run(&["results"]).await.matches(r#""canceled""#).count(), 2);
    assert_eq!(machine.upstream.count(), 2);
    let usage = finish(&mut machine.tether(&["usage"]), "").await.stdout;
    assert!(usage.contains("items.jsonl"), "{usage}");
}

#[tokio::test]
async fn the_account_that_is_named_now_pays_and_a_wrong_name_does_not_stick() {
    let machine = Machine::new().await;
    let items = question("a", "sonnet") + &question("b", "sonnet");
    let run = async |flags: &[&str]| {
        finish(machine.tether(&["batch", "-", "--parallel", "1"]).args(flags), &items).await
    };
    for name in ["work", "personal"] {
        machine.report(&["accounts", "add", name]).await;
        machine.report(&["accounts", "status", name]).await;
    }
    let blocked = Response::error(403, "permission_error", "Not available in this region");
    machine.upstream.script([Response::text("ok"), blocked, Response::text("ok")]);
    let stopped = run(&["--account", "work"]).await;
    assert_eq!((stopped.code, stopped.stdout.lines().count()), (Some(1), 1), "{}", stopped.stderr);
    assert_eq!(run(&["--account", "persnal"]).await.code, Some(1));
    let resumed = run(&["--account", "personal"]).await;
    assert!(resumed.code == Some(0) && resumed.stderr.contains("1 of 2"), "{}", resumed.stderr);
    let ledger = fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    let rows = ledger.lines().map(|line| line.parse::<Value>().unwrap());
    let payers = rows.filter(|row| row["stop"] == "end_turn").map(|row| row["account"].clone());
    assert_eq!(Vec::from_iter(payers), ["work", "personal"]);
}

#[tokio::test]
async fn a_file_that_is_there_keeps_its_mode() {
    let machine = Machine::new().await;
    let path = machine.sandbox.work().join("out.jsonl");
    fs::write(&path, "old\n".repeat(1000)).unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o664)).unwrap();
    let mut command = machine.tether(&["batch", "/dev/stdin", "--fresh", "--output", "out.jsonl"]);
    assert_eq!(finish(&mut command, &question("a", "sonnet")).await.code, Some(0));
    let mode = path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((fs::read_to_string(&path).unwrap().lines().count(), mode), (1, 0o664));
}

/// The status and the body of the response to a request about batches.
async fn ask(host: &mut Host, method: &str, path: &str, body: Value) -> (Value, Value) {
    let (head, body) = host.http(method, &format!("/v1/messages/batches{path}"), body).await;
    (head["status"].clone(), body.parse().unwrap())
}

/// A host that has made a batch of `count` items, and the path of that batch.
async fn submit(machine: &Machine, count: usize) -> (Host, String) {
    let items = (0..count).map(|it| question(&it.to_string(), "sonnet").parse::<Value>().unwrap());
    let mut host = machine.host();
    let (_, batch) = ask(&mut host, "POST", "", json!({"requests": Vec::from_iter(items)})).await;
    (host, format!("/{}", batch["id"].as_str().unwrap()))
}

#[tokio::test]
async fn a_host_that_has_left_stays_for_the_reply_that_has_begun() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    machine.upstream.push(Response::text("Paid for").hold(&gate, 3));
    let (mut host, path) = submit(&machine, 1).await;
    gate.reached().await;
    host.input = None;
    let left = tokio::time::timeout(Duration::from_secs(2), gate.left()).await;
    assert!(left.is_err(), "the reply was thrown away");
    gate.open();
    assert!(host.exit().await.success());

    let (_, batch) = ask(&mut machine.host(), "GET", &path, Value::Null).await;
    assert_eq!((&batch["request_counts"]["succeeded"], machine.upstream.count()), (&json!(1), 1));
}

#[tokio::test]
async fn on_a_full_disk_nothing_is_sent_and_each_poll_is_told_why() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    machine.upstream.push(Response::text("Cut").hold(&gate, 3));
    let (mut killed, path) = submit(&machine, 1).await;
    gate.reached().await;
    killed.signal(Signal::KILL);
    killed.exit().await;

    // A limit on the size of files fails a write as a full disk does.
    let cramped = |arguments: &str| {
        let script = format!(r#"trap '' XFSZ; ulimit -f 128 && exec "$0" {arguments}"#);
        machine.command("sh", &["-c", &script, TETHER])
    };
    for _ in 0..2 {
        let mut poller = Host::start(&mut cramped("stdio"));
        let (status, refusal) = ask(&mut poller, "GET", &path, Value::Null).await;
        assert!(status != 200 && refusal.to_string().contains("cannot write"), "{refusal}");
        poller.stop().await;
    }
    let stopped = finish(&mut cramped("batch -"), &question("a", "sonnet")).await;
    assert!(stopped.stderr.contains("cannot write"), "{}", stopped.stderr);
    assert_eq!((stopped.code, machine.upstream.count()), (Some(1), 1));
    let resumed = finish(&mut machine.tether(&["batch", "-"]), &question("a", "sonnet")).await;
    assert_eq!((resumed.code, machine.upstream.count()), (Some(0), 2));
}
