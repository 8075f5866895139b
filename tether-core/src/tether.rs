//! The handle that a host keeps.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::Stream;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::backend::Reporter;
use crate::builder::Timing;
use crate::failover::Moves;
use crate::guard::{Guard, Standing};
use crate::observer::{Observers, Probed};
use crate::pool::Pool;
use crate::warming::{Lease, Leases};
use crate::{
    Account, Accounts, Allowance, Backend, Builder, ProcessId, Reply, Request, Result, Turn, call,
    lock,
};

/// Runs a host's calls on a [`Backend`], and keeps its processes warm.
///
/// Clones share one pool. Dropping the last one ends every process; [`Tether::shutdown`] also waits
/// for that. Calls need a Tokio runtime with its timer.
#[derive(Clone)]
pub struct Tether(Arc<Owner>);

/// Tasks hold on to [`Shared`], so its last handle is counted apart.
struct Owner(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) accounts: Arc<dyn Accounts>,
    pub(crate) observers: Observers,
    pub(crate) guard: Arc<Guard>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) timing: Timing,
    pub(crate) spares: bool,
    pub(crate) running: Semaphore,
    pub(crate) leases: Leases,
    pub(crate) moves: Moves,
    pub(crate) closing: CancellationToken,
    pub(crate) tasks: TaskTracker,
    pub(crate) calls: Mutex<Vec<RunningCall>>,
    pub(crate) last_process: AtomicU64,
}

pub(crate) struct RunningCall {
    cancelled: CancellationToken,
    ended: CancellationToken,
}

impl Tether {
    /// A tether with the default settings. This does no I/O.
    pub fn new(backend: impl Backend) -> Self {
        Self::builder(backend).build()
    }

    /// Starts to configure a tether.
    pub fn builder(backend: impl Backend) -> Builder {
        Builder::new(Arc::new(backend))
    }

    pub(crate) fn from_shared(shared: Shared) -> Self {
        Self(Arc::new(Owner(Arc::new(shared))))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// Makes a call and streams its reply. It costs one request at most.
    pub fn stream(&self, request: Request) -> Turn {
        Turn::new(self.clone(), request)
    }

    /// Makes a call and waits for its whole reply.
    pub async fn complete(&self, request: Request) -> Result<Reply> {
        self.stream(request).finish().await
    }

    /// Launches the process for a coming call, as while the user still types. It makes no request.
    ///
    /// `request` is that call without the user's new message; its history may be empty. The spare
    /// counts against the pool, and a call that comes before it is ready waits for it.
    pub async fn prewarm(&self, request: Request) -> Result<()> {
        call::prewarm(self.shared(), request).await
    }

    /// Refreshes the prompt cache of the conversation with this [key](Request::conversation) now,
    /// also while [`warming`](crate::warming) is off. It costs one request at most.
    ///
    /// Nothing is sent if the guard refuses or nothing is cached. A call on the conversation cancels
    /// the probe; dropping this future does not.
    pub async fn warm(&self, conversation: &str) -> Result<Probed> {
        self.shared().leases.warm(conversation).await
    }

    /// How the warming of each waiting conversation stands, from the one that has waited longest.
    pub fn leases(&self) -> Vec<Lease> {
        self.shared().leases.status(Instant::now())
    }

    /// What the service last said about an account, also to another process that shares the
    /// guard's store. `None` names the account that a call would use.
    pub async fn allowance(&self, account: Option<&str>) -> Result<Option<Allowance>> {
        Ok(self.standing(account).await?.allowance)
    }

    /// [`Tether::allowance`], and whether overage is latched.
    pub async fn standing(&self, account: Option<&str>) -> Result<Standing> {
        let selection = self.shared().accounts.select(account).await?;
        self.shared().guard.standing(&selection.account.name).await
    }

    /// Each report from now on, with its account's name. A slow reader misses old ones.
    pub fn watch_allowance(
        &self,
    ) -> impl Stream<Item = (Arc<str>, Allowance)> + Send + Unpin + use<> {
        let reports = self.shared().guard.reports.subscribe();
        Box::pin(futures::stream::unfold(reports, async |mut reports| {
            loop {
                match reports.recv().await {
                    Ok(report) => return Some((report, reports)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        }))
    }

    /// Cancels the calls in progress, waits until every process is gone, and flushes the observers.
    /// Later calls end as cancelled.
    pub async fn shutdown(&self) {
        let shared = self.shared();
        shared.close();
        shared.tasks.wait().await;
        shared.observers.flush().await;
    }
}

impl Shared {
    fn close(&self) {
        self.closing.cancel();
        self.pool.close();
        self.leases.close();
        self.tasks.close();
    }

    /// Notes a call, which counts as running until the guard is dropped.
    pub(crate) fn begin_call(&self, cancelled: &CancellationToken) -> DropGuard {
        let ended = CancellationToken::new();
        let mut calls = lock(&self.calls);
        calls.retain(|call| !call.ended.is_cancelled());
        calls.push(RunningCall { cancelled: cancelled.clone(), ended: ended.clone() });
        ended.drop_guard()
    }

    /// Waits for the calls that were just cancelled, so that the next one finds what they leave.
    pub(crate) async fn wind_down(&self) {
        let ends: Vec<_> = (lock(&self.calls).iter())
            .filter(|call| call.cancelled.is_cancelled())
            .map(|call| call.ended.clone().cancelled_owned())
            .collect();
        futures::future::join_all(ends).await;
    }

    /// The reporter of a new process.
    pub(crate) fn reporter(&self, account: &Account) -> Reporter {
        Reporter {
            process: ProcessId(self.last_process.fetch_add(1, Ordering::Relaxed) + 1),
            account: account.name.clone(),
            guard: self.guard.clone(),
            observers: self.observers.clone(),
            _holds_shutdown: self.tasks.token(),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for Tether {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tether").field("backend", &self.shared().backend).finish_non_exhaustive()
    }
}
