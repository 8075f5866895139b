//! One runner's time with a batch: it starts items, stores their results, and decides when to stop.

use std::collections::HashSet;
use std::time::SystemTime;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tether_core::{Error, Result};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::queue::Queue;
use super::send::{Fault, Sender, Sent};
use super::{POLL, Progress, Runner};
use crate::item::StoredResult;
use crate::journal::Journal;
use crate::{Batch, Item, ItemResult, Outcome, Status, unblock};

/// So many failures in a row, with no clear cause, are taken for an outage.
const MOST_DOUBTED: usize = 8;

struct Shift<'a, T> {
    sender: &'a Sender<'a, T>,
    queue: Queue<'a>,
    parallel: usize,
    /// What becomes of the items that have not been sent, if no more are to be.
    ending: Option<Outcome>,
    /// The first failure that any item would have.
    failure: Option<Error>,
    /// The id of the item that is to show whether the failures in doubt are an outage.
    witness: Option<String>,
    /// Whether the run before has stopped at the batch's last items.
    was_in_doubt: bool,
}

/// Sends the items of `batch` that are not among the `ended`, until it ends, fails or has to `leave`.
pub(super) async fn work(
    runner: &Runner,
    batch: &Batch,
    (journal, ended): (Journal, HashSet<String>),
    leave: &CancellationToken,
    tell: &(impl Fn(Progress<'_>) + Sync),
) -> Result<()> {
    let sender = Sender::new(runner, &journal.status, leave, tell);
    let (mut journal, room) = change(journal, Journal::make_room).await?;
    let mut shift = Shift {
        sender: &sender,
        queue: Queue::open(batch, ended).await?,
        parallel: runner.parallel,
        ending: ending_of(&journal.status),
        failure: room.err(),
        witness: None,
        was_in_doubt: journal.status.is_in_doubt,
    };
    let (mut running, mut is_first_round) = (FuturesUnordered::new(), true);
    let mut poll = tokio::time::interval(POLL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // A run that could not begin has no progress.
        if !is_first_round || shift.failure.is_none() {
            sender.waits().1.iter().for_each(|notice| tell(Progress::Waiting(notice)));
            tell(Progress::Status(&journal.status));
        }
        if shift.ending.is_some() || shift.failure.is_some() {
            sender.leave.cancel();
            sender.stop.cancel();
        }
        if std::mem::take(&mut is_first_round) || shift.ending.is_some() || !leave.is_cancelled() {
            while let Some(item) = shift.next_item(running.len()).await {
                running.push(sender.send(item));
            }
        }
        shift.rule(running.len(), &mut journal.status);
        let stored;
        (journal, stored) = tokio::select! {
            sent = running.next() => {
                let Some(sent) = sent else { break };
                let Some(result) = shift.result_of(sent) else { continue };
                change(journal, move |it| it.add(&result)).await?
            }
            _ = poll.tick() => {
                let status = batch.status().await.ok();
                shift.ending = shift.ending.take().or(status.as_ref().and_then(ending_of));
                change(journal, Journal::store_status_in_time).await?
            }
        };
        shift.failure = shift.failure.take().or(stored.err());
    }
    let Shift { ending, failure, .. } = shift;
    let is_whole = journal.status.counts.sum() >= journal.status.items;
    let has_ended = is_whole || (failure.is_none() && (ending.is_some() || !leave.is_cancelled()));
    let (_, closed) =
        change(journal, if has_ended { Journal::end } else { Journal::close }).await?;
    failure.filter(|_| !is_whole).map_or(closed, Err)
}

impl<T: Fn(Progress<'_>)> Shift<'_, T> {
    /// The item to start beside so many `running` ones, if there is a place for one.
    async fn next_item(&mut self, running: usize) -> Option<Item> {
        let ((waiting, _), doubted) = (self.sender.waits(), self.sender.doubted());
        let item = if self.failure.is_some() {
            return None;
        } else if doubted < MOST_DOUBTED {
            // An item that waits for its family's reset leaves its place to another family's.
            if running - waiting.len() - doubted >= self.parallel {
                return None;
            }
            self.queue.next(&waiting).await
        } else if doubted == running && self.witness.is_none() {
            // Neighbours share a prefix, and may all fail for that. The last item is the least like them.
            let last = self.queue.last().await;
            self.witness = last.iter().flatten().map(|it| it.custom_id.clone()).next();
            last
        } else {
            return None;
        };
        item.map_err(|error| self.failure = Some(error)).ok()?
    }

    /// Rules on the items in doubt, once all `running` ones are and so no other can tell.
    fn rule(&self, running: usize, status: &mut Status) {
        let doubted = self.sender.doubted();
        if doubted > 0 && doubted == running && !self.sender.stop.is_cancelled() {
            // If the last ones have failed so in two runs, the batch has to end.
            status.is_in_doubt = status.counts.sum() + doubted >= status.items;
            let is_lasting = status.is_in_doubt && self.was_in_doubt;
            self.sender.settle(if is_lasting { Fault::Own } else { Fault::General });
        }
    }

    /// What to store for an item that has come back. One that was stopped is left to the next run.
    fn result_of(&mut self, sent: Sent) -> Option<StoredResult> {
        let Sent { custom_id, digest, outcome, notices } = sent;
        self.witness.take_if(|id| *id == custom_id);
        // The replies that have begun are paid for, so the shift still waits for them.
        let outcome = outcome.map_err(|error| _ = self.failure.get_or_insert(error));
        let result = outcome.ok().flatten().or_else(|| self.ending.clone())?;
        Some(StoredResult::new(digest, ItemResult { custom_id, result, notices }))
    }
}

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
