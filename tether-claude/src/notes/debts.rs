//! Waiting for the notes of processes that are on their way out.

use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The processes that may still report notes. The CLI does so late, at the latest as it exits.
#[derive(Debug, Default)]
pub(crate) struct Debts(Mutex<Vec<(CancellationToken, watch::Receiver<bool>)>>);

impl Debts {
    /// The process says through the sender whether it owes notes; dropping it settles them.
    pub(crate) fn open(&self, retired: CancellationToken) -> watch::Sender<bool> {
        let (owes, debt) = watch::channel(false);
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        debts.retain(|(_, debt)| debt.has_changed().is_ok());
        debts.push((retired, debt));
        owes
    }

    /// Waits until no retired process owes any.
    pub(crate) async fn collect(&self) {
        let debts = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (_, mut debt) in debts.into_iter().filter(|(retired, _)| retired.is_cancelled()) {
            let _ = debt.wait_for(|owes| !owes).await;
        }
    }
}
