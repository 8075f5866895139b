//! The frames that a host reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use tether_claude::cli::supported;
use tether_claude::models::Models;
use tether_core::backend::{Capabilities, Identity, Reuse};
use tether_core::warming::{Lease, Stopped};
use tether_core::{
    Allowance, Cause, Error, ErrorKind, Event, Json, Message, Notice, Options, Phase, Remedy,
    Reply, Route, Stop, Usage, clock,
};
use tether_frontend::advice::Advice;
use tether_frontend::options::BackendName;

use super::inbound::OPS;
use super::schema;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    #[schemars(schema_with = "schema::event")]
    Event(Event),
    Notice(Notice),
    Done(Done),
    Error(ErrorFrame),
    Head {
        status: u16,
        headers: Headers,
    },
    Chunk(String),
    Waiting(bool),
}

impl Body {
    pub(super) fn of(event: Event, advice: &Advice) -> Self {
        match event {
            Event::Notice(mut notice) => {
                notice.message =
                    advice.add_to(tether_frontend::layout::notice(&notice), &notice.remedy);
                Self::Notice(notice)
            }
            event => Self::Event(event),
        }
    }
}

/// What each op gives when it succeeds.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Done {
    #[schemars(title = "turn_done")]
    Turn(Box<TurnDone>),
    #[schemars(title = "prewarm_done")]
    Prewarm {},
    #[schemars(title = "count_tokens_done")]
    CountTokens { input_tokens: u64 },
    #[schemars(title = "warm_done")]
    Warm {
        hit: bool,
        #[schemars(schema_with = "schema::usage")]
        usage: Usage,
    },
    #[schemars(title = "warming_done")]
    Warming { leases: Vec<LeaseStatus> },
    #[schemars(title = "allowance_done")]
    Allowance { allowance: Option<Allowance>, headers: Headers },
    #[schemars(title = "hello_done")]
    Hello(Box<Hello>),
    #[schemars(title = "models_done")]
    Models(Models),
    #[schemars(title = "http_done")]
    Http {},
}

/// It changes only if a host that was written for an earlier one would break.
const PROTOCOL: u32 = 1;

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Hello {
    tether: &'static str,
    protocol: u32,
    #[schemars(with = "String")]
    backend: BackendName,
    claude: Option<Arc<str>>,
    claude_tested: [&'static str; 2],
    /// Why no call can be made, if that is known without one.
    problem: Option<ErrorFrame>,
    ops: &'static [&'static str],
    options: Vec<&'static str>,
    capabilities: BTreeMap<&'static str, bool>,
}

impl Hello {
    pub(super) fn new(
        backend: BackendName,
        can: Capabilities,
        identity: Result<Identity, ErrorFrame>,
    ) -> Self {
        Self {
            tether: env!("CARGO_PKG_VERSION"),
            protocol: PROTOCOL,
            backend,
            claude: identity.as_ref().ok().map(|identity| identity.version.clone()),
            claude_tested: [supported::FLOOR, supported::CEILING],
            problem: identity.err(),
            ops: &OPS,
            options: Options::names().collect(),
            capabilities: BTreeMap::from([
                ("append", can.reuse >= Reuse::Append),
                ("handoff", can.reuse >= Reuse::Append),
                ("allowance", can.reports_allowance),
                ("options", can.reuse >= Reuse::Rewind),
                ("directives", can.sends_everything),
                ("rewind", can.reuse >= Reuse::Rewind),
                ("standby", can.reuse >= Reuse::Standby),
            ]),
        }
    }
}

pub(super) type Headers = BTreeMap<String, String>;

pub(super) fn headers(allowance: Option<&Allowance>) -> Headers {
    allowance.into_iter().flat_map(Allowance::headers).collect()
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct TurnDone {
    #[schemars(schema_with = "schema::reply")]
    message: FinalMessage,
    route: Route,
    cause: Option<Cause>,
    id: Arc<str>,
    model: Arc<str>,
    account: Arc<str>,
    latency_ms: f64,
    context_window: Option<u64>,
    context_share: Option<f64>,
    cost_usd: Option<f64>,
    headers: Headers,
}

#[derive(Debug, Serialize)]
struct FinalMessage {
    #[serde(flatten)]
    message: Message,
    stop_reason: Stop,
    stop_sequence: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Json::is_null")]
    stop_details: Json,
    usage: Usage,
    #[serde(flatten)]
    extra: Json,
}

impl TurnDone {
    pub(super) fn new(reply: Reply, allowance: Option<&Allowance>) -> Self {
        Self {
            context_share: reply.context_share(),
            context_window: reply.context_window,
            cost_usd: reply.cost_usd,
            message: FinalMessage {
                message: reply.message,
                stop_reason: reply.stop,
                stop_sequence: reply.stop_sequence,
                stop_details: reply.stop_details,
                usage: reply.usage,
                extra: reply.extra,
            },
            route: reply.route,
            cause: reply.cause,
            id: reply.id,
            model: reply.model,
            account: reply.account,
            latency_ms: reply.latency.as_micros() as f64 / 1000.0,
            headers: headers(allowance),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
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

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct ErrorFrame {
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
    status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<Phase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::message")]
    #[schemars(default)]
    partial: Option<Message>,
}

impl ErrorFrame {
    /// A cancel that the host may not have meant.
    pub(super) fn at_end_of_input(self) -> Self {
        let message = "the input has ended, and that cancels what runs; keep it open until the \
                       verdict, or start `tether stdio --wait`";
        Self { message: message.into(), ..self }
    }

    pub(super) fn new(error: &Error, advice: &Advice) -> Self {
        Self {
            kind: error.kind(),
            message: advice.explain(error),
            remedy: error.remedy().cloned(),
            retryable: error.is_retryable(),
            resets_at: error.resets_at().map(clock::to_unix),
            retry_after_ms: error.retry_after().map(|time| time.as_millis()),
            status: error.status(),
            request_id: error.request_id().map(str::to_owned),
            phase: error.phase(),
            partial: error.partial().cloned(),
        }
    }
}
