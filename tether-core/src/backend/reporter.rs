//! How a process reaches core outside a reply.

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::guard::{Guard, Policy};
use crate::observer::{self, Observers, Record};
use crate::{Account, Allowance, Observer, ProcessId, Usage};

/// A process's line to the overage guard and the observers. It works also while the process is
/// parked, and after it has been dropped.
#[derive(Clone)]
pub struct Reporter {
    pub(crate) process: ProcessId,
    pub(crate) account: Arc<str>,
    pub(crate) guard: Arc<Guard>,
    pub(crate) observers: Observers,
    pub(crate) shared: Arc<Shared>,
    pub(crate) _holds_shutdown: TaskTrackerToken,
}

/// What a process's reporter and its owner in core tell each other.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) needs_credits: AtomicBool,
    /// When the process's last request left.
    pub(crate) requested_at: Mutex<Option<SystemTime>>,
}

impl Reporter {
    /// A reporter that belongs to no [`Tether`](crate::Tether) and only tells `observer`, for tests.
    pub fn new(observer: impl Observer) -> Self {
        let mut observers = Observers::default();
        observers.add(observer);
        Self {
            process: ProcessId(0),
            account: Account::DEFAULT_NAME.into(),
            guard: Arc::new(Guard::new(Policy::default(), None)),
            observers,
            shared: Arc::default(),
            _holds_shutdown: TaskTracker::new().token(),
        }
    }

    /// The process that this reporter belongs to.
    pub fn process(&self) -> ProcessId {
        self.process
    }

    /// The service has said how the account stands. The guard knows it once this is first polled, and
    /// has tried to store it when this returns.
    pub async fn allowance(&self, mut allowance: Allowance) {
        allowance.requested_at = *self.shared.requested_at.lock();
        self.guard.record(&self.account, &allowance).await;
        let (process, account) = (self.process, self.account.clone());
        self.observers.emit(Record::Allowance(observer::Reported { process, account, allowance }));
    }

    /// Says whether the process's model runs only on usage credits. Core looks before each request.
    pub fn set_needs_credits(&self, needs_credits: bool) {
        self.shared.needs_credits.store(needs_credits, Ordering::Relaxed);
    }

    /// The process's own account of a turn: its tokens, and its running cost at API prices.
    pub fn totals(&self, usage: Usage, cost_usd: Option<f64>) {
        let process = self.process;
        self.observers.emit(Record::Totals(observer::Totals { process, usage, cost_usd }));
    }

    /// The process has ended.
    pub fn exited(&self, status: Option<ExitStatus>) {
        self.observers.emit(Record::Exit(observer::Exited { process: self.process, status }));
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").field("process", &self.process).finish_non_exhaustive()
    }
}
