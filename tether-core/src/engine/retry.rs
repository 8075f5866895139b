//! Sending a failed call again, for a host that has asked for that.

use std::time::{Duration, SystemTime};

use crate::engine::call::{ActiveCall, Cached, Outlet};
use crate::spend::failover;
use crate::{Error, Notice, NoticeKind, Reply, Result};

/// How long a limit is waited for that has no reset ahead by our clock.
const BLIND_WAIT: Duration = Duration::from_mins(1);
/// A timer stands still while the machine sleeps, so a long wait looks at the clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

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
        let mut retries = 0;
        loop {
            let error = match call.answer(outlet).await {
                Err(error) if !(is_watched && outlet.has_output) => error,
                outcome => return outcome,
            };
            if call.waits_for_reset && failover::is_limit(&error) {
                wait_for_reset(&error, outlet).await?;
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

async fn wait_for_reset(limit: &Error, outlet: &mut Outlet) -> Result<()> {
    let now = SystemTime::now();
    let reset = limit.resets_at().filter(|reset| *reset > now).unwrap_or(now + BLIND_WAIT);
    let time = humantime::format_rfc3339_seconds(reset);
    let message = format!(
        "The plan has no room, so the call waits until {time}, and sends nothing meanwhile."
    );
    outlet.notify([Notice::new(NoticeKind::Waiting, message)]).await;
    let mut left = reset.duration_since(now).unwrap_or_default();
    while !left.is_zero() {
        outlet.pause(left.min(CLOCK_CHECK)).await?;
        left = reset.duration_since(SystemTime::now()).unwrap_or_default();
    }
    Ok(())
}

/// Four retries.
impl Default for Retry {
    fn default() -> Self {
        Self::times(4)
    }
}
