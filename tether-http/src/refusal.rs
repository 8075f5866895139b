//! A failure as the API would report it, such that an SDK raises its own error and retries rightly.

use serde_json::{Value, json};
use tether_core::Error;

use crate::advice::Advice;
use crate::stdio::outbound::Headers;

#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) headers: Headers,
    pub(super) body: Value,
}

impl Refusal {
    fn new(status: u16, kind: &str, message: &str, is_retryable: bool) -> Self {
        let headers = Headers::from([("x-should-retry".into(), is_retryable.to_string())]);
        Self {
            status,
            headers,
            body: json!({"type": "error", "error": {"type": kind, "message": message}}),
        }
    }

    pub(super) fn of(error: &Error, user_agent: &str, advice: &Advice) -> Self {
        let mut status = error.api_status();
        // The Vercel AI SDK goes by the status alone, and would retry these.
        if status >= 429 && !error.is_retryable() && user_agent.contains("ai-sdk") {
            status = 424;
        }
        let message = advice.without_flags().explain(error);
        let mut refusal = Self::new(status, error.api_type(), &message, error.is_retryable());
        let until_reset = || error.resets_at()?.duration_since(std::time::SystemTime::now()).ok();
        let wait = error.retry_after().or_else(until_reset);
        refusal
            .headers
            .extend(wait.map(|wait| ("retry-after".into(), wait.as_secs_f64().ceil().to_string())));
        refusal.headers.extend(error.request_id().map(|id| ("request-id".into(), id.into())));
        refusal.headers.insert("tether-error".into(), error.kind().to_string());
        refusal
    }

    pub(super) fn thread() -> Self {
        let message =
            "tether keeps no threads; leave `thread` out, and send the whole conversation";
        let mut refusal = Self::new(400, "invalid_request_error", message, false);
        refusal.body["error"]["details"] = json!({"error_code": "thread_unsupported_request"});
        refusal
    }

    pub(super) fn endpoint(method: &str, path: &str) -> Self {
        Self::not_found(&format!(
            "tether serves only messages, token counts, batches and models, and has not sent {method} {path}"
        ))
    }

    pub(super) fn not_found(message: &str) -> Self {
        Self::new(404, "not_found_error", message, false)
    }
}

#[test]
fn no_client_retries_what_would_fail_again() {
    for kind in tether_core::ErrorKind::ALL {
        let error = Error::new(*kind, "");
        let official = Refusal::of(&error, "Anthropic/JS 1.25.0", &Advice::Pi);
        assert_eq!(official.headers["x-should-retry"], error.is_retryable().to_string());
        let status = Refusal::of(&error, "ai/7.1.5 ai-sdk-anthropic/4.0.119", &Advice::Pi).status;
        assert_eq!(matches!(status, 408 | 409 | 429 | 500..), error.is_retryable(), "{kind}");
    }
}
