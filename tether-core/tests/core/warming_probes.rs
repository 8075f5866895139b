//! What a probe sends and leaves, and the life of a lease.

use tether_core::backend::Identity;
use tether_core::warming::{Stopped, Warming, WarmingMode};
use tether_core::{
    Account, Block, Cause, ErrorKind, Message, NoticeKind, Record, Request, Selection, ThinkingMode,
};
use tether_testkit::Answer;
use tokio::time::sleep;

use crate::rig::*;
use crate::warming_schedule::reading;

/// Every request finds 1000 tokens cached.
fn cached_rig(configure: impl FnOnce(tether_core::Builder) -> tether_core::Builder) -> Rig {
    let rig = Rig::with(configure);
    rig.backend.respond_with(|_| reading(1000));
    rig
}

fn warming() -> Rig {
    cached_rig(|builder| builder.warming(Warming::new(WarmingMode::Both)))
}

async fn keyed(rig: &Rig) -> Chat {
    let mut chat = rig.chat().keyed("key");
    chat.go_on().await;
    chat
}

/// Whether each probe hit, and its error.
fn probes(rig: &Rig) -> Vec<(bool, Option<ErrorKind>)> {
    rig.seen(|record| if let Record::Probe(it) = record { Some((it.hit, it.error)) } else { None })
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_one_throwaway_request_with_the_live_prefix_and_settings() {
    let rig = cached_rig(|builder| builder.max_parked(1));
    rig.backend.push(call("a").usage(cached(0, 1000)));
    let settings =
        |r: Request| r.system("Be brief.").thinking(ThinkingMode::Adaptive).max_tokens(9);
    let mut chat = rig.chat().keyed("key");
    chat.try_with(settings).await.unwrap();
    for _ in 0..2 {
        let probed = rig.tether.warm("key").await.unwrap();
        assert_eq!((probed.hit, probed.usage), (true, cached(1000, 0)));
    }

    let [live, first, second] = &rig.backend.requests()[..] else { panic!("{}", rig.requests()) };
    assert_eq!((&first.setup, &first.messages[..2]), (&live.setup, &chat.history[..]));
    let added = &first.messages[2].content;
    assert!(matches!(&added[..], [Block::ToolResult(_), Block::Text(_)]), "{added:?}");
    assert_ne!(second.messages[2].content[0], added[0], "it would refresh only the first probe");

    assert_eq!(rig.backend.launches()[1].cause, Cause::Probe);
    assert_eq!((rig.backend.alive(), rig.retired()), (1, vec![Cause::Probe; 2]));
    assert_eq!(probes(&rig), [(true, None); 2]);
    assert_eq!(rig.seen(|record| matches!(record, Record::Request(_)).then_some(())).len(), 1);

    assert_eq!(route(&chat.try_with(settings).await.unwrap()), HANDOFF);
    assert_eq!(rig.backend.requests()[3].messages, chat.history[..3]);
}

#[tokio::test(start_paused = true)]
async fn a_hit_extends_the_idle_process_and_what_the_next_call_expects() {
    let rig = warming();
    let mut chat = rig.started("go", reading(1000)).await;
    sleep(MINUTE * 21).await;
    rig.backend.push(reading(0));
    let reply = chat.go_on().await;
    assert_eq!((route(&reply), notices(&reply)), (APPEND, vec![NoticeKind::CacheMiss]));
}

#[tokio::test(start_paused = true)]
async fn a_process_goes_when_its_cache_does_or_at_its_set_time() {
    for (keep_alive, read, minutes) in [(None, 1000, 9), (None, 0, 5), (Some(MINUTE * 6), 1000, 6)]
    {
        let rig = cached_rig(|b| keep_alive.into_iter().fold(b, tether_core::Builder::keep_alive));
        keyed(&rig).await;
        sleep(MINUTE * 4).await;
        rig.backend.push(reading(read));
        assert_eq!(rig.tether.warm("key").await.unwrap().hit, read > 0);
        crate::timers::assert_lives_for(&rig, MINUTE * (minutes - 4)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_outlives_its_process_and_shows_its_next_probe() {
    let rig = warming();
    keyed(&rig).await;
    rig.backend.kill_processes();
    sleep(MINUTE * 5).await;
    let [lease] = &rig.tether.leases()[..] else { panic!("{:?}", rig.tether.leases()) };
    assert_eq!((lease.conversation.as_deref(), &*lease.model), (Some("key"), "sonnet"));
    assert_eq!((lease.in_tool, lease.probes, lease.next_probe), (false, 1, Ok(MINUTE * 3)));
}

#[tokio::test(start_paused = true)]
async fn a_real_turn_cancels_a_probe_but_a_one_off_does_not() {
    let rig = warming();
    let mut chat = keyed(&rig).await;
    rig.backend.push(Answer::hang());
    let turns = async {
        rig.backend.wait_for_requests(2).await;
        chat.clone().try_with(Request::one_off).await.unwrap();
        sleep(SECOND).await;
        assert_eq!(probes(&rig), []);
        chat.go_on().await
    };
    let (probe, reply) = tokio::join!(rig.tether.warm("key"), turns);
    assert_eq!((probe.unwrap_err().kind(), route(&reply)), (ErrorKind::Cancelled, APPEND));
    assert_eq!((probes(&rig), rig.backend.alive()), (vec![(false, Some(ErrorKind::Cancelled))], 1));
    assert_eq!(rig.tether.leases()[0].probes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_history_or_settings_ends_the_old_lease() {
    let rig = warming();
    let mut chat = keyed(&rig).await;
    chat.history = vec![Message::user("a summary")];
    chat.try_with(|request| request.system("New.")).await.unwrap();
    sleep(MINUTE * 5).await;
    let [_, changed, probe] = &rig.backend.requests()[..] else { panic!("{}", rig.requests()) };
    assert_eq!((&probe.setup, &probe.messages[..2]), (&changed.setup, &chat.history[..]));

    rig.backend.set_identity(Identity::new("memory", "2"));
    sleep(HOUR).await;
    assert_eq!((rig.requests(), rig.tether.leases()[0].next_probe), (3, Err(Stopped::Changed)));
}

#[tokio::test(start_paused = true)]
async fn a_probe_follows_a_failover_and_never_causes_one() {
    let accounts = Selection::new(Account::new("a", "a"), [Account::new("b", "b")]);
    let rig = cached_rig(|builder| builder.accounts(accounts));
    let limit = || Answer::error(error(ErrorKind::UsageLimit));
    rig.backend.script([limit(), reading(1000), limit()]);
    keyed(&rig).await;
    assert_eq!(rig.tether.warm("key").await.unwrap_err().kind(), ErrorKind::UsageLimit);
    assert_eq!(crate::failover::asked(&rig), "abb");
}

#[tokio::test(start_paused = true)]
async fn three_probes_run_at_once_each_for_a_minute() {
    let rig = cached_rig(|b| b.warming(Warming::new(WarmingMode::Idle).interval(MINUTE * 3)));
    for opening in ["a", "b", "c", "d"] {
        rig.started(opening, reading(1000)).await;
    }
    rig.backend.script([(); 3].map(|()| Answer::hang()));
    sleep(MINUTE * 4 - SECOND).await;
    assert_eq!((rig.requests(), probes(&rig)), (4 + 3, vec![]));
    sleep(SECOND * 2).await;
    let mut probes = probes(&rig);
    probes.sort();
    let timed_out = (false, Some(ErrorKind::Timeout));
    assert_eq!(probes, [timed_out, timed_out, timed_out, (true, None)]);
    assert_eq!(rig.backend.alive(), 4);
}

#[tokio::test(start_paused = true)]
async fn leases_are_bounded_and_a_parent_outlasts_its_children() {
    let rig = warming();
    rig.started("parent", call("a").usage(cached(0, 1000))).await;
    for child in 0..40 {
        rig.started(&child.to_string(), reading(1000)).await;
    }
    let leases = rig.tether.leases();
    assert_eq!((leases.len(), leases[0].in_tool), (32, true));
    sleep(MINUTE * 5).await;
    assert_eq!(probes(&rig).len(), 32);
}

#[tokio::test(start_paused = true)]
async fn a_probe_on_demand_is_refused_when_it_could_not_help() {
    let rig = cached_rig(|builder| builder);
    let refusal = async || rig.tether.warm("key").await.unwrap_err().to_string();
    assert!(refusal().await.ends_with("first let a call with that key finish"));
    rig.backend.push(reading(0));
    let mut chat = keyed(&rig).await;
    assert!(refusal().await.contains("too short"));
    chat.go_on().await;
    sleep(MINUTE * 5).await;
    assert!(refusal().await.contains("has expired"));
    rig.backend.push(reading(1000).allowance(overage(hours_from_now(2))));
    chat.go_on().await;
    rig.tether.set_allow_overage(true);
    assert!(refusal().await.contains("billed to usage credits"));
    assert_eq!((rig.requests(), probes(&rig)), (3, vec![]));
}

#[tokio::test(start_paused = true)]
async fn shutdown_and_drop_end_a_probe_and_all_later_ones() {
    for shuts_down in [true, false] {
        let rig = warming();
        let backend = rig.backend.clone();
        keyed(&rig).await;
        backend.push(Answer::hang());
        backend.wait_for_requests(2).await;
        if shuts_down {
            rig.tether.shutdown().await;
            assert_eq!((backend.alive(), rig.tether.leases()), (0, vec![]));
        }
        drop(rig);
        settle().await;
        assert_eq!(backend.alive(), 0);
        sleep(HOUR).await;
        assert_eq!(backend.requests().len(), 2);
    }
}
