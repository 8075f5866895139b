//! Token counts.

use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use crate::{Json, Step};

const SHORT_CACHE: Duration = Duration::from_secs(5 * 60);
const LONG_CACHE: Duration = Duration::from_secs(60 * 60);

/// The fields of the API's `usage` that a [`Usage`] holds.
const COUNTS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
const NESTED_COUNTS: [(&str, &[&str]); 3] = [
    ("cache_creation", &["ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"]),
    ("output_tokens_details", &["thinking_tokens"]),
    ("server_tool_use", &["web_search_requests", "web_fetch_requests"]),
];

/// The tokens of one request, or the sum of several. It (de)serialises as in the Messages API.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Json")]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input: u64,
    /// Output, reasoning included.
    pub output: u64,
    /// Input that was read from the cache.
    pub cache_read: u64,
    /// Input that was written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour. The rest is kept for five minutes.
    pub cache_write_1h: u64,
    /// The part of `output` that was reasoning, where the service says.
    pub thinking: u64,
    /// The searches that the service has made.
    pub web_searches: u64,
    /// The pages that the service has fetched.
    pub web_fetches: u64,
}

impl Usage {
    /// All input: the size of the context.
    pub fn total_input(&self) -> u64 {
        self.input.saturating_add(self.cached())
    }

    /// The input that the cache holds after this request.
    pub fn cached(&self) -> u64 {
        self.cache_read.saturating_add(self.cache_write)
    }

    /// The part of `cache_write` that is kept for five minutes.
    pub fn cache_write_5m(&self) -> u64 {
        self.cache_write.saturating_sub(self.cache_write_1h)
    }

    /// The share of the input that was read from the cache, from 0 to 1.
    pub fn cache_share(&self) -> Option<f64> {
        (self.total_input() > 0).then(|| self.cache_read as f64 / self.total_input() as f64)
    }

    /// How long the cache lives: as this request's writes show, else as `earlier` ones did, else the
    /// service's default.
    pub fn cache_lifetime(&self, earlier: Option<Duration>) -> Duration {
        match (self.cache_write, self.cache_write_5m()) {
            (0, _) => earlier.unwrap_or(SHORT_CACHE),
            (_, 0) => LONG_CACHE,
            _ => SHORT_CACHE,
        }
    }

    /// These top-level figures, with the tokens of all steps that the `iterations` of `usage` list.
    #[must_use]
    pub fn with_steps(self, usage: &Json) -> Self {
        let Self { thinking, web_searches, web_fetches, .. } = self;
        let tokens = Step::all(&"".into(), self, usage).iter().map(|step| step.usage).sum();
        Self { thinking, web_searches, web_fetches, ..tokens }
    }

    /// A later event of a stream may leave some counts out. It can also lower one, as after a compaction.
    pub(crate) fn merged(self, later: Self) -> Self {
        let merged =
            self.combined(later, |earlier, later| if later == 0 { earlier } else { later });
        Self { cache_write_1h: merged.cache_write_1h.min(merged.cache_write), ..merged }
    }

    /// The fields of a `usage` of the Messages API that this type does not hold, or `null`.
    pub(crate) fn extra_of(usage: &Json) -> Json {
        let nested = |extra: Json, (name, counts): (&str, &[&str])| {
            extra.with(name, usage[name].without(counts))
        };
        NESTED_COUNTS.into_iter().fold(usage.without(&COUNTS), nested).without(&[])
    }

    /// It as the Messages API writes it, with the `extra` fields.
    pub(crate) fn with_extra(self, extra: &Json) -> Json {
        let add = |usage: Json, (name, value): (&str, &Json)| match usage.get(name) {
            Some(counts) => usage.with(name, counts.merged(value)),
            None => usage.with(name, value.clone()),
        };
        extra.fields().fold(json!(self).into(), add)
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
            thinking: combine(self.thinking, other.thinking),
            web_searches: combine(self.web_searches, other.web_searches),
            web_fetches: combine(self.web_fetches, other.web_fetches),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

impl<'a> Sum<&'a Self> for Usage {
    fn sum<I: Iterator<Item = &'a Self>>(usages: I) -> Self {
        usages.copied().sum()
    }
}

impl From<Json> for Usage {
    fn from(json: Json) -> Self {
        let count = |object: &Json, key| object.get(key).and_then(Json::as_u64).unwrap_or(0);
        Self {
            input: count(&json, "input_tokens"),
            output: count(&json, "output_tokens"),
            cache_read: count(&json, "cache_read_input_tokens"),
            cache_write: count(&json, "cache_creation_input_tokens"),
            cache_write_1h: count(&json["cache_creation"], "ephemeral_1h_input_tokens"),
            thinking: count(&json["output_tokens_details"], "thinking_tokens"),
            web_searches: count(&json["server_tool_use"], "web_search_requests"),
            web_fetches: count(&json["server_tool_use"], "web_fetch_requests"),
        }
    }
}

impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut usage = json!({
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cache_read_input_tokens": self.cache_read,
            "cache_creation_input_tokens": self.cache_write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write_5m(),
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
        });
        if self.thinking > 0 {
            usage["output_tokens_details"] = json!({ "thinking_tokens": self.thinking });
        }
        if (self.web_searches, self.web_fetches) != (0, 0) {
            usage["server_tool_use"] = json!({
                "web_search_requests": self.web_searches,
                "web_fetch_requests": self.web_fetches,
            });
        }
        usage.serialize(serializer)
    }
}
