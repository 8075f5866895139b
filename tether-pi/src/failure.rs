//! Errors, worded for Pi, which decides by their text whether to retry, compact or stop.

use serde::Serialize;
use tether_core::{Error, ErrorKind};
use tether_frontend::advice::Advice;

/// A failure, and what Pi should do about it.
///
/// The detail can quote the service or a path, and so hold any word that Pi looks for. The
/// extension therefore asks Pi's own classifier about headline and detail together. If that gives
/// another reaction, the headline alone is the error, and the detail is shown beside it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Failure {
    reaction: Reaction,
    headline: &'static str,
    detail: String,
    /// Whether the service has rejected the request. Pi then tries again without strict tools, if
    /// those are at fault.
    is_rejection: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Reaction {
    Retry,
    Compact,
    Stop,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reaction = match error.kind() {
            ErrorKind::ContextOverflow => Reaction::Compact,
            _ if error.is_retryable() => Reaction::Retry,
            _ => Reaction::Stop,
        };
        let is_rejection = reaction == Reaction::Stop && error.status() == Some(400);
        Self {
            reaction,
            headline: headline(&error),
            detail: Advice::Pi.explain(&error),
            is_rejection,
        }
    }
}

fn headline(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::ContextOverflow => "Prompt is too long",
        ErrorKind::Overloaded => "Claude is overloaded",
        ErrorKind::RateLimited => "Rate limit",
        ErrorKind::Timeout => "Claude Code timed out",
        ErrorKind::Exited => "Connection lost",
        _ if error.is_retryable() => "Server error",
        ErrorKind::UsageLimit => "Plan quota exceeded",
        ErrorKind::Overage => "No billing beyond the plan",
        ErrorKind::SignedOut => "Not logged in",
        ErrorKind::Forbidden => "Not permitted",
        ErrorKind::NeedsTrust => "Folder not trusted",
        ErrorKind::NotInstalled => "Not installed",
        ErrorKind::UnsupportedVersion => "Unsupported version",
        ErrorKind::InvalidRequest => "Request refused",
        ErrorKind::Config => "Bad setting",
        ErrorKind::Cancelled => "Cancelled",
        _ => "tether failed",
    }
}
