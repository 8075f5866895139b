//! How a batch stands.

use std::ops::Not;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tether_core::{CachePolicy, Usage};

use crate::Outcome;

/// Long enough to wait for two resets of a weekly window.
const TIME_TO_RUN: Duration = Duration::from_hours(15 * 24);
/// As long as the API keeps results.
pub(crate) const TIME_TO_KEEP: Duration = Duration::from_hours(29 * 24);

/// How a batch stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// It starts with `msgbatch_`.
    pub id: String,
    /// The account that its items name, whichever host runs them.
    pub account: Option<String>,
    /// What its requests are called in the ledger, such as the name of its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The policy of its calls, unless that is left to the host that runs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_policy: Option<CachePolicy>,
    /// When it was stored.
    pub created_at: SystemTime,
    /// When it was first asked to stop.
    #[serde(skip)]
    pub cancelled_at: Option<SystemTime>,
    /// When its last item has ended.
    pub ended_at: Option<SystemTime>,
    /// How many items it has.
    pub items: usize,
    /// Those that have ended.
    pub counts: Counts,
    /// How many of those that have succeeded were cut at their cap.
    #[serde(default)]
    pub cut: usize,
    /// The tokens of those that have succeeded.
    pub usage: Usage,
    /// Whether it was begun to send all items again, and so takes no result from another batch.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) is_fresh: bool,
    /// Whether a run has stopped at its last items, which have failed with no clear cause.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) is_in_doubt: bool,
}

/// How many items have ended in each way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// See [`Outcome::Succeeded`].
    pub succeeded: usize,
    /// See [`Outcome::Errored`].
    pub errored: usize,
    /// See [`Outcome::Canceled`].
    pub canceled: usize,
    /// See [`Outcome::Expired`].
    pub expired: usize,
}

impl Counts {
    /// All four together.
    pub fn sum(&self) -> usize {
        [self.succeeded, self.errored, self.canceled, self.expired]
            .into_iter()
            .fold(0, usize::saturating_add)
    }
}

impl Status {
    /// When the items that have not been sent expire.
    pub fn expires_at(&self) -> SystemTime {
        self.created_at.checked_add(TIME_TO_RUN).unwrap_or(self.created_at)
    }

    /// The same with no result counted.
    pub(crate) fn uncounted(self) -> Self {
        Self { counts: Counts::default(), cut: 0, usage: Usage::default(), ..self }
    }

    pub(crate) fn count(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Succeeded { message } => {
                self.counts.succeeded += 1;
                self.cut += usize::from(message.str("stop_reason") == Some("max_tokens"));
                self.usage += Usage::from(message["usage"].clone()).with_steps(&message["usage"]);
            }
            Outcome::Errored { .. } => self.counts.errored += 1,
            Outcome::Canceled => self.counts.canceled += 1,
            Outcome::Expired => self.counts.expired += 1,
        }
    }
}
