//! The host that each case plays.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tether_core::backend::{Capabilities, Reuse};
use tether_core::{
    Builder, Cause, Error, ErrorKind, Message, NoticeKind, Record, Reply, Request, Route,
    Selection, Tether, Turn,
};
use tokio::runtime::{self, Runtime};

use super::cases::Run;
use super::chat::Chat;
use super::fixtures::{HALF, SONNET, results, two_calls};
use super::in_memory;
use super::subject::{Kind, Site, Subject};
use crate::MemoryBackend;
use crate::sandbox::{Sandbox, eventually};
use crate::upstream::{Gate, Plan, Recorded, Response, Subscriber, Upstream};

/// A case fails once this long has passed since its last request.
const STUCK: Duration = Duration::from_secs(120);
/// The CLI sends a request of its own some 50 ms after its reason for it.
const QUIET: Duration = Duration::from_millis(400);

pub(super) struct Host {
    pub(super) tether: Tether,
    /// A second host on the same home.
    other: Option<Tether>,
    pub(super) chat: Chat,
    pub(super) can: Capabilities,
    /// How many requests the case has asked for so far.
    pub(super) requests: usize,
    /// A change applies from the next restart.
    pub(super) site: Site,
    pub(super) subject: Arc<Subject>,
    pub(super) upstream: Arc<Upstream>,
    pub(super) sandbox: Sandbox,
    pub(super) subscriber: Option<Subscriber>,
    /// A change applies from the next restart.
    pub(super) accounts: Selection,
    settings: fn(Builder) -> Builder,
    records: Arc<Mutex<Vec<Record>>>,
    memory: MemoryBackend,
}

/// It has one thread, since only such a runtime can skip time.
pub(super) fn runtime() -> Runtime {
    runtime::Builder::new_current_thread().enable_all().build().expect("a runtime")
}

impl Host {
    /// Runs a case, and checks what must hold after every one.
    pub(super) fn run(subject: Arc<Subject>, case: &Run) {
        runtime().block_on(async {
            let mut host = Self::start(subject).await;
            let stuck = stuck(host.upstream.clone());
            let checked = async {
                case(&mut host).await;
                host.stop().await;
            };
            tokio::select! {
                () = checked => {}
                () = stuck => panic!("the case made no progress for {STUCK:?}"),
            }
        });
    }

    pub(super) async fn start(subject: Arc<Subject>) -> Self {
        let upstream = Arc::new(Upstream::start().await.expect("a loopback port"));
        upstream.set_cache_minimum(1);
        let sandbox = Sandbox::new().expect("a scratch folder");
        let claude = subject.claude().map(|claude| sandbox.tracked(claude).expect("a wrapper"));
        let site = Site {
            claude: claude.unwrap_or_default(),
            home: sandbox.data().join("tether"),
            working_dir: sandbox.work().to_owned(),
            environment: sandbox.env(upstream.url()),
            claude_notes: false,
            upstream_url: upstream.url().to_owned(),
        };
        let memory = MemoryBackend::new();
        in_memory::connect(&memory, &upstream);
        let mut host = Self {
            tether: Tether::new(memory.clone()),
            other: None,
            chat: Chat::new(),
            can: Capabilities::default(),
            requests: 0,
            site,
            subject,
            upstream,
            sandbox,
            subscriber: None,
            accounts: Selection::default(),
            settings: |builder| builder,
            records: Arc::default(),
            memory,
        };
        host.tether = host.another_tether();
        host
    }

    /// What a second host on the same site would make.
    pub(super) fn another_tether(&mut self) -> Tether {
        let builder = match &self.subject.kind {
            Kind::Made { factory, .. } => {
                let backend = factory(&self.site);
                self.can = backend.capabilities();
                Tether::builder(backend)
            }
            Kind::InMemory(capabilities) => {
                self.can = *capabilities;
                self.memory.set_capabilities(*capabilities);
                Tether::builder(self.memory.with_state_dir(&self.site.home))
            }
        };
        let records = self.records.clone();
        let keep = move |record: &Record| records.lock().push(record.clone());
        (self.settings)(builder.observer(keep).accounts(self.accounts.clone())).build()
    }

    pub(super) async fn stop(&self) {
        join_all(self.other.iter().chain([&self.tether]).map(Tether::shutdown)).await;
        assert_eq!(self.alive(), 0, "a process outlived shutdown");
        self.assert_requests();
    }

    pub(super) async fn restart(&mut self) {
        self.stop().await;
        (self.tether, self.other) = (self.another_tether(), None);
    }

    /// Goes on as the second host on the same home. The first keeps running.
    pub(super) fn change_places(&mut self) {
        let other = self.other.take().unwrap_or_else(|| self.another_tether());
        self.other = Some(std::mem::replace(&mut self.tether, other));
    }

    /// Restarts on a stored login, with no base URL.
    pub(super) async fn subscribe(&mut self, plan: Plan) -> &Subscriber {
        let subscriber = self.upstream.subscribe(&self.sandbox, plan).await.expect("a login");
        self.site.environment = subscriber.env();
        self.restart().await;
        self.subscriber.insert(subscriber)
    }

    /// Restarts with all of the CLI's notes on, or off.
    pub(super) async fn switch_notes(&mut self, are_on: bool) {
        self.site.claude_notes = are_on;
        self.restart().await;
    }

    /// Restarts with these settings.
    pub(super) async fn configure(&mut self, settings: fn(Builder) -> Builder) {
        self.settings = settings;
        self.restart().await;
    }

    /// Adds the user's words, which the model answers with `ok`.
    pub(super) async fn say(&mut self, words: &str) -> Reply {
        self.turn(Message::user(words), Response::text("ok")).await
    }

    /// Adds a message, makes the call, and adds the reply.
    pub(super) async fn turn(&mut self, message: Message, response: Response) -> Reply {
        self.chat.history.push(message);
        self.call(response).await
    }

    /// Makes the call for the history as it is, and adds the reply. On the model that binds its
    /// thinking, that opens with some.
    pub(super) async fn call(&mut self, mut response: Response) -> Reply {
        if self.chat.model == SONNET {
            response = response.after_thinking(format!("At request {}.", self.requests));
        }
        let turn = self.begin(response);
        self.finish(turn).await
    }

    /// Starts a call that is to make one request.
    pub(super) fn begin(&mut self, response: Response) -> Turn {
        self.assert_requests();
        self.requests += 1;
        self.upstream.script([response]);
        self.tether.stream(self.chat.request())
    }

    /// Expects a call to succeed, and adds the reply.
    pub(super) async fn finish(&mut self, turn: Turn) -> Reply {
        let reply = turn.finish().await.unwrap_or_else(|error| panic!("{}: {error}", error.kind()));
        let mut before = self.chat.clone();
        self.check_request();
        let is_kept =
            before.check_cost(&self.sent(), (&self.upstream, &reply.account), self.rewinds());
        let expects_cache = is_kept && before.expects_a_cache_hit();
        (self.chat.direct, self.chat.has_sibling) = (before.direct, false);
        let missed = reply.notices.iter().find(|notice| notice.kind == NoticeKind::CacheMiss);
        assert!(missed.is_none() || !expects_cache, "{missed:?}");
        self.chat.history.push(reply.message.clone());
        reply
    }

    /// Expects the call for the history as it is to fail, after one request.
    pub(super) async fn fails(&mut self, kind: ErrorKind, response: Response) -> Error {
        let error = expect_error(self.begin(response), kind).await;
        self.check_request();
        error
    }

    /// Expects a call to fail with no request.
    pub(super) async fn refuses(&self, kind: ErrorKind, request: Request) -> Error {
        let error = expect_error(self.tether.stream(request), kind).await;
        self.assert_requests();
        error
    }

    /// Starts a call whose reply stops after [`HALF`], and reads that far.
    pub(super) async fn begin_halfway(&mut self) -> Turn {
        let mut turn = self.begin(Response::text(format!("{HALF}never")).hold(&Gate::new(), 3));
        while turn.next().await.expect("some text").text().is_none() {}
        self.check_request();
        turn
    }

    /// A reply that calls two tools, and leaves the history waiting for their results.
    pub(super) async fn start_tools(&mut self) -> Reply {
        self.turn(Message::user("Read both files."), two_calls(self.chat.history.len())).await
    }

    /// Answers the calls of the last reply.
    pub(super) async fn finish_tools(&mut self) -> Reply {
        self.turn(results(&self.chat.history), Response::text("Both are read.")).await
    }

    /// A short run of an agent that ends idle.
    pub(super) async fn work(&mut self) {
        self.start_tools().await;
        self.finish_tools().await;
    }

    /// One call of another conversation.
    pub(super) async fn elsewhere(&mut self, words: &str) -> Chat {
        let other = Chat { history: Vec::new(), cached: None, ..self.chat.clone() };
        let own = std::mem::replace(&mut self.chat, other);
        self.say(words).await;
        std::mem::replace(&mut self.chat, own)
    }

    pub(super) fn appends(&self) -> bool {
        self.can.reuse >= Reuse::Append
    }

    /// Such a backend also takes new options in a live process.
    pub(super) fn rewinds(&self) -> bool {
        self.can.reuse >= Reuse::Rewind
    }

    pub(super) fn sent(&self) -> Arc<Recorded> {
        self.upstream.last().expect("a request")
    }

    pub(super) fn check_request(&mut self) {
        self.assert_requests();
        self.chat.check(self.sent(), self.subject.preface.as_ref());
    }

    fn assert_requests(&self) {
        assert_eq!(self.upstream.count(), self.requests, "requests made, and requests asked for");
    }

    /// Gives a request that nobody asked for the time to show.
    pub(super) async fn stays_quiet(&self) {
        tokio::time::sleep(QUIET).await;
        self.assert_requests();
    }

    /// A backend may stay warm where it can be exact. If it does not, it must say why.
    pub(super) fn assert_warm_or(&self, cause: Cause, reply: &Reply) {
        if self.appends() && reply.route == Route::Import {
            assert_eq!(reply.cause, Some(cause));
        }
    }

    /// The causes of the launches that have completed.
    pub(super) fn launches(&self) -> Vec<Cause> {
        let cause =
            |record| if let Record::Launch(launch) = record { Some(launch.cause) } else { None };
        self.records().into_iter().filter_map(cause).collect()
    }

    pub(super) fn records(&self) -> Vec<Record> {
        self.records.lock().clone()
    }

    pub(super) fn alive(&self) -> usize {
        self.sandbox.alive().len() + self.memory.alive()
    }

    pub(super) async fn until_alive(&self, count: usize) {
        let reached = eventually(|| self.alive() == count).await;
        assert!(reached, "{} processes are alive, not {count}", self.alive());
    }

    pub(super) fn kill_processes(&self) {
        self.sandbox.kill_clis();
        self.memory.kill_processes();
    }

    /// Moves the host's clock on. The stand-in's cache does not age.
    pub(super) async fn skip(&self, time: Duration) {
        tokio::time::pause();
        tokio::time::advance(time).await;
        tokio::time::resume();
    }
}

pub(super) async fn expect_error(turn: Turn, kind: ErrorKind) -> Error {
    match turn.finish().await {
        Ok(reply) => panic!("expected {kind}, got {:?}", reply.message),
        Err(error) => {
            assert_eq!(error.kind(), kind, "{error}");
            error
        }
    }
}

/// Keeps time on a thread, since cases skip the runtime's clock.
async fn stuck(upstream: Arc<Upstream>) {
    let (_watching, ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut seen = None;
        while seen.replace(upstream.count()) != Some(upstream.count())
            && ended.recv_timeout(STUCK) == Err(mpsc::RecvTimeoutError::Timeout)
        {}
    };
    tokio::task::spawn_blocking(watch).await.expect("the watch does not panic");
}
