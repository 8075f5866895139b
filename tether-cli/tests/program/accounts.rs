use std::path::Path;
use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::upstream::Response;

use crate::host::{Host, Machine, a_call, finish, its_result, turn, user};

pub(crate) fn in_hours(hours: u64) -> u64 {
    clock::to_unix(SystemTime::now()) + hours * 3600
}

fn reply(done: &Value) -> Value {
    json!({"role": "assistant", "content": done["message"]["content"]})
}

/// The placeholder token logs every profile in.
pub(crate) async fn with_failover_to_spare() -> Machine {
    let machine = Machine::new().await;
    machine.report(&["accounts", "add", "spare"]).await;
    let on = finish(&mut machine.tether(&["accounts", "failover", "on"]), "").await;
    assert!(on.stderr.contains("terms") && on.stdout.contains("move to: spare"), "{}", on.stderr);
    machine
}

#[tokio::test]
async fn a_limit_in_a_tool_loop_moves_the_conversation_for_good() {
    let machine = with_failover_to_spare().await;
    let (mut host, mut history) = (machine.host(), vec![user("Read it.")]);
    machine.upstream.script([a_call(), Response::usage_limit(in_hours(1))]);
    let first = host.done(turn(1, &history)).await;
    history.extend([reply(&first), its_result()]);
    let moved = host.done(turn(2, &history)).await;
    history.extend([reply(&moved), user("And now?")]);
    let stayed = host.done(turn(3, &history)).await;

    let ran = [first, moved, stayed].map(|done| format!("{} {}", done["account"], done["route"]));
    assert_eq!(ran, [r#""default" "import""#, r#""spare" "import""#, r#""spare" "append""#]);
    let requests = machine.upstream.requests();
    assert_eq!(requests.len(), 4);
    assert_eq!(requests[2].result_text("toolu_a"), requests[1].result_text("toolu_a"));
    assert!(machine.home().join("accounts/spare/.claude.json").exists());

    machine.upstream.script([Response::usage_limit(in_hours(3))]);
    host.send(turn(4, &history)).await;
    let error = host.verdict().await["error"].take();
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(r#""default" resets in"#), "{message}");
    assert!(message.contains(r#""spare" resets in"#), "{message}");
    assert_eq!((&error["kind"], machine.upstream.count()), (&json!("usage_limit"), 5));
    host.stop().await;
}

#[tokio::test]
async fn latched_overage_moves_the_next_call_until_failover_is_off() {
    let machine = with_failover_to_spare().await;
    let (mut host, mut history, reset) = (machine.host(), vec![user("Read it.")], in_hours(1));
    machine.upstream.script([a_call().overage(reset).utilization(1.0, reset)]);
    history.extend([reply(&host.done(turn(1, &history)).await), its_result()]);
    assert_eq!(host.done(turn(2, &history)).await["account"], "spare");

    machine.report(&["accounts", "failover", "off"]).await;
    host.send(turn(3, &history)).await;
    assert_eq!(host.verdict().await["error"]["kind"], "overage");
    assert_eq!(machine.upstream.count(), 2);
    host.stop().await;

    let accounts = machine.report(&["allowance"]).await["accounts"].take();
    assert_eq!(accounts[0]["overage_until"], reset);
    assert_eq!(accounts[1]["overage_until"], Value::Null);
    let table = finish(&mut machine.tether(&["allowance"]), "").await.stdout;
    assert!(table.contains("in overage") && table.contains("100%"), "{table}");
}

#[tokio::test]
async fn a_switch_applies_from_the_next_turn_unless_the_host_was_told_otherwise() {
    let machine = Machine::new().await;
    let mut hosts =
        [machine.host(), Host::start(machine.tether(&["stdio"]).env("TETHER_ACCOUNT", "default"))];
    assert_eq!(hosts[0].done(turn(1, &[user("Hi.")])).await["account"], "default");
    for action in ["add", "status", "switch"] {
        machine.report(&["accounts", action, "work"]).await;
    }
    for (mut host, account) in hosts.into_iter().zip(["work", "default"]) {
        assert_eq!(host.done(turn(2, &[user("Hi.")])).await["account"], account);
        host.stop().await;
    }
}

#[tokio::test]
async fn login_and_purge_take_their_answers_from_standard_input() {
    let machine = Machine::new().await;
    let fake =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tether-claude/tests/fixtures/fake-claude");
    let run = async |arguments: &[&str], input| {
        let mut command = machine.tether(&["accounts"]);
        finish(command.args(arguments).arg("--claude").arg(&fake), input).await
    };
    run(&["add", "work", "--email", "ada@example.com"], "").await;
    assert_eq!(run(&["login", "--all", "--sso"], "").await.code, Some(2));
    let login = run(&["login", "--all"], "half\r\nright#state\r\n").await;
    assert!(login.stderr.contains("https://login.example/"), "{}", login.stderr);
    assert!(login.stdout.contains("ada@example.com, max subscription"), "{}", login.stdout);

    let profile = machine.home().join("accounts/work");
    for (input, code, stays) in [("", 1, true), ("\n", 130, true), ("Y\r\n", 0, false)] {
        let purge = run(&["remove", "work", "--purge"], input).await;
        assert_eq!((purge.code, profile.exists()), (Some(code), stays), "{}", purge.stderr);
    }
}

#[tokio::test]
async fn a_remedy_names_the_home_that_its_command_needs() {
    let machine = Machine::new().await;
    let advice = async |arguments: &[&str]| {
        let mut add = machine.tether(&["accounts", "add", "work"]);
        finish(add.args(arguments).env_remove("TETHER_HOME"), "").await.stdout
    };
    let plain = advice(&[]).await;
    assert!(plain.trim_end().ends_with("`tether accounts login work`."), "{plain}");
    let named = advice(&["--home", "my home"]).await;
    let home = machine.sandbox.work().canonicalize().unwrap().join("my home");
    assert!(named.contains(&format!("TETHER_HOME to {home:?}")), "{named}");

    // A host names it in its child's variables only.
    let mut host = Host::start(machine.tether(&["stdio"]).env("TETHER_ACCOUNT", "nobody"));
    host.send(turn(1, &[user("Hi")])).await;
    let message = host.verdict().await["error"]["message"].take();
    let expected = format!("TETHER_HOME to {:?}", machine.home());
    assert!(message.as_str().unwrap().contains(&expected), "{message}");
}
