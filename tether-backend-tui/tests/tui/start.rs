//! Each thing that keeps the UI from starting has its own message, and costs no request.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tether_backend_tui::TuiBackend;
use tether_core::{ErrorKind, Message, Tether};
use tether_testkit::tools;

use crate::{Fixture, hello, request, tether};

#[tokio::test]
async fn trust_is_only_granted_when_asked_for() {
    let fixture = Fixture::new().await;
    let config = fixture.config().working_dir(fixture.sandbox.tmp());
    let message = fixture.refusal(config.clone(), ErrorKind::NeedsTrust).await;
    assert!(message.contains("let tether accept"), "{message}");

    let tether = Tether::new(TuiBackend::with_config(config).trust_working_dir(true));
    tether.complete(hello()).await.unwrap();
    tether.shutdown().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn onboarding_is_named() {
    crate::require_loopback_only();
    let fixture = Fixture::new().await;
    fs::write(fixture.sandbox.home().join(".claude.json"), "{}").unwrap();
    let message = fixture.refusal(fixture.config(), ErrorKind::Config).await;
    assert!(message.contains("onboarding"), "{message}");
}

#[tokio::test]
async fn a_key_that_awaits_approval_is_named_but_not_shown() {
    let mut fixture = Fixture::new().await;
    fixture.set("ANTHROPIC_API_KEY", "sk-ant-placeholder-with-a-long-TAIL");
    let config = fixture.config().pass_env(["ANTHROPIC_API_KEY"]);
    let message = fixture.refusal(config, ErrorKind::Config).await;
    assert!(message.contains("ANTHROPIC_API_KEY") && !message.contains("TAIL"), "{message}");
}

#[tokio::test]
async fn a_fault_in_the_settings_is_named() {
    let fixture = Fixture::new().await;
    for (settings, cause) in [
        (json!({"model": 7}), "model: Expected string"),
        (json!({"disableAllHooks": true}), "runs no hooks"),
        (json!({"hooks": []}), "must be objects"),
        (json!({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}), "CLAUDE_CODE_USE_BEDROCK"),
    ] {
        let message = fixture.refusal(fixture.config().settings(settings), ErrorKind::Config).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn an_exit_is_explained_by_the_screen() {
    let mut fixture = Fixture::new().await;
    fixture.before_the_cli("printf '\\033[31mout of ink\\033[0m'; exit 3");
    let message = fixture.refusal(fixture.config(), ErrorKind::Exited).await;
    assert!(message.contains("status: 3") && message.contains("\"out of ink\""), "{message}");
}

#[tokio::test]
async fn a_cli_that_only_print_mode_supports_is_refused() {
    let fixture = Fixture::new().await;
    let config = fixture.config().claude(tools::claude(tools::FLOOR));
    let message = fixture.refusal(config, ErrorKind::UnsupportedVersion).await;
    assert!(message.contains(tether_testkit::tools::TUI_FLOOR), "{message}");
}

#[tokio::test]
async fn a_probe_runs_none_of_the_hooks_that_a_call_does() {
    let fixture = Fixture::new().await;
    fixture.upstream.set_cache_minimum(1);
    let hook = json!([{"hooks": [{"type": "command", "command": "echo ran >> hooks.log"}]}]);
    let tether = tether(fixture.config().settings(json!({"hooks": {"SessionStart": hook}})));
    tether.complete(hello().conversation("key")).await.unwrap();
    let log = fixture.sandbox.work().join("hooks.log");
    fs::remove_file(&log).expect("the call has run its hook");

    assert!(tether.warm("key").await.unwrap().hit);
    tether.shutdown().await;
    assert!(!log.exists());
}

#[tokio::test]
#[ignore = "it keeps every core busy for minutes; run it with --ignored"]
async fn fifty_launches_in_a_row_succeed_on_a_busy_machine() {
    let running = Arc::new(AtomicBool::new(true));
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        let running = running.clone();
        std::thread::spawn(move || while running.load(Ordering::Relaxed) {});
    }
    let fixture = Fixture::new().await;
    let tether = tether(fixture.config());
    for launches in 1..=50 {
        tether.complete(hello().one_off()).await.unwrap();
        assert_eq!(fixture.upstream.count(), launches);
        assert_eq!(fixture.upstream.last().unwrap().tool_names(), ["mcp__host__read"]);
    }
    running.store(false, Ordering::Relaxed);
    tether.shutdown().await;
    println!("50 calls took {} starts", fixture.sandbox.launches().len());
}

#[tokio::test]
async fn a_resumed_history_gets_its_notes_where_more_words_cannot_move_them() {
    let fixture = Fixture::new().await;
    let tether = tether(fixture.config().claude_notes(true));
    let mut history =
        vec![Message::user("Yesterday."), Message::assistant("Work."), Message::user("Go on.")];
    tether.complete(request(&history)).await.unwrap();
    history.push(Message::user("No, wait."));
    tether.complete(request(&history)).await.unwrap();
    tether.shutdown().await;
    let requests = fixture.upstream.requests();
    assert_eq!((requests.len(), requests[1].lost_since(&requests[0])), (2, vec![]));
    assert!(requests[1].contains("Today's date"));
}

#[tokio::test]
async fn a_policy_that_the_ui_would_escape_refuses_the_call() {
    let mut fixture = Fixture::new().await;
    let plan = tether_testkit::upstream::Plan::Team;
    let subscriber = fixture.upstream.subscribe(&fixture.sandbox, plan).await.unwrap();
    subscriber.set_managed_settings(json!({"availableModels": ["haiku"]}));
    fixture.environment = subscriber.env();
    let message = fixture.refusal(fixture.config(), ErrorKind::Config).await;
    assert!(message.contains("managed settings"), "{message}");
}
