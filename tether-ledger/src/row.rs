//! The stored format.
//!
//! Causes, routes and kinds are text, so that a row of a later release, which may know more of
//! them, still counts. They are spelt as by `as_str` of [`tether_core::Cause`] and its like.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use tether_core::{Usage, Window};

/// The `v` of every row. A new field or a new type of row does not change it.
pub const VERSION: u64 = 1;

/// One line of the ledger.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    pub(crate) v: u64,
    /// When it happened, in milliseconds since 1970.
    pub time_ms: u64,
    /// A random id of the [`Ledger`](crate::Ledger) that wrote it. A process number means one
    /// process only within one run.
    pub run: String,
    /// What happened.
    #[serde(flatten)]
    pub entry: Entry,
}

/// What a row says. The variant is its `type`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// A process was launched, or failed to.
    Launch(Launch),
    /// A call's request has ended.
    Request(Request),
    /// The CLI's own totals. They overlap with requests and probes: never add them to those.
    Result(Totals),
    /// The service said how an account stands.
    RateLimit(RateLimit),
    /// A request that only refreshed the prompt cache has ended.
    Probe(Probe),
    /// A process was let go.
    Retire(Retire),
    /// A process ended.
    Exit(Exit),
    /// Earlier rows of this run could not be written.
    Dropped(Dropped),
}

/// The details of [`Entry::Launch`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The process's number in its run.
    pub process: u64,
    /// Why it was launched.
    pub cause: String,
    /// The backend's name.
    pub backend: String,
    /// The version of what the backend runs.
    pub version: String,
    /// The account.
    pub account: String,
    /// The model, as the host named it.
    pub model: String,
    /// The number of messages imported.
    pub messages: usize,
    /// The size of the system prompt.
    pub prompt_bytes: usize,
    /// The size of all tools' names, descriptions and schemas.
    pub schema_bytes: usize,
    /// How long the launch took.
    pub elapsed_ms: u64,
    /// The kind of error, if it failed.
    pub error: Option<String>,
}

/// The details of [`Entry::Request`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The process's number in its run.
    pub process: u64,
    /// The account.
    pub account: String,
    /// The model that answered, or else the one that was asked.
    pub model: String,
    /// How the call reached the process.
    pub route: String,
    /// For an import, why.
    pub cause: Option<String>,
    /// The tokens of all its steps, as far as they were reported.
    pub tokens: Tokens,
    /// Each run of a model, if there was more than the reply itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// The time from the call to the start of the reply, if it started.
    pub latency_ms: Option<u64>,
    /// The time from the call to its end.
    pub elapsed_ms: u64,
    /// Why the model stopped, unless the call failed.
    pub stop: Option<String>,
    /// The kind of error, if it failed.
    pub error: Option<String>,
    /// The host's key for the conversation if that is a UUID, or else a number within the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The working directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The host's name for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The key of the conversation that the call has worked for, if that is a UUID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// What the conversation had in the prompt cache, and did not get back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_loss: Option<CacheLoss>,
}

/// One run of a model within a request, such as a compaction or an advisor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The service's word for it.
    pub kind: String,
    /// The model that it is billed at.
    pub model: String,
    /// Its tokens.
    pub tokens: Tokens,
}

impl Step {
    /// Whether it has made a part of the reply, and so has read the whole conversation.
    pub fn is_message(&self) -> bool {
        matches!(&*self.kind, "message" | "fallback_message")
    }
}

/// A loss of the prompt cache.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CacheLoss {
    /// How many tokens were not read.
    pub tokens: u64,
    /// Why, in tether's own words.
    pub cause: String,
}

/// The details of [`Entry::Result`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// The process's number in its run.
    pub process: u64,
    /// The tokens of its last turn.
    pub tokens: Tokens,
    /// What all its turns would cost at API prices. A subscription is not billed this.
    pub cost_usd: Option<f64>,
}

/// The details of [`Entry::RateLimit`]. What the service did not say is `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RateLimit {
    /// The number in its run of the process that was told.
    pub process: u64,
    /// The account.
    pub account: String,
    /// Whether the plan covers requests.
    pub status: String,
    /// The window that decides the status.
    pub window: Option<String>,
    /// How much of that window is used, where 1 is all.
    pub utilization: Option<f64>,
    /// When it starts again, in seconds since 1970.
    pub resets_at: Option<u64>,
    /// Whether requests are being billed beyond the plan.
    pub using_overage: bool,
    /// The windows that were reported beside the deciding one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_windows: Vec<Window>,
    /// When the request left that it came with, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_ms: Option<u64>,
}

/// The details of [`Entry::Probe`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Probe {
    /// The process's number in its run.
    pub process: u64,
    /// The account.
    pub account: String,
    /// The model that answered, or else the one that was asked.
    pub model: String,
    /// The tokens, as far as they were reported.
    pub tokens: Tokens,
    /// Whether it read the conversation's cache, and so refreshed it.
    pub hit: bool,
    /// How long it took, with its launch.
    pub elapsed_ms: u64,
    /// The kind of error, if it failed.
    pub error: Option<String>,
    /// The host's key for the conversation if that is a UUID, or else a number within the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The working directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The host's name for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The key of the conversation that the call has worked for, if that is a UUID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// The details of [`Entry::Retire`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retire {
    /// The process's number in its run.
    pub process: u64,
    /// Why.
    pub cause: String,
}

/// The details of [`Entry::Exit`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exit {
    /// The process's number in its run.
    pub process: u64,
    /// Its exit code, if it gave one.
    pub code: Option<i32>,
    /// The signal that ended it, if one did.
    pub signal: Option<i32>,
}

/// The details of [`Entry::Dropped`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dropped {
    /// How many, since the last row of this type.
    pub rows: u64,
}

/// Token counts that do not overlap. Sums saturate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokens {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input: u64,
    /// Output, reasoning included.
    pub output: u64,
    /// Input that was read from the cache.
    pub cache_read: u64,
    /// Input that was written to the cache for five minutes.
    pub cache_write_5m: u64,
    /// Input that was written to the cache for an hour.
    pub cache_write_1h: u64,
}

impl Tokens {
    /// Input that was written to the cache.
    pub fn cache_write(&self) -> u64 {
        self.cache_write_5m.saturating_add(self.cache_write_1h)
    }

    /// Input that was not read from the cache, and so cost the full price or more.
    pub fn unread(&self) -> u64 {
        self.input.saturating_add(self.cache_write())
    }

    /// The share of the input that was read from the cache, from 0 to 1.
    pub fn cache_share(&self) -> Option<f64> {
        let all = self.cache_read as f64 + self.unread() as f64;
        (all > 0.0).then(|| self.cache_read as f64 / all)
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let mut usage = Self::default();
        (usage.input, usage.output, usage.cache_read) =
            (tokens.input, tokens.output, tokens.cache_read);
        (usage.cache_write, usage.cache_write_1h) = (tokens.cache_write(), tokens.cache_write_1h);
        usage
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            input: self.input.saturating_add(more.input),
            output: self.output.saturating_add(more.output),
            cache_read: self.cache_read.saturating_add(more.cache_read),
            cache_write_5m: self.cache_write_5m.saturating_add(more.cache_write_5m),
            cache_write_1h: self.cache_write_1h.saturating_add(more.cache_write_1h),
        };
    }
}
