//! Waiting for what retired and interrupted processes have yet to report.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Whether a call still waits for what a process has to say.
#[derive(Debug, Clone)]
pub(crate) struct Attention {
    pub(crate) retired: CancellationToken,
    pub(crate) is_interrupted: Arc<AtomicBool>,
}

impl Attention {
    fn is_lost(&self) -> bool {
        self.retired.is_cancelled() || self.is_interrupted.load(Ordering::SeqCst)
    }
}

/// The processes that may still report something that the next call needs. Each one's deadlines
/// bound the wait.
#[derive(Debug, Default)]
pub(crate) struct Pending(Mutex<Vec<(Attention, watch::Receiver<bool>)>>);

impl Pending {
    /// Adds a process. It sends `true` while something may still come, and drops the sender at its end.
    pub(crate) fn register(&self, attention: Attention) -> watch::Sender<bool> {
        let (sender, is_pending) = watch::channel(false);
        let mut processes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        processes.retain(|(_, is_pending)| is_pending.has_changed().is_ok());
        processes.push((attention, is_pending));
        sender
    }

    /// Waits until every process that no call waits for has reported.
    pub(crate) async fn wait(&self) {
        let processes = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (attention, mut is_pending) in processes {
            let _ = is_pending.wait_for(|is_pending| !is_pending || !attention.is_lost()).await;
        }
    }
}
