//! The in-memory backend, as a host's tests use it.

use std::time::Duration;

use tether_core::backend::{Capabilities, Identity};
use tether_core::{
    Allowance, AllowanceStatus, Block, Cause, Error, ErrorKind, Message, Phase, Reply, Request,
    Result, Route, Stop, Tether, Usage,
};
use tether_testkit::{Answer, MemoryBackend};

struct Chat {
    backend: MemoryBackend,
    tether: Tether,
    history: Vec<Message>,
}

impl Chat {
    fn new() -> Self {
        let backend = MemoryBackend::new();
        let tether = Tether::builder(backend.clone()).spares(false).build();
        Self { backend, tether, history: Vec::new() }
    }

    async fn say(&mut self, text: &str) -> Result<Reply> {
        self.history.push(Message::user(text));
        let reply = self.tether.complete(Request::new("sonnet", &self.history)).await?;
        self.history.push(reply.message.clone());
        Ok(reply)
    }
}

fn error(kind: ErrorKind) -> Error {
    Error::new(kind, "scripted")
}

#[tokio::test]
async fn the_script_comes_before_the_responder() {
    let mut chat = Chat::new();
    let mut usage = Usage::default();
    usage.output = 7;
    chat.backend.respond_with(|request| Answer::text(request.messages.len().to_string()));
    chat.backend.push(Answer::text("cut").stop(Stop::MaxTokens).usage(usage));

    let first = chat.say("a").await.unwrap();
    assert_eq!(
        (first.message.text(), first.stop, first.usage),
        ("cut".into(), Stop::MaxTokens, usage)
    );
    let second = chat.say("b").await.unwrap();
    assert_eq!((second.message.text(), second.cause), ("3".into(), Some(Cause::InexactReply)));
    assert_ne!(first.id, second.id);
}

#[tokio::test]
async fn a_request_shows_what_the_process_holds() {
    let mut chat = Chat::new();
    chat.backend.push(Answer::blocks([Block::thinking("hm", "signed")]).with("hello"));
    let reply = chat.say("a").await.unwrap();
    chat.history[1] = Message::assistant("hello");
    assert_eq!(chat.say("b").await.unwrap().route, Route::Append);
    assert_eq!(chat.backend.requests()[1].messages[1], reply.message);
}

#[tokio::test]
async fn errors_come_at_each_step() {
    let mut chat = Chat::new();
    chat.backend.fail_next_launch(error(ErrorKind::NotInstalled));
    chat.backend.fail_next_stage(error(ErrorKind::Io));
    chat.backend.fail_next_request(error(ErrorKind::SignedOut));
    for kind in [ErrorKind::NotInstalled, ErrorKind::Io, ErrorKind::SignedOut] {
        assert_eq!(chat.say("a").await.unwrap_err().kind(), kind);
    }
    assert_eq!(chat.backend.requests().len(), 0);

    chat.backend.push(Answer::error(error(ErrorKind::Overloaded)));
    chat.backend.push(Answer::text("half").then_fail(error(ErrorKind::Upstream)));
    assert_eq!(chat.say("a").await.unwrap_err().partial(), None);
    assert_eq!(chat.say("a").await.unwrap_err().partial().unwrap().text(), "half");
    assert_eq!((chat.backend.requests().len(), chat.backend.alive()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hang_runs_into_the_idle_timeout() {
    let mut chat = Chat::new();
    chat.backend.script([Answer::hang(), Answer::text("half").then_hang()]);
    assert_eq!(chat.say("a").await.unwrap_err().phase(), Some(Phase::Response));
    assert_eq!(chat.say("a").await.unwrap_err().phase(), Some(Phase::Stream));

    chat.say("a").await.unwrap();
    assert_eq!(chat.backend.alive(), 1);
    tokio::time::sleep(Duration::from_secs(301)).await;
    assert_eq!(chat.backend.alive(), 0);
}

#[tokio::test]
async fn a_kill_ends_a_reply_that_hangs() {
    let mut chat = Chat::new();
    let backend = chat.backend.clone();
    backend.push(Answer::hang());
    let (outcome, ()) = tokio::join!(chat.say("a"), async {
        backend.wait_for_requests(1).await;
        backend.kill_processes();
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Exited);
}

#[tokio::test]
async fn each_disruption_is_the_cause_of_an_import() {
    let mut chat = Chat::new();
    chat.say("a").await.unwrap();
    chat.backend.kill_processes();
    chat.say("b").await.unwrap();
    chat.backend.make_next_stage_inexact();
    chat.say("c").await.unwrap();
    chat.backend.set_identity(Identity::new("memory", "2"));
    chat.backend.set_capabilities(Capabilities::default());
    chat.say("d").await.unwrap();
    chat.say("e").await.unwrap();

    let causes: Vec<_> = chat.backend.launches().iter().map(|launch| launch.cause).collect();
    use Cause::{BackendChanged, Exited, InexactInput, NewConversation, OneOff};
    assert_eq!(causes, [NewConversation, Exited, InexactInput, BackendChanged, OneOff]);
}

#[tokio::test]
async fn an_allowance_report_reaches_the_guard() {
    let mut chat = Chat::new();
    let mut allowance = Allowance::new(AllowanceStatus::Rejected);
    allowance.using_overage = true;
    chat.backend.push(Answer::text("billed").allowance(allowance));
    chat.say("a").await.unwrap();
    assert_eq!(chat.say("b").await.unwrap_err().kind(), ErrorKind::Overage);
}

#[cfg(feature = "upstream")]
#[tokio::test(start_paused = true)]
async fn a_strict_backend_refuses_what_the_service_would() {
    use tether_core::{Block, ErrorKind, Message, Request, Tether};

    let backend = MemoryBackend::strict();
    backend.script([Answer::blocks([Block::thinking("hm", "signed")]).with("A bowline.")]);
    let tether = Tether::new(backend);
    let ask = |history: &[Message]| Request::new("claude-sonnet-5-5", history);
    let mut history = vec![Message::user("Name a knot.")];

    let error = tether.complete(ask(&history).temperature(0.5)).await.unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidRequest && error.to_string().contains("temperature"));
    history.extend([tether.complete(ask(&history)).await.unwrap().message, Message::user("More.")]);
    tether.complete(ask(&history)).await.unwrap();

    let error = tether.complete(ask(&history).system("Another prompt.")).await.unwrap_err();
    assert!(error.to_string().contains("bound to a different conversation"), "{error}");
}
