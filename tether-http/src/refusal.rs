//! A failure as the API would report it, such that an SDK raises its own error and retries rightly.

use std::time::SystemTime;

use http::StatusCode;
use serde_json::{Value, json};
use tether_core::Error;

/// Why an endpoint has no answer.
pub(crate) enum Failure {
    Failed(Error),
    /// For what no error of a call stands for.
    Refused(Refusal),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Value,
}

impl Refusal {
    fn new(status: u16, kind: &str, message: &str, is_retryable: bool) -> Self {
        Self {
            status: StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            headers: vec![("x-should-retry", is_retryable.to_string())],
            body: json!({"type": "error", "error": {"type": kind, "message": message}}),
        }
    }

    pub(crate) fn of(error: &Error, message: &str, user_agent: &str) -> Self {
        let mut status = error.api_status();
        // The Vercel AI SDK goes by the status alone, and would retry these.
        if status >= 429 && !error.is_retryable() && user_agent.contains("ai-sdk") {
            status = 424;
        }
        let mut refusal = Self::new(status, error.api_type(), message, error.is_retryable());
        let until_reset = || error.resets_at()?.duration_since(SystemTime::now()).ok();
        let seconds = error.retry_after().or_else(until_reset).map(|it| it.as_secs_f64().ceil());
        refusal.headers.extend(seconds.map(|seconds| ("retry-after", seconds.to_string())));
        refusal.headers.extend(error.request_id().map(|id| ("request-id", id.into())));
        refusal.headers.push(("tether-error", error.kind().to_string()));
        refusal
    }

    /// The same in OpenAI's shape. Its clients know a limit that no retry lifts by the type.
    pub(crate) fn in_openai_shape(mut self) -> Self {
        let own_kind = self.headers.iter().find(|(name, _)| *name == "tether-error");
        let error = self.body["error"].take();
        let (kind, code) = match (own_kind.map(|(_, it)| it.as_str()), error["type"].as_str()) {
            (Some("usage_limit" | "overage"), _) => {
                ("insufficient_quota", Some("insufficient_quota"))
            }
            (Some("context_overflow"), _) => {
                ("invalid_request_error", Some("context_length_exceeded"))
            }
            (_, Some("not_found_error")) => ("invalid_request_error", Some("model_not_found")),
            (_, Some("rate_limit_error")) => ("rate_limit_error", Some("rate_limit_exceeded")),
            (_, kind) => (kind.unwrap_or_default(), None),
        };
        self.body = json!({"error": {"message": error["message"], "type": kind, "param": null, "code": code}});
        self
    }

    pub(crate) fn thread() -> Self {
        let message =
            "tether keeps no threads; leave `thread` out, and send the whole conversation";
        let mut refusal = Self::new(400, "invalid_request_error", message, false);
        refusal.body["error"]["details"] = json!({"error_code": "thread_unsupported_request"});
        refusal
    }

    pub(crate) fn endpoint(method: &str, path: &str) -> Self {
        Self::not_found(&format!(
            "tether serves only messages, chat completions, token counts, batches and models, and has not sent {method} {path}"
        ))
    }

    pub(crate) fn missing(kind: &str, name: &str) -> Self {
        Self::not_found(&format!("there is no {kind} {name:?}"))
    }

    pub(crate) fn not_found(message: &str) -> Self {
        Self::new(404, "not_found_error", message, false)
    }
}

#[test]
fn no_client_retries_what_would_fail_again() {
    for kind in tether_core::ErrorKind::ALL {
        let error = Error::new(*kind, "");
        let official = Refusal::of(&error, "", "Anthropic/JS 1.25.0");
        assert!(official.headers.contains(&("x-should-retry", error.is_retryable().to_string())));
        let status = Refusal::of(&error, "", "ai/7.1.5 ai-sdk-anthropic/4.0.119").status.as_u16();
        assert_eq!(matches!(status, 408 | 409 | 429 | 500..), error.is_retryable(), "{kind}");
    }
}
