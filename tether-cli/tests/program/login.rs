//! No command signs the user out, however it ends while Claude Code is renewing the login.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Plan, Subscriber, Upstream};
use tokio::io::AsyncWriteExt;

use crate::host::{Host, Machine, soon, turn, user};

/// The CLI leaves some 4 s after its input is closed, and at once on a signal.
const SLOW: Duration = Duration::from_secs(6);

/// Runs a command on a login that has expired. Once the renewal has begun, its process group gets
/// `signal`, as from a terminal.
async fn keeps_the_login(arguments: &[&str], input: &str, signal: Option<Signal>) {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Max).await.unwrap();
    subscriber.sign_in(None, Subscriber::EMAIL, Duration::ZERO).unwrap();
    subscriber.hold_renewals(&gate);
    let login = machine.sandbox.home().join(".claude/.credentials.json");
    let spent = fs::read_to_string(&login).unwrap();

    let mut command = machine.subscribed(&subscriber, arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.process_group(0).spawn().unwrap();
    let group = Pid::from_raw(child.id().unwrap().cast_signed()).unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let renew = async {
        gate.reached().await;
        signal.into_iter().for_each(|signal| kill_process_group(group, signal).unwrap());
        tokio::time::sleep(SLOW).await;
        gate.open();
    };
    let (status, ()) = soon(async { tokio::join!(child.wait(), renew) }).await;
    let what = format!("{arguments:?} with {input:?} and {signal:?}");
    assert!(status.unwrap().code().is_some(), "{what} was killed");
    assert_ne!(fs::read_to_string(&login).unwrap(), spent, "{what} has lost the login");
    assert!(eventually(|| machine.sandbox.alive().is_empty()).await, "{what} has left a process");
}

#[tokio::test]
async fn a_command_that_ends_by_itself_waits() {
    let models = json!({"id": 1, "op": "http", "method": "GET", "path": "/v1/models"});
    join_all([
        keeps_the_login(&["models"], "", None),
        keeps_the_login(&["doctor"], "", None),
        keeps_the_login(&["stdio", "--wait"], &format!("{models}\n"), None),
    ])
    .await;
}

#[tokio::test]
async fn a_signal_waits() {
    let request = json!({"model": "sonnet", "messages": [user("Hi.")]});
    let count = format!("{}\n", json!({"id": 1, "op": "count_tokens", "request": request}));
    let item = format!("{}\n", json!({"custom_id": "a", "params": request}));
    for signal in [Signal::INT, Signal::TERM] {
        join_all([
            keeps_the_login(&["models"], "", Some(signal)),
            keeps_the_login(&["doctor"], "", Some(signal)),
            keeps_the_login(&["chat", "Hi."], "", Some(signal)),
            keeps_the_login(&["stdio", "--wait"], &count, Some(signal)),
            keeps_the_login(&["batch", "-"], &item, Some(signal)),
        ])
        .await;
    }
}

#[tokio::test]
async fn the_clis_profile_neither_sends_the_login_elsewhere_nor_replaces_it() {
    let (machine, elsewhere) = (Machine::new().await, Upstream::start().await.unwrap());
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Max).await.unwrap();
    let path = machine.sandbox.home().join(".claude.json");
    let mut profile: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
    profile["env"] =
        json!({"ANTHROPIC_BASE_URL": elsewhere.url(), "CLAUDE_CODE_OAUTH_TOKEN": "other"});
    fs::write(path, profile.to_string()).unwrap();

    let mut command = machine.subscribed(&subscriber, &["stdio"]);
    let mut host = Host::start(command.env("NO_PROXY", "127.0.0.1"));
    let mut frame = turn(1, &[user("Private words.")]);
    host.done(frame.clone()).await;
    frame["op"] = "count_tokens".into();
    host.done(frame).await;
    host.done(json!({"id": 2, "op": "models"})).await;
    host.stop().await;
    assert_eq!((elsewhere.count(), elsewhere.strays().len()), (0, 0));
}
