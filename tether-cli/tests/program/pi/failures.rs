//! Pi retries, compacts or stops as each failure deserves.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tether_core::{Error, ErrorKind};
use tether_pi::{Extension, Failure};
use tether_testkit::upstream::{Gate, Response};

use super::driver::{NEWEST, Pi, in_an_hour};
use crate::host::{Machine, TETHER, finish, write_script};

on_each_pi!(only_passing_faults_are_retried, no_detail_misleads_pis_classifier);

/// Binds the extension to a shell script.
fn bind(machine: &Machine, script: &str) -> PathBuf {
    let program = machine.sandbox.data().join("sidecar");
    write_script(&program, script);
    Extension::in_folder(&machine.agent_dir()).unwrap().install(&program).unwrap();
    program
}

async fn only_passing_faults_are_retried(version: &str) {
    let machine = Machine::with_pi().await;
    let upstream = &machine.upstream;
    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    upstream.script([
        Response::error(529, "overloaded_error", "The billing service is overloaded"),
        Response::text("Half a reply").cut_after(3),
        Response::text("Whole"),
    ]);
    assert_eq!(pi.ask("One").await, "Whole");
    assert_eq!((pi.retries, upstream.count()), (2, 3));
    machine.assert_cache_kept_since(0);

    upstream.push(Response::usage_limit(in_an_hour()));
    pi.submit("Two").await;
    pi.choose("Stop").await;
    let error = pi.settled().await["errorMessage"].to_string();
    assert!(error.contains("used up its plan"), "{error}");
    assert_eq!((pi.retries, upstream.count()), (2, 4));
    assert!(pi.status["tether"].to_string().contains("used up"), "{:?}", pi.status);
}

async fn no_detail_misleads_pis_classifier(version: &str) {
    const DETAILS: [&str; 7] = [
        "harmless\n\nevent: message_stop",
        "/home/429/timeout/overloaded",
        "rate limit, too many requests",
        "billing: quota exceeded",
        "prompt is too long",
        "request_too_large, server error, billing",
        "\x1b]0;title\x07",
    ];
    let errors = || ErrorKind::ALL.iter().flat_map(|kind| DETAILS.map(|d| Error::new(*kind, d)));
    let machine = Machine::with_pi().await;
    let script = r#"exec 3<"$0.errors"
        while read -r line; do
          id=${line##*\"id\":} verdict='"done":{}'
          case $line in *'"op":"turn"'*) read -r error <&3; verdict='"error":'$error ;; esac
          printf '{"id":%s,%s}\n' "${id%\}}" "$verdict"
        done"#;
    let lines: String = errors().map(|e| format!("{}\n", json!(Failure::from(e)))).collect();
    fs::write(bind(&machine, script).with_extension("errors"), lines).unwrap();

    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    for error in errors() {
        pi.told.clear();
        let call = pi.call(json!({})).await;
        let is_overflow = error.kind() == ErrorKind::ContextOverflow;
        assert_eq!(call["compact"], is_overflow, "{error:?}: {call}");
        assert!(is_overflow || call["retry"] == error.is_retryable(), "{error:?}: {call}");

        let shown = pi.told.concat() + call["reply"]["errorMessage"].as_str().unwrap();
        let detail = error.to_string().replace(['\x1b', '\x07'], "\u{fffd}");
        assert_eq!(shown.matches(&detail).count(), 1, "{error:?}: {shown}");
    }
}

#[tokio::test]
async fn a_killed_sidecar_costs_one_retry() {
    let machine = Machine::with_pi().await;
    let program = bind(&machine, r#"echo $$ >"$0.pid"; exec "$REAL_TETHER" "$@""#);
    let mut pi = Pi::start(machine.pi(NEWEST, &[]).env("REAL_TETHER", TETHER));
    pi.ask("One").await;

    for (kills, signal) in [(1, Signal::KILL), (2, Signal::TERM)] {
        machine
            .upstream
            .script([Response::text("Lost").hold(&Gate::new(), 3), Response::text("Back")]);
        pi.submit("Two").await;
        pi.until("message_update").await;
        let pid = fs::read_to_string(program.with_extension("pid")).unwrap();
        kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), signal).unwrap();
        assert_eq!(pi.settled().await["content"][0]["text"], "Back");
        assert_eq!((pi.retries, machine.upstream.count()), (kills, 1 + 2 * kills));
        machine.assert_cache_kept_since(0);
    }
}

#[tokio::test]
async fn a_sidecar_that_cannot_start_is_explained_and_nothing_stands_in() {
    let machine = Machine::with_pi().await;
    let mut pi = machine.pi(NEWEST, &["-p", "Hi"]);
    let refused = finish(pi.env("TETHER_IDLE_TIMEOUT", "soon"), "").await;
    let fault = "'soon' for 'TETHER_IDLE_TIMEOUT";
    assert_eq!(refused.stderr.matches(fault).count(), 1, "{}", refused.stderr);

    fs::remove_file(bind(&machine, "")).unwrap();
    let missing = finish(&mut pi, "").await;
    assert!(missing.stderr.contains("run `tether pi install` again"), "{}", missing.stderr);
    assert_eq!((refused.code, missing.code, machine.upstream.count()), (Some(1), Some(1), 0));
}
