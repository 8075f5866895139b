//! A scratch machine, and a host that drives `tether stdio` on it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::{Response, Subscriber, Upstream, call};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::schema;

pub(crate) const TETHER: &str = env!("CARGO_BIN_EXE_tether");

/// Fails a wait that would otherwise never end.
pub(crate) async fn soon<T>(wait: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("waited for a minute")
}

pub(crate) struct Machine {
    pub(crate) sandbox: Sandbox,
    pub(crate) upstream: Upstream,
    claude: PathBuf,
}

impl Machine {
    pub(crate) async fn new() -> Self {
        let sandbox = Sandbox::new().unwrap();
        let claude = sandbox.tracked(&tools::claude(tools::CEILING)).unwrap();
        Self { sandbox, upstream: Upstream::start().await.unwrap(), claude }
    }

    /// A program whose variables lead tether to the sandbox and the stand-in.
    pub(crate) fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.sandbox.work()).kill_on_drop(true);
        command.env_clear().envs(self.sandbox.env(self.upstream.url()));
        command.env("TETHER_HOME", self.home()).env("TETHER_CLAUDE", &self.claude);
        command.env("TETHER_PASS_ENV", PASSED.join(","));
        command
    }

    pub(crate) fn tether(&self, arguments: &[&str]) -> Command {
        self.command(TETHER, arguments)
    }

    /// The program on the stored login of `subscriber`, with no base URL.
    pub(crate) fn subscribed(&self, subscriber: &Subscriber, arguments: &[&str]) -> Command {
        on_the_login_of(subscriber, self.tether(arguments))
    }

    /// The JSON of a command that must succeed.
    pub(crate) async fn report(&self, arguments: &[&str]) -> Value {
        let finished = finish(self.tether(arguments).arg("--json"), "").await;
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        finished.stdout.parse().unwrap()
    }

    pub(crate) fn host(&self) -> Host {
        Host::start(&mut self.tether(&["stdio"]))
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.sandbox.data().join("tether")
    }
}

pub(crate) fn on_the_login_of(subscriber: &Subscriber, mut command: Command) -> Command {
    PASSED.into_iter().chain(["TETHER_PASS_ENV"]).for_each(|name| _ = command.env_remove(name));
    command.envs(subscriber.env());
    command
}

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs a command to its end, with `input` piped in.
pub(crate) async fn finish(command: &mut Command, input: &str) -> Finished {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = soon(child.wait_with_output()).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
    Finished { code: output.status.code(), stdout, stderr }
}

pub(crate) fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
}

pub(crate) struct Host {
    child: Child,
    /// Pi is driven over JSON lines too.
    is_tether: bool,
    pub(crate) input: Option<ChildStdin>,
    pub(crate) output: Option<Lines<BufReader<ChildStdout>>>,
    /// Every line that has been read.
    pub(crate) lines: Vec<String>,
}

impl Host {
    pub(crate) fn start(command: &mut Command) -> Self {
        let is_tether = command.as_std().get_args().next() == Some("stdio".as_ref());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = child.stdout.take().map(|output| BufReader::new(output).lines());
        Self { input: child.stdin.take(), output, child, is_tether, lines: Vec::new() }
    }

    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.input.as_mut().unwrap().write_all(bytes.as_ref())).await.unwrap();
    }

    pub(crate) async fn send(&mut self, frame: Value) {
        self.write(format!("{frame}\n")).await;
    }

    /// The next frame that has one of `keys`.
    pub(crate) async fn until(&mut self, keys: &[&str]) -> Value {
        loop {
            let line = soon(self.output.as_mut().unwrap().next_line()).await.unwrap();
            let line = line.expect("the output has ended");
            let frame: Value = serde_json::from_str(&line).unwrap();
            if self.is_tether {
                schema::check("output", &frame);
            }
            self.lines.push(line);
            if keys.iter().any(|key| frame.get(key).is_some()) {
                return frame;
            }
        }
    }

    pub(crate) async fn verdict(&mut self) -> Value {
        self.until(&["done", "error"]).await
    }

    /// Sends a frame that must succeed, and gives its `done`.
    pub(crate) async fn done(&mut self, frame: Value) -> Value {
        schema::check("input", &frame);
        self.send(frame.clone()).await;
        let mut verdict = self.verdict().await;
        assert!(verdict["id"] == frame["id"] && verdict["done"].is_object(), "{verdict}");
        schema::check(&format!("{}_done", frame["op"].as_str().unwrap()), &verdict["done"]);
        verdict["done"].take()
    }

    /// Sends an `http` op, and gives the head and the body of its response.
    pub(crate) async fn http(&mut self, method: &str, path: &str, body: Value) -> (Value, String) {
        self.lines.clear();
        self.done(json!({"id": 1, "op": "http", "method": method, "path": path, "body": body}))
            .await;
        let frames = Vec::from_iter(self.lines.iter().map(|line| line.parse::<Value>().unwrap()));
        let head = frames.iter().find_map(|frame| frame.get("head")).unwrap().clone();
        (head, frames.iter().filter_map(|frame| frame["chunk"].as_str()).collect())
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.id().cast_signed());
        kill_process(pid.unwrap(), signal).unwrap();
    }

    pub(crate) async fn exit(&mut self) -> ExitStatus {
        soon(self.child.wait()).await.unwrap()
    }

    pub(crate) async fn stop(mut self) {
        self.input = None;
        assert!(self.exit().await.success());
    }
}

pub(crate) fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

pub(crate) fn turn(id: impl Into<Value>, messages: &[Value]) -> Value {
    let tools = [json!({"name": "read", "input_schema": {"type": "object"}})];
    let request = json!({"model": "claude-sonnet-5-5", "messages": messages, "tools": tools});
    json!({"id": id.into(), "op": "turn", "request": request})
}

pub(crate) fn a_call() -> Response {
    Response::blocks([call("toolu_a", "read", json!({}))])
}

pub(crate) fn its_result() -> Value {
    user(json!([{"type": "tool_result", "tool_use_id": "toolu_a", "content": "alpha"}]))
}
