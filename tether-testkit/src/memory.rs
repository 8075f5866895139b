//! A backend with no CLI behind it.

pub(crate) mod answer;
mod process;
#[cfg(feature = "upstream")]
mod strict;

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tether_core::backend::{
    Breakpoints, Capabilities, Identity, Launch, Process, Reuse, Staged, async_trait,
};
use tether_core::{Account, Backend, Cause, Error, Message, ProcessId, Result, Setup};
use tokio::sync::watch;

pub use self::answer::Answer;
use self::answer::Steps;
use self::process::MemoryProcess;

/// A [`Backend`] that answers from a script, so that a host can be tested with no CLI.
///
/// Clones share everything: give one to the `Tether`, and keep one to script and inspect. It does
/// no I/O and sets no timer, so it works while Tokio's time is paused.
///
/// ```
/// use serde_json::json;
/// use tether_core::{Message, Request, Route, Tether};
/// use tether_testkit::{Answer, MemoryBackend};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// let backend = MemoryBackend::new();
/// backend.script([Answer::call("toolu_1", "clock", json!({})), Answer::text("It is noon.")]);
/// let tether = Tether::new(backend.clone());
///
/// let mut history = vec![Message::user("What time is it?")];
/// let reply = tether.complete(Request::new("sonnet", &history)).await?;
/// let results = Message::results(reply.message.calls().map(|call| call.result("12:00")));
/// history.extend([reply.message, results]);
/// let reply = tether.complete(Request::new("sonnet", &history)).await?;
///
/// assert_eq!((reply.message.text().as_str(), reply.route), ("It is noon.", Route::Handoff));
/// assert_eq!(backend.requests()[1].messages, history);
/// assert_eq!(backend.launches().len(), 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct MemoryBackend(Arc<Shared>, Option<PathBuf>);

struct Shared {
    state: Mutex<State>,
    /// Wakes whoever waits for a request or a kill.
    changed: watch::Sender<()>,
}

/// It is also given the id for its reply.
type Responder = Arc<dyn Fn(&Received, &str) -> Steps + Send + Sync>;

struct State {
    capabilities: Capabilities,
    identity: Identity,
    script: VecDeque<Answer>,
    responder: Responder,
    next_launch: Option<Error>,
    next_stage: Option<Result<Staged>>,
    next_request: Option<Error>,
    #[cfg(feature = "upstream")]
    judge: Option<crate::upstream::Judge>,
    launches: Vec<Launched>,
    requests: Vec<Received>,
    /// By place in `launches`, since two tethers give out the same process ids.
    alive: HashSet<usize>,
}

/// A request that a [`MemoryBackend`] has had.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Received {
    /// The process that made it.
    pub process: ProcessId,
    /// The model, prompt, tools and options.
    pub setup: Arc<Setup>,
    /// Whose login it ran on.
    pub account: Account,
    /// What the process held: its launch's history, its own replies, and what it was handed since.
    pub messages: Vec<Message>,
    /// Where core has asked for it to be cached.
    pub breakpoints: Breakpoints,
}

/// A process that a [`MemoryBackend`] has launched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Launched {
    /// The process.
    pub process: ProcessId,
    /// The model, prompt, tools and options.
    pub setup: Arc<Setup>,
    /// Whose login it runs on.
    pub account: Account,
    /// The history that it was launched with.
    pub messages: Vec<Message>,
    /// Why it was launched.
    pub cause: Cause,
}

impl MemoryBackend {
    /// A backend with [`Reuse::Append`] that sends everything and answers `ok`.
    pub fn new() -> Self {
        let state = State {
            capabilities: Capabilities::new(Reuse::Append),
            identity: Identity::new("memory", "1"),
            script: VecDeque::new(),
            responder: Arc::new(|request, id| Answer::text("ok").play(request, id)),
            next_launch: None,
            next_stage: None,
            next_request: None,
            #[cfg(feature = "upstream")]
            judge: None,
            launches: Vec::new(),
            requests: Vec::new(),
            alive: HashSet::new(),
        };
        Self(Arc::new(Shared { state: Mutex::new(state), changed: watch::Sender::new(()) }), None)
    }

    /// A backend that fails each request which the [stand-in](crate::upstream#what-it-rejects) would
    /// refuse, with the service's reason. That is stricter than a real backend, which drops an option
    /// that the model refuses, or thinking that an edit has voided, and gives a notice.
    #[cfg(feature = "upstream")]
    pub fn strict() -> Self {
        let this = Self::new();
        this.state().judge = Some(crate::upstream::Judge::new());
        this
    }

    /// This backend with a [folder](Backend::state_dir), in which a tether keeps what outlasts it.
    pub fn with_state_dir(&self, folder: impl Into<PathBuf>) -> Self {
        Self(self.0.clone(), Some(folder.into()))
    }

    /// Replaces the queue of answers. Each request takes the next one.
    pub fn script(&self, answers: impl IntoIterator<Item = Answer>) {
        let script = answers.into_iter().collect();
        self.state().script = script;
    }

    /// Adds an answer to the end of the queue.
    pub fn push(&self, answer: Answer) {
        self.state().script.push_back(answer);
    }

    /// Sets what answers while the queue is empty.
    pub fn respond_with(&self, responder: impl Fn(&Received) -> Answer + Send + Sync + 'static) {
        self.stream_with(move |request, id| responder(request).play(request, id));
    }

    pub(crate) fn stream_with(
        &self,
        responder: impl Fn(&Received, &str) -> Steps + Send + Sync + 'static,
    ) {
        self.state().responder = Arc::new(responder);
    }

    /// Sets what its processes can do.
    pub fn set_capabilities(&self, capabilities: Capabilities) {
        self.state().capabilities = capabilities;
    }

    /// Sets its name and version. A change while it runs acts as an upgrade of the CLI does.
    pub fn set_identity(&self, identity: Identity) {
        self.state().identity = identity;
    }

    /// Makes the next launch fail.
    pub fn fail_next_launch(&self, error: Error) {
        self.state().next_launch = Some(error);
    }

    /// Makes the next [`Process::take`] fail.
    pub fn fail_next_stage(&self, error: Error) {
        self.state().next_stage = Some(Err(error));
    }

    /// Makes the next [`Process::take`] say that it would alter the input.
    pub fn make_next_stage_inexact(&self) {
        self.state().next_stage = Some(Ok(Staged::Inexact));
    }

    /// Makes the next [`Process::request`] fail before anything is sent. For a request that is
    /// made and refused, script an [`Answer::error`].
    pub fn fail_next_request(&self, error: Error) {
        self.state().next_request = Some(error);
    }

    /// Ends every live process, as a crash would.
    pub fn kill_processes(&self) {
        self.change(|state| state.alive.clear());
    }

    /// The requests, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.state().requests.clone()
    }

    /// The launches that succeeded, oldest first.
    pub fn launches(&self) -> Vec<Launched> {
        self.state().launches.clone()
    }

    /// How many processes are neither dropped nor killed.
    pub fn alive(&self) -> usize {
        self.state().alive.len()
    }

    /// Waits, with no deadline, until there have been at least `count` requests.
    pub async fn wait_for_requests(&self, count: usize) {
        self.wait_until(|state| state.requests.len() >= count).await;
    }

    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        let mut changed = self.0.changed.subscribe();
        while !condition(&self.state()) && changed.changed().await.is_ok() {}
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.state());
        self.0.changed.send_replace(());
        outcome
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}

#[async_trait]
impl Backend for MemoryBackend {
    fn capabilities(&self) -> Capabilities {
        self.state().capabilities
    }

    fn state_dir(&self) -> Option<&Path> {
        self.1.as_deref()
    }

    async fn identity(&self, _: &Account) -> Result<Identity> {
        Ok(self.state().identity.clone())
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        let mut state = self.state();
        state.next_launch.take().map_or(Ok(()), Err)?;
        let (number, can) = (state.launches.len(), state.capabilities);
        state.alive.insert(number);
        state.launches.push(Launched {
            process: launch.reporter.process(),
            setup: launch.setup.clone(),
            account: launch.account.clone(),
            messages: process::sent(&launch.history, can),
            cause: launch.cause,
        });
        Ok(Box::new(MemoryProcess::new(self.clone(), number, launch, can)))
    }
}

impl Default for MemoryBackend {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryBackend").field("alive", &self.alive()).finish_non_exhaustive()
    }
}
