//! The request that was last forwarded, and the service's response to it.

use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::http::response::Parts;
use tether_claude::cli::FailedRequest;
use tether_claude::process::lines;
use tether_core::backend::Output;
use tether_core::{Allowance, Error, Json};
use tokio::sync::oneshot;

use super::Io;
use crate::allowance;
use crate::endpoint::{Held, Response, whole};
use crate::fetch::{Fetch, Fetched};
use crate::machine::Piece;
use crate::upstream::Upstream;

#[derive(Default)]
pub(super) struct Exchange {
    pub(super) fetch: Option<Fetch>,
    /// Where the UI waits for the response.
    pub(super) answer: Option<oneshot::Sender<Response>>,
    /// The head of the response, and the body of a rejection.
    response: Option<(Parts, Bytes)>,
    allowance: Option<Allowance>,
    should_retry: Option<bool>,
}

impl Exchange {
    pub(super) fn start(upstream: Upstream, Held { request, answer }: Held) -> Self {
        let fetch = Some(Fetch::start(upstream, request));
        Self { fetch, answer: Some(answer), ..Self::default() }
    }

    /// Gives the UI the service's response, with `reply` as its body. Returns whether it still waited.
    pub(super) fn respond(&mut self, reply: Option<Bytes>) -> bool {
        self.answer.take().zip(self.response.take()).is_some_and(|(answer, (head, body))| {
            answer.send(Response::from_parts(head, whole(reply.unwrap_or(body)))).is_ok()
        })
    }
}

impl Io<'_> {
    pub(super) fn receive(&mut self, piece: Fetched) -> Piece {
        let (head, body) = match piece {
            Fetched::Line(line) => return Piece::Line(line),
            Fetched::Ended(error) => return Piece::Ended(error),
            Fetched::Accepted(head) => (head, Bytes::new()),
            Fetched::Rejected(head, body) => (head, body),
        };
        self.exchange.allowance =
            allowance::read(&head.headers, head.status.is_success()).map(|mut allowance| {
                allowance.model = Some(self.import.fit.model.clone());
                allowance
            });
        self.exchange.allowance.iter().for_each(|allowance| self.core.report(allowance.clone()));
        let header = |name| head.headers.get(name)?.to_str().ok();
        header("request-id").inspect(|id| self.core.output(Output::RequestId((*id).into())));
        self.exchange.should_retry = header("x-should-retry").and_then(|it| it.parse().ok());
        let seconds = header("retry-after").and_then(|it| it.parse().ok());
        let failure = || {
            let error = self.failure(Some(head.status), &lines::parse(&body).unwrap_or_default());
            error.with_retry_after(seconds.map(Duration::from_secs))
        };
        let piece = match head.status {
            status if status.is_success() => Piece::Accepted,
            StatusCode::UNAUTHORIZED => Piece::Unauthorized(failure()),
            _ => Piece::Ended(failure()),
        };
        self.exchange.response = Some((head, body));
        piece
    }

    pub(super) fn failure(&self, status: Option<StatusCode>, report: &Json) -> Error {
        let said = |key| report.get("error")?.str(key);
        let reason = report.get("error").and_then(|error| error.get("details")?.str("error_code"));
        let reason = reason.filter(|reason| *reason == "credits_required");
        let status_line = status.map(|status| status.to_string()).unwrap_or_default();
        let status = status.map(|status| status.as_u16().into());
        let mut failure = FailedRequest::new(
            status,
            reason.or(said("type")),
            said("message").unwrap_or(&status_line),
        );
        failure.should_retry = self.exchange.should_retry;
        failure.allowance = self.exchange.allowance.as_ref();
        failure.into_error(&self.import.launch.account.name)
    }
}
