//! A request that the service has found fault with, as the CLI's log shows it.
//!
//! The CLI then changes the request and tries again, and keeps the change for its later requests.

use tether_core::{Error, Json};

use super::FailedRequest;

/// How the log opens an entry about a model request, and one about a count of tokens.
const FAILED_REQUEST: &str = "API error (attempt ";
const FAILED_COUNT: &str = "countTokens API call failed: ";

/// What the CLI removes from a request if the service's refusal names it.
const CONTENT: [&str; 5] = ["image", "document", "pdf", "media", "advisor"];

/// What the CLI would change in a rejected request, as far as the service's words tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// It would remove some of the host's content, so the service's answer has to stand.
    Content(LoggedFailure),
    /// It would send the same content without `subject`.
    Form { status: u16, subject: &'static str },
}

/// The service's answer to a failed request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LoggedFailure {
    /// `None` if the service was not reached.
    status: Option<u16>,
    kind: Option<String>,
    words: String,
    pub(crate) request_id: Option<String>,
}

impl Rejection {
    /// The rejection that this line of the log tells of, if any.
    pub(crate) fn logged(line: &str) -> Option<Self> {
        let (_, answer) = log_entry(line)?.strip_prefix(FAILED_REQUEST)?.split_once("): ")?;
        let refusal = LoggedFailure::parse(answer);
        // The others are about the login or the moment, and change no request.
        let status = refusal.status.filter(|it| matches!(it, 400 | 404..=407 | 410..=428))?;
        let words = refusal.words.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // Whole words, since many a refusal points to the "documentation".
        let mut nouns =
            words.split(|c: char| !c.is_alphabetic()).map(|it| it.trim_end_matches('s'));
        let names_content = nouns.any(|noun| CONTENT.contains(&noun));
        let subject = match status {
            404 => "streaming",
            413 => return Some(Self::Content(refusal)),
            _ if names_content => return Some(Self::Content(refusal)),
            _ if says(&["effort"]) => "the effort",
            _ if says(&["system"]) => "the role of its system messages",
            _ if says(&["cache_control"]) => "its cache markers",
            // The service would leave such thinking out itself, if this mode took `drop_block`.
            _ if says(&["bound to a different conversation"]) => "the thinking of earlier replies",
            _ if says(&["messages.", "signature", "thinking` block", "thinking block"]) => {
                return Some(Self::Content(refusal));
            }
            _ if says(&["thinking"]) && !says(&["anthropic-beta"]) => "its mode of thinking",
            _ => "some of its beta features",
        };
        Some(Self::Form { status, subject })
    }
}

impl LoggedFailure {
    /// Why a count of tokens has failed, if this line of the log tells of that.
    pub(crate) fn of_count(line: &str) -> Option<Self> {
        log_entry(line)?.strip_prefix(FAILED_COUNT).map(Self::parse)
    }

    /// Reads a status, and then the API's error as JSON or as plain words.
    fn parse(answer: &str) -> Self {
        let status = answer.get(..3).and_then(|digits| digits.parse().ok());
        let body = answer.find('{').and_then(|start| answer[start..].parse::<Json>().ok());
        let said = |key| body.as_ref()?["error"].str(key).map(str::to_owned);
        Self {
            status,
            kind: said("type"),
            words: said("message").unwrap_or_else(|| answer.trim().to_owned()),
            request_id: body.as_ref().and_then(|body| body.str("request_id")).map(str::to_owned),
        }
    }

    pub(crate) fn into_error(self, account: &str) -> Error {
        FailedRequest::new(self.status.map(Into::into), self.kind.as_deref(), &self.words)
            .into_error(account)
    }
}

/// The text of a line such as `2026-01-01T00:00:00.000Z [ERROR] text`.
pub(crate) fn log_entry(line: &str) -> Option<&str> {
    let (time, rest) = line.split_once(" [")?;
    humantime::parse_rfc3339(time).ok()?;
    Some(rest.split_once("] ")?.1)
}

#[test]
fn only_a_repair_that_keeps_the_content_may_go_on() {
    for (status, words, is_about_content) in [
        (400, "messages.0.content.0.image.source.base64.data: Could not process image", true),
        (400, "The PDF specified is password protected.", true),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", true),
        (413, "Request exceeds the maximum size", true),
        (400, "messages.1: role 'system' is not supported on this model", false),
        (400, "messages.1.content.0: The block is bound to a different conversation.", false),
        (400, "Too many images: 101 > 100", true),
        (
            400,
            "Unexpected value(s) `x` for the `anthropic-beta` header. Please consult our documentation",
            false,
        ),
        (400, "The limit applies immediately.", false),
        (404, "No such route", false),
    ] {
        let body =
            serde_json::json!({"error": {"type": "invalid_request_error", "message": words}});
        let line =
            format!("2026-01-01T00:00:00.000Z [ERROR] {FAILED_REQUEST}1/1): {status} {body}\n");
        match Rejection::logged(&line).expect("a rejection") {
            Rejection::Content(refusal) => assert!(is_about_content && refusal.words == words),
            Rejection::Form { .. } => assert!(!is_about_content, "{words}"),
        }
    }
}
