//! Flags, variables and the environment.

use std::fs;

use serde_json::json;
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Response};

use crate::host::{Host, Machine, finish, turn, user, write_script};

const BAD_VALUES: [(&str, &str, &str); 13] = [
    ("TETHER_BACKEND", "telnet", "--backend"),
    ("TETHER_STRICT_VERSION", "maybe", "--strict-version"),
    ("TETHER_PASS_ENV", "ANTHROPIC_API_KEY=hunter2", "--pass-env"),
    ("TETHER_ALLOW_OVERAGE", "maybe", "--allow-overage"),
    ("TETHER_STOP_AT_UTILIZATION", "90", "90%"),
    ("TETHER_WORKING_DIR", "absent", "--working-dir"),
    ("TETHER_CLAUDE_SETTINGS", "absent.json", "absent.json"),
    ("TETHER_THINKING_DISPLAY", "loud", "summarized"),
    ("TETHER_MAX_PARKED", "-1", "--max-parked"),
    ("TETHER_KEEP_ALIVE", "10", "unit"),
    ("TETHER_IDLE_TIMEOUT", "0", "--idle-timeout"),
    ("TETHER_HANDOFF_WAIT", "soon", "--handoff-wait"),
    ("TETHER_LOG", "verbose", "TETHER_LOG"),
];

#[tokio::test]
async fn a_bad_value_is_an_error_and_an_empty_one_is_unset() {
    let machine = Machine::new().await;
    for (name, value, named) in BAD_VALUES {
        let bad = finish(machine.tether(&["stdio"]).env(name, value), "").await;
        assert!(bad.code != Some(0) && bad.stderr.contains(named), "{name}: {}", bad.stderr);
        assert!(!bad.stderr.contains("hunter2"));
        let empty = finish(machine.tether(&["stdio"]).env(name, ""), "").await;
        assert_eq!((empty.code, &*empty.stderr), (Some(0), ""), "{name}");
    }
}

#[tokio::test]
async fn an_inherited_key_is_withheld_with_a_notice() {
    let machine = Machine::new().await;
    let mut host = Host::start(machine.tether(&["stdio"]).env("ANTHROPIC_API_KEY", "inherited"));
    host.send(turn("1", &[user("Hi.")])).await;
    let frame = host.until(&["notice", "done", "error"]).await;
    assert_eq!(
        (&frame["id"], &frame["notice"]["kind"]),
        (&json!("1"), &json!("environment_withheld"))
    );
    assert!(frame["notice"]["message"].as_str().unwrap().contains("ANTHROPIC_API_KEY"));

    assert!(host.verdict().await["done"].is_object());
    let request = machine.upstream.last().unwrap();
    assert_eq!(request.header("x-api-key"), None);
    assert_eq!(request.header("authorization"), Some("Bearer placeholder"));
}

#[tokio::test]
async fn a_missing_or_old_cli_is_refused_until_it_is_put_right() {
    let machine = Machine::new().await;
    let claude = machine.sandbox.home().join("claude");
    let mut host = Host::start(machine.tether(&["stdio"]).env("TETHER_CLAUDE", &claude));
    let hello = turn("1", &[user("Hi.")]);
    host.send(hello.clone()).await;
    assert_eq!(host.verdict().await["error"]["kind"], "not_installed");

    write_script(&claude, "echo '2.0.1 (Claude Code)'");
    host.send(hello.clone()).await;
    assert_eq!(host.verdict().await["error"]["kind"], "unsupported_version");

    fs::remove_file(&claude).unwrap();
    std::os::unix::fs::symlink(tools::claude(tools::CEILING), &claude).unwrap();
    host.done(hello).await;
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn without_a_login_nothing_is_sent() {
    let machine = Machine::new().await;
    let mut host = Host::start(machine.tether(&["stdio"]).env_remove("CLAUDE_CODE_OAUTH_TOKEN"));
    host.send(turn("1", &[user("Hi.")])).await;
    assert_eq!(host.verdict().await["error"]["kind"], "signed_out");
    assert_eq!(machine.upstream.count(), 0);
}

#[tokio::test]
async fn options_reach_claude_code() {
    let machine = Machine::new().await;
    let folder = machine.sandbox.work().join("elsewhere");
    fs::create_dir(&folder).unwrap();
    let settings = "\u{feff}{\r\n\"env\": {\"ANTHROPIC_CUSTOM_HEADERS\": \"x-knot: hitch\"}}\r\n";
    fs::write(machine.sandbox.work().join("settings.json"), settings).unwrap();
    let mut command = machine.tether(&["stdio", "--claude-settings", "settings.json"]);
    command.args([
        "--claude-notes",
        "--working-dir",
        "elsewhere",
        "--thinking-display",
        "summarized",
    ]);
    let mut frame = turn("1", &[user("Hi.")]);
    frame["request"]["thinking"] = json!({"type": "adaptive"});
    Host::start(&mut command).done(frame).await;

    let request = machine.upstream.last().unwrap();
    assert_eq!(request.header("x-knot"), Some("hitch"));
    assert_eq!(request.body["thinking"]["display"], "summarized");
    assert!(request.contains(folder.to_str().unwrap()));
}

#[tokio::test]
async fn a_timeout_names_its_phase() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    machine.upstream.script([Response::text("Never").hold(&gate, 0)]);
    let mut host = Host::start(&mut machine.tether(&["stdio", "--idle-timeout", "50ms"]));
    host.send(turn("1", &[user("Hi.")])).await;
    let error = host.verdict().await["error"].take();
    assert_eq!((&error["kind"], &error["retryable"]), (&json!("timeout"), &json!(true)));
    assert!(error["phase"].is_string(), "{error}");
}

#[tokio::test]
async fn the_trace_goes_to_standard_error_and_holds_no_text() {
    let machine = Machine::new().await;
    machine.upstream.script([Response::text("PRIVATE-ANSWER")]);
    let mut command = machine.tether(&["chat", "PRIVATE-QUESTION"]);
    let run = finish(command.env("TETHER_LOG", "trace"), "").await;
    assert_eq!(run.stdout, "PRIVATE-ANSWER\n");
    assert!(
        run.stderr.contains("tether_core") && !run.stderr.contains("PRIVATE"),
        "{}",
        run.stderr
    );
}

#[tokio::test]
async fn completions_know_the_flags() {
    let run = finish(&mut Machine::new().await.tether(&["completions", "bash"]), "").await;
    assert!(run.code == Some(0) && run.stdout.contains("--max-parked"), "{}", run.stderr);
}
