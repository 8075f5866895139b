//! Large frameworks under `tether run`, and OpenCode with its plugin. scripts/test-frameworks installs each apart, with
//! nothing of ours beside it.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

#[path = "packages/machine.rs"]
mod machine;

use std::fs;

use serde_json::json;
use tether_testkit::tools;

use self::machine::{Machine, packages};

/// Runs a program of a framework's environment, which has to make so many requests, and gives its output.
async fn run(program: &str, arguments: &[&str], requests: usize) -> String {
    let machine = Machine::new().await;
    let mut command = machine.hooked(tools::find(format!("frameworks/{program}")), arguments);
    // These would only wait for a network.
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("CREWAI_DISABLE_TELEMETRY", "true");
    let output = machine.finish(&mut command).await;
    assert_eq!(machine.upstream.count(), requests, "{output}");
    output
}

async fn scenario(name: &str, requests: usize) {
    let script = packages().join("python/tests/unchanged.py");
    run(&format!("{name}/bin/python"), &[script.to_str().unwrap(), name], requests).await;
}

#[tokio::test]
async fn litellm() {
    scenario("litellm", 4).await;
}

#[tokio::test]
async fn crewai() {
    scenario("crewai", 1).await;
}

#[tokio::test]
async fn llama_index() {
    scenario("llama_index", 2).await;
}

#[tokio::test]
async fn inspect_ai() {
    scenario("inspect_ai", 3).await;
}

#[tokio::test]
async fn lm_eval() {
    scenario("lm_eval", 6).await;
}

#[tokio::test]
async fn llm() {
    assert_eq!(run("llm/bin/llm", &["-m", "claude-haiku-4.5", "Hi"], 1).await, "Echo Hi\n");
}

#[tokio::test]
async fn opencode() {
    let machine = Machine::new().await;
    // With a title of its own, a session makes no call for one.
    let arguments = ["run", "--title", "A test", "--model", "anthropic/claude-sonnet-5-5", "Run"];
    std::os::unix::fs::symlink(
        tools::find("npm-test/node_modules"),
        machine.sandbox.work().join("node_modules"),
    )
    .unwrap();
    let settings = json!({"plugin": ["./node_modules/tether-claude/opencode.mjs"], "permission": "allow", "autoupdate": false});
    fs::write(machine.sandbox.work().join("opencode.json"), settings.to_string()).unwrap();
    let mut command =
        machine.command(tools::find("frameworks/opencode/node_modules/.bin/opencode"), &arguments);
    let output = machine.finish(command.env("OPENCODE_DISABLE_MODELS_FETCH", "1")).await;
    assert!(output.contains("It is 5"), "{output}");
    let requests = machine.upstream.requests();
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[1].lost_since(&requests[0]), [""; 0]);
}
