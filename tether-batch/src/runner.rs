//! Sends the items of a batch.

mod queue;
mod send;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tether_core::{Notice, Request, Result, Tether};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use self::queue::Queue;
use self::send::{Fault, Sender, Sent};
use crate::item::StoredResult;
use crate::journal::Journal;
use crate::{Batch, ItemResult, Outcome, Status, unblock};

/// How often the batch's folder is looked at, for what another process has done.
const POLL: Duration = Duration::from_millis(250);
/// So many failures in a row, with no clear cause, are taken for an outage.
const MOST_DOUBTED: usize = 8;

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
                Some((journal, ended)) => {
                    self.send_all(batch, (journal, ended), leave, tell).await?
                }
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

    async fn send_all(
        &self,
        batch: &Batch,
        (journal, ended): (Journal, HashSet<String>),
        leave: &CancellationToken,
        tell: &(impl Fn(Progress<'_>) + Sync),
    ) -> Result<()> {
        let mut queue = Queue::open(batch, ended).await?;
        let sender = Sender::new(self, &journal.status, leave, tell);
        let (mut ending, was_in_doubt) = (ending_of(&journal.status), journal.status.is_in_doubt);
        let (mut journal, room) = change(journal, Journal::make_room).await?;
        let (mut running, mut failure, mut is_first_round) =
            (FuturesUnordered::new(), room.err(), true);
        let mut poll = tokio::time::interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (waiting, wait) = sender.waits();
            wait.iter().for_each(|notice| tell(Progress::Waiting(notice)));
            tell(Progress::Status(&journal.status));
            if ending.is_some() || failure.is_some() {
                sender.leave.cancel();
                sender.stop.cancel();
            }
            let may_start =
                std::mem::take(&mut is_first_round) || ending.is_some() || !leave.is_cancelled();
            // An item that waits for its family's reset leaves its place to another family's.
            let doubted = sender.doubted();
            while may_start
                && failure.is_none()
                && doubted < MOST_DOUBTED
                && running.len() - waiting.len() - doubted < self.parallel
            {
                match queue.next(&waiting).await {
                    Ok(Some(item)) => running.push(sender.send(item)),
                    Ok(None) => break,
                    Err(error) => failure = Some(error),
                }
            }
            if doubted > 0 && doubted == running.len() && !sender.stop.is_cancelled() {
                // No other item can tell. If the last ones have failed so in two runs, the batch has to end.
                let are_last = journal.status.counts.sum() + doubted >= journal.status.items;
                journal.status.is_in_doubt = are_last;
                sender.settle(if are_last && was_in_doubt { Fault::Own } else { Fault::General });
            }
            let stored;
            (journal, stored) = tokio::select! {
                sent = running.next() => {
                    let Some(Sent { custom_id, digest, outcome, notices }) = sent else { break };
                    // The replies that have begun are paid for, so they are still waited for.
                    let outcome = outcome.unwrap_or_else(|error| {
                        failure.get_or_insert(error);
                        None
                    });
                    let Some(result) = outcome.or_else(|| ending.clone()) else { continue };
                    let result = StoredResult::new(digest, ItemResult { custom_id, result, notices });
                    change(journal, move |it| it.add(&result)).await?
                }
                _ = poll.tick() => {
                    ending = ending.or(batch.status().await.ok().as_ref().and_then(ending_of));
                    change(journal, Journal::store_status_in_time).await?
                }
            };
            failure = failure.or(stored.err());
        }
        let is_whole = journal.status.counts.sum() >= journal.status.items;
        let has_ended =
            is_whole || (failure.is_none() && (ending.is_some() || !leave.is_cancelled()));
        let (_, closed) =
            change(journal, if has_ended { Journal::end } else { Journal::close }).await?;
        failure.filter(|_| !is_whole).map_or(closed, Err)
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("parallel", &self.parallel).finish_non_exhaustive()
    }
}

/// What becomes of the items that have not been sent, if no more are to be.
fn ending_of(status: &Status) -> Option<Outcome> {
    let has_expired = SystemTime::now() >= status.expires_at();
    status.cancelled_at.map(|_| Outcome::Canceled).or(has_expired.then_some(Outcome::Expired))
}

/// Gives the journal back also if the `work` has failed, since later replies may still fit.
async fn change(
    mut journal: Journal,
    work: impl FnOnce(&mut Journal) -> Result<()> + Send + 'static,
) -> Result<(Journal, Result<()>)> {
    unblock(move || {
        let outcome = work(&mut journal);
        Ok((journal, outcome))
    })
    .await
}
