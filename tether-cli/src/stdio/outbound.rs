//! The frames that a host reads.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use serde::Serialize;
use tether_core::warming::{Lease, Stopped};
use tether_core::{
    Allowance, Cause, Error, ErrorKind, Event, Message, Notice, Phase, Reply, Route, Stop, Usage,
    clock,
};
use tokio::sync::mpsc;

use super::inbound::Id;

/// One line. Without an id it is an error that belongs to no op.
#[derive(Debug, Serialize)]
pub(super) struct Frame {
    pub(super) id: Option<Id>,
    #[serde(flatten)]
    pub(super) body: Body,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Event(Event),
    Notice(Notice),
    Done(Done),
    Error(Failure),
    #[serde(untagged)]
    Pi(tether_pi::Frame),
}

impl From<Event> for Body {
    fn from(event: Event) -> Self {
        match event {
            Event::Notice(notice) => Self::Notice(notice),
            event => Self::Event(event),
        }
    }
}

/// What each op gives when it succeeds.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Done {
    Turn(Box<Answer>),
    Prewarm {},
    Warm { hit: bool, usage: Usage },
    Warming { leases: Vec<LeaseStatus> },
    Allowance { allowance: Option<Allowance>, headers: Headers },
}

type Headers = BTreeMap<String, String>;

pub(super) fn headers(allowance: Option<&Allowance>) -> Headers {
    allowance.into_iter().flat_map(Allowance::headers).collect()
}

#[derive(Debug, Serialize)]
pub(super) struct Answer {
    message: FinalMessage,
    route: Route,
    cause: Option<Cause>,
    id: Arc<str>,
    model: Arc<str>,
    account: Arc<str>,
    latency_ms: f64,
    headers: Headers,
}

#[derive(Debug, Serialize)]
struct FinalMessage {
    #[serde(flatten)]
    message: Message,
    stop_reason: Stop,
    usage: Usage,
}

impl Answer {
    pub(super) fn new(reply: Reply, allowance: Option<&Allowance>) -> Self {
        let Reply { message, stop, usage, route, cause, id, model, account, latency, .. } = reply;
        let message = FinalMessage { message, stop_reason: stop, usage };
        let latency_ms = latency.as_micros() as f64 / 1000.0;
        Self { message, route, cause, id, model, account, latency_ms, headers: headers(allowance) }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct LeaseStatus {
    conversation: Option<Arc<str>>,
    account: Arc<str>,
    model: Arc<str>,
    in_tool: bool,
    probes: u32,
    next_probe_ms: Option<u64>,
    stopped: Option<Stopped>,
}

impl From<Lease> for LeaseStatus {
    fn from(lease: Lease) -> Self {
        let Lease { conversation, account, model, in_tool, probes, next_probe, .. } = lease;
        let (next_probe_ms, stopped) =
            (next_probe.ok().map(|wait| wait.as_millis() as u64), next_probe.err());
        Self { conversation, account, model, in_tool, probes, next_probe_ms, stopped }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Failure {
    kind: ErrorKind,
    message: String,
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    resets_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<Phase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<Message>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind(),
            message: error.to_string(),
            retryable: error.is_retryable(),
            resets_at: error.resets_at().map(clock::to_unix),
            phase: error.phase(),
            partial: error.partial().cloned(),
        }
    }
}

/// Writes frames until the queue closes, and flushes whenever it runs dry. This blocks.
pub(super) fn write_all(mut queue: mpsc::Receiver<Frame>, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(frame) = queue.blocking_recv() {
        serde_json::to_writer(&mut output, &frame)?;
        output.write_all(b"\n")?;
        if queue.is_empty() {
            output.flush()?;
        }
    }
    output.flush()
}
