//! What `tether run` does for any command. The packages' tests run the hooks.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::host::{Host, Machine, finish};

/// Starts Node only once tether listens for signals, which shows in its second child. A shell could not
/// catch a signal that was ignored when the tests began.
const WHEN_HEARD: &str = r#"until [ ! -d /proc ] || [ "$(grep -ls "^PPid:.$PPID$" /proc/*/status | wc -l)" -ge 2 ]
    do sleep 0.01; done; exec "$0" -e "$1""#;

#[tokio::test]
async fn arguments_streams_and_the_exit_code_pass() {
    let machine = Machine::new().await;
    let script =
        r#"cat; printf '[%s]' "$@" "$TETHER_ACCOUNT" "$TETHER_NO_LEDGER"; echo own >&2; exit 7"#;
    let mut command =
        machine.tether(&["run", "--account", "work", "--no-ledger", "--", "sh", "-c", script]);
    let finished = finish(command.args(["sh", "--help", "a b", "$HOME"]), "input ").await;
    assert_eq!(
        (finished.code, &*finished.stdout),
        (Some(7), "input [--help][a b][$HOME][work][true]")
    );
    assert!(finished.stderr.starts_with("own\ntether: no call has come"), "{}", finished.stderr);

    let missing = finish(&mut machine.tether(&["run", "--", "no-such-program"]), "").await;
    assert!(missing.code == Some(127) && missing.stderr.contains("no-such-program"));
}

#[tokio::test]
async fn signals_pass_both_ways() {
    let machine = Machine::new().await;
    let program = r#"process.on("SIGINT", () => console.log('{"got":1}'));
        console.log('{"ready":1}'); setInterval(() => {}, 1000);"#;
    let node = tether_testkit::tools::node();
    let mut host = Host::start(&mut machine.tether(&[
        "run",
        "sh",
        "-c",
        WHEN_HEARD,
        node.to_str().unwrap(),
        program,
    ]));
    host.until(&["ready"]).await;
    host.signal(Signal::INT);
    host.until(&["got"]).await;
    host.signal(Signal::TERM);
    assert_eq!(host.exit().await.signal(), Some(Signal::TERM.as_raw()));
}

#[tokio::test]
async fn a_signal_to_the_group_arrives_once() {
    let machine = Machine::new().await;
    let program = r#"let got = 0;
        process.on("SIGINT", () => console.log(`{"got":${++got}}`));
        process.on("SIGTERM", () => console.log(`{"all":${got}}`));
        console.log('{"ready":1}'); setInterval(() => {}, 1000);"#;
    let node = tether_testkit::tools::node();
    let mut command =
        machine.tether(&["run", "sh", "-c", WHEN_HEARD, node.to_str().unwrap(), program]);
    let mut host = Host::start(command.process_group(0));
    host.until(&["ready"]).await;
    kill_process_group(Pid::from_raw(host.id().cast_signed()).unwrap(), Signal::INT).unwrap();
    host.until(&["got"]).await;
    // tether passes signals on in their order, so a second SIGINT would come before this.
    host.signal(Signal::TERM);
    assert_eq!(host.until(&["all"]).await["all"], 1);
}

#[tokio::test]
async fn the_closing_advice_names_what_has_lost_the_hook() {
    let machine = Machine::new().await;
    std::fs::write(machine.sandbox.work().join("sitecustomize.py"), "").unwrap();
    for (command, cause) in [
        (&["true"][..], "true is a native program"),
        (&["sh", "-c", "NODE_OPTIONS=--no-warnings true"], "replaces NODE_OPTIONS"),
        (&["sh", "-c", "PYTHONPATH=.:$PYTHONPATH true"], "The `sitecustomize` in ."),
    ] {
        let told = finish(machine.tether(&["run", "--"]).args(command), "").await.stderr;
        assert!(told.contains(cause), "{told}");
    }
}

#[tokio::test]
async fn the_program_never_gets_a_key() {
    let machine = Machine::new().await;
    let mut command = machine.tether(&["run", "env"]);
    command.env("ANTHROPIC_API_KEY", "the-users").env("ANTHROPIC_AUTH_TOKEN", "the-users");
    let variables = finish(&mut command, "").await.stdout;
    assert!(
        variables.contains("\nANTHROPIC_BASE_URL=https://tether.invalid\n")
            && !variables.contains("the-users")
    );

    let passed = finish(command.env("TETHER_PASS_ENV", "ANTHROPIC_API_KEY"), "").await;
    assert!(passed.code == Some(1) && passed.stdout.is_empty(), "{}", passed.stderr);
}

#[tokio::test]
async fn a_passed_variable_that_a_launcher_drops_stops_the_call() {
    let machine = Machine::new().await;
    for name in ["TETHER_OUTER_ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"] {
        let script = format!(r#"env -u {name} "$TETHER_PROGRAM" stdio"#);
        let finished = finish(&mut machine.tether(&["run", "sh", "-c", &script]), "").await;
        let remedy = format!("have that keep {name}");
        assert!(
            finished.code == Some(1) && finished.stderr.contains(&remedy),
            "{}",
            finished.stderr
        );
    }
}

#[tokio::test]
async fn the_home_and_the_profile_are_stored_beside_the_hook() {
    let machine = Machine::new().await;
    let (data, profile) = (machine.sandbox.work().join("data"), machine.sandbox.work().join("own"));
    let mut command = machine.tether(&["run", "sh", "-c", r#"cat "$TETHER_RUNS/variables.json""#]);
    command.env_remove("TETHER_HOME").env("HOME", &data).env("CLAUDE_CONFIG_DIR", &profile);
    let stored = finish(&mut command, "").await.stdout;
    assert!(!stored.contains(machine.upstream.url()), "an address can hold a password");
    let stored: Value = stored.parse().unwrap();
    assert!(Path::new(stored["TETHER_HOME"].as_str().unwrap()).starts_with(data), "{stored}");
    assert_eq!(stored["CLAUDE_CONFIG_DIR"].as_str(), profile.to_str());
}
