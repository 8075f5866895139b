//! What runs a call.
//!
//! Each module uses only those above it:
//!
//! | Module | Its job |
//! |---|---|
//! | [`worker`] | Launches a process, and owns it until it is retired |
//! | [`plan`] | Picks the process and the route for a call |
//! | [`pool`] | Keeps the processes that wait between calls |
//! | [`call`] | Takes one call from its request to its verdict, on an [`Engine`] |
//! | [`retry`] | Sends a failed call again |
//! | [`warming`] | Makes calls of its own, to keep a prompt cache alive |

pub(crate) mod call;
mod numbers;
pub mod plan;
pub(crate) mod pool;
pub(crate) mod retry;
pub(crate) mod trace;
pub mod warming;
pub(crate) mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::pool::Pool;
use self::retry::Retry;
use self::worker::Launcher;
use crate::cache::evidence::Evidence;
use crate::spend::failover::Moves;
use crate::{Accounts, CacheLifetime, CachePolicy, Error, ErrorKind, Phase, Remedy, Result};

/// What all calls of one [`Tether`](crate::Tether) share.
pub(crate) struct Engine {
    pub(crate) launcher: Launcher,
    pub(crate) pool: Arc<Pool>,
    pub(crate) parking: Parking,
    pub(crate) accounts: Arc<dyn Accounts>,
    pub(crate) moves: Moves,
    pub(crate) numbers: numbers::Numbers,
    pub(crate) evidence: Evidence,
    pub(crate) cache_policy: CachePolicy,
    /// The lifetime of the prompt cache where a call states none.
    pub(crate) cache_lifetime: Mutex<CacheLifetime>,
    pub(crate) retry: Retry,
    /// For the calls that have none.
    pub(crate) label: Option<Arc<str>>,
    /// How many requests have taken the import route.
    pub(crate) imports: AtomicU64,
    /// One permit for each call that may run.
    pub(crate) running: Arc<Semaphore>,
    /// Cancelled at shutdown, and with it every call.
    pub(crate) closing: CancellationToken,
}

/// The settings for processes between their calls; see [`Builder`](crate::Builder).
#[derive(Debug, Clone, Copy)]
pub(crate) struct Parking {
    pub(crate) keep_alive: Option<Duration>,
    pub(crate) handoff_wait: Duration,
    pub(crate) spares: bool,
}

/// Applies the idle timeout `limit` to one wait.
async fn within<T>(
    limit: Duration,
    phase: Phase,
    wait: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, wait).await.unwrap_or_else(|_| {
        let message = format!(
            "nothing happened for {limit:?} in the {phase} phase; \
             send the call again, or raise the idle timeout"
        );
        Err(Error::new(ErrorKind::Timeout, message)
            .with_phase(phase)
            .with_remedy(Remedy::RaiseIdleTimeout))
    })
}
