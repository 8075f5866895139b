//! The conversations that can be probed.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::prober::{ProbeOrder, Prober, pointless};
use super::schedule::Schedule;
use super::{Lease, Warming};
use crate::backend::Digest;
use crate::engine::Engine;
use crate::engine::call::{self, Cached};
use crate::observer::Probed;
use crate::{Error, Result};

const MAX_LEASES: usize = 32;
const MAX_RUNNING_PROBES: usize = 3;

pub(crate) struct Leases {
    engine: Arc<Engine>,
    pub(crate) warming: watch::Sender<Option<Warming>>,
    running: Arc<Semaphore>,
    /// From the oldest.
    entries: Mutex<Vec<LeaseState>>,
}

/// What is known of a lease outside its [`Prober`], which alone holds the history.
struct LeaseState {
    id: Digest,
    conversation: Option<Arc<str>>,
    account: Arc<str>,
    model: Arc<str>,
    schedule: Arc<Mutex<Schedule>>,
    orders: mpsc::Sender<ProbeOrder>,
    _ends_prober: DropGuard,
}

impl Leases {
    pub(crate) fn new(engine: Arc<Engine>, warming: Option<Warming>) -> Self {
        let running = Arc::new(Semaphore::new(MAX_RUNNING_PROBES));
        Self { engine, warming: watch::Sender::new(warming), running, entries: Mutex::default() }
    }

    /// Gives the conversation `id` a lease after a reply, in place of any that it has.
    pub(crate) fn grant(&self, id: Digest, cached: Cached) {
        let warming = *self.warming.borrow();
        if warming.is_none() && cached.conversation.is_none() {
            return; // Nothing could ever ask for a probe.
        }
        let (now, in_tool) = (Instant::now(), cached.reply.calls().next().is_some());
        let schedule = Arc::new(Mutex::new(Schedule::new(cached.cache, in_tool, now)));
        let (cancel, (orders, inbox)) = (self.engine.closing.child_token(), mpsc::channel(1));
        let entry = LeaseState {
            id,
            conversation: cached.conversation.clone(),
            account: cached.recipe.account.name.clone(),
            model: cached.recipe.setup.model.clone(),
            schedule: schedule.clone(),
            orders,
            _ends_prober: cancel.clone().drop_guard(),
        };
        let mut entries = self.entries.lock();
        entries.retain(|entry| entry.id != id);
        if entries.len() >= MAX_LEASES {
            // A parent that waits for its sub-agents should outlast their leases.
            let worth = |index: &usize| {
                let schedule = entries[*index].schedule.lock();
                (schedule.next(warming, now).is_ok(), schedule.in_tool)
            };
            let least = (0..entries.len()).min_by_key(worth).unwrap_or_default();
            entries.remove(least);
        }
        entries.push(entry);
        drop(entries);
        let (engine, running) = (self.engine.clone(), self.running.clone());
        let warming = self.warming.subscribe();
        let prober = Prober { engine, warming, running, cached, schedule, cancel };
        self.engine.launcher.tasks.spawn(prober.run(inbox));
    }

    /// Ends a conversation's lease, and cancels its probe.
    pub(crate) fn end(&self, id: Digest) {
        self.entries.lock().retain(|entry| entry.id != id);
    }

    pub(crate) fn close(&self) {
        self.entries.lock().clear();
    }

    pub(crate) fn status(&self, now: Instant) -> Vec<Lease> {
        let describe = |entry: &LeaseState| {
            let schedule = *entry.schedule.lock();
            Lease {
                conversation: entry.conversation.clone(),
                account: entry.account.clone(),
                model: entry.model.clone(),
                in_tool: schedule.in_tool,
                probes: schedule.probes,
                cached_for: schedule.cache.expires_at() - now,
                next_probe: schedule.next(*self.warming.borrow(), now).map(|due| due - now),
            }
        };
        self.entries.lock().iter().map(describe).collect()
    }

    pub(crate) async fn warm(&self, conversation: &str) -> Result<Probed> {
        let (schedule, orders) = (self.entries.lock().iter())
            .find(|entry| entry.conversation.as_deref() == Some(conversation))
            .map(|entry| (*entry.schedule.lock(), entry.orders.clone()))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "conversation {conversation:?} has no cache to warm; \
                     first let a call with that key finish"
                ))
            })?;
        schedule.check_cached(Instant::now()).map_err(pointless)?;
        let (order, outcome) = oneshot::channel();
        let _ = orders.send(order).await;
        outcome.await.unwrap_or_else(|_| Err(call::cancelled()))
    }
}
