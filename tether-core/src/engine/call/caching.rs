//! The breakpoints of one call, from its plan until its response begins.

use super::ActiveCall;
use crate::backend::{Breakpoints, Purpose, Reuse};
use crate::cache::memory::Visit;
use crate::cache::outline::outline;
use crate::cache::placement::{Aim, place};
use crate::cache::scope::Scope;
use crate::engine::worker::{Recipe, Worker};
use crate::{CacheLifetime, Notice};

pub(super) struct Caching<'a> {
    pub(super) breakpoints: Breakpoints,
    pub(super) notice: Option<Notice>,
    pub(super) visit: Visit<'a>,
    aim: Aim<'static>,
}

impl<'a> Caching<'a> {
    /// Decides for a call that goes on in the process `warm`, or else may be given any breakpoints.
    pub(super) fn new(
        call: &ActiveCall<'a>,
        recipe: &Recipe,
        scope: &Scope,
        warm: Option<&Worker>,
    ) -> Self {
        let held = warm.map(|worker| worker.holds.blocks);
        let places = outline(scope, (&call.setup, &call.markers), &call.history, held);
        let is_unmarked = places.iter().all(|place| place.marker.is_none());
        let aim = Aim {
            has_future: !call.one_off || (call.only_caches && is_unmarked),
            lifetime: call.lifetime(recipe),
            held: None,
            is_free: call.reuse() >= Reuse::Rewind,
        };
        let held = warm.map(|worker| &worker.breakpoints);
        let (visit, breakpoints, notice) =
            call.engine.memory.visit(places, |places| place(places, Aim { held, ..aim }));
        Self { breakpoints, notice, visit, aim }
    }

    /// Decides again, for a new process.
    pub(super) fn start_over(&mut self) {
        self.breakpoints = place(&self.visit.places, self.aim).0;
        self.visit.revise(&self.breakpoints);
    }
}

impl ActiveCall<'_> {
    /// The lifetime where the host states none.
    pub(super) fn lifetime(&self, recipe: &Recipe) -> CacheLifetime {
        match *self.engine.cache_lifetime.lock() {
            _ if self.one_off && !self.only_caches && self.purpose != Purpose::Probe => {
                CacheLifetime::FiveMinutes
            }
            CacheLifetime::Default if recipe.is_on_credits => CacheLifetime::FiveMinutes,
            lifetime => lifetime,
        }
    }
}
