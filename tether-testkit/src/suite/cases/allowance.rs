//! Nothing is billed beyond the plan twice, and a limit says when it lifts.

use tether_core::{ErrorKind, Message, NoticeKind, clock};

use super::Case;
use crate::suite::fixtures::{has_notice, in_an_hour, next_message, two_calls};
use crate::suite::host::Host;
use crate::upstream::Response;

pub(super) fn cases() -> Vec<Case> {
    cases![
        overage_stops_the_next_message[Allowance],
        overage_stops_a_tool_loop[Allowance],
        overage_on_a_cut_reply_is_not_missed[Allowance],
        overage_is_latched_by_a_host_that_exits_at_once[Allowance],
        overage_can_be_allowed[Allowance],
        a_reached_limit_says_when_it_resets[Allowance],
        calls_stop_at_the_hosts_threshold[Allowance],
    ]
}

/// Returns when the plan resets.
async fn billed_as_overage(host: &mut Host, response: Response) -> u64 {
    let reset = in_an_hour();
    host.turn(Message::user("Work."), response.overage(reset)).await;
    host.chat.history.push(next_message(&host.chat.history));
    reset
}

async fn assert_latched(host: &mut Host, reset: u64) {
    for _ in ["at once", "after a restart"] {
        let error = host.refuses(ErrorKind::Overage, host.chat.request()).await;
        assert_eq!(
            (error.resets_at().map(clock::to_unix), error.is_retryable()),
            (Some(reset), false)
        );
        host.restart().await;
    }
}

async fn overage_stops_the_next_message(host: &mut Host) {
    host.say("Hello.").await;
    let reset = billed_as_overage(host, Response::text("ok")).await;
    assert_latched(host, reset).await;
}

async fn overage_stops_a_tool_loop(host: &mut Host) {
    let reset = billed_as_overage(host, two_calls(0)).await;
    assert_latched(host, reset).await;
    host.configure(|builder| builder.allow_overage(true)).await;
    host.call(Response::text("ok")).await;
}

async fn overage_on_a_cut_reply_is_not_missed(host: &mut Host) {
    let reset = billed_as_overage(host, Response::text("Cut").stop("max_tokens").unhurried()).await;
    assert_latched(host, reset).await;
}

async fn overage_is_latched_by_a_host_that_exits_at_once(host: &mut Host) {
    let reset = billed_as_overage(host, two_calls(0)).await;
    host.restart().await;
    assert_latched(host, reset).await;
}

async fn overage_can_be_allowed(host: &mut Host) {
    host.configure(|builder| builder.allow_overage(true)).await;
    let reset = billed_as_overage(host, Response::text("ok")).await;
    let reply = host.call(Response::text("ok").overage(reset)).await;
    assert!(has_notice(&reply, NoticeKind::Overage));
}

async fn a_reached_limit_says_when_it_resets(host: &mut Host) {
    let reset = in_an_hour();
    host.chat.history.push(Message::user("Hello."));
    let error = host.fails(ErrorKind::UsageLimit, Response::usage_limit(reset)).await;
    assert_eq!((error.resets_at().map(clock::to_unix), error.is_retryable()), (Some(reset), false));
    host.stays_quiet().await;
    host.call(Response::text("ok")).await;
}

async fn calls_stop_at_the_hosts_threshold(host: &mut Host) {
    host.configure(|builder| builder.stop_at_utilization(0.8)).await;
    for share in [0.5, 0.9] {
        host.turn(Message::user("Work."), Response::text("ok").utilization(share, in_an_hour()))
            .await;
    }
    host.chat.history.push(Message::user("More."));
    let error = host.refuses(ErrorKind::UsageLimit, host.chat.request()).await;
    assert!(error.to_string().contains("90%"), "{error}");
}
