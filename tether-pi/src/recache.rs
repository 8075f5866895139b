//! Whether a session's next turn must write its history to the prompt cache again, and at what cost.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use tether_core::Usage;
use tether_core::model::Model;
use tether_core::warming::Lease;
use tether_frontend::layout::{count, dollars};

/// A smaller history is not worth the room in the status line.
const LARGE_TOKENS: u64 = 20_000;
const HOUR_SECONDS: u64 = 3600;

/// What Pi knows of the next turn.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct NextTurn {
    model: String,
    tokens: u64,
    cache_seconds: u64,
    last: LastReply,
}

#[derive(Debug, Clone, Deserialize)]
struct LastReply {
    /// `None` for another provider's.
    model: Option<String>,
    /// Replies from before 0.3.0 do not say.
    account: Option<String>,
    at_ms: u64,
}

impl NextTurn {
    /// Such as `next turn re-caches up to 84.0k tokens (cache expired), $0.34 at list prices`.
    pub(crate) fn cost(
        &self,
        account: &str,
        lease: Option<&Lease>,
        now: SystemTime,
    ) -> Option<String> {
        let age =
            now.duration_since(SystemTime::UNIX_EPOCH + Duration::from_millis(self.last.at_ms));
        let has_expired = match lease {
            Some(lease) => lease.cached_for.is_zero(),
            None => age.is_ok_and(|age| age.as_secs() >= self.cache_seconds),
        };
        let cause = match &self.last {
            _ if self.tokens < LARGE_TOKENS => return None,
            LastReply { model, .. } if model.as_ref() != Some(&self.model) => "another model",
            LastReply { account: Some(last), .. } if last != account => "another account",
            _ if has_expired => "cache expired",
            _ => return None,
        };
        let mut usage = Usage::default();
        usage.cache_write = self.tokens;
        usage.cache_write_1h = if self.cache_seconds < HOUR_SECONDS { 0 } else { self.tokens };
        let price = Model::of(&self.model).price.map(|price| dollars(price.of_request(usage)));
        let price = price.map(|price| format!(", {price} at list prices")).unwrap_or_default();
        Some(format!("next turn re-caches up to {} tokens ({cause}){price}", count(self.tokens)))
    }
}

#[test]
fn only_a_large_history_with_no_cache_has_a_cost() {
    const MODEL: &str = "claude-sonnet-4-6";
    let cost = |tokens, model: &str, account, age| {
        let last = LastReply { model: Some(model.into()), account: Some("work".into()), at_ms: 0 };
        let turn = NextTurn { model: MODEL.into(), tokens, cache_seconds: 3600, last };
        turn.cost(account, None, SystemTime::UNIX_EPOCH + Duration::from_secs(age))
    };
    assert_eq!(cost(100_000, MODEL, "work", 3599), None);
    assert_eq!(cost(19_999, MODEL, "work", 3600), None);
    assert_eq!(
        cost(100_000, MODEL, "work", 3600).unwrap(),
        "next turn re-caches up to 100.0k tokens (cache expired), $0.60 at list prices"
    );
    assert!(cost(100_000, "claude-opus-4-6", "work", 0).unwrap().contains("another model"));
    assert!(cost(100_000, MODEL, "home", 0).unwrap().contains("another account"));
}
