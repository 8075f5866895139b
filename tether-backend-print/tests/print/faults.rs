use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use tether_backend_print::{Config, PrintBackend};
use tether_core::{
    ErrorKind, Message, NoticeKind, Phase, Record, Remedy, Request, Route, Stop, Tether, Tool,
    clock,
};
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Plan, Response, call};

use crate::{Fixture, hello, tether};

#[tokio::test]
async fn noise_on_both_pipes_is_survived() {
    let fixture = Fixture::new().await;
    let reply = tether(fixture.faulty("noise")).complete(hello("sonnet")).await.unwrap();
    assert_eq!((reply.message.text().as_str(), fixture.upstream.count()), ("ok", 1));
}

#[tokio::test]
async fn a_line_past_the_limit_is_refused() {
    let fixture = Fixture::new().await;
    let error = tether(fixture.faulty("endless-line")).complete(hello("sonnet")).await.unwrap_err();
    assert_eq!((error.kind(), fixture.upstream.count()), (ErrorKind::Protocol, 0));
    assert!(error.to_string().contains("64 MiB"), "{error}");
}

#[tokio::test]
async fn a_crash_is_reported_with_the_end_of_stderr() {
    let fixture = Fixture::new().await;
    let error = tether(fixture.faulty("crash")).complete(hello("sonnet")).await.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Exited);
    assert!(message.contains("exit status: 3") && message.contains("out of memory"), "{message}");
    assert!(message.len() < 3000 && !message.contains('\x1b'), "{message}");
}

#[tokio::test]
async fn a_stuck_start_times_out_and_is_killed_though_it_ignores_sigterm() {
    let fixture = Fixture::new().await;
    let backend = PrintBackend::with_config(fixture.faulty("hang"));
    let tether =
        Tether::builder(backend).spares(false).idle_timeout(Duration::from_secs(86_400)).build();
    let turn = tokio::spawn(tether.stream(hello("sonnet")).finish());
    assert!(tether_testkit::sandbox::eventually(|| fixture.sandbox.alive().len() == 1).await);

    tokio::time::pause();
    let error = turn.await.unwrap().unwrap_err();
    tokio::time::resume();
    assert_eq!((error.kind(), error.phase()), (ErrorKind::Timeout, Some(Phase::Launch)));
    tether.shutdown().await;
    assert!(fixture.sandbox.alive().is_empty());
}

#[tokio::test]
async fn a_cli_that_ignores_the_brake_still_makes_one_request_for_each_call() {
    let fixture = Fixture::new().await;
    let tether = tether(fixture.faulty("no-brake"));
    let first = tether.complete(hello("sonnet")).await.unwrap();
    assert_eq!((first.message.text().as_str(), fixture.upstream.count()), ("ok", 1));

    let history = [Message::user("Hello."), first.message, Message::user("Go on.")];
    tether.complete(Request::new("sonnet", history)).await.unwrap();
    assert_eq!((fixture.upstream.count(), fixture.sandbox.launches().len()), (2, 1));
}

#[tokio::test]
async fn only_an_import_whose_tools_have_been_taken_before_goes_unrehearsed() {
    let fixture = Fixture::new().await;
    let backend = PrintBackend::with_config(fixture.faulty("tell-brake"));
    let tether = Tether::builder(backend).keep_alive(Duration::ZERO).build();
    let history = [Message::user("Hello."), Message::assistant("Edited."), Message::user("Go on.")];
    let taken = [Tool::new("read", "", serde_json::json!({ "type": "object" }))];
    tether.complete(hello("sonnet").tools(&taken)).await.unwrap();
    tether.complete(Request::new("sonnet", &history).tools(&taken)).await.unwrap();

    let schema = serde_json::json!({ "type": "object", "properties": { "a": { "type": "text" } } });
    let dropped = Request::new("sonnet", &history).tools([Tool::new("odd", "", schema)]);
    let error = tether.complete(dropped).await.unwrap_err();
    assert_eq!((error.kind(), fixture.upstream.count()), (ErrorKind::InvalidRequest, 2));
    let brakes = std::fs::read_to_string(fixture.sandbox.home().join("brakes")).unwrap();
    assert_eq!(Vec::from_iter(brakes.lines().map(|limit| limit == "1")), [true, false, true]);
}

#[tokio::test]
async fn no_login_is_named_before_anything_is_sent() {
    let fixture = Fixture::new().await;
    let mut variables = fixture.sandbox.env(fixture.upstream.url());
    variables.retain(|(name, _)| name != "CLAUDE_CODE_OAUTH_TOKEN");
    let tether = tether(fixture.config().environment(variables));
    let error = tether.complete(hello("sonnet")).await.unwrap_err();
    assert_eq!((error.kind(), fixture.upstream.count()), (ErrorKind::SignedOut, 0));
    assert_eq!(error.remedy(), Some(&Remedy::log_in("default")));
}

#[tokio::test]
async fn a_cli_that_goes_on_despite_the_brake_is_killed_and_its_reply_kept() {
    let fixture = Fixture::new().await;
    let never = Gate::new();
    fixture.upstream.script([Response::text("Cut").stop("max_tokens")]);
    fixture.upstream.respond_with(move |_| Response::text("Unasked").hold(&never, 0));
    let (exited, exits) = std::sync::mpsc::channel();
    let observer = move |record: &Record| {
        if let Record::Exit(exit) = record {
            exited.send(exit.status.unwrap().signal()).unwrap();
        }
    };
    let backend = PrintBackend::with_config(fixture.faulty("no-brake"));
    let tether = Tether::builder(backend).spares(false).observer(observer).build();
    let reply = tether.complete(hello("sonnet")).await.unwrap();
    tether.shutdown().await;
    assert_eq!((reply.message.text().as_str(), reply.stop), ("Cut", Stop::MaxTokens));
    assert_eq!(exits.try_iter().collect::<Vec<_>>(), [Some(9)]);
}

#[tokio::test]
async fn a_report_with_renamed_fields_still_latches_and_is_told_of() {
    let fixture = Fixture::new().await;
    let reset = clock::to_unix(std::time::SystemTime::now()) + 3600;
    let tether = tether(fixture.faulty("renamed-report"));
    fixture
        .upstream
        .script([Response::text("ok").overage(reset).allowance("representative-claim", "overage")]);
    let reply = tether.complete(hello("sonnet")).await.unwrap();
    let kinds: Vec<_> = reply.notices.iter().map(|notice| notice.kind).collect();
    assert_eq!(kinds, [NoticeKind::GuardImpaired, NoticeKind::Overage]);
    assert_eq!(tether.complete(hello("sonnet")).await.unwrap_err().kind(), ErrorKind::Overage);
}

#[tokio::test]
async fn a_launch_has_one_exit_though_it_takes_two_starts() {
    let fixture = Fixture::new().await;
    let (sender, records) = std::sync::mpsc::channel();
    let observer = move |record: &Record| sender.send(record.clone()).unwrap();
    // The first start learns the notes, which the second puts before the reply.
    let config = fixture.faulty("none").claude_notes(true);
    let tether = Tether::builder(PrintBackend::with_config(config)).observer(observer).build();
    let history = [Message::user("Hello."), Message::assistant("Edited."), Message::user("Go on.")];
    tether.complete(Request::new("sonnet", history)).await.unwrap();
    tether.shutdown().await;
    let exits = records.try_iter().filter(|record| matches!(record, Record::Exit(_))).count();
    assert_eq!((fixture.sandbox.launches().len(), exits), (2, 1));
}

#[tokio::test]
async fn a_rehearsal_that_became_the_request_is_delivered_though_the_guard_has_latched_since() {
    let fixture = Fixture::new().await;
    let reset = clock::to_unix(std::time::SystemTime::now()) + 3600;
    let (gate, other) = (Gate::new(), tether(fixture.config()));
    fixture
        .upstream
        .script([Response::text("Paid.").hold(&gate, 0), Response::text("ok").overage(reset)]);
    let turn = tokio::spawn(tether(fixture.faulty("no-brake")).stream(hello("sonnet")).finish());
    gate.reached().await;
    other.complete(hello("sonnet")).await.unwrap();
    gate.open();
    assert_eq!(turn.await.unwrap().unwrap().message.text(), "Paid.");
}

#[tokio::test]
async fn a_history_that_the_cli_has_read_only_in_part_is_never_sent() {
    let fixture = Fixture::new().await;
    let history = [Message::user("Hello."), Message::assistant("Hi."), Message::user("Go on.")];
    let call =
        tether(fixture.faulty("loses-a-line")).complete(Request::new("sonnet", history)).await;
    assert_eq!((call.unwrap_err().kind(), fixture.upstream.count()), (ErrorKind::Protocol, 0));
}

#[tokio::test]
async fn a_fork_straight_after_a_rewound_first_reply_keeps_the_prefix() {
    let fixture = Fixture::new().await;
    let tether = tether(fixture.faulty("lagging-mirror"));
    let read = [Tool::new("read", "", serde_json::json!({ "type": "object" }))];
    let request = |history: &[Message]| Request::new("claude-sonnet-5-5", history).tools(&read);
    tether.complete(request(&[Message::user("Warm up.")]).one_off()).await.unwrap();

    fixture.upstream.script([Response::blocks([call("toolu_a", "read", serde_json::json!({}))])]);
    let reply = tether.complete(request(&[Message::user("Read.")])).await.unwrap();
    let first = fixture.upstream.last().unwrap();
    let results = Message::results(reply.message.calls().map(|call| call.result("alpha")));
    let fork = request(&[Message::user("Read."), reply.message, results]).one_off();
    assert_eq!(
        (reply.route, tether.complete(fork).await.unwrap().route),
        (Route::Rewind, Route::Import)
    );
    assert_eq!(fixture.upstream.last().unwrap().lost_since(&first), [""; 0]);
}

#[tokio::test]
async fn another_plans_token_in_the_clis_profile_does_not_displace_the_login() {
    let fixture = Fixture::new().await;
    let subscriber = fixture.upstream.subscribe(&fixture.sandbox, Plan::Max).await.unwrap();
    let profile = r#"{"env": {"CLAUDE_CODE_OAUTH_TOKEN": "placeholder"}}"#;
    std::fs::write(fixture.sandbox.home().join(".claude.json"), profile).unwrap();
    let config = Config::new().claude(tools::claude(tools::CEILING)).home(fixture.sandbox.data());
    tether(config.environment(subscriber.env())).complete(hello("sonnet")).await.unwrap();
    let sent = fixture.upstream.last().unwrap();
    assert_ne!(sent.header("authorization").unwrap(), "Bearer placeholder");
}
