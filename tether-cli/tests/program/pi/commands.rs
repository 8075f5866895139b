//! Slash commands, the status line, warming and the model list.

use std::fs;
use std::time::Duration;

use serde_json::json;
use tether_testkit::tools::{CEILING, FLOOR};
use tether_testkit::upstream::Response;

use super::driver::{NEWEST, Pi, in_an_hour};
use crate::host::{Machine, finish, soon};
use crate::install::with_npm;

on_each_pi!(the_allowance_is_shown_and_only_warm_probes, a_new_model_appears_without_a_restart);

async fn the_allowance_is_shown_and_only_warm_probes(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    assert!(pi.command("/warm").await.starts_with("Nothing to warm"));

    upstream.push(Response::text("Hi").utilization(0.61, in_an_hour()));
    pi.ask("One").await;
    assert_eq!(pi.status["tether"], "claude · 5h 61%");

    let refresh = pi.call(json!({"maxTokens": 1, "reasoning": "high"})).await;
    assert!(refresh["reply"]["stopReason"] == "error" && refresh["retry"] == false, "{refresh}");
    assert_eq!(upstream.count(), 1);

    let warmed = pi.command("/warm").await;
    assert!(warmed.starts_with("Cache refreshed"), "{warmed}");
    machine.assert_cache_kept_since(0);

    pi.ask("Two").await;
    assert_eq!((upstream.count(), sandbox.launches().len()), (3, 2));
    let headers = pi.status["headers"].as_str().unwrap();
    assert!(
        headers.contains(r#""anthropic-ratelimit-unified-5h-utilization":"0.61""#),
        "{headers}"
    );
    let last = upstream.last().unwrap();
    assert!(!last.contains("61%") && !last.contains("Cache refreshed"));
}

#[tokio::test]
async fn with_warming_on_pis_refresh_is_a_probe() {
    let machine = Machine::with_pi().await;
    let variables = [("TETHER_WARM", "both"), ("TETHER_THINKING_DISPLAY", "omitted")];
    let mut pi = Pi::start(machine.pi(NEWEST, &[]).envs(variables));
    pi.ask("One").await;
    assert_eq!(machine.upstream.last().unwrap().body["thinking"]["display"], "omitted");

    let refresh = pi.call(json!({"maxTokens": 1})).await;
    machine.assert_cache_kept_since(0);
    let read = machine.upstream.last().unwrap().usage.cache_read;
    assert_eq!(refresh["reply"]["usage"]["cacheRead"], read, "{refresh}");
    pi.ask("Two").await;
    let report = pi.command("/tether").await;
    assert!(report.starts_with("Last turn append") && report.contains("next probe in"), "{report}");
}

async fn a_new_model_appears_without_a_restart(version: &str) {
    let machine = Machine::with_pi().await;
    fs::remove_file(machine.stored_models()).unwrap();
    let row = json!({"id": "claude-sonnet-9", "runtime": {"max_output_tokens": 9000}});
    let catalog = json!({"catalog": {"config": {"models": [row]}}});
    let folder = machine.sandbox.home().join(".claude/cache/model-catalog");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("a-cc.json"), catalog.to_string()).unwrap();

    let mut pi = Pi::start(&mut machine.pi(version, &[]));
    soon(async {
        while !pi.rpc("get_available_models", json!({})).await.to_string().contains("sonnet-9") {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
    assert_eq!(machine.upstream.count(), 0);
    // One has listed the models, and one waits for the prompt.
    assert_eq!(machine.sandbox.launches().len(), 2);
    pi.set_model("tether", "claude-sonnet-9").await;
    pi.ask("One").await;
    let body = &machine.upstream.last().unwrap().body;
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("claude-sonnet-9"), &json!(9000)));
    pi.stop().await;

    let launches = machine.sandbox.launches();
    let listed = finish(&mut machine.pi(version, &["--list-models", "tether"]), "").await;
    assert!(listed.stdout.contains("claude-sonnet-9"), "{}{}", listed.stdout, listed.stderr);
    assert_eq!(machine.sandbox.launches(), launches);
}

#[tokio::test]
async fn claude_cli_installs_and_explains_itself() {
    let machine = with_npm().await.and_pi().await;
    let path = format!("{}:/usr/bin:/bin", machine.sandbox.tmp().display());
    let mut pi = Pi::start(machine.pi(NEWEST, &[]).env("PATH", path));
    let status = pi.command("/claude-cli").await;
    assert!(status.contains(CEILING) && status.contains("Published  2.1.400"), "{status}");
    let help = pi.command("/claude-cli --help").await;
    assert!(help.contains("Usage: /claude-cli"), "{help}");
    let typo = pi.command("/claude-cli instal").await;
    assert!(typo.contains("'install'"), "{typo}");

    let installed = pi.command(&format!("/claude-cli  install {FLOOR} ")).await;
    assert!(machine.home().join("cli/current").exists(), "{installed}");
    assert!(installed.contains(FLOOR) && machine.upstream.count() == 0, "{installed}");
}
