//! What Pi's own provider does with Pi's settings and tools, tether does too.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Response, text, thinking};

use super::driver::{MODEL, NEWEST, Pi};
use crate::host::{Machine, finish};

/// The tools that the last request has sent as strict.
fn strict_tools(machine: &Machine) -> BTreeMap<String, Value> {
    let sent = machine.upstream.last().unwrap();
    let tools = sent.body["tools"].as_array().unwrap().iter();
    let strict = tools.filter(|tool| tool["strict"] == true);
    strict.map(|tool| (tool["name"].to_string(), tool["input_schema"].clone())).collect()
}

fn reject_strict_tools(machine: &Machine) {
    machine.upstream.respond_with(|request| {
        match request.body.to_string().contains(r#""strict":true"#) {
            true => {
                Response::error(400, "invalid_request_error", "The compiled grammar is too large.")
            }
            false => Response::blocks([thinking("Knots."), text("Lax")]),
        }
    });
}

#[tokio::test]
async fn tools_are_as_strict_as_on_pis_provider_and_its_key_brings_no_warning() {
    let machine = Machine::with_pi().await;
    let mut sent = Vec::new();
    for provider in ["anthropic", "tether"] {
        let mut pi =
            machine.plain_pi(NEWEST, &["--provider", provider, "--model", MODEL, "-p", "Hi"]);
        let finished = finish(pi.env("ANTHROPIC_API_KEY", "placeholder"), "").await;
        assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
        sent.push(strict_tools(&machine));
    }
    assert_eq!((sent[0].len(), &sent[0]), (4, &sent[1]));

    reject_strict_tools(&machine);
    assert_eq!(finish(&mut machine.pi(NEWEST, &["-p", "Hi"]), "").await.stdout, "Lax\n");
}

#[tokio::test]
async fn a_session_that_began_without_strict_tools_keeps_them_so_and_its_thinking() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    // This leaves a session as 0.2.0 did: with no strict tool, and no mark on its reply.
    reject_strict_tools(&machine);
    pi.ask("One").await;
    let file = pi.rpc("get_state", json!({})).await["sessionFile"].take();
    pi.stop().await;
    let file = file.as_str().unwrap();
    let unmark = |line: &str| {
        let mut entry: Value = line.parse().unwrap();
        entry.get_mut("message").and_then(Value::as_object_mut).map(|it| it.remove("tether"));
        format!("{entry}\n")
    };
    fs::write(file, String::from_iter(fs::read_to_string(file).unwrap().lines().map(unmark)))
        .unwrap();

    machine.upstream.respond_with(|_| Response::text("Strict or not"));
    let first = machine.upstream.count() - 1;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &["--continue"]));
    for words in ["Two", "Three"] {
        pi.ask(words).await;
        machine.assert_cache_kept_since(first);
        assert!(machine.upstream.last().unwrap().contains("Knots."));
    }
}

#[tokio::test]
async fn pis_timeout_ends_a_silent_reply() {
    let machine = Machine::with_pi().await;
    let settings = json!({"retry": {"enabled": false}, "httpIdleTimeoutMs": 5000});
    fs::write(machine.agent_dir().join("settings.json"), settings.to_string()).unwrap();
    machine.upstream.push(Response::text("Never").hold(&Gate::new(), 3));
    let finished = finish(&mut machine.pi(NEWEST, &["-p", "Hi"]), "").await;
    assert!(
        finished.stderr.contains("timed out") && finished.stderr.contains("5s"),
        "{}",
        finished.stderr
    );
}

#[tokio::test]
async fn pi_on_bun_runs_a_tool_loop_and_exits() {
    let machine = Machine::with_pi().await;
    machine.upstream.script([super::driver::bash("toolu_a", "echo hi"), Response::text("Done")]);
    let bun = tools::find("bun/node_modules/.bin/bun");
    let entry = format!("pi-{NEWEST}/node_modules/@earendil-works/pi-coding-agent/dist/bun/cli.js");
    let mut pi = machine.command(bun.to_str().unwrap(), &[]);
    pi.arg(tools::find(entry)).args([
        "--offline",
        "--provider",
        "tether",
        "--model",
        MODEL,
        "-p",
        "Hi",
    ]);
    let finished = finish(&mut pi, "").await;
    assert_eq!(finished.stdout, "Done\n", "{}", finished.stderr);
    machine.assert_cache_kept_since(0);
    assert_eq!(machine.upstream.count(), 2);
}
