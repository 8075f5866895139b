//! The one request of a call, and its reply.
//!
//! The host gets the reply as it streams. The UI gets it whole, and only if it will then wait: so
//! it never sees a cut reply, a refusal or a usage limit, after which it would go on by itself.

use std::io;

use futures::TryStreamExt;
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use tether_claude::lines::{self, Line, Lines};
use tether_claude::options::unwanted_thinking;
use tether_claude::{Failure, owner};
use tether_core::backend::{Assembler, History, Output};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Allowance, Error, ErrorKind, Event, Json, Notice, Result};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

use crate::allowance;
use crate::endpoint::{Body, Held, Response, whole};
use crate::link::{Link, Signal};

const MAX_ERROR_BYTES: usize = 1 << 20;

pub(crate) struct Relay<'a> {
    pub(crate) link: &'a mut Link,
    pub(crate) history: &'a History,
    pub(crate) outputs: &'a mpsc::Sender<Result<Output>>,
}

impl Relay<'_> {
    /// Returns whether the process can be used again.
    pub(crate) async fn run(mut self, mut held: Held, notices: Vec<Notice>) -> Result<bool> {
        for notice in notices {
            self.emit(Output::Event(Event::Notice(notice))).await?;
        }
        let mut may_renew = true;
        loop {
            let (Held { request, answer }, upstream) = (held, self.link.upstream.clone());
            let (head, body) = self.unless_it_ends(upstream.send(request)).await??.into_parts();
            let allowance = allowance::read(&head.headers);
            if let Some(allowance) = allowance.clone() {
                self.link.import.launch.reporter.allowance(allowance).await;
            }
            if head.status.is_success() {
                let Some(reply) = self.stream(body, allowance.as_ref()).await? else {
                    return Ok(false);
                };
                return Ok(answer.send(Response::from_parts(head, whole(reply))).is_ok());
            }

            let body = self.unless_it_ends(Limited::new(body, MAX_ERROR_BYTES).collect()).await?;
            let body = body.map(|body| body.to_bytes()).unwrap_or_default();
            let report = lines::parse(&body).unwrap_or_default();
            let error = self.failure(Some(head.status), &report, allowance.as_ref());
            if head.status != StatusCode::UNAUTHORIZED || !std::mem::take(&mut may_renew) {
                return Err(error);
            }
            // Only the CLI can renew its login. It then asks once more.
            let _ = answer.send(Response::from_parts(head, whole(body)));
            held = self.repeated().await.ok_or(error)?;
        }
    }

    async fn repeated(&mut self) -> Option<Held> {
        let asked = self.link.asked().await.ok()?;
        let is_same = asked.sent.model() == self.link.import.model
            && self.link.tools().check_taken(&asked.sent.tools()).is_ok()
            && asked.sent.compare(self.history).is_ok();
        is_same.then_some(asked.held)
    }

    /// Streams the reply to the host, and returns its bytes if the UI may have them.
    async fn stream(
        &mut self,
        body: Body,
        allowance: Option<&Allowance>,
    ) -> Result<Option<Vec<u8>>> {
        let chunks = body.into_data_stream().map_err(io::Error::other);
        let mut lines = Lines::new(StreamReader::new(chunks));
        let (mut reply, mut copy) = (Assembler::default(), Vec::new());
        let stop = loop {
            let line = match self.unless_it_ends(lines.next()).await? {
                Ok(Some(Line::Whole(line))) => line,
                Ok(_) => return Err(broke_off()),
                Err(error) => return Err(self.link.upstream.failure(&error)),
            };
            if copy.len() <= MAX_LINE_BYTES {
                copy.extend_from_slice(&line);
                copy.push(b'\n');
            }
            let Some(data) = line.strip_prefix(b"data:") else { continue };
            let json = lines::parse(data).map_err(|error| broke_off().with_source(error))?;
            if json.str("type") == Some("error") {
                return Err(self.failure(None, &json, allowance));
            }
            if let Some(notice) = self.link.tracker.dropped_thinking(&self.link.import, &json) {
                self.emit(Output::Event(Event::Notice(notice))).await?;
            }
            match Event::from_json(&json)? {
                Some(event) => {
                    reply.push(&event)?;
                    self.link.tracker.follow(&self.link.import, &event, &reply);
                    self.forward(event).await?;
                }
                None => self.emit(Output::Progress).await?,
            }
            if let Some(stop) = reply.stop() {
                break stop;
            }
        };
        // Reading to the end frees the connection for the next request.
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next().await {} });
        copy.push(b'\n');

        let message = reply.message();
        let is_harmless = self.link.tools().is_harmless(&message, stop)
            && !message.calls().any(|call| call.is_malformed());
        Ok((is_harmless && copy.len() <= MAX_LINE_BYTES).then_some(copy))
    }

    /// Waits for the service, unless the process ends first.
    ///
    /// The UI may give up on a long reply meanwhile. That costs the process, but not the reply.
    async fn unless_it_ends<T>(&mut self, wait: impl Future<Output = T>) -> Result<T> {
        tokio::pin!(wait);
        loop {
            tokio::select! {
                biased;
                outcome = &mut wait => return Ok(outcome),
                signal = self.link.next() => if let Signal::Asked(_) = signal? {
                    tracing::debug!("refused a second request within one call");
                },
            }
        }
    }

    /// Passes an event on under the host's tool names.
    async fn forward(&self, mut event: Event) -> Result<()> {
        let import = &self.link.import;
        if let Some(notice) = unwanted_thinking(&event, &import.launch.setup, &import.model) {
            self.emit(Output::Event(Event::Notice(notice))).await?;
        }
        self.link.tools().restore_name(&mut event);
        self.emit(Output::Event(event)).await
    }

    async fn emit(&self, output: Output) -> Result<()> {
        self.outputs.send(Ok(output)).await.map_err(|_| owner::gone())
    }

    fn failure(
        &self,
        status: Option<StatusCode>,
        report: &Json,
        allowance: Option<&Allowance>,
    ) -> Error {
        let said = |key| report.get("error")?.str(key);
        let status_line = status.map(|status| status.to_string()).unwrap_or_default();
        let status = status.map(|status| status.as_u16().into());
        let text = said("message").unwrap_or(&status_line);
        let failure = Failure::new(status, said("type"), text).allowance(allowance);
        failure.into_error(&self.link.import.launch.account.name)
    }
}

fn broke_off() -> Error {
    Error::new(ErrorKind::Upstream, "the reply broke off; try again")
}
