//! The built packages, as installed by scripts/test-packages, on the real Claude Code and with no
//! Rust on `PATH`. The scenarios are in `packages/*/tests`, and this is the service's side of them.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::sandbox::{PASSED, Sandbox, eventually};
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Recorded, Response, Upstream, call};
use tokio::process::Command;

struct Machine {
    sandbox: Sandbox,
    upstream: Upstream,
}

impl Machine {
    async fn new() -> Self {
        let upstream = Upstream::start().await.unwrap();
        let sandbox = Sandbox::new().unwrap();
        let folder = sandbox.work().to_owned();
        upstream.respond_with(move |request| answer(request, &folder));
        upstream.set_cache_minimum(1);
        Self { sandbox, upstream }
    }

    /// Runs a program that must succeed and leave nothing running, and gives its output.
    async fn run(&self, program: PathBuf, arguments: &[&str]) -> String {
        let Self { sandbox, upstream } = self;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(sandbox.work()).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(sandbox.env(upstream.url()));
        command.env("PATH", format!("{}:/usr/bin:/bin", tools::find("npm-test/bin").display()));
        command.env("TETHER_CLAUDE", sandbox.tracked(&tools::claude(tools::CEILING)).unwrap());
        command.env("TETHER_HOME", sandbox.data()).env("TETHER_PASS_ENV", PASSED.join(","));
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        let output = tokio::time::timeout(Duration::from_secs(180), command.output()).await;
        let output = output.expect("it has not ended").unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{stdout}{stderr}");
        assert!(eventually(|| sandbox.alive().is_empty()).await);
        assert!(upstream.requests().iter().all(|request| request.rejection.is_none()));
        stdout
    }

    /// Each of the first `count` requests repeats the one before it, and reads the cache.
    fn assert_prefix_kept(&self, count: usize) {
        for pair in self.upstream.requests()[..count].windows(2) {
            assert_eq!(pair[1].lost_since(&pair[0]), [""; 0]);
            assert!(pair[1].usage.cache_read > 0);
        }
    }
}

/// The model, which goes by the user's last words.
fn answer(request: &Recorded, folder: &Path) -> Response {
    let in_an_hour = clock::to_unix(SystemTime::now()) + 3600;
    let blocks = request.blocks("user");
    let is_hosts = |block: &&Value| !block["text"].as_str().is_some_and(|it| it.starts_with('<'));
    let last = blocks.iter().rfind(is_hosts).unwrap();
    match last["text"].as_str().map(str::trim) {
        None => Response::text(format!("It is {}", request.result_text("toolu_a").unwrap().trim())),
        Some("Add") => Response::blocks([call("toolu_a", "add", json!({"a": 2, "b": 3}))]),
        Some("Run") => Response::blocks([call("toolu_a", "bash", json!({"command": "echo 5"}))]),
        Some("Name a knot") if request.body["output_config"]["format"].is_object() => {
            Response::text(r#"{"name": "bowline"}"#)
        }
        Some("Name a knot") => Response::blocks([call(
            "toolu_b",
            &request.tool_names()[0],
            json!({"name": "bowline"}),
        )]),
        Some("Hold") => {
            std::fs::write(folder.join("held"), "").unwrap();
            Response::text("Never finished").hold(&Gate::new(), 3)
        }
        Some("Overloaded") => Response::error(529, "overloaded_error", "Overloaded"),
        Some("Limit") => Response::usage_limit(in_an_hour),
        Some("Overage") => Response::text("Billed").overage(in_an_hour),
        Some("Betas") => Response::text(request.header("anthropic-beta").unwrap()),
        Some(words) => Response::text(format!("Echo {words}")).utilization(0.25, in_an_hour),
    }
}

fn packages() -> &'static Path {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../packages").as_ref()
}

async fn python(file: &str, scenario: &str) -> Machine {
    let (machine, file) = (Machine::new().await, packages().join("python/tests").join(file));
    machine.run(tools::find("python-test/bin/python"), &[file.to_str().unwrap(), scenario]).await;
    machine
}

async fn node(file: &str, scenario: &str) -> Machine {
    let (machine, file) = (Machine::new().await, tools::find("npm-test").join(file));
    machine.run(tools::find("node/bin/node"), &[file.to_str().unwrap(), scenario]).await;
    machine
}

/// A tool loop of two calls, a stream that goes on from it, and typed output.
macro_rules! frameworks {
    ($($name:ident: $language:ident($file:literal),)*) => {$(
        #[tokio::test]
        async fn $name() {
            let machine = $language($file, stringify!($name)).await;
            assert_eq!(machine.upstream.count(), 4);
            machine.assert_prefix_kept(3);
        }
    )*};
}

frameworks! {
    python_sdk: python("frameworks.py"),
    pydantic_ai: python("frameworks.py"),
    langchain: python("frameworks.py"),
    typescript_sdk: node("frameworks.mjs"),
    vercel_ai: node("frameworks.mjs"),
}

/// Scenarios of both transports, each with the number of requests that it may make.
macro_rules! transports {
    ($($name:ident: $requests:literal,)*) => {$(
        mod $name {
            #[tokio::test]
            async fn python() {
                let machine = super::python("transport.py", stringify!($name)).await;
                assert_eq!(machine.upstream.count(), $requests);
            }

            #[tokio::test]
            async fn node() {
                let machine = super::node("transport.mjs", stringify!($name)).await;
                assert_eq!(machine.upstream.count(), $requests);
            }
        }
    )*};
}

transports! {
    many_at_once: 8,
    cancelling: 4,
    errors: 3,
    overage: 2,
    headers_and_notices: 3,
    without_a_request: 0,
    lifetime: 4,
}

#[tokio::test]
async fn the_vercel_ai_sdk_does_not_retry_a_usage_limit() {
    assert_eq!(node("frameworks.mjs", "vercel_limit").await.upstream.count(), 1);
}

#[tokio::test]
async fn pi_needs_only_pi_install() {
    let machine = Machine::new().await;
    let (node, pi) = (tools::find("node/bin/node"), tools::find("pi-1.10.0/node_modules/.bin/pi"));
    let [registry, dist] = ["npm-test/registry.mjs", "npm-test/dist"].map(tools::find);
    let [pi, registry, dist] = [&pi, &registry, &dist].map(|path| path.to_str().unwrap());
    machine.run(node.clone(), &[registry, dist, pi, "install", "npm:tether-claude"]).await;

    assert_eq!(machine.run(node.clone(), &[pi, "--offline", "-p", "Run"]).await, "It is 5\n");
    let events = machine.run(node, &[pi, "--offline", "--continue", "--mode", "json", "Hi"]).await;
    assert!(events.contains("text_delta") && events.contains("Echo Hi"), "{events}");
    assert_eq!(machine.upstream.count(), 3);
    machine.assert_prefix_kept(3);
}

#[tokio::test]
async fn each_package_holds_the_program() {
    let machine = Machine::new().await;
    let archive = tools::find("archive-test");
    for program in [
        tools::find("python-test/bin/tether"),
        tools::find("npm-test/node_modules/.bin/tether"),
        archive.join("tether"),
    ] {
        let version = machine.run(program, &["--version"]).await;
        assert_eq!(version.trim(), concat!("tether ", env!("CARGO_PKG_VERSION")));
    }
    let advice = machine
        .run(tools::find("npm-test/node_modules/.bin/tether"), &["accounts", "add", "work"])
        .await;
    assert!(advice.contains("`npx tether accounts login work`"), "{advice}");
    let completions = std::fs::read_to_string(archive.join("completions/tether.bash")).unwrap();
    assert!(completions.contains("--allow-overage"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_program_is_stripped_and_needs_no_glibc_after_2_17() {
    let bytes = std::fs::read(tools::find("archive-test/tether")).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let minor = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok();
    let newest = text.split("\0GLIBC_2.").skip(1).filter_map(minor).max().unwrap();
    assert!(newest <= 17, "it needs glibc 2.{newest}");
    assert!(!text.contains("\0.symtab\0"));
}
