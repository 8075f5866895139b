//! Runs an example as it is, on the real Claude Code and the stand-in.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::Upstream;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The examples pass no variables on, so the only `claude` on their `PATH` sets its own.
pub(crate) async fn output_of(example: &str, upstream: &Upstream, input: &str) -> String {
    output_in(&Sandbox::new().unwrap(), example, upstream, input).await
}

/// The same in a sandbox, whose [data folder](Sandbox::data) is tether's home.
pub(crate) async fn output_in(
    sandbox: &Sandbox,
    example: &str,
    upstream: &Upstream,
    input: &str,
) -> String {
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
        .env("TETHER_HOME", sandbox.data())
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
