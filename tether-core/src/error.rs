//! The one error type.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::{Message, Remedy};

/// A result whose error is, by default, [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

named! {
    /// What went wrong, for a host to act on.
    pub enum ErrorKind {
        /// The request is malformed, or asks for something that cannot be honoured.
        InvalidRequest,
        /// A setting or a stored file is wrong.
        Config,
        /// Claude Code, or something else that the backend runs, was not found.
        NotInstalled,
        /// It was found, in a version that is not supported.
        UnsupportedVersion,
        /// The account is not logged in.
        SignedOut,
        /// The account is logged in, but lacks a permission or is in a blocked region.
        Forbidden,
        /// Claude Code waits for the user to trust the working directory.
        NeedsTrust,
        /// The service is overloaded.
        Overloaded,
        /// Requests came too fast.
        RateLimited,
        /// The service failed, or the connection to it did.
        Upstream,
        /// The plan's allowance is used up, or has passed the host's threshold.
        UsageLimit,
        /// The call would be billed beyond the plan, and that is not allowed.
        Overage,
        /// The history does not fit the model's context window.
        ContextOverflow,
        /// The model's output or arguments are not of the type that the host has asked for.
        InvalidOutput,
        /// Nothing happened for too long; see [`Error::phase`].
        Timeout,
        /// The host cancelled the call, or shut down.
        Cancelled,
        /// The process ended during the call.
        Exited,
        /// The process said something that makes no sense.
        Protocol,
        /// A file or a pipe failed.
        Io,
        /// tether has a bug.
        Internal,
    }
}

named! {
    /// What a call was waiting for when it timed out.
    pub enum Phase {
        /// A process to start.
        Launch,
        /// A process to take the new input.
        Handoff,
        /// The start of the reply.
        Response,
        /// More of the reply.
        Stream,
    }
}

/// A failed call. Its message names the cause and the remedy.
///
/// ```
/// use tether_core::{Error, ErrorKind, Message, Tether};
/// use tether_testkit::{Answer, MemoryBackend};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let backend = MemoryBackend::new();
/// backend.script([Answer::text("Half").then_fail(Error::new(ErrorKind::Overloaded, "try again"))]);
/// let error = Tether::new(backend).complete(request).await.unwrap_err();
/// assert!(error.is_retryable());
/// assert_eq!(error.partial().map(Message::text).as_deref(), Some("Half"));
/// # Ok(())
/// # }
/// ```
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

/// `?` in `main` prints this, so it is the message and the kind. `{:#?}` has every field.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return f.debug_tuple("Error").field(&self.0).finish();
        }
        write!(f, "{self} ({}", self.kind())?;
        self.request_id().iter().try_for_each(|id| write!(f, ", request {id}"))?;
        f.write_str(")")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Details {
    kind: ErrorKind,
    message: String,
    remedy: Option<Remedy>,
    resets_at: Option<SystemTime>,
    retry_after: Option<Duration>,
    status: Option<u16>,
    should_retry: Option<bool>,
    request_id: Option<Arc<str>>,
    phase: Option<Phase>,
    partial: Option<Message>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of this kind. The message should name the cause and the remedy.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            remedy: None,
            resets_at: None,
            retry_after: None,
            status: None,
            should_retry: None,
            request_id: None,
            phase: None,
            partial: None,
            source: None,
        }))
    }

    /// An error of kind [`ErrorKind::InvalidRequest`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    /// An error of kind [`ErrorKind::Io`] that reads "cannot `action`: `source`".
    pub fn io(action: impl fmt::Display, source: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action}: {source}")).with_source(source)
    }

    /// Adds the error that led to this one.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        self.0.remedy = remedy.into();
        self
    }

    /// Adds the time at which the limit lifts.
    #[must_use]
    pub fn with_reset(mut self, at: impl Into<Option<SystemTime>>) -> Self {
        self.0.resets_at = at.into();
        self
    }

    /// Adds how long the service has asked to wait.
    #[must_use]
    pub fn with_retry_after(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.0.retry_after = time.into();
        self
    }

    /// Adds the HTTP status with which the service has refused the request.
    #[must_use]
    pub fn with_status(mut self, status: impl Into<Option<u16>>) -> Self {
        self.0.status = status.into();
        self
    }

    /// Adds the service's own word on whether to retry, which outranks the kind.
    #[must_use]
    pub fn with_should_retry(mut self, should_retry: impl Into<Option<bool>>) -> Self {
        self.0.should_retry = should_retry.into();
        self
    }

    pub(crate) fn with_request_id(mut self, id: Option<Arc<str>>) -> Self {
        self.0.request_id = id;
        self
    }

    /// All of it but its source, which cannot be cloned.
    pub(crate) fn copy(&self) -> Self {
        let Details { message, remedy, request_id, partial, .. } = &*self.0;
        Self(Box::new(Details {
            message: message.clone(),
            remedy: remedy.clone(),
            request_id: request_id.clone(),
            partial: partial.clone(),
            source: None,
            ..*self.0
        }))
    }

    pub(crate) fn with_phase(mut self, phase: Phase) -> Self {
        self.0.phase = Some(phase);
        self
    }

    pub(crate) fn with_partial(mut self, partial: Option<Message>) -> Self {
        self.0.partial = partial;
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the user can do about it, if that takes a setting or a command of the host's.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.remedy.as_ref()
    }

    /// Whether the account's plan has no room, and the call has shown no output. Such a call can wait for
    /// the reset, or move to another account.
    pub fn is_plan_limit(&self) -> bool {
        // Overage with no reset is the service's verdict on the prompt, which tether does not route around.
        let is_latched = self.kind() == ErrorKind::Overage && self.resets_at().is_some();
        (is_latched || self.kind() == ErrorKind::UsageLimit) && self.partial().is_none()
    }

    /// Whether the same call may succeed if it is sent again soon. Only a [`Retry`](crate::Retry) does that.
    pub fn is_retryable(&self) -> bool {
        use ErrorKind::{Exited, Overloaded, RateLimited, Timeout, Upstream};
        let is_passing =
            matches!(self.0.kind, Overloaded | RateLimited | Upstream | Timeout | Exited);
        self.0.should_retry.unwrap_or(is_passing)
    }

    /// The HTTP status, if the service has refused the request.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The status with which the Messages API would report it. What concerns the account has one, in
    /// whichever way the service has said it.
    #[doc(hidden)]
    pub fn api_status(&self) -> u16 {
        use ErrorKind::{
            Config, ContextOverflow, InvalidRequest, NeedsTrust, NotInstalled, UnsupportedVersion,
        };
        match (self.kind(), self.status()) {
            (ErrorKind::SignedOut, _) => 401,
            (ErrorKind::Overage, _) => 402,
            (ErrorKind::UsageLimit, _) => 429,
            (_, Some(status @ 400..600)) => status,
            (
                InvalidRequest | ContextOverflow | Config | NotInstalled | UnsupportedVersion
                | NeedsTrust,
                _,
            ) => 400,
            (ErrorKind::Forbidden, _) => 403,
            (ErrorKind::RateLimited, _) => 429,
            (ErrorKind::Timeout, _) => 504,
            (ErrorKind::Overloaded, _) => 529,
            _ => 500,
        }
    }

    /// The `type` that goes with [`Self::api_status`].
    #[doc(hidden)]
    pub fn api_type(&self) -> &'static str {
        match self.api_status() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            409 => "conflict_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            408 | 504 => "timeout_error",
            529 => "overloaded_error",
            ..500 => "invalid_request_error",
            _ => "api_error",
        }
    }

    /// The service's id for the request that has failed, if it is known.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// When the limit that caused this error lifts, if that is known.
    pub fn resets_at(&self) -> Option<SystemTime> {
        self.0.resets_at
    }

    /// How long to wait before a retry, if the service has said so and the backend can tell.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// What a timeout was waiting for.
    pub fn phase(&self) -> Option<Phase> {
        self.0.phase
    }

    /// What the model had written before the call failed.
    pub fn partial(&self) -> Option<&Message> {
        self.0.partial.as_ref()
    }
}

#[test]
fn debug_reads_as_a_sentence_and_shows_no_text_of_the_reply() {
    let error =
        Error::new(ErrorKind::Upstream, "the stream broke").with_request_id(Some("req_1".into()));
    let error = error.with_partial(Some(Message::assistant("Half")));
    assert_eq!(format!("{error:?}"), "the stream broke (upstream, request req_1)");
    assert!(format!("{error:#?}").contains("Half"));
}
