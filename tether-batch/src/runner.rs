//! Sends the items of a batch.

mod queue;
mod send;
mod shift;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tether_core::{Notice, Request, Result, Tether};
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::{Batch, Status};

/// How often the batch's folder is looked at, for what another process has done.
const POLL: Duration = Duration::from_millis(250);

/// Sends the items of batches as one-off calls on a [`Tether`].
///
/// At a usage limit, or at the tether's threshold, it sends nothing more and waits for the reset. It moves
/// to usage credits only if the tether allows overage.
#[derive(Clone)]
#[must_use]
pub struct Runner {
    tether: Tether,
    parallel: usize,
    prepare: Arc<dyn Fn(Request) -> Request + Send + Sync>,
}

/// What a runner tells while it works.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// How the batch stands now.
    Status(&'a Status),
    /// The same, while another runner has the batch. This one takes over if that one stops.
    Elsewhere(&'a Status),
    /// A notice of one of the calls, such as that it waits for a reset.
    Notice(&'a Notice),
    /// The notice of the wait for a reset, before each status for as long as some items wait.
    Waiting(&'a Notice),
}

impl Runner {
    /// A runner that sends four items at a time.
    pub fn new(tether: Tether) -> Self {
        Self { tether, parallel: 4, prepare: Arc::new(|request| request) }
    }

    /// How many items are sent at a time, at least 1.
    pub fn parallel(self, items: usize) -> Self {
        Self { parallel: items.max(1), ..self }
    }

    /// Lets `prepare` add to each item's request what its body cannot say.
    pub fn prepare(self, prepare: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        Self { prepare: Arc::new(prepare), ..self }
    }

    /// Attends to `batch` until it has ended. Dropping the future cancels the calls in progress, and
    /// leaves their items to the next run.
    ///
    /// A failure that is not an item's own, such as a missing login, ends the run and no item.
    pub async fn run(&self, batch: &Batch, tell: impl Fn(Progress<'_>) + Sync) -> Result<Status> {
        self.run_until(batch, std::future::pending(), tell).await
    }

    /// The same, but once `leave` is ready it starts no further item, stores the replies of those that it
    /// has started, and returns. It starts its first items in any case, so that short runs add up.
    pub async fn run_until(
        &self,
        batch: &Batch,
        leave: impl Future<Output = ()>,
        tell: impl Fn(Progress<'_>) + Sync,
    ) -> Result<Status> {
        let leaving = CancellationToken::new();
        let listen = async {
            leave.await;
            leaving.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = listen => never,
            status = self.attend(batch, &leaving, &tell) => status,
        }
    }

    async fn attend(
        &self,
        batch: &Batch,
        leave: &CancellationToken,
        tell: &(impl Fn(Progress<'_>) + Sync),
    ) -> Result<Status> {
        let mut status = batch.status().await?;
        if let Some(account) = batch.account.as_deref().filter(|_| status.ended_at.is_none()) {
            // A name that is wrong must not be stored.
            self.tether.standing(Some(account)).await?;
        }
        while status.ended_at.is_none() {
            match batch.unblock(Journal::claim).await? {
                // It may have ended just before the claim.
                Some((journal, _)) if journal.status.ended_at.is_some() => {}
                Some(claim) => shift::work(self, batch, claim, leave, tell).await?,
                None => {
                    tell(Progress::Elsewhere(&status));
                    leave.run_until_cancelled(tokio::time::sleep(POLL)).await;
                }
            }
            status = batch.status().await?;
            if leave.is_cancelled() {
                break;
            }
        }
        Ok(status)
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("parallel", &self.parallel).finish_non_exhaustive()
    }
}
