//! What a call tells the [cache](crate::cache), and asks of it.

use std::sync::Arc;
use std::time::Duration;

use super::ActiveCall;
use crate::backend::{Breakpoints, Purpose, Reuse};
use crate::cache::bets::{Bettor, Kind, Role};
use crate::cache::cuts::Cuts;
use crate::cache::outline::{outline, shortest_entry};
use crate::cache::placement::Aim;
use crate::cache::scope::Scope;
use crate::cache::visit::Visit;
use crate::engine::worker::{Recipe, Worker};
use crate::{CacheLifetime, CachePolicy};

impl<'a> ActiveCall<'a> {
    /// Cuts the history's texts as they were cut before. With `is_sent`, the last message may get new cuts.
    pub(crate) async fn cut(&mut self, is_sent: bool) {
        let evidence = &self.engine.evidence;
        let setup = is_sent.then_some(&*self.setup);
        self.cuts = Cuts::find(evidence, &self.history, setup, self.cache_policy).await;
        if let Some(history) = self.cuts.apply(&self.history) {
            self.history = Arc::new(history);
            self.notices.extend(self.cuts.notice(evidence));
        }
    }

    fn kind(&self, scope: &Scope) -> Kind {
        Kind::new(&self.engine.evidence, scope, self.conversation.as_deref(), self.one_off)
    }

    /// Whether it is a first message with no key, of a kind that is seldom followed up.
    pub(super) fn is_single(&self, scope: &Scope) -> bool {
        self.conversation.is_none()
            && self.kind(scope).is_single_question(&self.engine.evidence, &self.history)
    }

    /// Places the breakpoints of a call that goes on in the process `warm`, or else may be given any.
    pub(super) fn visit(&self, recipe: &Recipe, scope: &Scope, warm: Option<&Worker>) -> Visit<'a> {
        let (evidence, held) = (&self.engine.evidence, warm.map(|worker| worker.holds.blocks));
        let mut places =
            outline((evidence, scope), (&self.setup, &self.markers), &self.history, held);
        // A call that is there only to write the cache, and marks nothing, means all of itself.
        let means_all = self.only_caches && places.iter().all(|place| place.marker.is_none());
        if let Some(end) = places.last_mut().filter(|_| means_all) {
            end.marker = Some(CacheLifetime::Default);
        }
        let lifetime = self.lifetime(recipe);
        let aim = Aim {
            lifetime,
            shortest_entry: shortest_entry(&self.setup.model),
            held: warm.map(|worker| &worker.breakpoints),
            is_fixed: self.reuse() < Reuse::Rewind,
            is_off: self.cache_policy == CachePolicy::Off,
        };
        let stated = places.iter().filter_map(|place| place.marker).max();
        let is_brief = stated.filter(|it| *it != CacheLifetime::Default).unwrap_or(lifetime)
            == CacheLifetime::FiveMinutes;
        let bettor = Bettor {
            kind: self.kind(scope),
            lifetime: Duration::from_mins(if is_brief { 5 } else { 60 }),
            fresh: Role::fresh(&self.history),
            has_future: !self.one_off,
            shared_block: self.cuts.shared_block,
        };
        Visit::new(evidence, places, aim, Some(bettor).filter(|_| self.purpose != Purpose::Probe))
    }

    /// The breakpoints that a call like this one is likeliest to get.
    pub(super) fn usual_breakpoints(&self, recipe: &Recipe) -> Breakpoints {
        match self.cache_policy {
            CachePolicy::Off => Breakpoints::none(),
            _ => Breakpoints::plain(self.lifetime(recipe)),
        }
    }

    /// The lifetime where the host states none.
    fn lifetime(&self, recipe: &Recipe) -> CacheLifetime {
        match *self.engine.cache_lifetime.lock() {
            _ if self.one_off && !self.only_caches && self.purpose != Purpose::Probe => {
                CacheLifetime::FiveMinutes
            }
            CacheLifetime::Default if recipe.is_on_credits => CacheLifetime::FiveMinutes,
            lifetime => lifetime,
        }
    }
}
