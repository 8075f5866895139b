//! The built packages, as installed by scripts/test-packages, on the real Claude Code. The scenarios are
//! in `packages/*/tests`.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod bundles;
mod machine;
mod manual;
mod run;

use std::path::PathBuf;

use tether_testkit::tools;

use self::machine::{Machine, packages};

impl Machine {
    async fn run(&self, program: PathBuf, arguments: &[&str]) -> String {
        self.finish(&mut self.command(program, arguments)).await
    }

    /// Each of the first `count` requests repeats the one before it, and reads the cache.
    fn assert_prefix_kept(&self, count: usize) {
        for pair in self.upstream.requests()[..count].windows(2) {
            assert_eq!(pair[1].lost_since(&pair[0]), [""; 0]);
            assert!(pair[1].usage.cache_read > 0);
        }
    }
}

const NODE: &str = "node/bin/node";
const BUN: &str = "bun/node_modules/.bin/bun";
/// It has the oldest SDK, which is built on httpx, and nothing of ours.
const OLD_PYTHON: &str = "python-old/bin/python";

async fn python(file: &str, scenario: &str) -> Machine {
    let (machine, file) = (Machine::new().await, packages().join("python/tests").join(file));
    machine.run(tools::find("python-test/bin/python"), &[file.to_str().unwrap(), scenario]).await;
    machine
}

/// The wheel is in a folder of its own, from `pip install --target`.
async fn old_python(file: &str, scenario: &str) -> Machine {
    let (machine, file) = (Machine::new().await, packages().join("python/tests").join(file));
    let mut command = machine.command(tools::find(OLD_PYTHON), &[file.to_str().unwrap(), scenario]);
    machine.finish(command.env("PYTHONPATH", tools::find("python-target"))).await;
    machine
}

async fn node(file: &str, scenario: &str) -> Machine {
    javascript(NODE, file, scenario).await
}

async fn bun(file: &str, scenario: &str) -> Machine {
    javascript(BUN, file, scenario).await
}

async fn javascript(runtime: &str, file: &str, scenario: &str) -> Machine {
    let (machine, file) = (Machine::new().await, tools::find("npm-test").join(file));
    machine.run(tools::find(runtime), &[file.to_str().unwrap(), scenario]).await;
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

/// Scenarios of the transports, each with the number of requests that it may make.
macro_rules! transports {
    ($($name:ident: $requests:literal,)*) => {$(
        mod $name {
            transports!($name, $requests: python("transport.py"), old_python("transport.py"), node("transport.mjs"), bun("transport.mjs"));
        }
    )*};
    ($name:ident, $requests:literal: $($runtime:ident($file:literal)),*) => {$(
        #[tokio::test]
        async fn $runtime() {
            let machine = super::$runtime($file, stringify!($name)).await;
            assert_eq!(machine.upstream.count(), $requests);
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
    waiting: 2,
    batches: 6,
    installed: 2,
}

mod forks {
    transports!(forks, 5: python("transport.py"));
}

mod typed_responses {
    transports!(typed_responses, 6: python("transport.py"));
}

#[tokio::test]
async fn a_large_gather_makes_one_request_a_call() {
    assert_eq!(python("transport.py", "gather").await.upstream.count(), 50);
}

#[tokio::test]
async fn a_client_for_each_single_question_takes_four_launches() {
    for machine in [python("transport.py", "singles").await, node("transport.mjs", "singles").await]
    {
        assert_eq!(machine.upstream.count(), 12);
        let ledger = std::fs::read_to_string(machine.sandbox.data().join("ledger.jsonl")).unwrap();
        assert!(machine.sandbox.launches().len() <= 4, "{ledger}");
    }
}

#[tokio::test]
async fn the_vercel_ai_sdk_runs_on_bun() {
    assert_eq!(bun("frameworks.mjs", "vercel_ai").await.upstream.count(), 4);
}

#[tokio::test]
async fn the_vercel_ai_sdk_does_not_retry_a_usage_limit() {
    assert_eq!(node("frameworks.mjs", "vercel_limit").await.upstream.count(), 1);
}

#[tokio::test]
async fn pi_needs_only_pi_install() {
    let machine = Machine::new().await;
    let (node, pi) = (tools::find("node/bin/node"), tools::find("pi-1.11.0/node_modules/.bin/pi"));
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

#[cfg(target_os = "linux")]
#[test]
fn the_linux_package_declares_its_libc() {
    let folder = tools::find("npm-test/node_modules").read_dir().unwrap().flatten();
    let package =
        folder.map(|it| it.path()).find(|it| it.to_str().unwrap().contains("/tether-claude-linux"));
    let manifest = std::fs::read_to_string(package.unwrap().join("package.json")).unwrap();
    assert_eq!(manifest.parse::<serde_json::Value>().unwrap()["libc"][0], "glibc");
}
