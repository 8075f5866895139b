//! The guard at its edges: no billed reply goes unnoticed, and no paid reply or login is lost.

use std::time::{Duration, SystemTime};

use serde_json::json;
use tether_core::{ErrorKind, Message, NoticeKind};

use super::Case;
use crate::suite::chat::Chat;
use crate::suite::fixtures::{HOURS, has_notice, in_an_hour, results};
use crate::suite::host::{Host, expect_error};
use crate::upstream::{Gate, Plan, Response, Subscriber, call};

const FABLE: &str = "claude-fable-5-1";
/// Past the last event of any reply.
const AT_THE_END: usize = usize::MAX;

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_report_that_comes_after_the_reply_latches[Cli],
        a_cancelled_reply_on_credits_latches[Cli],
        a_broken_reply_on_credits_latches[Cli],
        a_reset_that_our_clock_has_passed_latches[Cli],
        another_hosts_latch_stops_a_call_that_is_launching[Cli],
        one_models_credits_leave_the_others_usable[Allowance],
        a_model_that_needs_credits_is_refused_before_its_first_request[Cli],
        a_refusal_keeps_its_details,
        a_whole_reply_survives_a_body_that_stays_open[Cli],
        a_whole_reply_survives_a_frozen_cli[Cli],
        a_whole_reply_survives_the_idle_timeout,
        a_cancel_during_a_renewal_keeps_the_login[Cli],
    ]
}

async fn assert_refused(host: &mut Host) {
    host.refuses(ErrorKind::Overage, host.chat.request_for([Message::user("Again.")])).await;
}

async fn a_report_that_comes_after_the_reply_latches(host: &mut Host) {
    let calling = |name| Response::blocks([call("toolu_a", name, json!({}))]).unhurried();
    for response in [calling("read").stop("max_tokens"), calling("unknown")] {
        let gate = Gate::new();
        host.chat = Chat { history: vec![Message::user("Go.")], ..Chat::new() };
        let turn = host.begin(response.overage(in_an_hour()).hold(&gate, AT_THE_END));
        let linger = async {
            gate.reached().await;
            tokio::time::sleep(Duration::from_millis(500)).await;
            gate.open();
        };
        let work = async {
            host.finish(turn).await;
            assert_refused(host).await;
        };
        tokio::join!(linger, work);
        host.tether.reset_allowance(None).await.expect("a reset");
    }
}

async fn a_cancelled_reply_on_credits_latches(host: &mut Host) {
    host.subscribe(Plan::Max).await.use_up();
    host.chat.history.push(Message::user("Talk."));
    drop(host.begin_halfway().await);
    assert_refused(host).await;
}

async fn a_broken_reply_on_credits_latches(host: &mut Host) {
    host.subscribe(Plan::Max).await.use_up();
    host.chat.history.push(Message::user("Talk."));
    host.fails(ErrorKind::Upstream, Response::text("Half of it").cut_after(3)).await;
    assert_refused(host).await;
}

async fn a_reset_that_our_clock_has_passed_latches(host: &mut Host) {
    host.subscribe(Plan::Max).await.use_up_until(SystemTime::now() - Duration::from_mins(1));
    host.say("Talk.").await;
    assert_refused(host).await;

    host.restart().await;
    host.tether.reset_allowance(None).await.expect("a reset");
    host.start_tools().await;
    host.chat.history.push(results(&host.chat.history));
    host.refuses(ErrorKind::Overage, host.chat.request()).await;
}

/// The CLI of the late call is frozen from its start until the other host has latched.
async fn another_hosts_latch_stops_a_call_that_is_launching(host: &mut Host) {
    let gate = Gate::new();
    host.chat.history.push(Message::user("Go."));
    let paid = tokio::spawn(
        host.begin(Response::text("ok").overage(in_an_hour()).hold(&gate, 0)).finish(),
    );
    gate.reached().await;
    let (other, first) = (host.another_tether(), host.sandbox.alive());
    let late = tokio::spawn(other.stream(host.chat.request()).finish());
    host.until_alive(first.len() + 1).await;
    host.sandbox.freeze_clis(|id| !first.contains(&id));
    gate.open();
    paid.await.expect("no panic").expect("a reply");
    host.sandbox.freeze_clis(|_| false);
    assert_eq!(late.await.expect("no panic").expect_err("a refusal").kind(), ErrorKind::Overage);
    other.shutdown().await;
}

async fn one_models_credits_leave_the_others_usable(host: &mut Host) {
    let sonnet = std::mem::replace(&mut host.chat, Chat { model: FABLE, ..Chat::new() });
    let response = Response::text("ok").overage(in_an_hour());
    host.turn(
        Message::user("Go."),
        response.allowance("representative-claim", "seven_day_overage_included"),
    )
    .await;
    assert_refused(host).await;
    host.chat = sonnet;
    assert!(!has_notice(&host.say("Go.").await, NoticeKind::Overage));
}

async fn a_model_that_needs_credits_is_refused_before_its_first_request(host: &mut Host) {
    host.subscribe(Plan::Pro).await;
    host.chat.model = FABLE;
    assert_refused(host).await;
    host.configure(|builder| builder.allow_overage(true)).await;
    assert!(
        host.say("Go.").await.notices.iter().any(|notice| notice.message.contains("always billed"))
    );
}

async fn a_refusal_keeps_its_details(host: &mut Host) {
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "No."});
    let response = Response::text("I").stop("refusal").stop_details(details.clone()).unhurried();
    assert_eq!(host.turn(Message::user("Go."), response).await.stop_details, details.into());
}

async fn a_whole_reply_survives_a_body_that_stays_open(host: &mut Host) {
    let reply =
        host.turn(Message::user("Go."), Response::text("ok").hold(&Gate::new(), AT_THE_END)).await;
    assert_eq!(reply.message.text(), "ok");
    host.say("Go on.").await;
}

async fn a_whole_reply_survives_a_frozen_cli(host: &mut Host) {
    host.chat.history.push(Message::user("Go."));
    let mut turn = host.begin(Response::text("ok").hold(&Gate::new(), AT_THE_END));
    while turn.next().await.expect("a whole reply") != tether_core::Event::MessageStop {}
    host.sandbox.freeze_clis(|_| true);
    assert_eq!(host.finish(turn).await.message.text(), "ok");
}

async fn a_whole_reply_survives_the_idle_timeout(host: &mut Host) {
    host.chat.history.push(Message::user("Go."));
    let mut turn = host.begin(Response::text("ok").hold(&Gate::new(), AT_THE_END));
    while turn.next().await.expect("a whole reply") != tether_core::Event::MessageStop {}
    host.skip(HOURS).await;
    assert_eq!(host.finish(turn).await.message.text(), "ok");
}

async fn a_cancel_during_a_renewal_keeps_the_login(host: &mut Host) {
    let (gate, subscriber) = (Gate::new(), host.subscribe(Plan::Max).await);
    subscriber.sign_in(None, Subscriber::EMAIL, Duration::ZERO).expect("a login");
    subscriber.hold_renewals(&gate);
    let turn = host.tether.stream(host.chat.request_for([Message::user("Never sent.")]));
    let cancelled = tokio::spawn(expect_error(turn, ErrorKind::Cancelled));
    gate.reached().await;
    // Longer than the CLI takes to obey SIGTERM.
    let renew = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        gate.open();
    };
    tokio::join!(host.restart(), renew);
    cancelled.await.expect("a cancel");
    host.say("Hello.").await;
    assert_eq!(host.subscriber.as_ref().map(Subscriber::renewals), Some(1));
}
