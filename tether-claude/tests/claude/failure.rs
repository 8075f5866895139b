use std::time::{Duration, SystemTime};

use tether_claude::cli::FailedRequest;
use tether_core::{Allowance, AllowanceStatus, ErrorKind};

#[test]
fn each_refusal_has_its_kind() {
    use ErrorKind::*;
    let cases = [
        (Some(529), Some("server_error"), "API Error: 529", Overloaded),
        (None, Some("unknown"), "API Error: Overloaded", Overloaded),
        (Some(500), Some("server_error"), "API Error: 500", Upstream),
        (None, Some("unknown"), "Connection to the API was lost", Upstream),
        (Some(429), Some("rate_limit"), "temporarily limiting requests", RateLimited),
        (Some(401), Some("authentication_failed"), "expired", SignedOut),
        (None, Some("authentication_failed"), "Not logged in", SignedOut),
        (
            None,
            Some("authentication_failed"),
            "Failed to refresh OAuth token: another process",
            Upstream,
        ),
        (Some(400), Some("invalid_request"), "Prompt is too long", ContextOverflow),
        (Some(413), Some("invalid_request"), "Request too large", ContextOverflow),
        (Some(400), Some("unknown"), "Third-party apps draw from your extra usage", Overage),
        (
            Some(429),
            Some("rate_limit"),
            "Usage credits are required for long context requests",
            Overage,
        ),
        (Some(429), Some("credits_required"), "Not now", Overage),
        (Some(403), Some("authentication_failed"), "Request not allowed", Forbidden),
        (Some(403), Some("authentication_failed"), "OAuth token has been revoked", SignedOut),
        (
            Some(500),
            Some("server_error"),
            "No extra usage record; the prompt is too long",
            Upstream,
        ),
        (Some(400), Some("unknown"), "The operator is overloaded", InvalidRequest),
        (Some(404), Some("unknown"), "model: nonesuch", InvalidRequest),
    ];
    for (status, category, text, kind) in cases {
        let error = FailedRequest::new(status, category, text).into_error("default");
        assert_eq!(error.kind(), kind, "{text}");
        assert!(error.to_string().contains(text), "{error}");
    }
}

#[test]
fn a_used_up_plan_is_final_and_says_when_it_resets() {
    let mut allowance = Allowance::new(AllowanceStatus::Rejected);
    allowance.resets_at = Some(SystemTime::now() + Duration::from_secs(3600));
    let mut failure = FailedRequest::new(Some(429), None, "");
    failure.allowance = Some(&allowance);
    let error = failure.into_error("work");
    assert_eq!((error.kind(), error.resets_at()), (ErrorKind::UsageLimit, allowance.resets_at));
    assert!(!error.is_retryable());
}

#[test]
fn the_text_of_the_service_cannot_steer_a_terminal() {
    let error = FailedRequest::new(None, None, "\x1b[2Jboom").into_error("default");
    assert!(error.to_string().ends_with("([2Jboom)"), "{error}");
}
