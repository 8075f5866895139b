use std::time::Duration;

use tether_claude::accounts::{LoginState, Roster};
use tether_claude::login::{Method, Payer};
use tether_core::{Accounts, ErrorKind};

use crate::fixture::{Fixture, RIGHT_CODE, User};

async fn with_work(roster: Roster) -> Roster {
    roster.add("work", Method::default()).await.unwrap();
    roster
}

async fn state(roster: &Roster) -> LoginState {
    roster.list().await.unwrap().accounts[1].state
}

#[tokio::test]
async fn a_wrong_code_can_be_followed_by_the_right_one() {
    let fixture = Fixture::new();
    let roster = fixture.roster();
    let mut method = Method::default();
    (method.email, method.sso) = (Some("ada@example.com".into()), true);
    roster.add("work", method).await.unwrap();
    assert_eq!(roster.select(Some("work")).await.unwrap_err().kind(), ErrorKind::SignedOut);

    let user = User::types(&["half", "", "two\nlines", " right#state\r\n"]);
    let status = roster.login(Some("work"), None, &user).await.unwrap();

    assert_eq!(
        status.to_string(),
        r#"Account "work" is logged in: ada@example.com, max subscription."#
    );
    assert_eq!(fixture.read("arguments"), "auth login --claudeai --email ada@example.com --sso\n");
    let seen = user.seen();
    assert!(seen[0].ends_with("\nhttps://login.example/authorize?code=true&state=s"), "{seen:?}");
    assert_eq!(seen.iter().filter(|text| text.contains("not accepted")).count(), 3);
    let profile = roster.select(Some("work")).await.unwrap().account.profile.unwrap();
    assert!(profile.join("login").exists() && !fixture.path(".claude").exists());
    assert!(!fixture.read("tether/settings.json").contains("right"));
}

#[tokio::test]
async fn the_browser_can_finish_while_the_question_is_open() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.roster_with(&[("FAKE_LOGIN", "browser")])).await;
    let mut console = Method::default();
    console.console = true;
    let status = roster.login(Some("work"), Some(console), &User::types(&[])).await.unwrap();
    assert_eq!(status.login.unwrap().payer, Payer::Api);
    assert!(roster.list().await.unwrap().accounts[1].method.console);
}

#[tokio::test]
async fn a_cancelled_login_asks_the_cli_to_end() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.roster()).await;
    let error = roster.login(Some("work"), None, &User::types(&["cancel"])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(fixture.path("ended").exists());
    assert_eq!(state(&roster).await, LoginState::Pending);
}

#[tokio::test]
async fn a_dropped_login_asks_the_cli_to_end() {
    let fixture = Fixture::new();
    let (roster, user) = (with_work(fixture.roster()).await, User::types(&[]));
    let until = async |condition: &dyn Fn() -> bool| {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let is_asked = || user.seen().len() == 2;
    tokio::select! {
        outcome = roster.login(Some("work"), None, &user) => panic!("{outcome:?}"),
        () = until(&is_asked) => {}
    }
    let has_ended = || fixture.path("ended").exists();
    tokio::time::timeout(Duration::from_secs(60), until(&has_ended)).await.unwrap();
}

#[tokio::test]
async fn a_login_times_out() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.roster().login_timeout(Duration::from_millis(200))).await;
    let error = roster.login(Some("work"), None, &User::types(&[])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(error.remedy(), Some(&tether_core::Remedy::log_in("work")));
    assert_eq!(state(&roster).await, LoginState::Pending);
}

#[tokio::test]
async fn a_refused_code_is_not_repeated() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.roster()).await;
    let error = roster.login(Some("work"), None, &User::types(&["s3cret#xyz"])).await.unwrap_err();
    let message = error.to_string();
    assert!(message.contains("has expired") && !message.contains("s3cret"), "{message}");
}

#[tokio::test]
async fn only_auth_status_makes_an_account_ready() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.roster_with(&[("FAKE_LOGIN", "hollow")])).await;
    let error = roster.login(Some("work"), None, &User::types(&[RIGHT_CODE])).await.unwrap_err();
    assert_eq!((error.kind(), state(&roster).await), (ErrorKind::SignedOut, LoginState::Pending));
    assert_eq!(roster.switch("work").await.unwrap_err().kind(), ErrorKind::SignedOut);

    fixture.write("tether/accounts/work/login", "claude.ai");
    roster.status(Some("work")).await.unwrap();
    assert_eq!(state(&roster).await, LoginState::Ready);
    std::fs::remove_file(fixture.path("tether/accounts/work/login")).unwrap();
    roster.status(Some("work")).await.unwrap();
    assert_eq!(state(&roster).await, LoginState::Pending);
}

#[tokio::test]
async fn logging_in_to_all_skips_ready_accounts_and_the_users_own() {
    let fixture = Fixture::new();
    let roster = with_work(fixture.ready(&["done"]).await).await;
    let user = User::types(&[RIGHT_CODE]);
    let statuses = roster.login_all(&user).await.unwrap().accounts;
    let logged_in: Vec<_> = statuses.iter().map(|status| status.login.is_some()).collect();
    assert_eq!((logged_in, user.seen().len()), (vec![false, true, true], 2));
}

#[tokio::test]
async fn an_address_is_never_a_flag() {
    let fixture = Fixture::new();
    for text in ["--console", "-a@b", "ada", "a@b c"] {
        let mut method = Method::default();
        method.email = Some(text.into());
        let error =
            fixture.roster().login(None, Some(method), &User::types(&[])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{text}");
    }
}
