//! What has come of an attempt, as the host, the pool and the observers are told.

use std::time::SystemTime;

use super::Attempt;
use crate::cache::loss::{CacheState, Loss};
use crate::engine::worker::Worker;
use crate::observer::{CacheLoss, Record, Requested};
use crate::{CachePolicy, Error, ErrorKind, Notice, NoticeKind, Reply, Result, Step};

impl Attempt<'_> {
    pub(super) fn finished(&self) -> Result<Reply> {
        let (Some((id, model)), Some(stop)) = (self.reply.head(), self.reply.stop()) else {
            let message = "the reply broke off before its end; send the call again";
            return Err(Error::new(ErrorKind::Upstream, message));
        };
        Ok(Reply {
            message: self.reply.message(),
            stop: stop.clone(),
            stop_details: self.reply.stop_details.clone(),
            stop_sequence: self.reply.stop_sequence.clone(),
            extra: self.reply.extra().clone(),
            usage: self.reply.usage(),
            usage_extra: self.reply.usage_extra().clone(),
            context_window: self.figures.context_window,
            cost_usd: self.cost_usd(),
            route: self.plan.route,
            cause: self.cause(),
            id: id.clone(),
            model: model.clone(),
            account: self.recipe.account.name.clone(),
            latency: self.latency.unwrap_or_default(),
            notices: Vec::new(),
        })
    }

    fn steps(&self) -> Vec<Step> {
        Step::all(&self.model(), self.reply.usage(), self.reply.usage_extra())
    }

    /// A backend may price only the top-level figures, which leave some steps out.
    fn cost_usd(&self) -> Option<f64> {
        let steps = Some(self.steps()).filter(|steps| steps.len() > 1);
        steps.and_then(|steps| steps.iter().map(Step::cost_usd).sum()).or(self.figures.cost_usd)
    }

    /// What the prompt cache holds of this conversation now.
    pub(super) fn cache(&self) -> Option<CacheState> {
        let Some(touched_at) = self.requested_at.filter(|_| self.reply.head().is_some()) else {
            return self.plan.cache;
        };
        let usage = self.reply.usage();
        let lifetime = usage.cache_lifetime(self.plan.cache.map(|cache| cache.lifetime));
        let covers = self.call.history.end();
        Some(CacheState { covers, scope: self.scope, tokens: usage.cached(), lifetime, touched_at })
    }

    fn miss(&self) -> Option<(CacheLoss, Notice)> {
        let loss = self.plan.cache.map(Loss::intact).or(self.plan.loss);
        // A one-off call may choose not to read. It has lost the cache only if a setting has changed.
        let has_chosen =
            self.call.one_off && self.plan.cache.is_some_and(|it| it.scope == self.scope);
        let is_wanted = self.reply.head().is_some()
            && !has_chosen
            && self.call.cache_policy != CachePolicy::Off;
        loss.filter(|_| is_wanted)?.miss(&self.scope, self.reply.usage())
    }

    pub(super) async fn remarks(&self, reply: &Reply) -> Vec<Notice> {
        let mut notices = Vec::from_iter(self.miss().map(|(_, notice)| notice));
        let mut note = |kind, message: String| notices.push(Notice::new(kind, message));

        for call in reply.message.calls().filter(|call| call.is_malformed()) {
            let message = format!("The arguments of call {:?} are not a JSON object.", call.id);
            note(NoticeKind::MalformedArguments, message);
        }
        let (guard, account) = (&self.call.engine.launcher.guard, &self.recipe.account.name);
        let standing = guard.standing(account).await.unwrap_or_else(|_| guard.unsaved(account));
        if standing.overage_for(&reply.model, SystemTime::now()).is_some() {
            let message = format!(
                "Account {account:?} is past its plan: this reply is billed to usage credits."
            );
            note(NoticeKind::Overage, message);
        }
        notices.extend(guard.unsaved_latch(account));
        notices
    }

    pub(super) fn record(&self, worker: &Worker, outcome: Result<&Reply, &Error>) {
        if self.requested_at.is_none() {
            return;
        }
        self.call.engine.launcher.observers.emit(Record::Request(Requested {
            process: worker.id,
            account: self.recipe.account.name.clone(),
            model: self.model(),
            route: self.plan.route,
            cause: self.cause(),
            usage: self.reply.usage(),
            steps: self.steps(),
            latency: self.latency,
            elapsed: self.call.started.elapsed(),
            caller: self.call.caller(),
            cache_loss: self.miss().map(|(loss, _)| loss),
            outcome: outcome.map(|reply| reply.stop.clone()).map_err(Error::kind),
        }));
    }
}

/// The notice for a reply of `answered`, unless `named` is its id or an alias that can mean it.
pub(super) fn substitution(named: &str, answered: &str) -> Option<Notice> {
    let message = format!("The call named {named}, but {answered:?} has answered.");
    let is_substitute = !answered.is_empty() && !crate::model::can_mean(named, answered);
    is_substitute.then(|| Notice::new(NoticeKind::ModelSubstituted, message))
}
