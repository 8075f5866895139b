//! A request that fails gives a typed error, is not repeated, and leaves the next call working.

use std::time::Duration;

use serde_json::json;
use tether_core::{Effort, ErrorKind, Event, Message, NoticeKind, Phase};

use super::Case;
use crate::suite::fixtures::{HALF, has_notice, image, pdf};
use crate::suite::host::{Host, expect_error};
use crate::upstream::{Gate, Response, call, text, thinking};

const PAST_THE_IDLE_TIMEOUT: Duration = Duration::from_secs(301);
/// The CLI repeats a rejected request, which is not billed, with fewer beta features each time.
const MAX_REJECTED: usize = 4;

pub(super) fn cases() -> Vec<Case> {
    cases![
        passing_faults_are_retryable,
        an_error_event_keeps_the_partial_reply,
        an_error_event_before_any_block_costs_one_request,
        a_history_that_is_too_long_is_not_compacted,
        a_rejected_request_is_not_retryable,
        a_repair_is_told_and_stays_with_its_call[Rewind, Cli],
        content_that_the_service_refuses_is_an_error[Cli],
        a_failed_count_is_no_guess[Cli],
        a_reply_that_follows_a_404_is_delivered[Rewind, Cli],
        a_dropped_stream_fails_at_once_at_every_event,
        an_ended_stream_fails_at_once_at_every_event,
        a_failed_stream_fails_at_once_at_every_event,
        a_ping_reaches_the_host[Cli],
        silence_before_the_reply_times_out,
        silence_within_the_reply_times_out,
    ]
}

async fn passing_faults_are_retryable(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    for (kind, response) in [
        (ErrorKind::RateLimited, Response::error(429, "rate_limit_error", "Slow down")),
        (ErrorKind::Upstream, Response::error(500, "api_error", "Internal server error")),
    ] {
        let error = host.fails(kind, response).await;
        assert!(error.is_retryable() && error.partial().is_none(), "{error:?}");
    }
    host.call(Response::text("ok")).await;
}

async fn an_error_event_keeps_the_partial_reply(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    let response =
        Response::text(format!("{HALF}never")).fail_after(3, "overloaded_error", "Overloaded");
    let error = host.fails(ErrorKind::Overloaded, response).await;
    assert_eq!(error.partial().expect("a partial reply").text(), HALF);
    host.stays_quiet().await;
    host.call(Response::text("ok")).await;
}

async fn an_error_event_before_any_block_costs_one_request(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    for events in [0, 1] {
        let response = Response::text("never").fail_after(events, "overloaded_error", "Overloaded");
        host.fails(ErrorKind::Overloaded, response).await;
        host.stays_quiet().await;
    }
}

async fn a_history_that_is_too_long_is_not_compacted(host: &mut Host) {
    host.work().await;
    host.chat.history.push(Message::user("More."));
    let message = "prompt is too long: 1200000 tokens > 1000000 maximum";
    let response = Response::error(400, "invalid_request_error", message);
    assert!(!host.fails(ErrorKind::ContextOverflow, response).await.is_retryable());
    host.stays_quiet().await;
}

async fn a_rejected_request_is_not_retryable(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    for (kind, status, name, message) in [
        (ErrorKind::SignedOut, 401, "authentication_error", "OAuth token has expired"),
        (ErrorKind::InvalidRequest, 400, "invalid_request_error", "messages: not like this"),
        (ErrorKind::Forbidden, 403, "permission_error", "Request not allowed"),
        (
            ErrorKind::Overage,
            429,
            "rate_limit_error",
            "Usage credits are required for long context requests.",
        ),
        (ErrorKind::Overage, 400, "invalid_request_error", "This app draws from your extra usage"),
    ] {
        let response = Response::error(status, name, message);
        let turn = host.begin(response.clone());
        host.upstream.respond_with(move |_| response.clone());
        assert!(!expect_error(turn, kind).await.is_retryable());
        assert!(host.upstream.count() < host.requests + MAX_REJECTED);
        host.requests = host.upstream.count().max(host.requests);
    }
    host.call(Response::text("ok")).await;
}

/// The CLI sends a rejected request again, so this call makes two.
async fn repaired(host: &mut Host, rejection: Response, response: Response) -> tether_core::Reply {
    let turn = host.begin(rejection);
    host.upstream.push(response);
    host.requests += 1;
    let reply = turn.finish().await.expect("a reply");
    assert!(has_notice(&reply, NoticeKind::InputAdjusted), "{:?}", reply.notices);
    reply
}

async fn a_repair_is_told_and_stays_with_its_call(host: &mut Host) {
    host.chat.options = |request| request.effort(Effort::Low).one_off();
    host.elsewhere("Before.").await;
    let settings = |host: &Host| {
        let sent = host.sent();
        let roles = sent.body["messages"].as_array().into_iter().flatten().map(|it| &it["role"]);
        // That beta follows the breakpoints, which depend on the calls before.
        let betas = sent.header("anthropic-beta").unwrap_or_default().split(',');
        let betas = Vec::from_iter(betas.filter(|beta| !beta.starts_with("extended-cache-ttl")));
        json!([betas, sent.body["output_config"], Vec::from_iter(roles)])
    };
    let before = settings(host);
    for fault in [
        "This model does not support the effort parameter.",
        "messages.1: role 'system' is not supported on this model",
    ] {
        host.chat.history = vec![Message::user(fault)];
        repaired(host, Response::error(400, "invalid_request_error", fault), Response::text("ok"))
            .await;
        host.elsewhere("After.").await;
        assert_eq!(settings(host), before, "after {fault:?}");
    }

    // For a fault that it does not know, a newer CLI tries fewer betas, and an older one gives up.
    let turn = host.begin(Response::error(400, "invalid_request_error", "Not like this."));
    let verdict = turn.finish().await;
    host.requests += usize::from(verdict.is_ok());
    assert!(verdict.iter().all(|reply| has_notice(reply, NoticeKind::InputAdjusted)));
    host.elsewhere("After.").await;
    assert_eq!(settings(host), before);
}

/// The CLI would leave the content out, and ask again.
async fn content_that_the_service_refuses_is_an_error(host: &mut Host) {
    for (block, fault) in [
        (image(), "messages.0.content.0.image.source.base64.data: Could not process image"),
        (pdf(), "messages.0.content.0.pdf.source.base64.data: The PDF specified was not valid."),
    ] {
        host.chat.history = vec![Message::user(block).with("What is in it?")];
        let turn = host.begin(Response::error(400, "invalid_request_error", fault));
        let error = expect_error(turn, ErrorKind::InvalidRequest).await;
        assert!(error.to_string().contains(fault) && error.status() == Some(400), "{error}");
        host.tether.shutdown().await;
        // Only a kill stops the repeat, and a busy machine can lose that race.
        host.requests = host.upstream.count().min(host.requests + 1);
        host.restart().await;
    }
}

async fn a_failed_count_is_no_guess(host: &mut Host) {
    let request = host.chat.request_for([Message::user(pdf()).with("How long is it?")]);
    for (status, kind) in [(500, ErrorKind::Upstream), (400, ErrorKind::InvalidRequest)] {
        host.upstream.fail_counts(Some(status));
        let error = host.tether.count_tokens(request.clone()).await.expect_err("no count");
        assert!(error.kind() == kind && error.to_string().contains("No count."), "{error}");
    }
    host.upstream.fail_counts(None);
    host.tether.count_tokens(request).await.expect("a count");
}

async fn a_reply_that_follows_a_404_is_delivered(host: &mut Host) {
    let calls = ["toolu_a", "toolu_b"].map(|id| call(id, "read", json!({"path": id})));
    for blocks in [vec![thinking("Hm."), text("So.")], [&[text("Reading.")][..], &calls].concat()] {
        host.chat.history = vec![Message::user("Go.")];
        let missing = Response::error(404, "not_found_error", "No such route");
        let reply = repaired(host, missing, Response::blocks(blocks.clone())).await;
        assert_eq!(json!(reply.message.content), json!(blocks));
        assert!(reply.usage.output > 0 && reply.id.starts_with("msg_"), "{reply:?}");
    }
}

/// The suite would end the case long before the idle timeout.
async fn fails_at_every_event(host: &mut Host, break_after: fn(Response, usize) -> Response) {
    // The start, and three events for the text and for each call.
    const BEFORE_THE_STOP_REASON: usize = 10;
    host.chat.history.push(Message::user("Read."));
    for events in 0..=BEFORE_THE_STOP_REASON {
        let calls = ["toolu_a", "toolu_b"].map(|id| call(id, "read", json!({})));
        let response = Response::blocks([text("Reading.")].into_iter().chain(calls));
        let response = break_after(response.pace(Duration::from_millis(30)), events);
        host.fails(ErrorKind::Upstream, response).await;
    }
    host.call(Response::text("ok")).await;
}

async fn a_dropped_stream_fails_at_once_at_every_event(host: &mut Host) {
    fails_at_every_event(host, Response::cut_after).await;
}

async fn an_ended_stream_fails_at_once_at_every_event(host: &mut Host) {
    fails_at_every_event(host, Response::end_after).await;
}

async fn a_failed_stream_fails_at_once_at_every_event(host: &mut Host) {
    fails_at_every_event(host, |it, events| it.fail_after(events, "api_error", "Broke")).await;
}

async fn a_ping_reaches_the_host(host: &mut Host) {
    host.chat.history.push(Message::user("Think."));
    // The CLI relays one only after some 10 s of nothing else.
    let slow = Response::text("ok").pace(Duration::from_secs(11)).ping_after(1);
    let mut turn = host.begin(slow);
    while turn.next().await.expect("a ping") != Event::Ping {}
}

async fn silence_before_the_reply_times_out(host: &mut Host) {
    let gate = Gate::new();
    host.chat.history.push(Message::user("Hello."));
    let turn = host.begin(Response::text("never").hold(&gate, 0));
    let failure = tokio::spawn(expect_error(turn, ErrorKind::Timeout));
    gate.reached().await;
    // Whatever the process still says about its request starts the timeout again.
    while !failure.is_finished() {
        host.skip(PAST_THE_IDLE_TIMEOUT).await;
        tokio::task::yield_now().await;
    }
    assert_eq!(failure.await.expect("a timeout").phase(), Some(Phase::Response));
}

async fn silence_within_the_reply_times_out(host: &mut Host) {
    host.chat.history.push(Message::user("Hello."));
    let turn = host.begin_halfway().await;
    host.skip(PAST_THE_IDLE_TIMEOUT).await;
    assert_eq!(expect_error(turn, ErrorKind::Timeout).await.phase(), Some(Phase::Stream));
    host.call(Response::text("ok")).await;
}
