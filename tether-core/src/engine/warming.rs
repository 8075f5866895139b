//! Keeping a conversation's prompt cache alive while nothing is asked of the model.
//!
//! Each reply gives its conversation a [`Lease`], which lasts until its next call. A *probe* is a
//! throwaway import of the lease's history with one short line added. It reads the cached prefix,
//! and so starts its lifetime again. **A probe is a request, and uses the account's allowance**, so
//! none is made unless the host sets [`Builder::warming`](crate::Builder::warming) or calls
//! [`Tether::warm`](crate::Tether::warm).
//!
//! ```
//! use tether_core::warming::{Warming, WarmingMode};
//! use tether_core::{Backend, Tether};
//!
//! fn for_long_builds(backend: impl Backend) -> Tether {
//!     Tether::builder(backend).warming(Warming::new(WarmingMode::Tools)).build()
//! }
//! ```

mod leases;
mod prober;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::leases::Leases;

named! {
    /// Which conversations are probed by themselves.
    pub enum WarmingMode {
        /// Those that wait for the user.
        Idle,
        /// Those that wait for a tool.
        Tools,
        /// All.
        Both,
    }
}

/// When probes are made without being asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Warming {
    mode: WarmingMode,
    interval: Duration,
}

impl Warming {
    /// Probes 4 minutes after the start of the last request, or 50 on a 1-hour cache.
    pub fn new(mode: WarmingMode) -> Self {
        Self { mode, interval: Duration::MAX }
    }

    /// Shortens the time between requests, to no less than a second. It is never lengthened.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: interval.max(Duration::from_secs(1)), ..self }
    }
}

named! {
    /// Why a [`Lease`] has no next probe.
    pub enum Stopped {
        /// Warming is off, or its mode leaves this conversation out.
        Off,
        /// Nothing was cached: the prefix is shorter than the model's minimum.
        TooShort,
        /// Two probes in a row missed the cache or failed.
        Missed,
        /// One batch of tools has had its six probes.
        ToolLimit,
        /// There has been no call for 30 minutes, or twice the cache's lifetime if that is longer.
        Abandoned,
        /// The overage guard would refuse a request, or the service has.
        NoAllowance,
        /// The account or the backend has changed or broken, so no call will read this cache.
        Changed,
        /// The cache is gone before a probe could refresh it.
        Expired,
    }
}

/// How the warming of one conversation stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The host's key for the conversation.
    pub conversation: Option<Arc<str>>,
    /// The account.
    pub account: Arc<str>,
    /// The model, as the host named it.
    pub model: Arc<str>,
    /// Whether the conversation waits for a tool, and not for the user.
    pub in_tool: bool,
    /// The probes since its last call.
    pub probes: u32,
    /// How much longer its cache lasts with no further request.
    pub cached_for: Duration,
    /// The time until the next probe, zero while one runs, or why there is none.
    pub next_probe: Result<Duration, Stopped>,
}
