//! The handle that a host keeps.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::backend::Digest;
use crate::engine::call::{ActiveCall, Outlet, unless_cancelled};
use crate::engine::{Engine, trace};
use crate::guard::{Standing, Threshold};
use crate::observer::Probed;
use crate::warming::{Lease, Leases, Warming};
use crate::{
    Allowance, Backend, Builder, CacheLifetime, OfferedModel, Reply, Request, Result, Turn,
};

/// Runs a host's calls on a [`Backend`], and keeps its processes warm.
///
/// Clones share one pool. Dropping the last one ends every process; [`Tether::shutdown`] also waits
/// for that. Calls need a Tokio runtime with its timer.
///
/// ```
/// use tether_core::{Message, Request, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// let tether = Tether::new(MemoryBackend::new());
/// let ask = |words| tether.complete(Request::new("sonnet", [Message::user(words)]));
/// let (knot, sail) = tokio::try_join!(ask("Name a knot."), ask("Name a sail."))?;
/// assert_ne!(knot.id, sail.id);
/// tether.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Tether(Arc<Inner>);

/// Tasks hold only the parts of this, so it is dropped with the host's last handle.
struct Inner {
    engine: Arc<Engine>,
    leases: Arc<Leases>,
    calls: Mutex<Vec<RunningCall>>,
}

struct RunningCall {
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

    pub(crate) fn on(engine: Engine, warming: Option<Warming>) -> Self {
        let engine = Arc::new(engine);
        let leases = Arc::new(Leases::new(engine.clone(), warming));
        Self(Arc::new(Inner { engine, leases, calls: Mutex::default() }))
    }

    /// Makes a call and streams its reply. It costs one request at most, unless the host has
    /// set a [`Retry`](crate::Retry).
    pub fn stream(&self, request: Request) -> Turn {
        Turn::new(self.clone(), request, self.0.engine.closing.child_token())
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
        let mut call = ActiveCall::new(&self.0.engine, request)?;
        call.cut(false).await;
        call.prewarm().await
    }

    /// Starts a process for a coming call of which the history, the prompt and the tools are not
    /// known yet. It makes no request, and does not wait for the launch.
    ///
    /// A backend that has no standby launches for the prompt and the tools of `request`.
    pub async fn stand_by(&self, request: Request) -> Result<()> {
        ActiveCall::new(&self.0.engine, Request { messages: Vec::new(), ..request })?
            .stand_by()
            .await
    }

    /// About how many tokens the input of `request` has. This makes no model request, but on Claude
    /// Code it takes a launch.
    pub async fn count_tokens(&self, request: Request) -> Result<u64> {
        let engine = &self.0.engine;
        unless_cancelled(&engine.closing, ActiveCall::new(engine, request)?.count_tokens()).await
    }

    /// The models that an account can use; `None` names the one that a call would use. This makes no
    /// model request, but on Claude Code it takes a launch.
    pub async fn models(&self, account: Option<&str>) -> Result<Vec<OfferedModel>> {
        let engine = &self.0.engine;
        let account = engine.accounts.select(account).await?.account;
        unless_cancelled(&engine.closing, engine.launcher.backend.models(&account)).await
    }

    /// The backend's [folder](Backend::state_dir) for what outlasts a run: on Claude Code, tether's home.
    pub fn state_dir(&self) -> Option<&Path> {
        self.0.engine.launcher.backend.state_dir()
    }

    /// Changes [`Builder::cache_lifetime`], from the next call on.
    pub fn set_cache_lifetime(&self, lifetime: CacheLifetime) {
        *self.0.engine.cache_lifetime.lock() = lifetime;
    }

    /// Changes [`Builder::allow_overage`], from the next request on.
    pub fn set_allow_overage(&self, allow: bool) {
        self.0.engine.launcher.guard.policy.lock().allow_overage = allow;
    }

    /// Changes [`Builder::stop_at_utilization`], from the next request on.
    pub fn set_stop_at_utilization(&self, share: Option<f64>) {
        self.0.engine.launcher.guard.policy.lock().threshold = Threshold::Own(share);
    }

    /// Changes [`Builder::warming`], also for the waiting conversations that have a
    /// [key](Request::conversation).
    pub fn set_warming(&self, warming: Option<Warming>) {
        self.0.leases.warming.send_replace(warming);
    }

    /// Refreshes the prompt cache of the conversation with this [key](Request::conversation) now,
    /// also while [`warming`](crate::warming) is off. It costs one request at most.
    ///
    /// Nothing is sent if the guard refuses or nothing is cached. A call on the conversation cancels
    /// the probe; dropping this future does not.
    pub async fn warm(&self, conversation: &str) -> Result<Probed> {
        self.0.leases.warm(conversation).await
    }

    /// Says that the conversation with this [key](Request::conversation) is over, or goes on elsewhere.
    /// That ends its processes and its probes, and forgets its failover. A later call still reads its cache.
    pub fn end_conversation(&self, conversation: &str) {
        let identity = Digest::of([conversation.as_bytes()]);
        self.0.leases.end(identity);
        self.0.engine.moves.forget(identity);
        self.0.engine.pool.retire_conversation(conversation);
    }

    /// How the warming of each waiting conversation stands, from the one that has waited longest.
    pub fn leases(&self) -> Vec<Lease> {
        self.0.leases.status(Instant::now())
    }

    /// What the service last said about an account, also to another process that shares the
    /// guard's store. `None` names the account that a call would use.
    pub async fn allowance(&self, account: Option<&str>) -> Result<Option<Allowance>> {
        Ok(self.standing(account).await?.allowance)
    }

    /// [`Tether::allowance`], and whether overage is latched.
    pub async fn standing(&self, account: Option<&str>) -> Result<Standing> {
        let selection = self.0.engine.accounts.select(account).await?;
        self.0.engine.launcher.guard.standing(&selection.account.name).await
    }

    /// Forgets an account's last report and its latches, for a user who knows that the plan has room
    /// again. It applies to every process that shares the guard's store.
    pub async fn reset_allowance(&self, account: Option<&str>) -> Result<()> {
        let selection = self.0.engine.accounts.select(account).await?;
        self.0.engine.launcher.guard.reset(&selection.account.name).await
    }

    /// Cancels the calls in progress, waits until every process is gone, and flushes the observers.
    /// Later calls end as cancelled.
    pub async fn shutdown(&self) {
        self.0.close();
        self.0.engine.launcher.tasks.wait().await;
        tokio::join!(
            self.0.engine.launcher.guard.flush(),
            self.0.engine.launcher.observers.flush()
        );
    }

    /// Starts the task that answers `request`.
    pub(crate) fn spawn_call(
        &self,
        request: Request,
        mut outlet: Outlet,
        is_watched: bool,
    ) -> JoinHandle<Result<Reply>> {
        let (engine, leases) = (self.0.engine.clone(), self.0.leases.clone());
        let (ended, winding_down) = self.0.register_call(&outlet.cancel);
        let span = trace::call_span(request.messages.len());
        let (of_the_call, of_the_outcome) = (span.clone(), span.clone());
        let task = async move {
            let _ended = ended.drop_guard();
            let mut call = ActiveCall::new(&engine, request)?;
            trace::record_model(&of_the_call, &call.setup.model);
            call.history.check_answerable()?;
            call.cut(true).await;
            outlet.notify(std::mem::take(&mut call.notices)).await;

            // A call that was just cancelled may leave a spare for this one.
            let wound_down =
                futures::future::join_all(winding_down.iter().map(|it| it.cancelled()));
            unless_cancelled(&outlet.cancel, async { Ok(wound_down.await) }).await?;
            if !call.one_off {
                leases.end(call.identity());
            }
            let (reply, cached) = engine.retry.answer(&call, &mut outlet, is_watched).await?;
            cached.into_iter().for_each(|cached| leases.grant(call.identity(), cached));
            Ok(reply)
        };
        let task = task.inspect(move |outcome| trace::record_outcome(&of_the_outcome, outcome));
        self.0.engine.launcher.tasks.spawn(task.instrument(span))
    }
}

impl Inner {
    fn close(&self) {
        self.engine.closing.cancel();
        self.engine.pool.close();
        self.leases.close();
        self.engine.launcher.tasks.close();
    }

    /// Gives the token that marks the end of a new call, and those of the cancelled calls that
    /// have not ended yet.
    fn register_call(
        &self,
        cancelled: &CancellationToken,
    ) -> (CancellationToken, Vec<CancellationToken>) {
        let mut calls = self.calls.lock();
        calls.retain(|call| !call.ended.is_cancelled());
        let winding_down = calls.iter().filter(|call| call.cancelled.is_cancelled());
        let winding_down = winding_down.map(|call| call.ended.clone()).collect();
        let ended = CancellationToken::new();
        calls.push(RunningCall { cancelled: cancelled.clone(), ended: ended.clone() });
        (ended, winding_down)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Tether {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tether")
            .field("backend", &self.0.engine.launcher.backend)
            .finish_non_exhaustive()
    }
}
