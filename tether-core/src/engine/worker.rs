//! A process from its launch to its retirement.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;

use crate::backend::{
    Breakpoints, History, Identity, Launch, Mark, Process, Purpose, Reporter, Reuse, reporter,
};
use crate::engine::within;
use crate::guard::Guard;
use crate::history::signature::Signature;
use crate::history::unhashed::{Likeness, Unhashed};
use crate::observer::{Launched, Observers, Record, Retired};
use crate::{
    Account, Backend, Cause, Error, ErrorKind, Phase, ProcessId, Result, Route, Setup, Tool,
};

/// How long a launch waits for others, which may be stuck.
const QUEUE_TIME: Duration = Duration::from_secs(3);

/// A launch that takes longer is stuck, not busy, and so keeps no other waiting.
const BUSY_TIME: Duration = Duration::from_secs(15);

/// Everything about a launch but its history.
#[derive(Debug, Clone)]
pub(crate) struct Recipe {
    pub(crate) setup: Arc<Setup>,
    pub(crate) account: Account,
    pub(crate) identity: Identity,
    pub(crate) signature: Signature,
    /// Whether the account is past its plan, as far as the guard was asked.
    pub(crate) is_on_credits: bool,
    /// The [threshold](crate::Selection::stop_at_utilization) that the account was selected with.
    pub(crate) stored_threshold: Option<f64>,
}

/// Launches processes, and connects each to the guard and the observers.
pub(crate) struct Launcher {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) guard: Arc<Guard>,
    pub(crate) observers: Observers,
    pub(crate) idle_timeout: Duration,
    /// Shutdown waits for these, and for every process.
    pub(crate) tasks: TaskTracker,
    pub(crate) launches: AtomicU64,
    /// One permit for each launch that may run. Counting the cores reads files, so it waits for the first.
    pub(crate) pace: Arc<LazyLock<Semaphore>>,
}

/// A start keeps one core busy, so more at once would only make the first ones late.
pub(crate) fn pace() -> Semaphore {
    Semaphore::new(std::thread::available_parallelism().map_or(2, |it| it.get().max(2)))
}

/// Owns a process, also while it is launching. Dropping it retires the process.
pub(crate) struct Worker {
    pub(crate) id: ProcessId,
    /// The end of the history that the process holds.
    pub(crate) holds: Mark,
    pub(crate) unhashed: Unhashed,
    /// Those of its last request.
    pub(crate) breakpoints: Breakpoints,
    /// Whether it may hold thinking that its host has dropped.
    pub(crate) hides_thinking: bool,
    /// Whether it has been interrupted, so that no call can go on from what it holds.
    pub(crate) is_interrupted: bool,
    pub(crate) rewinds: usize,
    shared: Arc<reporter::Shared>,
    stage: Stage,
    cause_of_retirement: Option<Cause>,
    observers: Observers,
}

enum Stage {
    Launching(AbortOnDropHandle<Result<Box<dyn Process>>>),
    Live(Box<dyn Process>),
    Failed,
}

/// Gives a copy of the launch's error, or closes once the launch has ended in any other way.
pub(crate) type LaunchFailure = oneshot::Receiver<Error>;

impl Launcher {
    pub(crate) async fn recipe(&self, setup: Arc<Setup>, account: Account) -> Result<Recipe> {
        let identity = self.backend.identity(&account).await?;
        let mut signature = Signature::new(&setup, &account, &identity);
        if self.backend.capabilities().reuse >= Reuse::Rewind {
            signature.ignore_options();
        }
        Ok(Recipe {
            setup,
            account,
            identity,
            signature,
            is_on_credits: false,
            stored_threshold: None,
        })
    }

    pub(crate) async fn count_tokens(
        &self,
        setup: Arc<Setup>,
        account: Account,
        history: Arc<History>,
    ) -> Result<u64> {
        let _turn = self.pace.acquire().await;
        let launch = Launch {
            setup,
            reporter: Reporter {
                _holds_shutdown: self.tasks.token(),
                ..Reporter::new(|_: &Record| {})
            },
            account,
            history,
            breakpoints: Breakpoints::default(),
            purpose: Purpose::Probe,
            cause: Cause::Probe,
            idle_timeout: self.idle_timeout,
        };
        self.backend.count_tokens(launch).await
    }

    pub(crate) fn launch(
        &self,
        recipe: &Recipe,
        (history, breakpoints): (Arc<History>, Breakpoints),
        purpose: Purpose,
        cause: Cause,
    ) -> (Worker, LaunchFailure) {
        let Recipe { setup, account, identity, .. } = recipe.clone();
        let reporter = Reporter {
            process: ProcessId(self.launches.fetch_add(1, Ordering::Relaxed) + 1),
            account: account.name.clone(),
            guard: self.guard.clone(),
            observers: self.observers.clone(),
            shared: Arc::default(),
            _holds_shutdown: self.tasks.token(),
        };
        let (idle_timeout, shared) = (self.idle_timeout, reporter.shared.clone());
        let (id, holds, unhashed) = (reporter.process, history.end(), history.unhashed.clone());
        let (backend, observers) = (self.backend.clone(), self.observers.clone());
        let (failed, failure) = oneshot::channel();
        let pace = self.pace.clone();

        let launching = async move {
            let turn = tokio::time::timeout(QUEUE_TIME, pace.acquire()).await;
            let started = Instant::now();
            let messages = history.messages().len();
            let launch = Launch {
                setup: setup.clone(),
                account: account.clone(),
                history,
                breakpoints,
                purpose,
                cause,
                reporter,
                idle_timeout,
            };
            let mut launching = pin!(within(idle_timeout, Phase::Launch, backend.launch(launch)));
            let early = tokio::time::timeout(BUSY_TIME, &mut launching).await;
            drop(turn);
            let process = match early {
                Ok(process) => process,
                Err(_) => launching.await,
            };
            let elapsed = started.elapsed();
            // The process may have turned out to be of another version.
            let identity = backend.identity(&account).await.unwrap_or(identity);
            observers.emit(Record::Launch(Launched {
                process: id,
                cause,
                backend: identity.backend,
                version: identity.version,
                account: account.name,
                model: setup.model.clone(),
                messages,
                prompt_bytes: setup.system.len(),
                schema_bytes: setup.tools.iter().map(size_of_tool).sum(),
                elapsed,
                error: process.as_ref().err().map(Error::kind),
            }));
            if let Err(error) = &process {
                let _ = failed.send(error.copy());
            }
            process
        };
        let span = tracing::info_span!("launch", process = id.0, %cause);
        let stage =
            Stage::Launching(AbortOnDropHandle::new(self.tasks.spawn(launching.instrument(span))));
        let observers = self.observers.clone();
        (
            Worker {
                id,
                holds,
                unhashed,
                breakpoints: Breakpoints::default(),
                hides_thinking: false,
                is_interrupted: false,
                rewinds: 0,
                shared,
                stage,
                cause_of_retirement: None,
                observers,
            },
            failure,
        )
    }
}

impl Worker {
    /// The process, once it has launched.
    pub(crate) async fn process(&mut self) -> Result<&mut dyn Process> {
        if let Stage::Launching(task) = &mut self.stage {
            let launched = task.await.map_err(|error| {
                Error::new(ErrorKind::Internal, format!("the backend's launch broke: {error}"))
            });
            self.stage = Stage::Failed;
            self.stage = Stage::Live(launched??);
        }
        match &mut self.stage {
            Stage::Live(process) => Ok(&mut **process),
            _ => Err(Error::new(ErrorKind::Exited, "the launch failed; send the call again")),
        }
    }

    /// The process has requested a reply to `history`, which has reached it by `route`.
    pub(crate) fn take_on(&mut self, history: &History, route: Route) {
        let likeness = self.unhashed.compare(&history.unhashed, self.holds.blocks);
        if route != Route::Rewind && likeness == Likeness::HoldsMore {
            self.hides_thinking = true;
        } else {
            self.unhashed = history.unhashed.clone();
            self.hides_thinking &= history.has_reply();
        }
        self.is_interrupted = false;
        self.rewinds += usize::from(route == Route::Rewind);
    }

    pub(crate) fn needs_credits(&self) -> bool {
        self.shared.needs_credits.load(Ordering::Relaxed)
    }

    /// Notes that a request leaves now, so that the guard can put its report in order.
    pub(crate) fn date_request(&self) {
        *self.shared.requested_at.lock() = Some(SystemTime::now());
    }

    /// Why the process is gone, if that is known without waiting.
    pub(crate) fn lost(&mut self) -> Option<Cause> {
        match self.process().now_or_never()? {
            Ok(process) => (!process.is_alive()).then_some(Cause::Exited),
            Err(_) => Some(Cause::Failed),
        }
    }

    /// [`Process::interrupt`], if it has launched.
    pub(crate) fn interrupt(&mut self) -> bool {
        let Stage::Live(process) = &mut self.stage else { return false };
        self.is_interrupted = true;
        process.interrupt()
    }

    pub(crate) fn retire(mut self, cause: Cause) {
        self.cause_of_retirement = Some(cause);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let unplanned = if std::thread::panicking() { Cause::Failed } else { Cause::Shutdown };
        let (process, cause) = (self.id, self.cause_of_retirement.unwrap_or(unplanned));
        self.observers.emit(Record::Retire(Retired { process, cause }));
    }
}

fn size_of_tool(tool: &Tool) -> usize {
    tool.name.len() + tool.description.len() + tool.input_schema.to_string().len()
}
