//! Sending a failed call again, for a host that has asked for that.

use std::time::{Duration, SystemTime};

use crate::engine::call::{ActiveCall, Cached, Outlet};
use crate::{Error, ErrorKind, Notice, NoticeKind, Reply, Result};

/// The waits for a limit that has no reset ahead by our clock. The service may be a little late, so they
/// start short, and double.
const FIRST_BLIND_WAIT: Duration = Duration::from_secs(5);
const LONGEST_BLIND_WAIT: Duration = Duration::from_mins(5);

/// When a call that has failed is sent again; see [`Builder::retry`](crate::Builder::retry).
///
/// Only a [retryable](Error::is_retryable) failure is, and never once the host has had an event of the
/// reply. [`Tether::complete`](crate::Tether::complete) shows the host none, so there a reply that breaks
/// off is asked for again, and paid for twice.
///
/// ```
/// use std::time::Duration;
///
/// use tether_core::{Retry, Tether};
/// use tether_testkit::MemoryBackend;
///
/// let patient = Retry::times(8).longest_wait(Duration::from_secs(120));
/// let tether = Tether::builder(MemoryBackend::new()).retry(patient).build();
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    times: u32,
    first_wait: Duration,
    longest_wait: Duration,
}

impl Retry {
    /// Sends a call again at most this often. The waits start at half a second and double, each less a
    /// random part of up to a quarter. Where the service has said how long to wait, that holds.
    pub fn times(times: u32) -> Self {
        Self {
            times,
            first_wait: Duration::from_millis(500),
            longest_wait: Duration::from_secs(60),
        }
    }

    /// Sets the first wait.
    pub fn first_wait(self, first_wait: Duration) -> Self {
        Self { first_wait, ..self }
    }

    /// Sets the longest wait; the default is a minute. If the service asks for more, the call fails.
    pub fn longest_wait(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    /// Answers `call`. `is_watched` says whether the host reads its events.
    pub(crate) async fn answer(
        self,
        call: &ActiveCall<'_>,
        outlet: &mut Outlet,
        is_watched: bool,
    ) -> Result<(Reply, Option<Cached>)> {
        let (mut retries, mut has_waited, mut blind_wait) = (0, false, FIRST_BLIND_WAIT);
        loop {
            let error = match call.answer(outlet).await {
                Err(error) if !(is_watched && outlet.has_output) => error,
                outcome => return outcome,
            };
            // Just after its reset, a limit can look like throttling.
            let is_late = has_waited && error.kind() == ErrorKind::RateLimited;
            if call.waits_for_reset && (error.is_plan_limit() || is_late) {
                let now = SystemTime::now();
                let reset = error.resets_at().filter(|reset| *reset > now);
                call.wait_until(reset.unwrap_or(now + blind_wait), &error, outlet).await?;
                has_waited = true;
                blind_wait = match reset {
                    Some(_) => FIRST_BLIND_WAIT,
                    None => LONGEST_BLIND_WAIT.min(2 * blind_wait),
                };
                continue;
            }
            let Some(wait) = self.wait(retries, &error) else { return Err(error) };
            retries += 1;
            let (kind, times) = (error.kind(), self.times);
            let message =
                format!("The call has failed ({kind}). Retry {retries} of {times} in {wait:.1?}.");
            outlet.notify([Notice::new(NoticeKind::Retrying, message)]).await;
            outlet.pause(wait).await?;
        }
    }

    fn wait(self, retries: u32, error: &Error) -> Option<Duration> {
        let full =
            self.first_wait.saturating_mul(2_u32.saturating_pow(retries)).min(self.longest_wait);
        let wait =
            error.retry_after().unwrap_or_else(|| full - (full / 4).mul_f64(fastrand::f64()));
        (error.is_retryable() && retries < self.times && wait <= self.longest_wait).then_some(wait)
    }
}

/// Four retries.
impl Default for Retry {
    fn default() -> Self {
        Self::times(4)
    }
}
