use std::fs;

use serde_json::{Value, json};
use tether_testkit::upstream::Response;

use crate::host::{Machine, a_call, finish, its_result, turn, user};

const V1: &str = include_str!("../../../tether-ledger/tests/ledger/fixtures/v1.jsonl");

async fn report(machine: &Machine, flags: &[&str]) -> String {
    let finished = finish(machine.tether(&["ledger"]).args(flags), "").await;
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    finished.stdout
}

#[tokio::test]
async fn every_command_that_calls_writes_the_ledger() {
    let machine = Machine::new().await;
    assert!(report(&machine, &[]).await.starts_with("No requests in "));
    machine.upstream.script([a_call(), Response::text("Quince."), Response::text("Quince.")]);
    let mut host = machine.host();
    let done = host.done(turn(1, &[user("Quince?")])).await;
    host.done(turn(2, &[user("Quince?"), done["message"].clone(), its_result()])).await;
    host.stop().await;
    assert_eq!(finish(&mut machine.tether(&["chat", "Quince?"]), "").await.code, Some(0));

    let summary: Value = report(&machine, &["--json", "--since", "1h"]).await.parse().unwrap();
    let counts = ["import", "handoff"].map(|route| &summary["routes"][route]["count"]);
    assert_eq!((counts, &summary["launches"]), ([&json!(2), &json!(1)], &json!(2)));
    let ledger = fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    assert_eq!(ledger.matches(r#""type":"exit""#).count(), 2);
    assert!(ledger.contains(r#""type":"result""#) && !ledger.contains("Quince"), "{ledger}");
}

#[tokio::test]
async fn the_report_puts_the_costliest_cause_first_and_says_what_it_left_out() {
    let machine = Machine::new().await;
    fs::create_dir(machine.home()).unwrap();
    let rows = V1.replace("new_conversation", r"\u001b[2J") + r#"{"v":1,"ti"#;
    fs::write(machine.home().join("ledger.jsonl"), rows).unwrap();
    let expected = r"Requests 3 · Failed 1 · Launches 1 · Input from cache 25.0%

█··▄
requests per 1m from 2026-12-25 12:00 UTC, at most 2

                 requests  from cache  cache read  cache write  uncached  output
handoff                 1       95.0%       2,000          100         5      30
import                  2        0.0%           0        5,880        15      50
  tools_changed         1        0.0%           0        3,880         5       0
  \u{1b}[2J             1        0.0%           0        2,000        10      50
probes                  1       99.8%       2,100            0         3       1
Not counted, rows that could not be written: 2
Not counted, lines that are not a whole JSON row in UTF-8: 1
";
    assert_eq!(report(&machine, &[]).await, expected);
    let late = report(&machine, &["--since", "2026-12-25 12:03"]).await;
    assert!(late.starts_with("Requests 1 · Failed 1 · Launches 0"), "{late}");
    let summary: Value = report(&machine, &["--json"]).await.parse().unwrap();
    assert_eq!(summary["cache_share"], 0.25);
}
