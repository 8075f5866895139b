//! Waiting for the notes of processes that are on their way out.

use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The processes that may still report notes. The CLI reports them late, at the latest as it exits,
/// and an import that ran before then would lack them.
#[derive(Debug, Default)]
pub(crate) struct PendingNotes(Mutex<Vec<(CancellationToken, watch::Receiver<bool>)>>);

impl PendingNotes {
    /// Adds a process. It sends `true` while notes may still come, and drops the sender at its end.
    pub(crate) fn register(&self, retired: CancellationToken) -> watch::Sender<bool> {
        let (sender, is_pending) = watch::channel(false);
        let mut processes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        processes.retain(|(_, is_pending)| is_pending.has_changed().is_ok());
        processes.push((retired, is_pending));
        sender
    }

    /// Waits until every retired process has reported its notes.
    pub(crate) async fn wait(&self) {
        let processes = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (_, mut is_pending) in processes.into_iter().filter(|(it, _)| it.is_cancelled()) {
            let _ = is_pending.wait_for(|is_pending| !is_pending).await;
        }
    }
}
