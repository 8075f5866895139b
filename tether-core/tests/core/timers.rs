//! Keep-alive, the handoff wait and the idle timeout.

use std::time::Duration;

use tether_core::{Cause, ErrorKind, Phase};
use tether_testkit::Answer;
use tokio::time::{Instant, sleep};

use crate::rig::*;

pub(crate) async fn assert_lives_for(rig: &Rig, time: Duration) {
    sleep(time - SECOND).await;
    assert_eq!(rig.backend.alive(), 1);
    sleep(SECOND * 2).await;
    assert_eq!(rig.backend.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_idle_process_lives_as_long_as_its_cache() {
    let mut mixed = cached_for_an_hour(0, 900);
    mixed.cache_write += 100;
    let short = [cached(0, 0), cached(0, 1000), mixed].map(|usage| (usage, MINUTE * 5));
    for (usage, lifetime) in short.into_iter().chain([(cached_for_an_hour(0, 1000), HOUR)]) {
        let rig = Rig::new();
        let mut chat = rig.started("go", Answer::text("ok").usage(usage)).await;
        assert_lives_for(&rig, lifetime).await;
        assert_eq!(route(&chat.go_on().await), import(Cause::Expired));
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_renews_the_lifetime_from_the_start_of_its_request() {
    let rig = Rig::new();
    let mut chat = rig.started("go", Answer::text("ok").usage(cached_for_an_hour(0, 1000))).await;
    sleep(MINUTE * 30).await;
    rig.backend.push(Answer::text("ok").usage(cached(1000, 0)));
    rig.once(Trick::Ponder(10));
    chat.go_on().await;
    assert_lives_for(&rig, MINUTE * 50).await;
}

#[tokio::test(start_paused = true)]
async fn a_set_keep_alive_outranks_the_cache() {
    let rig = Rig::with(|builder| builder.keep_alive(MINUTE * 20));
    rig.idle("go").await;
    assert_lives_for(&rig, MINUTE * 20).await;
}

#[tokio::test(start_paused = true)]
async fn a_keep_alive_of_zero_still_keeps_a_tool_loop_warm() {
    let rig = Rig::with(|builder| builder.keep_alive(Duration::ZERO));
    let mut chat = rig.in_a_tool("go").await;
    sleep(MINUTE).await;
    assert_eq!(route(&chat.go_on().await), HANDOFF);
    assert_eq!(rig.backend.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn results_after_the_handoff_wait_are_imported() {
    let rig = Rig::new();
    let mut chat = rig.in_a_tool("go").await;
    assert_lives_for(&rig, MINUTE * 30).await;
    sleep(HOUR * 5).await;
    assert_eq!(route(&chat.go_on().await), import(Cause::HandoffExpired));
    assert_eq!(rig.requests(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_longest_settings_mean_never() {
    let never = Duration::MAX;
    let rig = Rig::with(|b| b.keep_alive(never).handoff_wait(never).idle_timeout(never));
    let mut chat = rig.in_a_tool("go").await;
    for expected in [HANDOFF, APPEND] {
        sleep(HOUR * 100).await;
        assert_eq!(route(&chat.go_on().await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_idle_timeout_names_its_phase() {
    for phase in Phase::ALL {
        let rig = Rig::new();
        crate::cancel::stall(&rig, *phase);
        let (mut chat, started) = (rig.chat(), Instant::now());
        let error = chat.fail().await;
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Timeout, Some(*phase)));
        assert!(error.to_string().contains(&format!("300s in the {phase} phase")), "{error}");
        assert_eq!(started.elapsed().as_secs(), 300);
        chat.go_on().await;
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_tool_nor_a_pondering_model_times_out() {
    let rig = Rig::with(|builder| builder.idle_timeout(MINUTE * 2));
    let mut chat = rig.in_a_tool("go").await;
    sleep(MINUTE * 20).await;
    rig.once(Trick::Ponder(20));
    assert_eq!(route(&chat.go_on().await), HANDOFF);
}

#[test]
fn an_idle_process_ends_while_nothing_drives_the_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (retired, has_retired) = std::sync::mpsc::channel();
    let rig = Rig::with(|builder| {
        builder.keep_alive(SECOND / 5).observer(move |record: &tether_core::Record| {
            if let tether_core::Record::Retire(it) = record {
                let _ = retired.send(it.cause);
            }
        })
    });
    runtime.block_on(rig.idle("Hi."));
    assert_eq!(has_retired.recv_timeout(MINUTE), Ok(Cause::Expired));
}

#[tokio::test(start_paused = true)]
async fn a_launch_that_no_call_waits_for_has_a_deadline_too() {
    use tether_core::backend::{Capabilities, Identity, Launch, Process, Reuse, async_trait};
    use tether_core::{Account, Backend, Record, Request, Result, Tether};

    #[derive(Debug)]
    struct Stuck;

    #[async_trait]
    impl Backend for Stuck {
        fn capabilities(&self) -> Capabilities {
            Capabilities::new(Reuse::Standby)
        }

        async fn identity(&self, _: &Account) -> Result<Identity> {
            Ok(Identity::new("stuck", "1"))
        }

        async fn launch(&self, _: Launch) -> Result<Box<dyn Process>> {
            std::future::pending().await
        }
    }

    let (sender, records) = std::sync::mpsc::channel();
    let observer = move |record: &Record| drop(sender.send(record.clone()));
    let tether = Tether::builder(Stuck).idle_timeout(MINUTE).observer(observer).build();
    tether.stand_by(Request::new("sonnet", [])).await.unwrap();
    sleep(MINUTE + SECOND).await;
    let Ok(Record::Launch(launch)) = records.try_recv() else { panic!("it is still launching") };
    assert_eq!(launch.error, Some(ErrorKind::Timeout));
}
