//! `/claude-accounts`.

use std::path::Path;

use serde_json::json;

use super::driver::{NEWEST, OLDEST, Pi, bash};
use crate::host::{Machine, finish};

#[tokio::test]
async fn login_and_purge_ask_in_pis_dialogs() {
    let machine = Machine::with_pi().await;
    let fake =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tether-claude/tests/fixtures/fake-claude");
    let mut pi = Pi::start(machine.pi(OLDEST, &[]).env("TETHER_CLAUDE", fake));
    pi.command("/claude-accounts add work --email ada@example.com").await;
    assert!(pi.command("/claude-accounts switch work").await.contains("not logged in"));
    assert_eq!(pi.status["tether"], "claude");

    pi.submit("/claude-accounts login work").await;
    pi.answer("input", json!({"cancelled": true})).await;
    pi.until("response").await;
    assert!(pi.command("/claude-accounts").await.contains("pending"));

    pi.submit("/claude-accounts login work").await;
    pi.answer("input", json!({"value": "half"})).await;
    pi.answer("input", json!({"value": "right#state"})).await;
    pi.until("response").await;
    let told = pi.told.join("\n");
    assert!(told.contains("https://login.example/") && told.contains("is logged in"), "{told}");
    assert!(machine.sandbox.files_holding("right#state").is_empty());
    pi.command("/claude-accounts switch work").await;
    assert_eq!(pi.status["tether"], "claude work");

    let profile = machine.home().join("accounts/work");
    for confirmed in [false, true] {
        pi.submit("/claude-accounts remove work --purge").await;
        pi.answer("confirm", json!({"confirmed": confirmed})).await;
        pi.until("response").await;
        assert_eq!(profile.exists(), !confirmed);
    }
    assert_eq!(pi.status["tether"], "claude");
}

#[tokio::test]
async fn a_switch_is_inherited_and_restored() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(&mut machine.pi(NEWEST, &[]));
    for line in ["add work", "status work", "switch work"] {
        pi.command(&format!("/claude-accounts {line}")).await;
    }
    machine.upstream.push(bash("toolu_a", "echo child of $TETHER_ACCOUNT"));
    pi.ask("One").await;
    let last = machine.upstream.last().unwrap();
    assert_eq!(last.result_text("toolu_a").unwrap().trim(), "child of work");
    assert!(!last.contains("tether-account"));
    let session = pi.rpc("get_state", json!({})).await["sessionFile"].take();

    let switched = finish(&mut machine.tether(&["accounts", "switch", "default"]), "").await;
    assert_eq!(switched.code, Some(0), "{}", switched.stderr);
    pi.rpc("new_session", json!({})).await;
    pi.ask("Two").await;
    assert!(pi.command("/tether").await.contains(r#"on "default""#));

    pi.rpc("switch_session", json!({"sessionPath": session})).await;
    pi.ask("Three").await;
    assert!(pi.command("/tether").await.contains(r#"on "work""#));
    machine.assert_cache_kept_since(1);
}
