//! Runs each example as it is. Those that need Claude Code get the real one, and the stand-in.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::{Response, Upstream, call};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The examples pass no variables on, so the only `claude` on their `PATH` sets its own.
async fn output_of(example: &str, upstream: &Upstream, input: &str) -> String {
    let sandbox = Sandbox::new().unwrap();
    let (withheld, inherited): (Vec<_>, Vec<_>) = (sandbox.env(upstream.url()).into_iter())
        .partition(|(name, _)| PASSED.iter().any(|passed| name == passed));
    let exports: String = (withheld.iter())
        .map(|(name, value)| format!("export {}='{}'\n", name.display(), value.display()))
        .collect();
    let (wrapper, real) = (sandbox.data().join("claude"), tools::claude(tools::CEILING));
    fs::write(&wrapper, format!("#!/bin/sh\n{exports}exec '{}' \"$@\"\n", real.display())).unwrap();
    fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o700)).unwrap();

    let mut child = Command::new(example)
        .env_clear()
        .envs(inherited)
        .env("PATH", format!("{}:/usr/bin:/bin", sandbox.data().display()))
        .current_dir(sandbox.work())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_chat_stays_on_one_process() {
    let upstream = Upstream::start().await.unwrap();
    upstream.script([Response::text("A bowline."), Response::text("It never jams.")]);
    let output = output_of(env!("CARGO_BIN_EXE_chat"), &upstream, "Name a knot.\n\nWhy?\n").await;
    assert_eq!(output, "A bowline.\n[import]\nIt never jams.\n[append]\n");
    assert_eq!(upstream.count(), 2);
}

#[tokio::test]
async fn the_tool_loop_hands_its_results_over() {
    let upstream = Upstream::start().await.unwrap();
    let count = |id, word| call(id, "count_letters", json!({"word": word}));
    let calls = Response::blocks([count("toolu_a", "bowline"), count("toolu_b", "sheepshank")]);
    upstream.script([calls, Response::text("Sheepshank.")]);
    let output = output_of(env!("CARGO_BIN_EXE_tool-loop"), &upstream, "").await;
    assert_eq!(output, "[import] \"\"\n[handoff] \"Sheepshank.\"\n");
    let last = upstream.last().unwrap();
    assert_eq!(["toolu_a", "toolu_b"].map(|id| last.result_text(id).unwrap()), ["7", "10"]);
}

#[tokio::test]
async fn the_custom_backend_answers() {
    let output = Command::new(env!("CARGO_BIN_EXE_custom-backend")).output().await.unwrap();
    assert_eq!(output.stdout, b"AHOY\n", "{output:?}");
}
