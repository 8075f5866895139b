//! One host call, from its request to its verdict, across the accounts that it may use.

mod adjust;
mod attempt;
mod caching;
mod parking;
mod probe;
mod waiting;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::attempt::Attempt;
pub(crate) use self::probe::{Cached, Probe, probe};
use crate::backend::{Digest, History, Purpose, Reuse};
use crate::cache::cuts::Cuts;
use crate::engine::worker::Recipe;
use crate::engine::{Engine, within};
use crate::guard::{Policy, Standing};
use crate::message::marker::Markers;
use crate::message::request::Naming;
use crate::observer::Caller;
use crate::spend::failover;
use crate::{
    Account, CachePolicy, Cause, Error, ErrorKind, Event, Notice, NoticeKind, Phase, Reply,
    Request, Result, Route, Selection, Setup, clock,
};

/// A call whose host reads nothing for this long no longer keeps another from running.
const READER_TIME: Duration = Duration::from_secs(1);

/// A request that has been checked.
pub(crate) struct ActiveCall<'a> {
    engine: &'a Engine,
    pub(crate) setup: Arc<Setup>,
    pub(crate) history: Arc<History>,
    markers: Markers,
    cuts: Cuts,
    cache_policy: CachePolicy,
    /// Whether the host has asked for no output, only to have the prompt cache written.
    only_caches: bool,
    conversation: Option<Arc<str>>,
    account: Option<Arc<str>>,
    naming: Naming,
    pub(crate) one_off: bool,
    pub(crate) waits_for_reset: bool,
    idle_timeout: Option<Duration>,
    purpose: Purpose,
    /// What the host has to know of its request.
    pub(crate) notices: Vec<Notice>,
    started: Instant,
}

/// Where a call sends its events, and how the host cancels it.
pub(crate) struct Outlet {
    events: mpsc::Sender<Event>,
    pub(crate) cancel: CancellationToken,
    pub(crate) course: Arc<Mutex<Course>>,
    /// Whether the call has no request under way.
    pub(crate) is_waiting: watch::Sender<bool>,
    notices: Vec<Notice>,
    /// Whether any event of a reply has been sent.
    pub(crate) has_output: bool,
    /// The call's place among those that run.
    permit: Option<OwnedSemaphorePermit>,
}

/// What a host can learn of its call before the verdict.
#[derive(Debug, Default)]
pub(crate) struct Course {
    /// The account that was last tried.
    pub(crate) account: Option<Arc<str>>,
    /// The route of the first reply to start.
    pub(crate) route: Option<Route>,
    pub(crate) request_id: Option<Arc<str>>,
}

impl Outlet {
    pub(crate) fn new(events: mpsc::Sender<Event>, cancel: CancellationToken) -> Self {
        let (course, notices, has_output, permit) = Default::default();
        Self {
            events,
            cancel,
            course,
            is_waiting: watch::Sender::new(true),
            notices,
            has_output,
            permit,
        }
    }

    /// Waits while the host is behind, unless it has cancelled.
    async fn send(&mut self, event: Event) {
        if let Event::Notice(notice) = &event {
            if self.notices.contains(notice) {
                return;
            }
            tracing::info!(kind = %notice.kind, "{notice}");
            self.notices.push(notice.clone());
        } else {
            self.has_output = true;
        }
        let Err(TrySendError::Full(event)) = self.events.try_send(event) else { return };
        let mut sent = pin!(self.cancel.run_until_cancelled(self.events.send(event)));
        if tokio::time::timeout(READER_TIME, &mut sent).await.is_err() {
            self.permit = None;
            sent.await;
        }
    }

    /// Waits, and lets another call run meanwhile.
    pub(crate) async fn pause(&mut self, time: Duration) -> Result<()> {
        self.permit = None;
        self.is_waiting.send_replace(true);
        self.cancel.run_until_cancelled(tokio::time::sleep(time)).await.ok_or_else(cancelled)
    }

    pub(crate) async fn notify(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            self.send(Event::Notice(notice)).await;
        }
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}

pub(crate) async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(cancelled()),
        outcome = work => outcome,
    }
}

impl<'a> ActiveCall<'a> {
    pub(crate) fn new(engine: &'a Engine, request: Request) -> Result<Self> {
        let started = Instant::now();
        let Request {
            mut setup,
            messages,
            markers,
            cache_policy,
            conversation,
            account,
            naming,
            one_off,
            waits_for_reset,
            idle_timeout,
            mut notices,
        } = request;
        setup.check()?;
        // The API takes a cap of 0 only with no stream, and Claude Code always streams.
        let only_caches = setup.max_tokens == Some(0);
        setup.max_tokens = setup.max_tokens.map(|tokens| tokens.max(1));
        let history = Arc::new(History::new(messages)?);
        notices.extend(adjust::adjust(&mut setup, &history, &engine.launcher)?);
        let setup = Arc::new(setup);
        Ok(Self {
            engine,
            setup,
            history,
            markers,
            cuts: Cuts::default(),
            cache_policy: cache_policy.unwrap_or(engine.cache_policy),
            only_caches,
            conversation,
            account,
            naming,
            one_off: one_off || only_caches,
            waits_for_reset,
            idle_timeout,
            purpose: Purpose::Call,
            notices,
            started,
        })
    }

    /// Makes the call. It also gives what the reply has left in the prompt cache, if that is worth
    /// keeping warm.
    pub(crate) async fn answer(&self, outlet: &mut Outlet) -> Result<(Reply, Option<Cached>)> {
        let admission = async {
            Ok((self.engine.running.clone().acquire_owned().await.ok(), self.accounts().await?))
        };
        let (permit, (selection, accounts)) = unless_cancelled(&outlet.cancel, admission).await?;
        let selected = &selection.account.name;
        outlet.permit = permit;
        let can_move = accounts.len() > 1;
        let mut refusals: Vec<(Arc<str>, Error)> = Vec::new();
        for account in accounts {
            let name = account.name.clone();
            let is_fallback = name != *selected || !refusals.is_empty();
            if !refusals.is_empty()
                && name != *selected
                && let Err(error) =
                    unless_cancelled(&outlet.cancel, self.confirm_fallback(&account)).await?
            {
                refusals.push((name, error));
                continue;
            }
            if let Some(notice) = self.engine.launcher.guard.unsaved_latch(&name) {
                let guard = self.engine.launcher.guard.clone();
                self.engine.launcher.tasks.spawn(async move { guard.flush().await });
                outlet.notify([notice]).await;
            }
            outlet.course.lock().account = Some(name.clone());
            let outcome = async {
                let recipe =
                    unless_cancelled(&outlet.cancel, self.admit(account, &selection, can_move))
                        .await?;
                outlet.notify(refusals.first().map(|(from, _)| moved(from, &name))).await;
                let (mut attempt, parked) = Attempt::claim(self, recipe);
                let reply = attempt.run(parked, outlet).await?;
                let cached = attempt.into_cached(&reply);
                Ok::<_, Error>((reply, cached))
            };
            match outcome.await {
                Err(error) if can_move && error.is_plan_limit() => refusals.push((name, error)),
                // A fallback that has lost its login should not hide the other accounts.
                Err(error) if is_fallback && error.kind() == ErrorKind::SignedOut => {
                    refusals.push((name, error));
                }
                outcome => {
                    self.engine.moves.settle(self.identity(), selected, &name);
                    return outcome;
                }
            }
        }
        Err(failover::none_left(&refusals, SystemTime::now()))
    }

    /// Launches a spare for the call that will follow this one's history, and waits until it is ready.
    pub(crate) async fn prewarm(&self) -> Result<()> {
        let history = self.history.settled(None).ok_or_else(|| {
            Error::invalid("a history that ends in calls cannot be prewarmed; add their results")
        })?;
        let recipe = self.first_recipe().await?;
        let Some(failure) = self.launch_spare(&recipe, Some(history), Cause::Prewarm, None) else {
            return Ok(());
        };
        self.within(Phase::Launch, async { failure.await.map_or(Ok(()), Err) }).await
    }

    /// Launches what comes closest to a standby for this call, which has no history.
    pub(crate) async fn stand_by(&self) -> Result<()> {
        let recipe = self.first_recipe().await?;
        let history = (self.reuse() < Reuse::Standby).then(|| History::clone(&self.history));
        self.engine.pool.retire_standby_unless(&recipe.signature);
        self.launch_spare(&recipe, history, Cause::Prewarm, None);
        Ok(())
    }

    /// Has the backend count this call's input.
    pub(crate) async fn count_tokens(&self) -> Result<u64> {
        let _permit = self.engine.running.acquire().await;
        let Recipe { setup, account, .. } = self.first_recipe().await?;
        let count = self.engine.launcher.count_tokens(setup, account, self.history.clone());
        self.within(Phase::Launch, count).await
    }

    fn reuse(&self) -> Reuse {
        self.engine.launcher.backend.capabilities().reuse
    }

    /// The recipe on the account that the call would try first.
    async fn first_recipe(&self) -> Result<Recipe> {
        let (_, accounts) = self.accounts().await?;
        let account = accounts.into_iter().next().unwrap_or_default();
        self.engine.launcher.recipe(self.setup.clone(), account).await
    }

    /// What tells this conversation from others, as well as that can be known.
    pub(crate) fn identity(&self) -> Digest {
        let key = self.conversation.as_ref().map(|key| Digest::of([key.as_bytes()]));
        key.or(self.history.opening).unwrap_or(self.history.end().digest)
    }

    fn caller(&self) -> Caller {
        let has_conversation = !self.one_off || self.purpose == Purpose::Probe;
        Caller {
            key: self.conversation.clone(),
            conversation: has_conversation.then(|| self.engine.numbers.of(self.identity())),
            working_dir: self.setup.working_dir.clone(),
            label: self.naming.label.clone().or_else(|| self.engine.label.clone()),
            parent: self.naming.parent.clone(),
        }
    }

    /// What this call may spend. A probe is never worth usage credits.
    fn policy(&self) -> Policy {
        let policy = self.engine.launcher.guard.policy();
        Policy { allow_overage: policy.allow_overage && self.purpose != Purpose::Probe, ..policy }
    }

    /// What is selected, and its accounts in the order in which to try them.
    async fn accounts(&self) -> Result<(Selection, Vec<Account>)> {
        let selection = self.engine.accounts.select(self.account.as_deref()).await?;
        let accounts = self.engine.moves.order(self.identity(), &selection);
        Ok((selection, accounts))
    }

    /// On a task that shutdown waits for, since the check may run a CLI that is renewing its login.
    async fn confirm_fallback(&self, account: &Account) -> Result<Result<()>> {
        let (accounts, account) = (self.engine.accounts.clone(), account.clone());
        let check = self
            .engine
            .launcher
            .tasks
            .spawn(async move { accounts.confirm_fallback(&account).await });
        check.await.map_err(|error| {
            Error::new(ErrorKind::Internal, format!("the check of an account broke: {error}"))
        })
    }

    /// Asks the guard before any process is touched, so that a parked one survives a refusal.
    async fn admit(
        &self,
        account: Account,
        selection: &Selection,
        can_move: bool,
    ) -> Result<Recipe> {
        let (guard, name) = (&self.engine.launcher.guard, account.name.clone());
        let recipe = self.engine.launcher.recipe(self.setup.clone(), account);
        // Both read files on other threads, so they can share the wait.
        let (standing, recipe) =
            tokio::join!(guard.standing(&name), self.within(Phase::Launch, recipe));
        let standing = standing?;
        // Any other call is sent all the same, since the plan may have been raised.
        self.check_room(&name, selection, &standing, can_move || self.waits_for_reset)?;
        let is_on_credits = standing.overage_for(&self.setup.model, SystemTime::now()).is_some();
        Ok(Recipe { is_on_credits, stored_threshold: selection.stop_at_utilization, ..recipe? })
    }

    /// Fails if the guard refuses this call on `account`. With `heeds_the_report`, it also fails if the
    /// service is known to.
    fn check_room(
        &self,
        account: &str,
        selection: &Selection,
        standing: &Standing,
        heeds_the_report: bool,
    ) -> Result<()> {
        let (model, now) = (&self.setup.model, SystemTime::now());
        self.policy().admit(account, model, standing, selection.stop_at_utilization, now)?;
        match standing.exhausted_for(model, now).filter(|_| heeds_the_report) {
            Some(reset) => {
                let message = format!("the allowance resets {}", clock::in_words(reset, now));
                Err(Error::new(ErrorKind::UsageLimit, message).with_reset(reset))
            }
            None => Ok(()),
        }
    }

    /// Applies the idle timeout to one wait.
    async fn within<T>(&self, phase: Phase, wait: impl Future<Output = Result<T>>) -> Result<T> {
        let own = self.idle_timeout.filter(|_| matches!(phase, Phase::Response | Phase::Stream));
        within(own.unwrap_or(self.engine.launcher.idle_timeout), phase, wait).await
    }
}

fn moved(from: &str, to: &str) -> Notice {
    let message = format!(
        "Account {from:?} has no allowance left or no login, so the conversation moves to {to:?}, \
         which starts with an empty prompt cache."
    );
    Notice::new(NoticeKind::Failover, message)
}
