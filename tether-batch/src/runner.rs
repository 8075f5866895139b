//! Sends the items of a batch.

mod send;

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tether_core::{Notice, Result, Tether};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use self::send::Sender;
use crate::batch::REQUESTS;
use crate::journal::Journal;
use crate::lines::{Lines, take_next};
use crate::{Batch, Item, ItemResult, Outcome, Status, unblock};

/// How often the batch's folder is looked at, for what another process has done.
const POLL: Duration = Duration::from_millis(250);

/// Sends the items of batches as one-off calls on a [`Tether`].
///
/// At a usage limit, or at the tether's threshold, it sends nothing more and waits for the reset. It moves
/// to usage credits only if the tether allows overage.
#[derive(Debug, Clone)]
#[must_use]
pub struct Runner {
    tether: Tether,
    parallel: usize,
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
}

impl Runner {
    /// A runner that sends four items at a time.
    pub fn new(tether: Tether) -> Self {
        Self { tether, parallel: 4 }
    }

    /// How many items are sent at a time, at least 1.
    pub fn parallel(self, items: usize) -> Self {
        Self { parallel: items.max(1), ..self }
    }

    /// Attends to `batch` until it has ended. Dropping the future cancels the calls in progress, and
    /// leaves their items to the next run.
    ///
    /// A failure that every item would have, such as a missing login, ends the run and no item.
    pub async fn run(&self, batch: &Batch, tell: impl Fn(Progress<'_>) + Sync) -> Result<Status> {
        loop {
            let status = batch.status().await?;
            if status.ended_at.is_some() {
                return Ok(status);
            }
            match batch.unblock(Journal::claim).await? {
                // It may have ended just before the claim.
                Some((journal, _)) if journal.status.ended_at.is_some() => {}
                Some((journal, ended)) => {
                    self.send_all(batch, journal, |item| ended.contains(&item.custom_id), &tell)
                        .await?
                }
                None => {
                    tell(Progress::Elsewhere(&status));
                    tokio::time::sleep(POLL).await;
                }
            }
        }
    }

    async fn send_all(
        &self,
        batch: &Batch,
        mut journal: Journal,
        has_ended: impl Fn(&Item) -> bool,
        tell: &(impl Fn(Progress<'_>) + Sync),
    ) -> Result<()> {
        let mut items = Some(batch.unblock(|batch| Lines::open(&batch.file(REQUESTS))).await?);
        let account = journal.status.account.clone();
        let sender = Sender { tether: &self.tether, account, stop: CancellationToken::new(), tell };
        let (mut running, mut failure) = (FuturesUnordered::new(), None);
        let mut ending = ending_of(&journal.status);
        let mut poll = tokio::time::interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tell(Progress::Status(&journal.status));
            if ending.is_some() || failure.is_some() {
                sender.stop.cancel();
            }
            while running.len() < self.parallel
                && failure.is_none()
                && let Some(item) = take_next::<Item>(&mut items).await?
            {
                running.extend((!has_ended(&item)).then(|| sender.send(item)));
            }
            let sent = tokio::select! {
                sent = running.next() => sent,
                _ = poll.tick() => {
                    ending = ending.or(ending_of(&batch.status().await?));
                    journal = change(journal, Journal::store_status).await?;
                    continue;
                }
            };
            match sent {
                Some((custom_id, Ok(outcome))) => {
                    let Some(result) = outcome.or_else(|| ending.clone()) else { continue };
                    journal = change(journal, move |it| it.add(&ItemResult { custom_id, result }))
                        .await?;
                }
                // The replies that have begun are paid for, so they are still waited for.
                Some((_, Err(error))) => _ = failure.get_or_insert(error),
                None => break,
            }
        }
        match failure {
            Some(error) => Err(error),
            None => change(journal, Journal::end).await.map(drop),
        }
    }
}

/// What becomes of the items that have not been sent, if no more are to be.
fn ending_of(status: &Status) -> Option<Outcome> {
    let has_expired = SystemTime::now() >= status.expires_at();
    status.cancelled_at.map(|_| Outcome::Canceled).or(has_expired.then_some(Outcome::Expired))
}

async fn change(
    mut journal: Journal,
    work: impl FnOnce(&mut Journal) -> Result<()> + Send + 'static,
) -> Result<Journal> {
    unblock(move || work(&mut journal).map(|()| journal)).await
}
