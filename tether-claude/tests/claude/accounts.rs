use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tether_claude::accounts::{Removal, Roster};
use tether_claude::doctor::{self, Verdict};
use tether_claude::login::Method;
use tether_core::guard::{FileStore, GuardStore};
use tether_core::{Accounts, ErrorKind};

use crate::fixture::{Fixture, User};

const SETTINGS: &str = "tether/settings.json";
const V1: &str = include_str!("../fixtures/settings-v1.json");

async fn order(roster: &Roster, requested: Option<&str>) -> Vec<String> {
    let selection = roster.select(requested).await.unwrap();
    let all = [selection.account].into_iter().chain(selection.fallbacks);
    all.map(|account| account.name.to_string()).collect()
}

fn removal(how: Value) -> Removal {
    serde_json::from_value(how).unwrap()
}

#[tokio::test]
async fn the_call_outranks_the_host_which_outranks_the_stored_default() {
    let fixture = Fixture::new();
    assert_eq!(order(&fixture.roster(), None).await, ["default"]);
    assert!(!fixture.path("tether").exists());

    let roster = fixture.ready(&["a", "b", "c"]).await;
    fixture.roster().switch("a").await.unwrap();
    assert_eq!(order(&roster, None).await, ["a"]);
    let roster = roster.prefer("b");
    assert_eq!(order(&roster, None).await, ["b"]);
    assert_eq!(order(&roster, Some("c")).await, ["c"]);
    assert_eq!(roster.select(Some("default")).await.unwrap().account.profile, None);
    let unknown = roster.select(Some("d")).await.unwrap_err().to_string();
    assert!(unknown.contains("default, a, b, c"), "{unknown}");
    assert_eq!(fs::metadata(fixture.path(SETTINGS)).unwrap().mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(fixture.path("tether/accounts/a")).unwrap().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn failover_takes_the_next_ready_subscriptions_however_the_file_was_saved() {
    let fixture = Fixture::new();
    for text in [V1.to_owned(), format!("\u{feff}{}\r\n", V1.replace('\n', "\r\n"))] {
        fixture.write(SETTINGS, text);
        assert_eq!(order(&fixture.roster(), None).await, ["work", "side", "default"]);
    }
    fixture.roster().set_failover(false).await.unwrap();
    assert_eq!(order(&fixture.roster(), None).await, ["work"]);
}

#[tokio::test]
async fn turning_failover_on_finds_out_who_pays_for_the_users_own_login() {
    let fixture = Fixture::new();
    let roster = fixture.ready(&["work"]).await.prefer("work");
    for (login, fallbacks) in [("claude.ai", &["default"][..]), ("api_key", &[]), ("novel", &[])] {
        fixture.write(".claude/login", login);
        assert_eq!(roster.set_failover(true).await.unwrap().fallbacks, fallbacks);
    }
}

#[tokio::test]
async fn a_fallback_is_asked_who_pays_when_a_call_moves() {
    let fixture = Fixture::new();
    let roster = fixture.ready(&["work"]).await;
    roster.set_failover(true).await.unwrap();
    let work = roster.select(None).await.unwrap().fallbacks.remove(0);
    roster.confirm_fallback(&work).await.unwrap();
    fixture.write("tether/accounts/work/login", "api_key");
    assert!(roster.confirm_fallback(&work).await.is_err());
    assert_eq!(order(&roster, None).await, ["default"]);
}

#[tokio::test]
async fn a_rewrite_keeps_unknown_keys_and_a_link() {
    let fixture = Fixture::new();
    let mut stored: Value = serde_json::from_str(V1).unwrap();
    stored["theme"] = json!({"dark": [1, 2.5]});
    stored["accounts"][1]["colour"] = json!("red");
    fixture.write("dotfiles/settings.json", stored.to_string());
    fs::create_dir(fixture.path("tether")).unwrap();
    symlink(fixture.path("dotfiles/settings.json"), fixture.path(SETTINGS)).unwrap();

    fixture.roster().switch("side").await.unwrap();
    stored["default_account"] = json!("side");
    assert_eq!(fixture.read("dotfiles/settings.json").parse::<Value>().unwrap(), stored);
}

#[tokio::test]
async fn a_broken_file_is_named_and_kept() {
    let fixture = Fixture::new();
    let cases: [(&[u8], _); _] = [
        (b"{\n\"failover\": true,\n}", "line 3"),
        (b"{\"failover\": \"yes\"}", "expected a boolean"),
        (b"", "EOF"),
        (br#"{"accounts": [{"name": "a", "payer": "Subscription"}]}"#, "`subscription`"),
        (b"[]", "expected a map"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
        (br#"{"version": 2, "accounts": 7}"#, "newer tether"),
        (br#"{"accounts": [{"name": "../x"}]}"#, "cannot name an account"),
        (br#"{"accounts": [{"name": "a"}, {"name": "a"}]}"#, "twice"),
    ];
    for (content, fault) in cases {
        fixture.write(SETTINGS, content);
        let roster = fixture.roster();
        let added = roster.add("work", Method::default()).await;
        for error in [added.unwrap_err(), roster.select(None).await.unwrap_err()] {
            let message = error.to_string();
            assert!(message.contains(SETTINGS) && message.contains(fault), "{message}");
        }
        assert_eq!(fs::read(fixture.path(SETTINGS)).unwrap(), content);
    }
}

#[tokio::test]
async fn concurrent_writers_lose_nothing() {
    let fixture = Fixture::new();
    let mut adds = tokio::task::JoinSet::new();
    for number in 0..16 {
        let roster = fixture.roster();
        adds.spawn(async move { roster.add(&format!("a{number}"), Method::default()).await });
    }
    assert!(adds.join_all().await.iter().all(Result::is_ok));
    assert_eq!(fixture.roster().list().await.unwrap().accounts.len(), 17);
}

#[tokio::test]
async fn a_name_cannot_leave_its_folder() {
    let fixture = Fixture::new();
    let (roster, long) = (fixture.roster(), "a".repeat(33));
    let purge = removal(json!({"purge": true, "force": true}));
    for name in
        ["", ".", "..", "../x", "/x", "a\\b", "a b", "-a", "Work", "é", "nul", &long, "default"]
    {
        let added = roster.add(name, Method::default()).await;
        let removed = roster.remove(name, purge, &User::types(&[])).await;
        for error in [added.unwrap_err(), removed.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{name}");
        }
    }
    assert!(!fixture.path(SETTINGS).exists());
}

#[tokio::test]
async fn only_a_confirmed_purge_deletes_the_profile_and_forgets_the_latch() {
    let fixture = Fixture::new();
    let roster = fixture.ready(&["work"]).await;
    let store = FileStore::new(fixture.path("tether").join(FileStore::FILE_NAME));
    let until = SystemTime::now() + Duration::from_secs(3600);
    store.update("work", &|standing| standing.overage_until = Some(until)).unwrap();
    let is_latched = || store.load("work").unwrap().overage_until.is_some();
    let (login, purge) =
        (fixture.path("tether/accounts/work/login"), removal(json!({"purge": true})));

    let declined = roster.remove("work", purge, &User::types(&["no"])).await.unwrap_err();
    assert_eq!(declined.kind(), ErrorKind::Cancelled);
    assert_eq!(order(&roster, Some("work")).await, ["work"]);

    roster.remove("work", Removal::default(), &User::types(&[])).await.unwrap();
    assert!(roster.select(Some("work")).await.is_err() && login.exists() && is_latched());

    roster.remove("work", purge, &User::types(&["yes"])).await.unwrap();
    assert!(!fixture.path("tether/accounts/work").exists() && !is_latched());
    assert!(roster.remove("work", purge, &User::types(&[])).await.is_err());
}

#[tokio::test]
async fn a_purge_that_cannot_forget_the_latch_changes_nothing() {
    let fixture = Fixture::new();
    let roster = fixture.ready(&["work"]).await;
    fixture.write("tether/allowance.json", "{");
    let how = removal(json!({"purge": true, "revoke": true, "force": true}));
    let error = roster.remove("work", how, &User::types(&[])).await.unwrap_err();
    assert!(error.to_string().contains("allowance.json"), "{error}");
    assert!(fixture.path("tether/accounts/work/login").exists());
    assert_eq!(order(&roster, Some("work")).await, ["work"]);
}

#[tokio::test]
async fn removing_the_default_asks_and_a_failed_logout_removes_nothing() {
    let fixture = Fixture::new();
    let (roster, revoke) = (fixture.ready(&["work"]).await, removal(json!({"revoke": true})));
    roster.switch("work").await.unwrap();
    roster.remove("work", revoke, &User::types(&["yes"])).await.unwrap();
    assert!(!fixture.path("tether/accounts/work/login").exists());
    assert_eq!(order(&roster, None).await, ["default"]);

    roster.add("work", Method::default()).await.unwrap();
    roster.remove("work", revoke, &User::types(&[])).await.unwrap_err();
    assert_eq!(roster.list().await.unwrap().accounts.len(), 2);
}

#[tokio::test]
async fn the_users_own_profile_is_never_touched() {
    let fixture = Fixture::new();
    drop(fixture.ready(&["work"]).await);
    fixture.write(".claude/login", "claude.ai");
    symlink(fixture.path(".claude"), fixture.path("tether/accounts/linked")).unwrap();
    let work = fixture.path("tether/accounts/work");
    let adopted = fixture.roster_with(&[("CLAUDE_CONFIG_DIR", work.to_str().unwrap())]);

    for (roster, name) in [(fixture.roster(), "linked"), (adopted, "work")] {
        for flag in ["purge", "revoke"] {
            let how = removal(json!({flag: true, "force": true}));
            let error = roster.remove(name, how, &User::types(&[])).await.unwrap_err();
            assert!(error.to_string().contains("own profile"), "{error}");
        }
    }
    assert!(fixture.path(".claude/login").exists() && work.join("login").exists());
}

#[tokio::test]
async fn the_doctor_finds_twins_and_left_over_profiles() {
    let fixture = Fixture::new();
    let roster = fixture.ready(&["work", "twin", "gone"]).await.prefer("work");
    roster.remove("gone", Removal::default(), &User::types(&[])).await.unwrap();

    // A host may run it on any thread.
    let report = tokio::spawn(async move { doctor::examine_accounts(&roster).await });
    let report = report.await.unwrap();
    let warnings = report.checks.iter().filter(|check| check.verdict == Verdict::Warning);
    let warnings: Vec<_> = warnings.map(|check| check.message.as_str()).collect();
    let [no_login, twins, left_over] = warnings[..] else { panic!("{report}") };
    assert!(report.is_healthy() && no_login.contains("\"default\" has no login"), "{report}");
    assert!(
        twins.contains(r#""work" and "twin""#) && left_over.contains("gone belongs to no account"),
        "{report}"
    );
}
