//! The conversations that can be probed.

use std::sync::{Arc, Mutex};

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::schedule::Schedule;
use super::tenant::{Demand, Subject, Tenant, pointless};
use super::{Lease, Warming};
use crate::observer::Probed;
use crate::plan::CacheState;
use crate::prefix::Digest;
use crate::tether::Shared;
use crate::{Error, Result, call, lock};

const MAX_LEASES: usize = 32;
const MAX_RUNNING_PROBES: usize = 3;

pub(crate) struct Leases {
    pub(super) warming: Option<Warming>,
    pub(super) running: Semaphore,
    /// From the oldest.
    entries: Mutex<Vec<Entry>>,
}

/// What is known of a lease outside its [`Tenant`], which alone holds the history.
struct Entry {
    id: Digest,
    conversation: Option<Arc<str>>,
    account: Arc<str>,
    model: Arc<str>,
    schedule: Arc<Mutex<Schedule>>,
    demands: mpsc::Sender<Demand>,
    _ends_tenant: DropGuard,
}

impl Leases {
    pub(crate) fn new(warming: Option<Warming>) -> Self {
        Self { warming, running: Semaphore::new(MAX_RUNNING_PROBES), entries: Mutex::default() }
    }

    /// Gives the conversation `id` a lease after a reply, in place of any that it has.
    pub(crate) fn grant(shared: &Arc<Shared>, id: Digest, subject: Subject, cache: CacheState) {
        let this = &shared.leases;
        if this.warming.is_none() && subject.conversation.is_none() {
            return; // Nothing could ever ask for a probe.
        }
        let (now, in_tool) = (Instant::now(), subject.reply.calls().next().is_some());
        let schedule = Arc::new(Mutex::new(Schedule::new(cache, in_tool, now)));
        let (cancel, (demands, inbox)) = (shared.closing.child_token(), mpsc::channel(1));
        let entry = Entry {
            id,
            conversation: subject.conversation.clone(),
            account: subject.recipe.account.name.clone(),
            model: subject.recipe.setup.model.clone(),
            schedule: schedule.clone(),
            demands,
            _ends_tenant: cancel.clone().drop_guard(),
        };
        let mut entries = lock(&this.entries);
        entries.retain(|entry| entry.id != id);
        if entries.len() >= MAX_LEASES {
            // A parent that waits for its sub-agents should outlast their leases.
            let worth = |index: &usize| {
                let schedule = lock(&entries[*index].schedule);
                (schedule.next(this.warming, now).is_ok(), schedule.in_tool)
            };
            let least = (0..entries.len()).min_by_key(worth).unwrap_or_default();
            entries.remove(least);
        }
        entries.push(entry);
        drop(entries);
        shared.tasks.spawn(Tenant { shared: shared.clone(), subject, schedule, cancel }.run(inbox));
    }

    /// Ends a conversation's lease, and cancels its probe.
    pub(crate) fn end(&self, id: Digest) {
        lock(&self.entries).retain(|entry| entry.id != id);
    }

    pub(crate) fn close(&self) {
        lock(&self.entries).clear();
    }

    pub(crate) fn status(&self, now: Instant) -> Vec<Lease> {
        let describe = |entry: &Entry| {
            let schedule = *lock(&entry.schedule);
            Lease {
                conversation: entry.conversation.clone(),
                account: entry.account.clone(),
                model: entry.model.clone(),
                in_tool: schedule.in_tool,
                probes: schedule.probes,
                next_probe: schedule.next(self.warming, now).map(|due| due - now),
            }
        };
        lock(&self.entries).iter().map(describe).collect()
    }

    pub(crate) async fn warm(&self, conversation: &str) -> Result<Probed> {
        let (schedule, demands) = (lock(&self.entries).iter())
            .find(|entry| entry.conversation.as_deref() == Some(conversation))
            .map(|entry| (*lock(&entry.schedule), entry.demands.clone()))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "conversation {conversation:?} has no cache to warm; \
                     first let a call with that key finish"
                ))
            })?;
        schedule.check_cached(Instant::now()).map_err(pointless)?;
        let (demand, outcome) = oneshot::channel();
        let _ = demands.send(demand).await;
        outcome.await.unwrap_or_else(|_| Err(call::cancelled()))
    }
}
