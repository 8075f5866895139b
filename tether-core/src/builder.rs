//! The settings of a [`Tether`].

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::backend::DEFAULT_IDLE_TIMEOUT;
use crate::cache::evidence::Evidence;
use crate::engine::pool::Pool;
use crate::engine::worker::{Launcher, pace};
use crate::engine::{Engine, Parking};
use crate::guard::{FileStore, Guard, GuardStore, Policy, Threshold};
use crate::observer::Observers;
use crate::warming::Warming;
use crate::{
    Accounts, Backend, CacheLifetime, CachePolicy, IntoText, Observer, Retry, Selection, Tether,
};

/// Configures a [`Tether`]. Nothing here does I/O or reads the environment.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    backend: Arc<dyn Backend>,
    accounts: Arc<dyn Accounts>,
    observers: Observers,
    guard_store: Option<Arc<dyn GuardStore>>,
    policy: Policy,
    parking: Parking,
    idle_timeout: Duration,
    max_parked: usize,
    max_running: usize,
    cache_lifetime: CacheLifetime,
    cache_policy: CachePolicy,
    warming: Option<Warming>,
    retry: Retry,
    label: Option<Arc<str>>,
}

impl Builder {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            accounts: Arc::new(Selection::default()),
            observers: Observers::default(),
            guard_store: None,
            policy: Policy::default(),
            parking: Parking {
                keep_alive: None,
                handoff_wait: Duration::from_mins(30),
                spares: true,
            },
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            max_parked: 10,
            max_running: 16,
            cache_lifetime: CacheLifetime::Default,
            cache_policy: CachePolicy::Auto,
            warming: None,
            retry: Retry::times(0),
            label: None,
        }
    }

    /// Adds an observer, such as a ledger. It replaces any that writes to the same [file](Observer::file).
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.add(observer);
        self
    }

    /// Names the calls that have no [label](crate::Request::label) of their own.
    pub fn label(mut self, label: impl IntoText) -> Self {
        self.label = Some(label.into_text());
        self
    }

    /// How many processes may wait between calls, spares and the standby included. Those that no
    /// conversation uses go first, then idle ones, and last those that wait for a tool; among equals,
    /// the least recently used. The default of 10 holds a parent, eight sub-agents and the standby.
    pub fn max_parked(mut self, processes: usize) -> Self {
        self.max_parked = processes;
        self
    }

    /// How many calls run at once, at least 1; further ones wait their turn. A conversation that
    /// waits for a tool does not count, nor a call whose events have not been read for a second. The default is 16.
    pub fn max_running(mut self, calls: usize) -> Self {
        self.max_running = calls.clamp(1, Semaphore::MAX_PERMITS);
        self
    }

    /// How long an idle process lives. By default it lives as long as its prompt cache: 5 minutes
    /// or an hour, as usage shows. Zero suits one-shot hosts; a tool loop still stays warm.
    pub fn keep_alive(mut self, time: Duration) -> Self {
        self.parking.keep_alive = Some(time);
        self
    }

    /// How long a call may see no progress. It does not run while the host runs a tool or is slow
    /// to read. The default is 300 s.
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.idle_timeout = time;
        self
    }

    /// How long a process waits for tool results. Later ones are imported. The default is 30 min.
    pub fn handoff_wait(mut self, time: Duration) -> Self {
        self.parking.handoff_wait = time;
        self
    }

    /// Whether processes are launched in the background, if the pool has room: a standby once there
    /// have been two imports, and a spare for one that could not be kept after a cancel, a retryable
    /// error or a cut reply. Neither makes a request. The default is yes.
    pub fn spares(mut self, launch: bool) -> Self {
        self.parking.spares = launch;
        self
    }

    /// How long the prompt cache keeps a conversation whose calls state no lifetime. An hour outlasts a
    /// user's pauses, and five minutes are cheaper to write.
    pub fn cache_lifetime(mut self, lifetime: CacheLifetime) -> Self {
        self.cache_lifetime = lifetime;
        self
    }

    /// How far tether may go to use the prompt cache, in calls that do not say.
    pub fn cache_policy(mut self, policy: CachePolicy) -> Self {
        self.cache_policy = policy;
        self
    }

    /// Refreshes the prompt cache of waiting conversations with probes, which use allowance. The
    /// default is `None`. See [`warming`](crate::warming).
    pub fn warming(mut self, warming: impl Into<Option<Warming>>) -> Self {
        self.warming = warming.into();
        self
    }

    /// Sends calls again that have failed for a passing reason. By default none is, so that a call is
    /// never more than one request.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.retry = retry;
        self
    }

    /// Whether calls go on once they are billed beyond the plan. The default is no.
    pub fn allow_overage(mut self, allow: bool) -> Self {
        self.policy.allow_overage = allow;
        self
    }

    /// Refuses calls while any window of the plan is used to this share, from 0 to 1. Unlike
    /// the overage latch, this can stop before any credit is spent. It outranks the user's
    /// [stored threshold](Selection::stop_at_utilization), and with `None` there is no threshold.
    pub fn stop_at_utilization(mut self, share: impl Into<Option<f64>>) -> Self {
        self.policy.threshold = Threshold::Own(share.into());
        self
    }

    /// Where the overage guard keeps its state. The default is a [`FileStore`] in the backend's
    /// [`state_dir`](Backend::state_dir), or only memory if it has none.
    pub fn guard_store(mut self, store: impl GuardStore) -> Self {
        self.guard_store = Some(Arc::new(store));
        self
    }

    /// Where accounts come from. By default there is one: the login that Claude Code already has.
    pub fn accounts(mut self, accounts: impl Accounts) -> Self {
        self.accounts = Arc::new(accounts);
        self
    }

    /// Makes the tether.
    pub fn build(self) -> Tether {
        let store = self.guard_store.or_else(|| {
            Some(Arc::new(FileStore::new(self.backend.state_dir()?.join(FileStore::FILE_NAME))))
        });
        let launcher = Launcher {
            backend: self.backend,
            guard: Arc::new(Guard::new(self.policy, store)),
            observers: self.observers,
            idle_timeout: self.idle_timeout,
            tasks: Default::default(),
            launches: Default::default(),
            pace: Arc::new(LazyLock::new(pace)),
        };
        let engine = Engine {
            evidence: Evidence::new(launcher.backend.state_dir(), launcher.tasks.clone()),
            launcher,
            pool: Arc::new(Pool::new(self.max_parked)),
            parking: self.parking,
            accounts: self.accounts,
            moves: Default::default(),
            numbers: Default::default(),
            cache_policy: self.cache_policy,
            cache_lifetime: self.cache_lifetime.into(),
            imports: Default::default(),
            retry: self.retry,
            label: self.label,
            running: Arc::new(Semaphore::new(self.max_running)),
            closing: Default::default(),
        };
        Tether::on(engine, self.warming)
    }
}
