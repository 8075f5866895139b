//! What observers are told.

use serde_json::json;
use tether_core::{Cause, ErrorKind, ProcessId, Record, Stop, Tool};
use tether_testkit::Answer;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_process_is_recorded_from_launch_to_exit() {
    let rig = Rig::new();
    let allowance = used_up(hours_from_now(1));
    rig.backend.push(Answer::text("ok").usage(cached(0, 700)).allowance(allowance.clone()));
    rig.once(Trick::Ponder(2));
    let tools = [Tool::new("read", "Reads.", json!({"type": "object"}))];
    rig.chat().try_with(|request| request.system("Be brief.").tools(tools)).await.unwrap();
    rig.tether.shutdown().await;

    let records = rig.seen(|record| Some(record.clone()));
    let [
        Record::Launch(launch),
        Record::Allowance(report),
        Record::Request(request),
        Record::Retire(retire),
        Record::Exit(exit),
    ] = &records[..]
    else {
        panic!("{records:#?}");
    };
    let processes = [launch.process, report.process, request.process, retire.process, exit.process];
    assert_eq!(processes, [ProcessId(1); 5]);
    assert_eq!((launch.cause, &*launch.backend), (Cause::NewConversation, "memory"));
    assert_eq!((launch.messages, launch.prompt_bytes, launch.schema_bytes), (1, 9, 27));
    let mut reported = report.allowance.clone();
    assert!(reported.requested_at.take().is_some());
    assert_eq!((&*report.account, &reported), ("default", &allowance));
    assert_eq!((request.route, request.cause), import(Cause::NewConversation));
    assert_eq!((request.usage, request.latency), (cached(0, 700), Some(MINUTE * 2)));
    assert_eq!((&request.outcome, retire.cause), (&Ok(Stop::EndTurn), Cause::Shutdown));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_a_request_only_if_one_was_made() {
    let rig = Rig::new();
    rig.backend.fail_next_launch(error(ErrorKind::NotInstalled));
    rig.backend.fail_next_request(error(ErrorKind::Io));
    let cut = Answer::text("half").usage(cached(40, 0)).then_fail(error(ErrorKind::Protocol));
    rig.backend.push(cut);
    for kind in [ErrorKind::NotInstalled, ErrorKind::Io, ErrorKind::Protocol] {
        assert_eq!(rig.chat().fail().await.kind(), kind);
    }
    let launches = rig.seen(|r| if let Record::Launch(it) = r { Some(it.error) } else { None });
    assert_eq!(launches, [Some(ErrorKind::NotInstalled), None, None]);
    let requests = rig.seen(|record| match record {
        Record::Request(it) => Some((it.usage, it.outcome.clone())),
        _ => None,
    });
    assert_eq!(requests, [(cached(40, 0), Err(ErrorKind::Protocol))]);
}
