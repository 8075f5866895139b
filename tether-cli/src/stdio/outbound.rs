//! The frames that a host reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tether_core::warming::{Lease, Stopped};
use tether_core::{
    Allowance, Cause, Error, ErrorKind, Event, Json, Message, Notice, Phase, Remedy, Reply, Route,
    Stop, Usage, clock,
};

use crate::remedy::with_remedies;

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Event(Event),
    Notice(Notice),
    Done(Done),
    Error(Failure),
}

impl From<Event> for Body {
    fn from(event: Event) -> Self {
        match event {
            Event::Notice(notice) => Self::Notice(worded(notice)),
            event => Self::Event(event),
        }
    }
}

fn worded(mut notice: Notice) -> Notice {
    notice.message = with_remedies(&notice, &notice.remedy);
    notice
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
    #[serde(skip_serializing_if = "Json::is_null")]
    stop_details: Json,
    usage: Usage,
}

impl Answer {
    pub(super) fn new(reply: Reply, allowance: Option<&Allowance>) -> Self {
        let Reply {
            message,
            stop,
            stop_details,
            usage,
            route,
            cause,
            id,
            model,
            account,
            latency,
            ..
        } = reply;
        let message = FinalMessage { message, stop_reason: stop, stop_details, usage };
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
    remedy: Option<Remedy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resets_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<Phase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<Message>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind(),
            message: with_remedies(&error, error.remedy()),
            remedy: error.remedy().cloned(),
            retryable: error.is_retryable(),
            resets_at: error.resets_at().map(clock::to_unix),
            retry_after_ms: error.retry_after().map(|time| time.as_millis()),
            phase: error.phase(),
            partial: error.partial().cloned(),
        }
    }
}
