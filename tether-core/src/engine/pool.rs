//! The processes that wait between calls: idle, parked on a tool, or spare.
//!
//! A process that serves a call is not in the pool, so a full pool never makes a call wait.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::loss::CacheState;
use crate::engine::worker::Worker;
use crate::plan::{Plan, Reach, Signature, Slot, SlotState, Wanted, plan};
use crate::support::timer::Timer;
use crate::{Cause, ProcessId, Route};

/// How many retired processes are remembered, to name the cause of a later import.
const REMEMBERED: usize = 64;

/// In a run of single questions, so many of them keep their processes, in case one is followed up.
const KEPT_QUESTIONS: usize = 2;

pub(crate) struct Pool(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    capacity: usize,
    /// From the least recently used.
    slots: Vec<Slot>,
    parked: HashMap<ProcessId, Parked>,
    /// Retired once the lock is released, since that runs the observers.
    leaving: Vec<(Worker, Cause)>,
    closed: bool,
}

struct Parked {
    worker: Worker,
    expiry: Option<Timer>,
}

impl Pool {
    pub(crate) fn new(capacity: usize) -> Self {
        Self(Mutex::new(Entries { capacity, ..Entries::default() }))
    }

    /// Plans a call, and takes its process out of the pool.
    pub(crate) fn claim(&self, wanted: Wanted<'_>) -> (Plan, Option<Worker>) {
        self.change(|entries| {
            let is_full = entries.parked.len() >= entries.capacity;
            let evictee = entries.single_question(wanted).or(entries.lowest().filter(|_| is_full));
            let plan = plan(&entries.slots, Wanted { evictee, ..wanted }, Instant::now());
            plan.superseded.iter().for_each(|(id, cause)| entries.retire(*id, *cause));
            let Some((slot, worker)) = plan.process.and_then(|id| entries.take(id)) else {
                return (plan, None);
            };
            if plan.route == Route::Rewind
                && plan.process == evictee
                && slot.state.reach() == Reach::Conversation
            {
                // No process has this id, so the slot only explains its conversation's next import.
                entries.slots.push(Slot {
                    id: ProcessId(0),
                    state: SlotState::Gone(Cause::Evicted),
                    ..slot
                });
            }
            (plan, Some(worker))
        })
    }

    /// Takes the standby out of the pool, if it can stand in for a launch with this signature.
    pub(crate) fn claim_standby(&self, signature: &Signature) -> Option<Worker> {
        self.change(|entries| {
            let standby = entries.standby().filter(|it| it.signature.stands_in_for(signature))?;
            entries.take(standby.id).map(|(_, worker)| worker)
        })
    }

    /// Makes room for a standby with this signature, if the one that waits has another.
    pub(crate) fn retire_standby_unless(&self, signature: &Signature) {
        self.change(|entries| {
            if let Some(it) = entries.standby().filter(|it| !it.signature.stands_in_for(signature))
            {
                entries.retire(it.id, Cause::Evicted);
            }
        });
    }

    /// Retires the processes with this key, and the standby if no other process is left.
    pub(crate) fn retire_conversation(&self, key: &str) {
        self.change(|entries| {
            let own = entries.slots.iter().filter(|slot| slot.conversation.as_deref() == Some(key));
            let live: Vec<_> =
                own.map(|slot| slot.id).filter(|id| entries.parked.contains_key(id)).collect();
            live.into_iter().for_each(|id| entries.retire(id, Cause::Ended));
            if let Some(standby) = entries.standby().filter(|_| entries.parked.len() == 1) {
                entries.retire(standby.id, Cause::Ended);
            }
        });
    }

    /// Whether the call is one of a run of single questions, whose later ones will share its processes.
    pub(crate) fn is_in_a_run(&self, wanted: Wanted<'_>) -> bool {
        self.change(|entries| entries.questions_like(wanted).next().is_some())
    }

    /// Whether a standby is worth a launch: there is none, and there is room beside the call's process.
    pub(crate) fn wants_standby(&self) -> bool {
        self.change(|entries| {
            entries.parked.len() + 2 <= entries.capacity
                && !entries.closed
                && entries.standby().is_none()
        })
    }

    /// Whether a spare for this call is worth a launch: none waits for it, and there is room.
    pub(crate) fn wants_spare(&self, wanted: Wanted<'_>, may_evict: bool) -> bool {
        self.change(|entries| {
            let room = entries.capacity > if may_evict { 0 } else { entries.parked.len() };
            room && !entries.closed
                && plan(&entries.slots, wanted, Instant::now()).process.is_none()
        })
    }

    /// Keeps `worker` until a call claims it. If `slot` says that it is gone, only that is kept.
    pub(crate) fn park(self: &Arc<Self>, slot: Slot, worker: Worker) {
        let expiry = slot.expires_at.map(|at| self.tidy_at(at));
        self.change(|entries| {
            // Two calls may both have found that there is none.
            if slot.state.reach() == Reach::AnySetup && entries.standby().is_some() {
                return entries.leaving.push((worker, Cause::Evicted));
            }
            entries.parked.insert(slot.id, Parked { worker, expiry });
            entries.slots.push(slot);
        });
    }

    /// A probe has refreshed `cache`. The idle processes that rely on it may live as much longer.
    pub(crate) fn refresh(self: &Arc<Self>, of: &Signature, cache: CacheState, extends_life: bool) {
        let relies = |slot: &&mut Slot| {
            slot.signature == *of && slot.cache.is_some_and(|own| own.covers == cache.covers)
        };
        self.change(|entries| {
            for slot in entries.slots.iter_mut().filter(relies) {
                slot.cache = Some(cache);
                let is_extended = extends_life && slot.state != SlotState::AwaitingResults;
                if let Some(parked) = entries.parked.get_mut(&slot.id).filter(|_| is_extended) {
                    slot.expires_at = Some(cache.expires_at());
                    parked.expiry = Some(self.tidy_at(cache.expires_at()));
                }
            }
        });
    }

    pub(crate) fn close(&self) {
        self.change(|entries| entries.closed = true);
    }

    fn tidy_at(self: &Arc<Self>, at: Instant) -> Timer {
        let pool = Arc::downgrade(self);
        Timer::start(at, move || _ = pool.upgrade().inspect(|pool| pool.change(|_| ())))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = self.0.lock();
        entries.tidy();
        let outcome = change(&mut entries);
        entries.tidy();
        let leaving = std::mem::take(&mut entries.leaving);
        drop(entries);
        leaving.into_iter().for_each(|(worker, cause)| worker.retire(cause));
        outcome
    }
}

impl Entries {
    fn tidy(&mut self) {
        let now = Instant::now();
        let is_over = |slot: &Slot| match (slot.state_at(now), self.parked.get_mut(&slot.id)?) {
            (SlotState::Gone(cause), _) => Some((slot.id, cause)),
            _ if self.closed => Some((slot.id, Cause::Shutdown)),
            (_, parked) => Some((slot.id, parked.worker.lost()?)),
        };
        let over: Vec<_> = self.slots.iter().filter_map(is_over).collect();
        over.into_iter().for_each(|(id, cause)| self.retire(id, cause));

        while self.parked.len() > self.capacity
            && let Some(id) = self.lowest()
        {
            self.retire(id, Cause::Evicted);
        }

        let mut forgotten = (self.slots.len() - self.parked.len()).saturating_sub(REMEMBERED);
        self.slots.retain(|slot| {
            let forget = forgotten > 0 && !self.parked.contains_key(&slot.id);
            forgotten -= usize::from(forget);
            !forget
        });
    }

    /// The process that goes first if the pool is too full.
    fn lowest(&self) -> Option<ProcessId> {
        let live = self.slots.iter().filter(|slot| self.parked.contains_key(&slot.id));
        live.min_by_key(|slot| slot.state.rank()).map(|slot| slot.id)
    }

    /// The oldest process of a run of single questions, if the call is another of them.
    fn single_question(&self, wanted: Wanted<'_>) -> Option<ProcessId> {
        let mut alike = self.questions_like(wanted);
        let oldest = alike.next().filter(|_| 1 + alike.count() >= KEPT_QUESTIONS)?;
        Some(oldest.id)
    }

    /// The processes that have answered a first message and could take this call, if it is a single question.
    fn questions_like(&self, wanted: Wanted<'_>) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(move |slot| {
            wanted.is_single
                && slot.state == SlotState::Idle
                && slot.is_first
                && slot.conversation.is_none()
                && slot.signature == *wanted.signature
        })
    }

    fn standby(&self) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.state.reach() == Reach::AnySetup)
    }

    fn take(&mut self, id: ProcessId) -> Option<(Slot, Worker)> {
        let slot = self.slots.remove(self.slots.iter().position(|slot| slot.id == id)?);
        Some((slot, self.parked.remove(&id)?.worker))
    }

    fn retire(&mut self, id: ProcessId, cause: Cause) {
        self.leaving.extend(self.parked.remove(&id).map(|parked| (parked.worker, cause)));
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.id == id) {
            slot.state = SlotState::Gone(cause);
        }
    }
}
