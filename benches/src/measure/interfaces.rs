//! A warm turn on the print backend, through each interface that a host can call.

use std::path::Path;

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tether_core::{Message, Tether};
use tether_http::Api;
use tether_testkit::tools;
use tokio::process::Command;
use tower_service::Service;

use super::cost::DRIVERS;
use super::{Scale, order};
use crate::Result;
use crate::chat::Stdio;
use crate::contender::{self, Name, Programs, node};
use crate::report::{Measure, Table};
use crate::site::Site;
use crate::workload::{self, MODEL, new_words, text_reply};

pub(crate) const SHORT_HISTORY: usize = 2;
const UNTIMED_TURNS: usize = 2;
const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packages");

#[derive(Debug, Clone, Copy)]
pub(crate) enum Interface {
    Rust,
    Messages,
    ChatCompletions,
    Python(Way),
    TypeScript(Way),
}

/// How Anthropic's SDK reaches the stand-in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Direct,
    Package,
    Run,
}

impl Interface {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Rust => "Tether::stream",
            Self::Messages => "the service",
            Self::ChatCompletions => "the service on Chat Completions",
            Self::Python(Way::Direct) => "Python's SDK with no tether and no CLI",
            Self::Python(Way::Package) => "the Python package",
            Self::Python(Way::Run) => "Python under tether run",
            Self::TypeScript(Way::Direct) => "TypeScript's SDK with no tether and no CLI",
            Self::TypeScript(Way::Package) => "the npm package",
            Self::TypeScript(Way::Run) => "Node under tether run",
        }
    }
}

/// Each keeps its history in its own form, so that a turn converts only what a host's would.
enum Host {
    Rust(Tether, Vec<Message>),
    Service {
        tether: Tether,
        api: Api,
        path: &'static str,
        body: Value,
    },
    /// The request holds what the program has not been told yet.
    Program(Box<Stdio>, Value),
}

pub(crate) async fn run(programs: &Programs, scale: Scale) -> Result<Vec<Table>> {
    let mut interfaces = vec![Interface::Rust, Interface::Messages, Interface::ChatCompletions];
    for language in [Interface::Python, Interface::TypeScript] {
        let ways = [Way::Direct, Way::Package, Way::Run];
        interfaces.extend(ways.map(language).into_iter().filter(|_| programs.tether.is_some()));
    }
    let mut table = Table::timing(Table::INTERFACES, Interface::Rust.label());
    for messages in [SHORT_HISTORY, scale.long_history] {
        for _ in 0..scale.processes.div_ceil(2) {
            let mut hosts = Vec::new();
            for &interface in &interfaces {
                let site = Site::new().await?;
                hosts.push((interface, Host::start(interface, messages, programs, &site)?, site));
            }
            for turn in 0..UNTIMED_TURNS + 2 * scale.turns {
                for index in order(hosts.len(), turn) {
                    let ((interface, host, site), words) = (&mut hosts[index], new_words());
                    scale.pause().await;
                    let time = site.time(text_reply(), &words, host.say(&words)).await;
                    let time = time.map_err(|error| format!("{}: {error}", interface.label()))?;
                    if turn >= UNTIMED_TURNS {
                        table.add(Measure::Through(messages), interface.label(), time);
                    }
                }
            }
            for (_, host, _site) in hosts {
                host.close().await?;
            }
        }
    }
    Ok(vec![table])
}

impl Host {
    fn start(
        interface: Interface,
        messages: usize,
        programs: &Programs,
        site: &Site,
    ) -> Result<Self> {
        let said = |at: usize| said(["user", "assistant"][at % 2], &new_words());
        let history = Vec::from_iter((0..messages).map(said));
        let (system, tool) = (workload::system_prompt(), json!(workload::tool()));
        let body = json!({
            "model": MODEL, "max_tokens": 1000, "system": system, "tools": [tool], "messages": history,
        });
        let tether = Tether::new(contender::backend(Name::Print, site));
        let api = Api::new(tether.clone());
        let program = || programs.tether.as_deref().ok_or("no --tether");
        let driver =
            |command| Ok(Self::Program(Box::new(Stdio::spawn(command, site)?), body.clone()));
        match interface {
            Interface::Rust => Ok(Self::Rust(tether, serde_json::from_value(history.into())?)),
            Interface::Messages => Ok(Self::Service { tether, api, path: "/v1/messages", body }),
            Interface::ChatCompletions => {
                let function = json!({"name": tool["name"], "parameters": tool["input_schema"]});
                let body = json!({
                    "model": MODEL, "max_tokens": 1000,
                    "tools": [{"type": "function", "function": function}],
                    "messages": Vec::from_iter([self::said("system", &system)].into_iter().chain(history)),
                });
                Ok(Self::Service { tether, api, path: "/v1/chat/completions", body })
            }
            Interface::Python(way) => {
                let python = tools::find("python-test/bin/python");
                driver(command(way, program()?, &python, "sdk_driver.py", "python")?)
            }
            Interface::TypeScript(way) => {
                let mut command = command(way, program()?, &node(), "sdk.mjs", "npm/index.mjs")?;
                command.arg(tools::find("sdk-peer"));
                driver(command)
            }
        }
    }

    async fn say(&mut self, words: &str) -> Result {
        match self {
            Self::Rust(tether, history) => {
                history.push(Message::user(words));
                let turn = tether.stream(workload::request(history).max_tokens(1000));
                history.push(turn.finish().await?.message);
            }
            Self::Service { api, path, body, .. } => {
                push(body, said("user", words));
                let response = api.call(http::Request::post(*path).body(body.to_string())?).await?;
                let status = response.status();
                let reply: Value =
                    serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?;
                let text = reply["content"][0]["text"].as_str();
                let text = text.or(reply["choices"][0]["message"]["content"].as_str());
                push(body, said("assistant", text.ok_or_else(|| format!("{status}: {reply}"))?));
            }
            Self::Program(program, news) => {
                push(news, said("user", words));
                program.send(std::mem::replace(news, json!({"messages": []})), false).await?;
                program.finish().await?;
            }
        }
        Ok(())
    }

    async fn close(self) -> Result {
        match self {
            Self::Rust(tether, _) | Self::Service { tether, .. } => tether.shutdown().await,
            Self::Program(program, _) => program.close().await?,
        }
        Ok(())
    }
}

/// A `driver` is given the program and its `package`, or two empty words if it is to use neither.
fn command(
    way: Way,
    tether: &Path,
    runtime: &Path,
    driver: &str,
    package: &str,
) -> Result<Command> {
    let tether = tether.canonicalize()?;
    let mut command = Command::new(if way == Way::Run { &tether } else { runtime });
    if way == Way::Run {
        command.args(["run", "--"]).arg(runtime);
    }
    command.arg(format!("{DRIVERS}/{driver}"));
    match way {
        Way::Package => command.arg(tether).arg(format!("{PACKAGES}/{package}")),
        Way::Direct | Way::Run => command.args(["", ""]),
    };
    Ok(command)
}

fn said(role: &str, words: &str) -> Value {
    json!({"role": role, "content": words})
}

fn push(body: &mut Value, message: Value) {
    if let Some(messages) = body["messages"].as_array_mut() {
        messages.push(message);
    }
}
