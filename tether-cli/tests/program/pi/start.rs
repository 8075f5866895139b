//! The start of a session: its model, its process and its health.

use std::fs;

use serde_json::json;
use tether_testkit::sandbox::eventually;

use super::driver::{FAKE_CLAUDE, MODEL, NEWEST, Pi};
use crate::host::{Machine, finish};

on_each_pi!(a_process_waits_for_the_first_prompt_on_a_sensible_model);

async fn a_process_waits_for_the_first_prompt_on_a_sensible_model(version: &str) {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    fs::remove_file(machine.agent_dir().join("models.json")).unwrap();
    let mut pi = Pi::start(&mut machine.plain_pi(version, &[]));
    let model = pi.rpc("get_state", json!({})).await["model"].take();
    let newest_known = if version == NEWEST { "claude-sonnet-5-6" } else { MODEL };
    assert_eq!([&model["provider"], &model["id"]], ["tether", newest_known]);
    let models = pi.rpc("get_available_models", json!({})).await["models"].take();
    for id in ["claude-sonnet-4-6", "claude-opus-4-6"] {
        let model = models.as_array().unwrap().iter().find(|model| model["id"] == id).unwrap();
        assert_eq!(model["contextWindow"], 200_000);
    }

    assert!(eventually(|| sandbox.alive().len() == 1).await);
    assert_eq!(upstream.count(), 0);
    pi.ask("One").await;
    assert_eq!((upstream.count(), sandbox.launches().len()), (1, 1));

    let seconds = if upstream.last().unwrap().usage.cache_write_1h > 0 { 3600 } else { 300 };
    assert_eq!(pi.rpc("get_state", json!({})).await["model"]["promptCache"]["short"], seconds);
}

#[tokio::test]
async fn on_another_provider_nothing_is_launched() {
    let machine = Machine::with_pi().await;
    fs::remove_file(machine.stored_models()).unwrap();
    let mut pi =
        Pi::start(&mut machine.plain_pi(NEWEST, &["--provider", "other", "--model", "other"]));
    pi.ask("One").await;
    pi.command("/tether").await;
    pi.stop().await;
    assert_eq!(machine.sandbox.launches(), [0; 0]);
}

#[tokio::test]
async fn a_missing_cli_or_login_is_named_at_the_install_and_at_the_start() {
    let machine = Machine::with_pi().await;
    for (claude, in_shell, in_pi) in [
        ("", "`tether cli install`", "`/claude-cli install`"),
        (FAKE_CLAUDE, "`tether accounts login default`", "`/claude-accounts login default`"),
    ] {
        // This PATH holds no Claude Code.
        let path = if claude.is_empty() { machine.sandbox.tmp() } else { "/usr/bin:/bin".as_ref() };
        let variables = [("TETHER_CLAUDE", claude.as_ref()), ("PATH", path)];
        let installed = finish(machine.tether(&["pi", "install"]).envs(variables), "").await;
        assert!(
            installed.code == Some(0) && installed.stdout.contains(in_shell),
            "{}",
            installed.stdout
        );

        let mut pi = Pi::start(machine.pi(NEWEST, &[]).envs(variables));
        let warning = pi.until("notify").await["message"].to_string();
        assert!(warning.contains(in_pi), "{warning}");
    }
    let installed = finish(&mut machine.tether(&["pi", "install"]), "").await.stdout;
    assert!(
        installed.contains("`tether/sonnet`") && !installed.contains("not work"),
        "{installed}"
    );
}
