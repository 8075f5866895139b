//! What `tether run` does for any command. The packages' tests run the hooks.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::host::{Host, Machine, finish};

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
    // The program speaks only once tether listens for signals, which shows in its mask.
    // A shell could not catch a signal that was ignored when the tests began.
    let script = r#"until grep -q '^SigCgt:.*[2367abef]$' /proc/$PPID/status || [ ! -d /proc ]
        do sleep 0.01; done; exec "$0" -e "$1""#;
    let program = r#"process.on("SIGINT", () => console.log('{"got":1}'));
        console.log('{"ready":1}'); setInterval(() => {}, 1000);"#;
    let node = tether_testkit::tools::node();
    let mut host = Host::start(&mut machine.tether(&[
        "run",
        "sh",
        "-c",
        script,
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
