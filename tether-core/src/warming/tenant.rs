//! The task that holds a lease's history and makes its probes, one at a time.

use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Stopped;
use super::schedule::Schedule;
use crate::backend::History;
use crate::call::{self, Probe};
use crate::observer::{Probed, Record};
use crate::tether::Shared;
use crate::worker::Recipe;
use crate::{Error, ErrorKind, Message, Result, failover, lock};

/// A host's wish for a probe, and the way back to it.
pub(super) type Demand = oneshot::Sender<Result<Probed>>;

/// A conversation's last call, and the reply to it.
pub(crate) struct Subject {
    pub(crate) recipe: Recipe,
    pub(crate) history: Arc<History>,
    pub(crate) reply: Message,
    pub(crate) conversation: Option<Arc<str>>,
    /// The account that the call named.
    pub(crate) account: Option<Arc<str>>,
}

impl Subject {
    /// The service refreshes the longest prefix that it finds. `number` keeps that from being an
    /// earlier probe's, which no real call can read.
    fn probe_history(&self, number: u32) -> Result<History> {
        let pending = format!("Still running at cache refresh {number}.");
        let results = Message::results(self.reply.calls().map(|call| call.result(&*pending)));
        let line = format!("This is cache refresh {number}. Call no tool, and answer only: ok");
        let added = [self.reply.clone(), results.with(line)];
        History::new([self.history.messages(), &added].concat())
    }
}

pub(super) struct Tenant {
    pub(super) shared: Arc<Shared>,
    pub(super) subject: Subject,
    pub(super) schedule: Arc<Mutex<Schedule>>,
    pub(super) cancel: CancellationToken,
}

impl Tenant {
    /// Returns once the lease has ended or nothing is cached any more.
    pub(super) async fn run(self, mut demands: mpsc::Receiver<Demand>) {
        loop {
            let (schedule, now) = (*lock(&self.schedule), Instant::now());
            if schedule.check_cached(now).is_err() {
                return;
            }
            let due = schedule.next(self.shared.leases.warming, now).ok();
            let demand = tokio::select! {
                biased;
                () = self.cancel.cancelled() => return,
                Some(demand) = demands.recv() => Some(demand),
                () = sleep_until(due.unwrap_or(schedule.cache().expires_at())) => None,
            };
            if demand.is_some() || due.is_some() {
                let outcome = self.probe().instrument(tracing::info_span!("probe")).await;
                demand.map(|demand| demand.send(outcome));
            }
        }
    }

    async fn probe(&self) -> Result<Probed> {
        let Self { shared, subject, cancel, .. } = self;
        let turn = async { Ok(shared.leases.running.acquire().await) };
        let _permit = call::unless_cancelled(cancel, turn).await?;
        let mut schedule = *lock(&self.schedule);
        schedule.check_cached(Instant::now()).map_err(pointless)?;

        let launched = async {
            let history = subject.probe_history(schedule.probes + 1)?;
            call::probe(shared, subject, history, schedule.cache(), cancel).await
        };
        let Probe { record, started, usage, outcome } = launched.await.inspect_err(|error| {
            let reason =
                if failover::is_limit(error) { Stopped::NoAllowance } else { Stopped::Changed };
            lock(&self.schedule).halted = Some(reason);
        })?;

        schedule.probed(started, usage);
        schedule.halted =
            outcome.as_ref().is_err_and(failover::is_limit).then_some(Stopped::NoAllowance);
        *lock(&self.schedule) = schedule;
        if record.hit {
            let extends_life = shared.timing.keep_alive.is_none();
            shared.pool.refresh(&subject.recipe.signature, schedule.cache(), extends_life);
        }
        shared.observers.emit(Record::Probe(record.clone()));
        outcome.map(|()| record)
    }
}

/// The error for a probe that could not refresh anything.
pub(super) fn pointless(reason: Stopped) -> Error {
    let why = match reason {
        Stopped::TooShort => "the conversation is too short to be cached",
        _ => "the conversation's cache has expired, and only its next call can write it again",
    };
    Error::new(ErrorKind::InvalidRequest, format!("no probe was sent: {why}"))
}
