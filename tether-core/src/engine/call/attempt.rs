//! A call on one account: find a process, make the one request, and relay the reply.

mod outcome;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use self::outcome::substitution;
use super::{ActiveCall, Cached, Outlet, unless_cancelled};
use crate::backend::{self, Figures, Mark, Output, Purpose, Staged};
use crate::cache::scope::Scope;
use crate::cache::visit::Visit;
use crate::engine::within;
use crate::engine::worker::{Recipe, Worker};
use crate::message::assembler::Assembler;
use crate::plan::{Plan, Wanted};
use crate::{
    Cause, Error, ErrorKind, Event, Notice, NoticeKind, Phase, Remedy, Reply, Result, Route, Stop,
};

/// A standby is there to save time, so one that is stuck gives way to a launch after this.
const STANDBY_TIME: Duration = Duration::from_secs(15);

/// Where a call's process has come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Pool,
    Standby,
    Launch,
}

pub(super) struct Attempt<'a> {
    call: &'a ActiveCall<'a>,
    recipe: Recipe,
    pub(super) plan: Plan,
    scope: Scope,
    is_single: bool,
    visit: Visit<'a>,
    /// When the request left, or may have.
    pub(super) requested_at: Option<Instant>,
    latency: Option<Duration>,
    figures: Figures,
    pub(super) reply: Assembler,
}

impl<'a> Attempt<'a> {
    /// Plans the call, and takes the process for it out of the pool, if there is one.
    pub(super) fn claim(call: &'a ActiveCall<'a>, recipe: Recipe) -> (Self, Option<Worker>) {
        let scope = Scope::new(&recipe.signature, &call.setup, &call.history);
        let is_single = call.is_single(&scope);
        let (plan, parked) = call.engine.pool.claim(Wanted { is_single, ..call.wanted(&recipe) });
        let warm = parked.as_ref().filter(|_| matches!(plan.route, Route::Append | Route::Handoff));
        (Self { is_single, ..Self::new(call, (recipe, scope), plan, warm) }, parked)
    }

    /// For a call that gets a process of its own.
    pub(super) fn import(call: &'a ActiveCall<'a>, recipe: Recipe, cause: Cause) -> Self {
        let scope = Scope::new(&recipe.signature, &call.setup, &call.history);
        Self::new(call, (recipe, scope), Plan::import(cause), None)
    }

    fn new(
        call: &'a ActiveCall<'a>,
        (recipe, scope): (Recipe, Scope),
        plan: Plan,
        warm: Option<&Worker>,
    ) -> Self {
        Self {
            visit: call.visit(&recipe, &scope, warm),
            is_single: false,
            call,
            recipe,
            plan,
            scope,
            requested_at: None,
            latency: None,
            figures: Figures::default(),
            reply: Assembler::default(),
        }
    }

    pub(super) async fn run(
        &mut self,
        parked: Option<Worker>,
        outlet: &mut Outlet,
    ) -> Result<Reply> {
        let (mut worker, origin) = parked.map_or_else(|| self.importer(), |it| (it, Origin::Pool));

        let cancel = outlet.cancel.clone();
        let outcome = unless_cancelled(&cancel, self.exchange(&mut worker, origin, outlet)).await;
        self.record(&worker, outcome.as_ref().map(|(reply, _)| reply));

        let evidence = &self.call.engine.evidence;
        match outcome {
            Ok((mut reply, reusable)) => {
                if reply.message.calls().next().is_some() {
                    self.visit.expect_results();
                }
                self.call.park(&self.recipe, worker, &reply, reusable, self.cache());
                self.call.cuts.bind(evidence, &reply.message).await;
                outlet.notify(self.remarks(&reply).await).await;
                reply.notices = std::mem::take(&mut outlet.notices);
                Ok(reply)
            }
            Err(error) => {
                let has_requested = self.requested_at.is_some();
                self.call.give_up(&self.recipe, worker, &error, has_requested, self.cache());
                let partial = self.reply.head().map(|_| self.reply.message());
                if let Some(partial) = &partial {
                    self.call.cuts.bind(evidence, partial).await;
                }
                Err(error
                    .with_partial(partial)
                    .with_request_id(outlet.course.lock().request_id.take()))
            }
        }
    }

    /// What `reply` has left in the prompt cache, unless nothing will follow.
    pub(super) fn into_cached(self, reply: &Reply) -> Option<Cached> {
        Some(Cached {
            cache: self.cache().filter(|_| !self.call.one_off)?,
            breakpoints: self.visit.breakpoints.clone(),
            recipe: self.recipe,
            history: self.call.history.clone(),
            reply: reply.message.clone(),
            conversation: self.call.conversation.clone(),
            account: self.call.account.clone(),
            naming: self.call.naming.clone(),
        })
    }

    /// Gives the reply, and whether the process can be used again.
    pub(super) async fn exchange(
        &mut self,
        worker: &mut Worker,
        origin: Origin,
        outlet: &mut Outlet,
    ) -> Result<(Reply, bool)> {
        outlet.notify(self.visit.notice.take()).await;
        self.start(worker, origin, outlet).await?;
        worker.breakpoints = self.visit.breakpoints.clone();
        worker.take_on(&self.call.history, self.plan.route);
        if self.plan.route == Route::Import && self.call.purpose != Purpose::Probe {
            self.call.launch_standby(&self.recipe, self.is_single);
        }
        let reusable = self.relay(worker, outlet).await?;
        Ok((self.finished()?, reusable))
    }

    pub(super) fn launch(&self) -> Worker {
        let cause = self.plan.cause.unwrap_or(Cause::NoProcess);
        let content = (self.call.history.clone(), self.visit.breakpoints.clone());
        self.call.engine.launcher.launch(&self.recipe, content, self.call.purpose, cause).0
    }

    /// The process for an import.
    fn importer(&self) -> (Worker, Origin) {
        match self.call.engine.pool.claim_standby(&self.recipe.signature) {
            Some(standby) => (standby, Origin::Standby),
            None => (self.launch(), Origin::Launch),
        }
    }

    /// Makes the request. A process that was not launched for it, and cannot, is replaced by an import.
    async fn start(
        &mut self,
        worker: &mut Worker,
        mut origin: Origin,
        outlet: &mut Outlet,
    ) -> Result<()> {
        loop {
            let is_warm = matches!(self.plan.route, Route::Append | Route::Handoff);
            outlet.notify(self.call.history.notices(!is_warm)).await;
            let goes_on = self.plan.route != Route::Rewind
                && origin != Origin::Standby
                && !worker.is_interrupted;
            let planned = self.plan.cause.filter(|_| !goes_on);
            let (cause, error) =
                match self.stage(worker, origin, goes_on.then_some(worker.holds)).await {
                    Ok(staged @ (Staged::Exact | Staged::Rewound | Staged::Requested)) => {
                        match self.request(worker, staged, outlet).await? {
                            Ok(()) => return Ok(()),
                            Err(error) => (Cause::Exited, error),
                        }
                    }
                    Ok(Staged::Inexact) => {
                        let message = "the backend cannot send this history as it is";
                        let is_directed = self.call.history.ends_in_directive();
                        let cause =
                            if is_directed { Cause::SystemMessage } else { Cause::InexactInput };
                        (planned.unwrap_or(cause), Error::new(ErrorKind::Protocol, message))
                    }
                    Err(error) if error.kind() == ErrorKind::Exited => (Cause::Exited, error),
                    Err(error) => (worker.lost().unwrap_or(Cause::Failed), error),
                };
            self.plan =
                Plan { cache: self.plan.cache, loss: self.plan.loss, ..Plan::import(cause) };
            self.visit.start_over();
            let next;
            (next, origin) = match origin {
                Origin::Pool => self.importer(),
                Origin::Standby => (self.launch(), Origin::Launch),
                Origin::Launch => return Err(error),
            };
            std::mem::replace(worker, next).retire(cause);
        }
    }

    /// Gives the process the call. `held` is where it stands, if the call goes on from there.
    async fn stage(
        &mut self,
        worker: &mut Worker,
        origin: Origin,
        held: Option<Mark>,
    ) -> Result<Staged> {
        let ActiveCall { setup, history, idle_timeout, .. } = self.call;
        // Only an import can place a system message.
        if history.ends_in_directive() && held.is_some_and(|held| held != history.end()) {
            return Ok(Staged::Inexact);
        }
        let breakpoints = self.visit.breakpoints.clone();
        let call = backend::Call {
            setup: setup.clone(),
            history: history.clone(),
            held,
            breakpoints,
            idle_timeout: *idle_timeout,
        };
        let staging = async {
            let process = self.call.within(Phase::Launch, worker.process()).await?;
            self.call.within(Phase::Handoff, process.take(&call)).await
        };
        let staged = match origin {
            Origin::Standby => within(STANDBY_TIME, Phase::Launch, staging).await?,
            Origin::Pool | Origin::Launch => staging.await?,
        };
        if staged == Staged::Rewound {
            self.plan.route = Route::Rewind;
        }
        Ok(staged)
    }

    /// Why the call is an import, if it is one.
    fn cause(&self) -> Option<Cause> {
        self.plan.cause.filter(|_| self.plan.route == Route::Import)
    }

    /// The inner error is the process's promise that no request was made.
    async fn request(
        &mut self,
        worker: &mut Worker,
        staged: Staged,
        outlet: &mut Outlet,
    ) -> Result<Result<()>> {
        if staged != Staged::Requested {
            self.visit.wait_for_leader().await;
            let notice = self.admit(worker.needs_credits()).await?;
            outlet.notify(notice).await;
        }
        worker.date_request();
        let process = worker.process().await?;
        self.requested_at = Some(Instant::now());
        outlet.is_waiting.send_replace(false);
        let made = self.call.within(Phase::Response, async { Ok(process.request().await) }).await?;
        self.requested_at.take_if(|_| made.is_err());
        Ok(made)
    }

    /// The last check before a request. Any process may have latched overage since the first.
    async fn admit(&self, needs_credits: bool) -> Result<Option<Notice>> {
        let (guard, account) = (&self.call.engine.launcher.guard, &self.recipe.account.name);
        let model = &self.call.setup.model;
        let (standing, threshold) = (guard.standing(account).await?, self.recipe.stored_threshold);
        self.call.policy().admit(account, model, &standing, threshold, SystemTime::now())?;
        if !needs_credits {
            return Ok(None);
        }
        if !self.call.policy().allow_overage {
            let message = format!(
                "{model} runs only on usage credits on account {account:?}. This call was not sent; \
                 choose another model, or allow overage"
            );
            return Err(Error::new(ErrorKind::Overage, message).with_remedy(Remedy::AllowOverage));
        }
        let message = format!("On account {account:?}, {model} is always billed to usage credits.");
        Ok(Some(Notice::new(NoticeKind::Overage, message)))
    }

    /// Returns whether the process can be used again.
    async fn relay(&mut self, worker: &mut Worker, outlet: &mut Outlet) -> Result<bool> {
        let process = worker.process().await?;
        loop {
            let phase = if self.latency.is_some() { Phase::Stream } else { Phase::Response };
            let mut event = match self.call.within(phase, process.next()).await {
                // Any event would commit a host's response to success.
                Ok(Output::Event(Event::Ping)) if self.latency.is_none() => continue,
                Ok(Output::Event(
                    Event::BlockStart { .. } | Event::BlockDelta { .. } | Event::BlockStop { .. },
                )) if self.call.only_caches => continue,
                Ok(Output::Event(event)) => event,
                Ok(Output::Progress) => continue,
                Ok(Output::RequestId(id)) => {
                    outlet.course.lock().request_id = Some(id);
                    continue;
                }
                Ok(Output::Figures(figures)) => {
                    self.figures = figures;
                    continue;
                }
                Ok(Output::End { reusable }) => return Ok(reusable),
                // The reply is whole and paid for, whatever becomes of the process.
                Err(_) if self.reply.stop().is_some() => return Ok(false),
                Err(error) => return Err(error),
            };
            if let Event::MessageDelta { stop, .. } = &mut event
                && self.call.only_caches
            {
                *stop = Some(Stop::MaxTokens);
            }
            self.reply.push(&event)?;
            match &mut event {
                Event::MessageStart { model, .. } => {
                    self.latency = Some(self.call.started.elapsed());
                    let waited = self.requested_at.map(|at| at.elapsed()).unwrap_or_default();
                    self.visit.confirm(self.reply.usage(), waited);
                    outlet.course.lock().route.get_or_insert(self.plan.route);
                    outlet.notify(substitution(&self.call.setup.model, model)).await;
                }
                Event::MessageDelta { usage, usage_extra, .. } => {
                    (*usage, *usage_extra) = (self.reply.usage(), self.reply.usage_extra().clone());
                }
                _ => {}
            }
            outlet.send(event).await;
        }
    }

    /// The model that answered, or else the one that was asked.
    pub(super) fn model(&self) -> Arc<str> {
        self.reply.head().map_or(&self.call.setup.model, |(_, model)| model).clone()
    }
}
