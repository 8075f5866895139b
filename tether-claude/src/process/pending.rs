//! Waiting for what other processes have yet to report.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

/// How long after its reply a parked process may take to report. Its mirror lags by some 100 ms.
const LAG: Duration = Duration::from_secs(3);

/// Whether a call still waits for what a process has to say.
#[derive(Debug, Clone, Default)]
pub(crate) struct Attention {
    /// Cancelled once core has dropped the process.
    pub(crate) retired: CancellationToken,
    /// Set from an interrupt until the process takes its next call.
    pub(crate) is_interrupted: Arc<AtomicBool>,
}

impl Attention {
    fn is_lost(&self) -> bool {
        self.retired.is_cancelled() || self.is_interrupted.load(Ordering::SeqCst)
    }
}

/// The processes that may still report something that the next call needs.
#[derive(Debug, Default)]
pub(crate) struct Pending(Mutex<Vec<(Attention, watch::Receiver<Owing>)>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Owing {
    Nothing,
    /// Its call is under way, so no other call can need the report yet.
    Later,
    /// Its reply has been delivered, and the report is expected by then.
    By(Instant),
}

/// One process's entry. Dropping it says that nothing more will come.
#[derive(Debug)]
pub(crate) struct Debt(watch::Sender<Owing>);

impl Debt {
    pub(crate) fn incur(&self) {
        self.0.send_replace(Owing::Later);
    }

    pub(crate) fn is_open(&self) -> bool {
        *self.0.borrow() != Owing::Nothing
    }

    /// The host has the reply now, and may fork from it at once.
    pub(crate) fn fall_due(&self) {
        if self.is_open() {
            self.0.send_replace(Owing::By(Instant::now() + LAG));
        }
    }

    pub(crate) fn settle(&self) {
        if self.is_open() {
            self.0.send_replace(Owing::Nothing);
        }
    }
}

impl Pending {
    pub(crate) fn register(&self, attention: Attention) -> Debt {
        let (sender, owing) = watch::channel(Owing::Nothing);
        let mut processes = self.0.lock();
        processes.retain(|(_, owing)| owing.has_changed().is_ok());
        processes.push((attention, owing));
        Debt(sender)
    }

    /// Waits until every process that no call waits for has reported. The deadlines of one that is
    /// retired or interrupted bound the wait for it.
    pub(crate) async fn wait(&self) {
        let processes = self.0.lock().clone();
        for (attention, mut owing) in processes {
            let first = *owing.borrow();
            if let Owing::By(deadline) = first {
                let _ = timeout_at(deadline, owing.wait_for(|owing| *owing != first)).await;
            }
            let _ = owing.wait_for(|owing| *owing == Owing::Nothing || !attention.is_lost()).await;
        }
    }
}
