//! `tether usage`.

use std::fs;
use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::upstream::Response;

use crate::host::{Machine, finish};

const OLD: &str = include_str!("../../../tether-ledger/tests/ledger/fixtures/v1.jsonl");
const ROWS: &str =
    include_str!("../../../tether-ledger/tests/ledger/fixtures/v1-conversations.jsonl");
const LABELS: &str = include_str!("../../../tether-ledger/tests/ledger/fixtures/v1-labels.jsonl");

async fn with_ledger(rows: &str) -> Machine {
    let machine = Machine::new().await;
    fs::create_dir(machine.home()).unwrap();
    fs::write(machine.home().join("ledger.jsonl"), rows).unwrap();
    machine
}

/// Nine hours east of UTC.
async fn usage(machine: &Machine, flags: &[&str]) -> String {
    let finished = finish(machine.tether(&["usage"]).args(flags).env("TZ", "JST-9"), "").await;
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    finished.stdout
}

async fn first_period(machine: &Machine, flags: &[&str]) -> Value {
    let report: Value = usage(machine, &[flags, &["--json"]].concat()).await.parse().unwrap();
    report["periods"][0].clone()
}

fn cents(dollars: &Value) -> f64 {
    (dollars.as_f64().unwrap() * 100.0).round()
}

#[tokio::test]
async fn calls_probes_and_losses_have_their_list_prices_in_local_time() {
    let machine = with_ledger(ROWS).await;
    let period = first_period(&machine, &["--since", "2026-12-25T21:00", "--by", "hour"]).await;
    // A million tokens cost $3 to send, $6 to cache for an hour, $0.30 to read and $15 to write.
    let loss = &period["losses"][0];
    let costs = [&period["calls"]["cost_usd"], &period["probes"]["cost_usd"], &loss["cost_usd"]];
    assert_eq!((costs.map(cents), cents(&period["saved_usd"])), ([123.0, 3.0, 57.0], -63.0));
    assert_eq!(period["groups"][0]["name"], "2026-12-25 21:00");
    assert_eq!(
        [&loss["time"], &loss["conversation"], &loss["cause"]],
        ["2026-12-25T21:03:03+09:00", "5f0c9a-1", "the tools have changed"]
    );
    let mut by_model = machine.tether(&["usage", "--since", "2026-12-25", "--by", "model"]);
    let text = finish(&mut by_model, "").await.stdout;
    assert!(text.contains("5f0c9a-1 in app"), "{text}");
    let later = first_period(&machine, &["--since", "2026-12-25T21:03"]).await;
    assert_eq!((&later["calls"]["requests"], &later["probes"]["requests"]), (&json!(1), &json!(0)));
}

#[tokio::test]
async fn old_rows_count_and_a_name_is_never_a_formula_or_an_escape() {
    let rows = OLD.to_owned() + &ROWS.replace("/app", r#"=cmd(\"a,b\")\u001b[2J"#);
    let machine = with_ledger(&rows).await;
    let flags = ["--since", "2026-12-25", "--by", "project"];
    assert_eq!(first_period(&machine, &flags).await["calls"]["requests"], 5);
    let text = usage(&machine, &flags).await;
    assert!(
        text.contains("(none)") && text.contains(r"\u{1b}[2J") && !text.contains('\x1b'),
        "{text}"
    );
    let sheet = usage(&machine, &[&flags[..], &["--csv"]].concat()).await;
    let line = r#"since,"'=cmd(""a,b"")\u{1b}[2J",,calls,2,0,0,0,200000,2000,0.0000,1.230000"#;
    assert_eq!(sheet.lines().nth(1), Some(line));
}

#[tokio::test]
async fn rows_have_the_names_that_a_person_would_give_them() {
    let machine = with_ledger(&[ROWS, LABELS].concat()).await;
    let text = usage(&machine, &["--since", "2026-12-25"]).await;
    let row = |name: &str| text.lines().position(|line| line.contains(name)).expect(&text);
    assert_eq!(row("sub-agent, from"), row("Pi in app, from") + 1);
    assert!(row("items.jsonl in app") > 0 && row("python agent.py in app") > 0);
    assert!(!text.contains("5f0c9a") && !text.contains("(none)"), "{text}");
}

#[tokio::test]
async fn the_rate_of_the_last_hour_says_when_the_window_is_full() {
    let now = clock::to_unix(SystemTime::now());
    let report = |minutes_ago: u64, used: f64| {
        let row = json!({
            "v": 1, "time_ms": (now - minutes_ago * 60) * 1000, "run": "a", "type": "rate_limit",
            "process": 1, "account": "default", "status": "allowed", "window": "five_hour",
            "utilization": used, "resets_at": now + 2 * 3600, "using_overage": false,
        });
        format!("{row}\n")
    };
    for (latest, verdict) in [(0.7, "at this rate, full at"), (0.45, "at this rate, it lasts")] {
        let machine =
            with_ledger(&[report(170, 0.01), report(30, 0.4), report(1, latest)].concat()).await;
        let rate = first_period(&machine, &[]).await["window"]["hourly_rate"].as_f64().unwrap();
        assert!((rate / (2.0 * (latest - 0.4)) - 1.0).abs() < 0.1, "{rate}");
        let text = usage(&machine, &[]).await;
        assert!(text.contains(verdict) && text.contains("Other programs use the plan"), "{text}");
    }
}

#[tokio::test]
async fn a_call_shows_today_with_its_project_and_a_bug_report_names_neither() {
    let machine = Machine::new().await;
    assert!(usage(&machine, &[]).await.contains("No requests through tether"));
    let reset = clock::to_unix(SystemTime::now()) + 3600;
    machine.upstream.push(Response::text("Quince.").utilization(0.25, reset));
    assert_eq!(finish(&mut machine.tether(&["chat", "Quince?"]), "").await.code, Some(0));

    let period = first_period(&machine, &["--since", "yesterday", "--by", "project"]).await;
    let project = machine.sandbox.work().to_str().unwrap();
    assert_eq!(
        (&period["groups"][0]["name"], &period["window"]["used"]),
        (&json!(project), &json!(0.25))
    );

    let report = finish(&mut machine.tether(&["doctor", "--report"]), "").await.stdout;
    for wanted in [env!("CARGO_PKG_VERSION"), tether_testkit::tools::CEILING, r#""type":"request""#]
    {
        assert!(report.contains(wanted), "{wanted}: {report}");
    }
    assert!(!report.contains(['/', '@']) && !report.contains("Quince"), "{report}");
    let findings: Value =
        finish(&mut machine.tether(&["doctor", "--json"]), "").await.stdout.parse().unwrap();
    assert_eq!(findings["version"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn each_step_counts_at_its_own_model() {
    let machine = Machine::new().await;
    let step = |kind, input| json!({"type": kind, "input_tokens": input, "output_tokens": 0});
    let mut advisor = step("advisor_message", 60_000);
    advisor["model"] = "claude-opus-5-6".into();
    let iterations = json!([step("compaction", 180_000), advisor, step("message", 2000)]);
    machine.upstream.push(Response::text("ok").usage_extra(json!({ "iterations": iterations })));
    assert_eq!(finish(&mut machine.tether(&["chat", "Hi."]), "").await.code, Some(0));

    let period = first_period(&machine, &["--by", "model"]).await;
    assert_eq!([&period["calls"]["requests"], &period["calls"]["tokens"]["input"]], [1, 242_000]);
    let groups = period["groups"].as_array().unwrap().iter();
    let costs = groups.map(|it| (it["name"].as_str().unwrap(), cents(&it["calls"]["cost_usd"])));
    assert_eq!(Vec::from_iter(costs), [("claude-sonnet-5-6", 36.0), ("claude-opus-5-6", 24.0)]);
    assert_eq!(machine.report(&["ledger"]).await["requests"]["tokens"]["input"], 242_000);
}

#[tokio::test]
async fn a_familys_week_shows_and_rows_from_the_future_do_not_count() {
    let now = clock::to_unix(SystemTime::now());
    let full = json!({
        "v": 1, "time_ms": (now - 60) * 1000, "run": "a", "type": "rate_limit", "process": 1,
        "account": "default", "status": "rejected", "window": "seven_day_opus", "utilization": null,
        "resets_at": now + 86_400, "using_overage": false,
    });
    let mut future: Value =
        ROWS.lines().find(|it| it.contains(r#""request""#)).unwrap().parse().unwrap();
    future["time_ms"] = ((now + 86_400) * 1000).into();
    let machine = with_ledger(&format!("{full}\n{future}\n")).await;
    let text = usage(&machine, &[]).await;
    assert!(text.contains("The week of opus models · 100% used"), "{text}");
    assert!(text.contains("requests dated in the future: 1"), "{text}");
    assert_eq!(first_period(&machine, &[]).await["calls"]["requests"], 0);
}

#[tokio::test]
async fn a_mistyped_account_is_an_error_and_today_is_local_in_both_reports() {
    let machine = with_ledger(ROWS).await;
    let mistyped = finish(&mut machine.tether(&["usage", "--account", "wrok"]), "").await;
    assert!(mistyped.code == Some(1) && mistyped.stderr.contains(r#"no account "wrok""#));

    let since = ["--since", "2026-12-25T21:03"];
    let mut ledger = machine.tether(&["ledger", "--json"]);
    let summary: Value =
        finish(ledger.args(since).env("TZ", "JST-9"), "").await.stdout.parse().unwrap();
    assert_eq!(
        [&summary["requests"]["count"], &first_period(&machine, &since).await["calls"]["requests"]],
        [1, 1]
    );
}
