//! A timer that goes off even while nothing drives the runtime.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// Dropping it calls it off.
pub(crate) struct Timer {
    _task: AbortOnDropHandle<()>,
    _wakes_the_thread: mpsc::Sender<()>,
}

impl Timer {
    /// Runs `work` at `time`, and perhaps twice.
    ///
    /// A runtime of one thread stands still while its host waits for a user outside `block_on`, so
    /// there a thread keeps the time as well. The task remains for a runtime whose clock is paused.
    pub(crate) fn start(time: Instant, work: impl Fn() + Send + Sync + 'static) -> Self {
        let (runtime, work) = (Handle::current(), Arc::new(work));
        let (_wakes_the_thread, called_off) = mpsc::channel();
        if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread {
            let (wait, work) = (time.saturating_duration_since(Instant::now()), work.clone());
            let keep_time = move || {
                if called_off.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    let _context = runtime.enter();
                    work();
                }
            };
            if let Err(error) =
                std::thread::Builder::new().name("tether-timer".into()).spawn(keep_time)
            {
                tracing::warn!(%error, "an idle process will end only while the runtime is driven");
            }
        }
        let task = tokio::spawn(async move {
            tokio::time::sleep_until(time).await;
            work();
        });
        Self { _task: AbortOnDropHandle::new(task), _wakes_the_thread }
    }
}
