//! A request that only refreshes the prompt cache, on a process of its own.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Origin};
use super::{ActiveCall, Outlet, unless_cancelled};
use crate::backend::{Breakpoints, History, Purpose};
use crate::cache::cuts::Cuts;
use crate::cache::loss::CacheState;
use crate::engine::Engine;
use crate::engine::worker::Recipe;
use crate::message::marker::Markers;
use crate::message::request::Naming;
use crate::observer::Probed;
use crate::{CachePolicy, Cause, Error, ErrorKind, Message, Result, Setup, Tool, Usage};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A conversation's last call, its reply, and what they have left in the prompt cache.
pub(crate) struct Cached {
    pub(crate) cache: CacheState,
    /// The service refreshes only the entries that a request's breakpoints find.
    pub(crate) breakpoints: Breakpoints,
    pub(crate) recipe: Recipe,
    pub(crate) history: Arc<History>,
    pub(crate) reply: Message,
    pub(crate) conversation: Option<Arc<str>>,
    /// The account that the call named.
    pub(crate) account: Option<Arc<str>>,
    pub(crate) naming: Naming,
}

impl Cached {
    /// The service refreshes the longest prefix that it finds. `number` keeps that from being an
    /// earlier probe's, which no real call can read.
    fn probe_history(&self, number: u32) -> Result<History> {
        let pending = format!("Still running at cache refresh {number}.");
        let results = Message::results(self.reply.calls().map(|call| call.result(&*pending)));
        let line = format!("This is cache refresh {number}. Call no tool, and answer only: ok");
        let added = [self.reply.clone(), results.with(line)];
        History::new([&self.history.to_messages()[..], &added].concat())
    }
}

/// A probe that got as far as a launch.
pub(crate) struct Probe {
    pub(crate) record: Probed,
    /// When its request left, or else when it began.
    pub(crate) started: Instant,
    /// Its tokens, if the service answered.
    pub(crate) usage: Option<Usage>,
    pub(crate) outcome: Result<()>,
}

/// Sends the probe with this `number`, which should read `cache`. An error means that nothing was launched.
pub(crate) async fn probe(
    engine: &Engine,
    cached: &Cached,
    number: u32,
    cache: CacheState,
    cancel: &CancellationToken,
) -> Result<Probe> {
    let mut setup = Setup::clone(&cached.recipe.setup);
    for name in ["compaction", "fallback_credit_token", "resumption"] {
        setup.options.remove(name);
    }
    let choice = &setup.options["tool_choice"];
    let is_forced =
        |tool: &Tool| choice.str("type") == Some("any") || choice.str("name") == Some(&tool.name);
    if setup.tools.iter().any(|tool| tool.kind().is_some() && is_forced(tool)) {
        return Err(Error::invalid("no probe was sent: it could run one of Anthropic's tools"));
    }
    let Breakpoints { prompt, blocks, end } = cached.breakpoints.clone();
    let call = ActiveCall {
        engine,
        setup: Arc::new(setup),
        history: Arc::new(cached.probe_history(number)?),
        markers: Markers { prompt, blocks, end, ..Markers::default() },
        cuts: Cuts::default(),
        cache_policy: CachePolicy::Uncut,
        only_caches: false,
        conversation: cached.conversation.clone(),
        account: cached.account.clone(),
        naming: cached.naming.clone(),
        one_off: true,
        waits_for_reset: false,
        idle_timeout: None,
        purpose: Purpose::Probe,
        notices: Vec::new(),
        started: Instant::now(),
    };
    let deadline = call.started + TIME_LIMIT;
    let admission = async {
        let (selection, accounts) = call.accounts().await?;
        call.admit(accounts.into_iter().next().unwrap_or_default(), &selection, true).await
    };
    let recipe = before(deadline, cancel, admission).await.map_err(|error| match error.kind() {
        ErrorKind::Overage => {
            Error::new(ErrorKind::Overage, "no probe was sent: it would be billed to usage credits")
                .with_reset(error.resets_at())
        }
        _ => error,
    })?;
    if let Some(cause) = recipe.signature.difference(&cached.recipe.signature) {
        let message = format!("no probe was sent: the next call cannot read this cache ({cause})");
        return Err(Error::invalid(message));
    }

    let mut attempt = Attempt::import(&call, recipe, Cause::Probe);
    let mut worker = attempt.launch();
    // No host listens. The reply is still read to its end, since the allowance comes after it.
    let mut outlet = Outlet::new(mpsc::channel(1).0, cancel.clone());
    let outcome =
        before(deadline, cancel, attempt.exchange(&mut worker, Origin::Launch, &mut outlet)).await;

    let usage = attempt.reply.usage();
    let record = Probed {
        process: worker.id,
        account: cached.recipe.account.name.clone(),
        model: attempt.model(),
        usage,
        caller: call.caller(),
        hit: cache.is_read_by(usage),
        elapsed: call.started.elapsed(),
        error: outcome.as_ref().err().map(Error::kind),
    };
    worker.retire(Cause::Probe);
    Ok(Probe {
        record,
        started: attempt.requested_at.unwrap_or(call.started),
        usage: attempt.reply.head().map(|_| usage),
        outcome: outcome.map(drop),
    })
}

async fn before<T>(
    deadline: Instant,
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout_at(deadline, unless_cancelled(cancel, work)).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Timeout, format!("the probe took more than {TIME_LIMIT:?}")))
    })
}
