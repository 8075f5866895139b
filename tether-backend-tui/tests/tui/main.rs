//! What is particular to this backend. The behaviour that all share is in `suite.rs`.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod gate;
mod network;
mod privacy;
mod start;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tether_backend_tui::{Config, TuiBackend};
use tether_core::{Error, ErrorKind, Message, Request, Tether, Tool};
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::Upstream;

struct Fixture {
    upstream: Upstream,
    sandbox: Sandbox,
    claude: PathBuf,
    environment: Vec<(OsString, OsString)>,
}

impl Fixture {
    async fn new() -> Self {
        let (upstream, sandbox) = (Upstream::start().await.unwrap(), Sandbox::new().unwrap());
        let claude = sandbox.tracked(&tools::claude(tools::CEILING)).unwrap();
        Self { environment: sandbox.env(upstream.url()), upstream, sandbox, claude }
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.retain(|(set, _)| set != name);
        self.environment.push((name.into(), value.into()));
    }

    /// Runs these lines of shell before each UI, with its arguments and its environment.
    fn before_the_cli(&mut self, lines: &str) {
        let (text, script) = (self.sandbox.data().join("text"), self.sandbox.data().join("cli"));
        let cli = self.claude.display();
        let lines = format!("#!/bin/sh\nif [ \"$1\" != --version ]; then\n{lines}\nfi\n");
        fs::write(&text, format!("{lines}exec '{cli}' \"$@\"\n")).unwrap();
        // A file that this process has written may still be open in another test's fork.
        assert!(Command::new("install").args([&text, &script]).status().unwrap().success());
        self.claude = script;
    }

    fn config(&self) -> Config {
        Config::new()
            .claude(&self.claude)
            .home(self.sandbox.data().join("tether"))
            .working_dir(self.sandbox.work())
            .environment(self.environment.clone())
            .pass_env(PASSED)
    }

    /// Expects a call to fail with no request and no process left, and returns its message.
    async fn refusal(&self, config: Config, kind: ErrorKind) -> String {
        let error = failure(config).await;
        assert_eq!(error.kind(), kind, "{error}");
        assert_eq!((self.upstream.count(), self.sandbox.alive().len()), (0, 0));
        error.to_string()
    }
}

fn tether(config: Config) -> Tether {
    Tether::builder(TuiBackend::with_config(config)).spares(false).build()
}

fn request(history: &[Message]) -> Request {
    let read = Tool::new("read", "Read a file", json!({"type": "object"}));
    Request::new("claude-sonnet-5-5", history).system("Be brief.").tools([read])
}

fn hello() -> Request {
    request(&[Message::user("Hello.")])
}

async fn failure(config: Config) -> Error {
    let tether = tether(config);
    let error = tether.complete(hello()).await.unwrap_err();
    tether.shutdown().await;
    error
}

/// For the tests in which the UI would call Anthropic's hosts, whatever its base URL.
#[cfg(target_os = "linux")]
fn require_loopback_only() {
    let devices = fs::read_to_string("/proc/self/net/dev").unwrap();
    let names: Vec<_> = devices.lines().filter_map(|line| line.trim().split_once(':')).collect();
    assert!(
        matches!(names[..], [("lo", _)]),
        "this test only runs where loopback is the only network; use scripts/test"
    );
}
