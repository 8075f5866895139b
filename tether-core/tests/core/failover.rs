//! Moving a conversation to another account.

use tether_core::backend::async_trait;
use tether_core::{Account, Accounts, Cause, ErrorKind, NoticeKind, Result, Selection};
use tether_testkit::Answer;

use crate::rig::*;

fn three_accounts() -> Rig {
    let [a, b, c] = ["a", "b", "c"].map(|name| Account::new(name, name));
    Rig::with(|builder| builder.accounts(Selection::new(a, [b, c])))
}

fn limit(hours: u32) -> Answer {
    Answer::error(error(ErrorKind::UsageLimit).with_reset(hours_from_now(hours)))
}

/// The account of each request.
pub(crate) fn asked(rig: &Rig) -> String {
    rig.backend.requests().iter().map(|request| &*request.account.name).collect()
}

#[tokio::test(start_paused = true)]
async fn with_one_account_a_limit_is_the_verdict() {
    let rig = Rig::new();
    rig.backend.push(limit(1));
    let error = rig.chat().fail().await;
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::UsageLimit, "scripted"));
    assert_eq!(rig.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_limit_in_a_tool_loop_moves_that_conversation_for_good() {
    let rig = three_accounts();
    let mut chat = rig.in_a_tool("go").await;
    rig.backend.push(limit(1));
    let reply = chat.go_on().await;
    assert_eq!((&*reply.account, notices(&reply)), ("b", vec![NoticeKind::Failover]));
    assert_eq!(route(&reply), import(Cause::AccountChanged));
    assert_eq!(rig.backend.requests()[2].messages, chat.history[..3]);

    let reply = chat.go_on().await;
    assert_eq!((route(&reply), notices(&reply)), (APPEND, vec![]));
    rig.idle("another").await;
    assert_eq!(asked(&rig), "aabba");
}

#[tokio::test(start_paused = true)]
async fn accounts_that_are_known_to_be_spent_are_passed_without_a_request() {
    let (rig, reset) = (three_accounts(), hours_from_now(1));
    rig.backend.push(Answer::text("ok").allowance(used_up(reset)));
    rig.chat().try_with(|request| request.account("b")).await.unwrap();
    let reply = rig.started("go", call("a").allowance(overage(reset))).await.go_on().await;
    assert_eq!(asked(&rig), "bac");
    let [notice] = &reply.notices[..] else { panic!("{:?}", reply.notices) };
    assert!(notice.message.starts_with(r#"Account "a" "#), "{notice}");
    assert!(notice.message.contains(r#"moves to "c""#), "{notice}");
}

#[tokio::test(start_paused = true)]
async fn nothing_moves_after_output_or_for_another_error() {
    let cut = Answer::text("half").then_fail(error(ErrorKind::UsageLimit));
    let others = [ErrorKind::RateLimited, ErrorKind::SignedOut];
    let others = others.map(|kind| (Answer::error(error(kind)), kind));
    for (answer, kind) in others.into_iter().chain([(cut, ErrorKind::UsageLimit)]) {
        let rig = three_accounts();
        rig.backend.push(answer);
        assert_eq!(rig.chat().fail().await.kind(), kind);
        assert_eq!(asked(&rig), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_is_signed_out_is_passed_also_once_the_conversation_is_on_it() {
    let rig = three_accounts();
    let signed_out = || Answer::error(error(ErrorKind::SignedOut));
    rig.backend.script([limit(1), signed_out()]);
    let mut chat = rig.idle("go").await;
    rig.backend.push(signed_out());
    chat.go_on().await;
    assert_eq!(asked(&rig), "abcca");
}

#[tokio::test(start_paused = true)]
async fn with_none_left_the_error_lists_each_reset() {
    let (rig, earliest) = (three_accounts(), hours_from_now(2));
    let soonest = Answer::error(error(ErrorKind::UsageLimit).with_reset(earliest));
    rig.backend.script([limit(50), soonest, Answer::error(error(ErrorKind::SignedOut))]);
    let error = rig.chat().fail().await;
    assert_eq!((error.kind(), error.resets_at()), (ErrorKind::UsageLimit, Some(earliest)));
    for part in [r#""a" resets in 2 d"#, r#""b" resets in "#, r#""c": scripted"#] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(asked(&rig), "abc");
}

/// Account `b` has become one that bills by the token.
#[derive(Debug)]
struct Changed(Selection);

#[async_trait]
impl Accounts for Changed {
    async fn select(&self, requested: Option<&str>) -> Result<Selection> {
        self.0.select(requested).await
    }

    async fn confirm_fallback(&self, account: &Account) -> Result<()> {
        if &*account.name == "b" { Err(error(ErrorKind::Config)) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_is_not_confirmed_is_passed_over() {
    let [a, b, c] = ["a", "b", "c"].map(|name| Account::new(name, name));
    let rig = Rig::with(|builder| builder.accounts(Changed(Selection::new(a, [b, c]))));
    rig.backend.push(limit(1));
    rig.chat().go_on().await;
    assert_eq!(asked(&rig), "ac");
}
