//! Waiting for what retired processes have yet to report.

use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The processes that may still report something that the next call needs. Each one's deadlines
/// bound the wait.
#[derive(Debug, Default)]
pub(crate) struct Pending(Mutex<Vec<(CancellationToken, watch::Receiver<bool>)>>);

impl Pending {
    /// Adds a process. It sends `true` while something may still come, and drops the sender at its end.
    pub(crate) fn register(&self, retired: CancellationToken) -> watch::Sender<bool> {
        let (sender, is_pending) = watch::channel(false);
        let mut processes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        processes.retain(|(_, is_pending)| is_pending.has_changed().is_ok());
        processes.push((retired, is_pending));
        sender
    }

    /// Waits until every retired process has reported.
    pub(crate) async fn wait(&self) {
        let processes = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (_, mut is_pending) in processes.into_iter().filter(|(it, _)| it.is_cancelled()) {
            let _ = is_pending.wait_for(|is_pending| !is_pending).await;
        }
    }
}
