//! What only the SDK backend can get wrong. Its own crate runs the behaviour suite.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;
use tether_backend_sdk::SDK_VERSION;
use tether_testkit::sandbox::eventually;
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Response};
use tokio::process::Command;

use crate::host::{Host, Machine, a_call, finish, its_result, soon, turn, user, write_script};

fn stdio(machine: &Machine) -> Command {
    let mut command = machine.tether(&["stdio", "--backend", "sdk"]);
    command.env("TETHER_AGENT_SDK", tools::agent_sdk(SDK_VERSION));
    command.env("PATH", format!("{}:/usr/bin:/bin", tools::node().parent().unwrap().display()));
    command
}

/// The one Node among the host's children.
fn bridge(host: &Host) -> Pid {
    let mut find = std::process::Command::new("pgrep");
    let found =
        find.args(["-P", &host.id().to_string(), "-f", "input-type=module"]).output().unwrap();
    Pid::from_raw(String::from_utf8(found.stdout).unwrap().trim().parse().unwrap()).unwrap()
}

#[tokio::test]
async fn all_conversations_share_one_node_which_ends_with_the_last() {
    let machine = Machine::new().await;
    let mut host = Host::start(&mut stdio(&machine));
    machine.upstream.respond_with(|_| a_call());
    for id in 0..3 {
        host.done(turn(id, &[user(format!("Go {id}."))])).await;
    }
    let node = bridge(&host);
    assert!(machine.sandbox.alive().len() >= 3);
    machine.sandbox.kill_clis();
    assert!(
        eventually(|| {
            // The standby may have been on its way.
            machine.sandbox.kill_clis();
            test_kill_process(node).is_err()
        })
        .await
    );
    host.stop().await;
}

/// Has `kill` strike when the CLI is idle, parked on a call, and in a reply that it would continue.
async fn nothing_outlives(kill: impl Fn(&Host, Pid)) {
    let gate = Gate::new();
    let cut = Response::text("Half of it").stop("max_tokens").hold(&gate, 3);
    let states = [("idle", Response::text("Done")), ("parked", a_call()), ("mid-stream", cut)];
    for (state, response) in states {
        let machine = Machine::new().await;
        let mut host = Host::start(&mut stdio(&machine));
        machine.upstream.script([response]);
        host.send(turn(1, &[user("Go.")])).await;
        if state == "mid-stream" {
            soon(gate.reached()).await;
        } else {
            assert!(host.verdict().await["done"].is_object(), "{state}");
        }
        let cli = machine.sandbox.alive()[0];
        kill(&host, bridge(&host));

        // With the gate shut, a CLI that was merely cut off would wait for the rest of its reply.
        assert!(eventually(|| !machine.sandbox.alive().contains(&cli)).await, "{state}");
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert_eq!(machine.upstream.count(), 1, "{state}");
    }
}

#[tokio::test]
async fn a_killed_host_leaves_no_cli_and_causes_no_request() {
    nothing_outlives(|host, _| host.signal(Signal::KILL)).await;
}

#[tokio::test]
async fn a_killed_bridge_leaves_no_cli() {
    nothing_outlives(|_, bridge| kill_process(bridge, Signal::KILL).unwrap()).await;
}

#[tokio::test]
async fn a_conversation_survives_its_bridge() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let mut host = Host::start(stdio(&machine).args(["--max-parked", "1"]));
    machine.upstream.script([a_call(), Response::text("Half of it").hold(&gate, 3)]);
    let call = host.done(turn(1, &[user("Go.")])).await["message"].take();
    let history = [user("Go."), call, its_result()];
    host.send(turn(2, &history)).await;
    soon(gate.reached()).await;
    kill_process(bridge(&host), Signal::KILL).unwrap();
    assert_eq!(host.verdict().await["error"]["kind"], "exited");

    machine.upstream.script([Response::text("Whole")]);
    host.done(turn(3, &history)).await;
    host.stop().await;
    let requests = machine.upstream.requests();
    assert!(requests.len() == 3 && requests[2].lost_since(&requests[1]).is_empty());
}

#[tokio::test]
async fn a_node_that_has_stopped_is_replaced() {
    let machine = Machine::new().await;
    let mut host = Host::start(&mut stdio(&machine));
    host.done(turn(1, &[user("Go.")])).await;
    let stopped = bridge(&host);
    kill_process(stopped, Signal::STOP).unwrap();
    host.done(turn(2, &[user("Another conversation.")])).await;
    assert!(eventually(|| test_kill_process(stopped).is_err()).await);
    host.stop().await;
}

/// The SDK warns of a reply that is fed, as it is before an empty result.
#[tokio::test]
async fn an_earlier_warning_is_not_given_as_the_cause_of_the_bridges_end() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let mut host = Host::start(&mut stdio(&machine));
    machine.upstream.script([a_call(), Response::text("Half of it").hold(&gate, 3)]);
    let call = host.done(turn(1, &[user("Go.")])).await["message"].take();
    let empty = user(json!([{"type": "tool_result", "tool_use_id": "toolu_a", "content": []}]));
    host.send(turn(2, &[user("Go."), call, empty])).await;
    soon(gate.reached()).await;
    kill_process(bridge(&host), Signal::KILL).unwrap();
    let message = host.verdict().await["error"]["message"].to_string();
    assert!(message.contains("SIGKILL") && !message.contains("Warning"), "{message}");
}

/// Has the host run this script in place of the CLI, which it can start with `claude`.
fn wrap(machine: &Machine, command: &mut Command, script: &str) {
    let (claude, wrapper) = (tools::claude(tools::CEILING), machine.sandbox.tmp().join("wrapper"));
    let claude = format!("claude() {{ exec '{}' \"$@\"; }}", claude.display());
    write_script(&wrapper, &format!("{claude}\n[ \"$1\" = --version ] && claude \"$1\"\n{script}"));
    command.env("TETHER_CLAUDE", wrapper);
}

#[tokio::test]
async fn the_clis_last_words_and_its_status_are_passed_on() {
    let machine = Machine::new().await;
    let mut command = stdio(&machine);
    let last = r#"{"type":"rate_limit_event","rate_limit_info":{"rateLimitType":"last_words"}}"#;
    let script =
        format!("trap : TERM\n(claude \"$@\")\ntrap '' TERM\nsleep 0.1\necho '{last}'\nexit 7");
    wrap(&machine, &mut command, &script);
    let mut host = Host::start(&mut command);
    machine.upstream.script([Response::text("Done")]);
    host.done(turn(1, &[user("Go.")])).await;
    host.stop().await;
    let ledger = fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    assert!(ledger.contains("last_words") && ledger.contains(r#""code":7"#), "{ledger}");
}

async fn assert_fails(command: &mut Command, kind: &str, says: &str) {
    let mut host = Host::start(command);
    host.send(turn(1, &[user("Go.")])).await;
    let error = host.verdict().await["error"].take();
    assert!(error["kind"] == kind && error["message"].as_str().unwrap().contains(says), "{error}");
    host.stop().await;
}

#[tokio::test]
async fn a_cli_that_dies_at_its_start_is_quoted() {
    let machine = Machine::new().await;
    let mut command = stdio(&machine);
    wrap(&machine, &mut command, "echo 'out of cheese' >&2; exit 3");
    assert_fails(&mut command, "exited", "exit status: 3").await;
    assert_fails(&mut command, "exited", "out of cheese").await;
}

#[tokio::test]
async fn the_cli_gets_what_print_would_give_it_and_node_acts_on_none_of_it() {
    let machine = Machine::new().await;
    let [seen, preload, ran] =
        ["seen", "preload.cjs", "ran"].map(|f| machine.sandbox.tmp().join(f));
    fs::write(&preload, format!("require('fs').writeFileSync({ran:?}, '')")).unwrap();
    let variables_on = async |backend| {
        let mut command = machine.tether(&["stdio"]);
        command.envs(stdio(&machine).as_std().get_envs().map(|(name, set)| (name, set.unwrap())));
        wrap(&machine, &mut command, &format!("env >{seen:?}\nclaude \"$@\""));
        command.env("TETHER_BACKEND", backend).env("ANTHROPIC_API_KEY", "inherited");
        command.env("NODE_OPTIONS", format!("--require {preload:?}")).env("NODE_V8_COVERAGE", &ran);
        command.env("DEBUG_CLAUDE_AGENT_SDK", "1").env("CLAUDE_CODE_ENTRYPOINT", "claude-desktop");
        let mut host = Host::start(command.env("NODE_EXTRA_CA_CERTS", "/dev/null"));
        machine.upstream.script([Response::text("Done")]);
        host.done(turn(1, &[user("Go.")])).await;
        host.stop().await;
        let seen = fs::read_to_string(&seen).unwrap();
        let pairs = seen.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<BTreeMap<_, _>>()
    };
    let (print, sdk) = (variables_on("print").await, variables_on("sdk").await);
    let only = |these: &BTreeMap<String, String>, those: &BTreeMap<_, _>| -> Vec<_> {
        these.keys().filter(|name| !those.contains_key(*name)).cloned().collect()
    };
    let added = [
        "BUN_ENABLE_CRASH_REPORTING",
        "CLAUDE_AGENT_SDK_VERSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SDK_READS_SESSION_STATE",
    ];
    assert_eq!(only(&sdk, &print), added);
    assert_eq!(only(&print, &sdk), ["DEBUG", "DEBUG_CLAUDE_AGENT_SDK", "NODE_OPTIONS"]);
    let changed = print.iter().filter(|(name, value)| sdk.get(*name).is_some_and(|v| v != *value));
    assert_eq!(
        changed.map(|(name, _)| name).collect::<Vec<_>>(),
        ["TETHER_BACKEND", "XDG_CACHE_HOME"]
    );
    assert_eq!(sdk["CLAUDE_CODE_ENTRYPOINT"], "sdk-ts");
    assert!(!ran.exists());
}

fn fake_sdk(folder: &Path, manifest: &str) {
    let package = folder.join("node_modules/@anthropic-ai/claude-agent-sdk");
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("sdk.mjs"), "").unwrap();
    fs::write(package.join("package.json"), manifest).unwrap();
}

#[tokio::test]
async fn a_missing_or_old_node_or_sdk_is_named_with_its_remedy() {
    let machine = Machine::new().await;
    let folder = machine.sandbox.tmp();
    let mut command = stdio(&machine);
    assert_fails(command.env("PATH", folder), "not_installed", "nodejs.org").await;
    write_script(&folder.join("node"), r#"echo '[16,"/bin/sh"]'"#);
    assert_fails(&mut command, "unsupported_version", "Node 20 or later, and `node` is 16").await;

    let mut command = stdio(&machine);
    assert_fails(command.env("TETHER_AGENT_SDK", ""), "not_installed", "cli install --sdk").await;
    assert_fails(command.env("TETHER_AGENT_SDK", folder), "not_installed", "npm install").await;
    fake_sdk(folder, r#"{"version": "0.2.1"}"#);
    assert_fails(&mut command, "unsupported_version", "is 0.2.1").await;
    fake_sdk(folder, "{");
    assert_fails(&mut command, "not_installed", "is damaged").await;
    assert_eq!((machine.sandbox.launches(), machine.upstream.count()), (vec![], 0));
}

#[tokio::test]
async fn an_installed_sdk_is_found_and_a_failed_install_leaves_it() {
    let machine = Machine::new().await;
    let (bin, sdk) = (machine.sandbox.tmp(), tools::agent_sdk(SDK_VERSION));
    let install = async |npm: &str| {
        write_script(&bin.join("npm"), npm);
        let mut command = machine.tether(&["cli", "install", "--sdk"]);
        finish(command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())), "").await
    };
    let wanted = format!("@anthropic-ai/claude-agent-sdk@{SDK_VERSION}");
    let npm = format!("for last; do :; done; [ $last = {wanted} ] && ln -s {sdk:?}/node_modules .");
    let installed = install(&npm).await;
    assert!(installed.stdout.contains("--backend sdk"), "{}", installed.stderr);
    for npm in ["exit 1", "exit 0"] {
        assert_eq!(install(npm).await.code, Some(1), "{npm}");
    }

    let mut host = Host::start(stdio(&machine).env_remove("TETHER_AGENT_SDK"));
    machine.upstream.script([Response::text("Done")]);
    host.done(turn(1, &[user("Go.")])).await;
    host.stop().await;
}

/// The CLI announces a request that nobody prompted, while the bridge is in no state to pass that on.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_cli_that_goes_on_by_itself_is_stopped_until_the_host_has_judged() {
    let machine = Machine::new().await;
    let mut command = stdio(&machine);
    let (go, pid) = (machine.sandbox.tmp().join("go"), machine.sandbox.tmp().join("pid"));
    let announce = r#"echo '{"type":"system","subtype":"status","status":"requesting"}'"#;
    let later = format!("(until [ -e {go:?} ]; do sleep 0.01; done; {announce}) &");
    wrap(&machine, &mut command, &format!("printf $$ >{pid:?}\n{later}\nclaude \"$@\""));
    let mut host = Host::start(&mut command);
    machine.upstream.script([Response::text("Done")]);
    host.done(turn(1, &[user("Go.")])).await;

    let status = format!("/proc/{}/status", fs::read_to_string(pid).unwrap());
    let bridge = bridge(&host);
    kill_process(bridge, Signal::STOP).unwrap();
    fs::write(go, "").unwrap();
    assert!(eventually(|| fs::read_to_string(&status).unwrap().contains("(stopped)")).await);
    kill_process(bridge, Signal::CONT).unwrap();
    host.stop().await;
    let ledger = fs::read_to_string(machine.home().join("ledger.jsonl")).unwrap();
    assert!(ledger.contains(r#""signal":9"#), "{ledger}");
}
