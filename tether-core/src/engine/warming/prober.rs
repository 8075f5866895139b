//! The task that holds a lease's history and makes its probes, one at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::schedule::Schedule;
use super::{Stopped, Warming};
use crate::engine::Engine;
use crate::engine::call::{self, Cached, Probe};
use crate::observer::{Probed, Record};
use crate::{Error, ErrorKind, Result};

/// A probe that the host has asked for: where its outcome goes.
pub(super) type ProbeOrder = oneshot::Sender<Result<Probed>>;

pub(super) struct Prober {
    pub(super) engine: Arc<Engine>,
    pub(super) warming: watch::Receiver<Option<Warming>>,
    /// One permit for each probe that may run.
    pub(super) running: Arc<Semaphore>,
    pub(super) cached: Cached,
    pub(super) schedule: Arc<Mutex<Schedule>>,
    pub(super) cancel: CancellationToken,
}

impl Prober {
    /// Returns once the lease has ended or nothing is cached any more.
    pub(super) async fn run(mut self, mut orders: mpsc::Receiver<ProbeOrder>) {
        loop {
            let (schedule, now) = (*self.schedule.lock(), Instant::now());
            if schedule.check_cached(now).is_err() {
                return;
            }
            let due = schedule.next(*self.warming.borrow_and_update(), now).ok();
            let order = tokio::select! {
                biased;
                () = self.cancel.cancelled() => return,
                Ok(()) = self.warming.changed() => continue,
                Some(order) = orders.recv() => Some(order),
                () = sleep_until(due.unwrap_or(schedule.cache.expires_at())) => None,
            };
            if order.is_some() || due.is_some() {
                let outcome = self.probe().instrument(tracing::info_span!("probe")).await;
                if let Some(order) = order {
                    let _ = order.send(outcome);
                }
            }
        }
    }

    async fn probe(&self) -> Result<Probed> {
        let Self { engine, cached, cancel, .. } = self;
        let turn = async { Ok(self.running.acquire().await) };
        let _permit = call::unless_cancelled(cancel, turn).await?;
        let mut schedule = *self.schedule.lock();
        schedule.check_cached(Instant::now()).map_err(pointless)?;

        let launched = call::probe(engine, cached, schedule.probes + 1, schedule.cache, cancel);
        let Probe { record, started, usage, outcome } = launched.await.inspect_err(|error| {
            let reason =
                if Error::is_plan_limit(error) { Stopped::NoAllowance } else { Stopped::Changed };
            self.schedule.lock().halted = Some(reason);
        })?;

        schedule.probed(started, usage);
        schedule.halted =
            outcome.as_ref().is_err_and(Error::is_plan_limit).then_some(Stopped::NoAllowance);
        *self.schedule.lock() = schedule;
        if record.hit {
            let extends_life = engine.parking.keep_alive.is_none();
            engine.pool.refresh(&cached.recipe.signature, schedule.cache, extends_life);
        }
        engine.launcher.observers.emit(Record::Probe(record.clone()));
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
