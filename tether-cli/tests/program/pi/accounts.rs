//! `/claude-accounts`.

use serde_json::json;

use super::driver::{FAKE_CLAUDE, NEWEST, OLDEST, Pi, bash};
use crate::host::{Machine, finish};
use crate::pty::Terminal;

on_each_pi!(pis_own_login_signs_claude_code_in);

/// RPC has no `/login`.
async fn pis_own_login_signs_claude_code_in(version: &str) {
    let machine = Machine::with_pi().await;
    let mut terminal = Terminal::run(machine.pi(version, &[]).env("TETHER_CLAUDE", FAKE_CLAUDE));
    terminal.expect("To log in").await;
    // Pasted, so that no completion takes the Enter.
    terminal.press("\x1b[200~/login tether\x1b[201~\r").await;
    terminal.expect("Sign in with an account").await;
    terminal.press("\r").await;
    terminal.expect("https://login.example/").await;
    terminal.expect("to submit").await;
    terminal.press("right#state\r").await;
    terminal.expect("Logged in to Claude Code (tether)").await;

    assert!(machine.sandbox.home().join(".claude/login").exists());
    assert!(machine.sandbox.files_holding("right#state").is_empty());
}

#[tokio::test]
async fn login_and_purge_ask_in_pis_dialogs() {
    let machine = Machine::with_pi().await;
    let mut pi = Pi::start(machine.pi(OLDEST, &[]).env("TETHER_CLAUDE", FAKE_CLAUDE));
    pi.submit("/claude-accounts add work --email ada@example.com").await;
    pi.answer("input", json!({"cancelled": true})).await;
    pi.until("response").await;
    assert!(pi.command("/claude-accounts ls").await.contains("pending"));
    assert!(pi.command("/claude-accounts failover").await.contains("Failover is off"));
    for line in ["/claude-accounts switch work", "/claude-accounts switch work --session"] {
        assert!(pi.command(line).await.contains("not logged in"));
    }
    assert_eq!(pi.status["tether"], "claude");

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
    for line in ["add work", "switch work"] {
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

#[tokio::test]
async fn another_window_says_that_it_follows_a_switch_and_a_session_can_move_alone() {
    let machine = Machine::with_pi().await;
    let [mut here, mut there] = [(); 2].map(|()| Pi::start(&mut machine.pi(NEWEST, &[])));
    let account_of = async |pi: &mut Pi| {
        pi.ask("Hello").await;
        pi.command("/tether").await.split('"').nth(1).unwrap().to_owned()
    };
    here.command("/claude-accounts add work").await;
    here.command("/claude-accounts switch --session work").await;
    assert_eq!([account_of(&mut here).await, account_of(&mut there).await], ["work", "default"]);

    assert!(here.command("/claude-accounts switch work").await.contains("Other windows follow"));
    there.told.clear();
    assert_eq!([account_of(&mut there).await, account_of(&mut there).await], ["work", "work"]);
    let warning = there.told[0].clone();
    assert!(warning.contains(r#"switched to "work""#), "{warning}");
    assert_eq!((there.times_told("switched to"), here.times_told("switched to")), (1, 0));
    there.command(warning.split('`').nth(1).unwrap()).await;
    assert_eq!(account_of(&mut there).await, "default");
}
