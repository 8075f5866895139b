//! Token counts.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use crate::Json;

const SHORT_CACHE: Duration = Duration::from_secs(5 * 60);
const LONG_CACHE: Duration = Duration::from_secs(60 * 60);

/// The tokens of one request. It (de)serialises as in the Messages API.
///
/// ```
/// use serde_json::json;
/// use tether_core::Usage;
///
/// let usage: Usage = serde_json::from_value(json!({"input_tokens": 10, "cache_read_input_tokens": 90}))?;
/// assert_eq!((usage.total_input(), usage.cache_share()), (100, Some(0.9)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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

    /// How long the cache lives: as this request's writes show, else as `earlier` ones did.
    pub(crate) fn cache_lifetime(&self, earlier: Option<Duration>) -> Duration {
        match (self.cache_write, self.cache_write_5m()) {
            (0, _) => earlier.unwrap_or(SHORT_CACHE),
            (_, 0) => LONG_CACHE,
            _ => SHORT_CACHE,
        }
    }

    /// A stream's counts are cumulative, and a later event may leave some out.
    pub(crate) fn merged(self, later: Self) -> Self {
        Self {
            input: self.input.max(later.input),
            output: self.output.max(later.output),
            cache_read: self.cache_read.max(later.cache_read),
            cache_write: self.cache_write.max(later.cache_write),
            cache_write_1h: self.cache_write_1h.max(later.cache_write_1h),
        }
    }
}

impl From<Json> for Usage {
    fn from(json: Json) -> Self {
        let count = |object: &Json, key| object.get(key).and_then(Json::as_u64).unwrap_or(0);
        let by_lifetime = json.get("cache_creation");
        Self {
            input: count(&json, "input_tokens"),
            output: count(&json, "output_tokens"),
            cache_read: count(&json, "cache_read_input_tokens"),
            cache_write: count(&json, "cache_creation_input_tokens"),
            cache_write_1h: by_lifetime.map_or(0, |json| count(json, "ephemeral_1h_input_tokens")),
        }
    }
}

impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cache_read_input_tokens": self.cache_read,
            "cache_creation_input_tokens": self.cache_write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write_5m(),
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
        })
        .serialize(serializer)
    }
}
