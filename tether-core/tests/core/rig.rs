//! A tether on the in-memory backend, and a conversation to drive it with. Time is paused.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tether_core::backend::{
    Call, Capabilities, Identity, Launch, Output, Process, Reporter, Reuse, Staged, async_trait,
};
use tether_core::{
    Account, Allowance, AllowanceStatus, Backend, Builder, Cause, Error, ErrorKind, Message,
    NoticeKind, Record, Reply, Request, Result, Route, Tether, Usage, clock,
};
use tether_testkit::{Answer, MemoryBackend};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) const APPEND: (Route, Option<Cause>) = (Route::Append, None);
pub(crate) const HANDOFF: (Route, Option<Cause>) = (Route::Handoff, None);

pub(crate) const REWIND: (Route, Option<Cause>) = (Route::Rewind, None);

pub(crate) fn import(cause: Cause) -> (Route, Option<Cause>) {
    (Route::Import, Some(cause))
}

pub(crate) fn route(reply: &Reply) -> (Route, Option<Cause>) {
    (reply.route, reply.cause)
}

pub(crate) fn notices(reply: &Reply) -> Vec<NoticeKind> {
    reply.notices.iter().map(|notice| notice.kind).collect()
}

/// Paused time only moves once every task waits, so this lets all background work finish.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(crate) fn call(id: &str) -> Answer {
    Answer::call(id, "read", json!({}))
}

pub(crate) fn error(kind: ErrorKind) -> Error {
    Error::new(kind, "scripted")
}

pub(crate) fn cached(read: u64, written: u64) -> Usage {
    let mut usage = Usage::default();
    (usage.cache_read, usage.cache_write) = (read, written);
    usage
}

pub(crate) fn cached_for_an_hour(read: u64, written: u64) -> Usage {
    let mut usage = cached(read, written);
    usage.cache_write_1h = written;
    usage
}

/// In whole seconds, as the service and the store have it.
pub(crate) fn hours_from_now(hours: u32) -> SystemTime {
    clock::from_unix(clock::to_unix(SystemTime::now() + HOUR * hours)).unwrap()
}

pub(crate) fn used_up(reset: SystemTime) -> Allowance {
    let mut allowance = Allowance::new(AllowanceStatus::Rejected);
    (allowance.window, allowance.resets_at) = (Some("five_hour".into()), Some(reset));
    allowance
}

pub(crate) fn overage(reset: SystemTime) -> Allowance {
    let mut allowance = used_up(reset);
    allowance.using_overage = true;
    allowance
}

pub(crate) struct Rig {
    pub(crate) tether: Tether,
    pub(crate) backend: MemoryBackend,
    pub(crate) records: Arc<Mutex<Vec<Record>>>,
    tricks: Arc<Tricks>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub(crate) fn with(configure: impl FnOnce(Builder) -> Builder) -> Self {
        Self::build(None, configure)
    }

    /// On a backend that can rewind and has a standby.
    pub(crate) fn rewinding(configure: impl FnOnce(Builder) -> Builder) -> Self {
        let rig = Self::with(configure);
        rig.backend.set_capabilities(Capabilities::new(Reuse::Standby));
        rig
    }

    pub(crate) fn with_state_in(folder: &Path) -> Self {
        Self::build(Some(folder.into()), |builder| builder)
    }

    fn build(state_dir: Option<PathBuf>, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let (backend, tricks) = (MemoryBackend::new(), Arc::<Tricks>::default());
        let records = Arc::<Mutex<Vec<Record>>>::default();
        let log = records.clone();
        let builder =
            Tether::builder(Tricked { inner: backend.clone(), tricks: tricks.clone(), state_dir })
                .observer(move |record: &Record| log.lock().unwrap().push(record.clone()));
        Self { tether: configure(builder).build(), backend, records, tricks }
    }

    pub(crate) fn once(&self, trick: Trick) {
        *self.tricks.next.lock().unwrap() = Some(trick);
    }

    /// The reporter that [`Trick::KeepReporter`] has kept.
    pub(crate) fn reporter(&self) -> Reporter {
        self.tricks.reporter.lock().unwrap().take().unwrap()
    }

    pub(crate) fn seen<T>(&self, pick: impl Fn(&Record) -> Option<T>) -> Vec<T> {
        self.records.lock().unwrap().iter().filter_map(pick).collect()
    }

    pub(crate) fn retired(&self) -> Vec<Cause> {
        self.seen(|record| if let Record::Retire(it) = record { Some(it.cause) } else { None })
    }

    pub(crate) fn requests(&self) -> usize {
        self.backend.requests().len()
    }

    pub(crate) fn chat(&self) -> Chat {
        Chat { tether: self.tether.clone(), history: Vec::new(), key: None }
    }

    /// A conversation after its first reply.
    pub(crate) async fn started(&self, opening: &str, answer: Answer) -> Chat {
        self.backend.push(answer);
        let mut chat = self.chat();
        chat.say(opening).await;
        chat
    }

    pub(crate) async fn idle(&self, opening: &str) -> Chat {
        self.started(opening, Answer::text("ok")).await
    }

    pub(crate) async fn in_a_tool(&self, opening: &str) -> Chat {
        self.started(opening, call("first")).await
    }
}

#[derive(Clone)]
pub(crate) struct Chat {
    pub(crate) tether: Tether,
    pub(crate) history: Vec<Message>,
    pub(crate) key: Option<&'static str>,
}

impl Chat {
    pub(crate) fn keyed(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(crate) fn request(&self) -> Request {
        let request = Request::new("sonnet", &self.history);
        self.key.into_iter().fold(request, Request::conversation)
    }

    /// Adds what comes next, if it is the host's turn: results for open calls, or else some text.
    pub(crate) fn next_request(&mut self) -> Request {
        let last = self.history.last();
        let results = last.into_iter().flat_map(Message::calls).map(|call| call.result("done"));
        let results = Message::results(results);
        if last.is_none_or(|last| last.role != results.role) {
            self.history.push(if results.content.is_empty() {
                results.with("on")
            } else {
                results
            });
        }
        self.request()
    }

    pub(crate) async fn try_with(
        &mut self,
        change: impl FnOnce(Request) -> Request,
    ) -> Result<Reply> {
        let request = change(self.next_request());
        let reply = self.tether.complete(request).await?;
        self.history.push(reply.message.clone());
        Ok(reply)
    }

    pub(crate) async fn go_on(&mut self) -> Reply {
        self.try_with(|request| request).await.unwrap()
    }

    pub(crate) async fn fail(&mut self) -> Error {
        self.try_with(|request| request).await.unwrap_err()
    }

    pub(crate) async fn say(&mut self, text: &str) -> Reply {
        self.history.push(Message::user(text));
        self.go_on().await
    }
}

/// What only a test of core asks of a backend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Trick {
    HangInLaunch,
    HangInStage,
    PanicInLaunch,
    PanicInReply,
    /// Reports only progress, once a minute, for this many minutes before the reply.
    Ponder(u32),
    /// Claims that the process can go on, whatever its reply was.
    ClaimReusable,
    KeepReporter,
}

#[derive(Debug, Default)]
struct Tricks {
    next: Mutex<Option<Trick>>,
    reporter: Mutex<Option<Reporter>>,
}

impl Tricks {
    fn is_due(&self, trick: Trick) -> bool {
        self.next.lock().unwrap().take_if(|next| *next == trick).is_some()
    }

    fn ponders(&self) -> bool {
        let mut next = self.next.lock().unwrap();
        let Some(Trick::Ponder(minutes @ 1..)) = &mut *next else { return false };
        *minutes -= 1;
        true
    }
}

#[derive(Debug)]
struct Tricked {
    inner: MemoryBackend,
    tricks: Arc<Tricks>,
    state_dir: Option<PathBuf>,
}

#[async_trait]
impl Backend for Tricked {
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn state_dir(&self) -> Option<&Path> {
        self.state_dir.as_deref()
    }

    async fn identity(&self, account: &Account) -> Result<Identity> {
        self.inner.identity(account).await
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        if self.tricks.is_due(Trick::KeepReporter) {
            *self.tricks.reporter.lock().unwrap() = Some(launch.reporter.clone());
        }
        let inner = self.inner.launch(launch).await?;
        assert!(!self.tricks.is_due(Trick::PanicInLaunch), "scripted panic");
        if self.tricks.is_due(Trick::HangInLaunch) {
            std::future::pending::<()>().await;
        }
        Ok(Box::new(TrickedProcess { inner, tricks: self.tricks.clone() }))
    }
}

struct TrickedProcess {
    inner: Box<dyn Process>,
    tricks: Arc<Tricks>,
}

#[async_trait]
impl Process for TrickedProcess {
    async fn take(&mut self, call: &Call) -> Result<Staged> {
        if self.tricks.is_due(Trick::HangInStage) {
            std::future::pending::<()>().await;
        }
        self.inner.take(call).await
    }

    async fn request(&mut self) -> Result<()> {
        self.inner.request().await
    }

    async fn next(&mut self) -> Result<Output> {
        assert!(!self.tricks.is_due(Trick::PanicInReply), "scripted panic");
        if self.tricks.ponders() {
            tokio::time::sleep(MINUTE).await;
            return Ok(Output::Progress);
        }
        Ok(match self.inner.next().await? {
            Output::End { .. } if self.tricks.is_due(Trick::ClaimReusable) => {
                Output::End { reusable: true }
            }
            output => output,
        })
    }

    fn interrupt(&mut self) -> bool {
        self.inner.interrupt()
    }

    fn is_alive(&self) -> bool {
        self.inner.is_alive()
    }
}
