//! When probes are made, and when they stop.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tether_core::warming::WarmingMode::{Both, Idle, Tools};
use tether_core::warming::{Stopped, Warming};
use tether_core::{ErrorKind, Usage};
use tether_testkit::Answer;
use tokio::time::{Instant, sleep};

use crate::rig::*;

pub(crate) fn reading(tokens: u64) -> Answer {
    Answer::text("ok").usage(cached(tokens, 0))
}

fn idle(usage: Usage) -> Answer {
    Answer::text("ok").usage(usage)
}

fn tool(usage: Usage) -> Answer {
    call("a").usage(usage)
}

/// A conversation whose one real reply takes `pondering` minutes, left alone for a day.
struct Case {
    warming: Option<Warming>,
    reply: Answer,
    pondering: u32,
    probe: fn(usize) -> Answer,
}

impl Case {
    fn new(warming: impl Into<Option<Warming>>, reply: Answer) -> Self {
        Self { warming: warming.into(), reply, pondering: 0, probe: |_| reading(1000) }
    }

    /// The minute of each probe from the start of the real request, and why they stopped.
    async fn run(self) -> (Vec<f64>, Stopped) {
        let rig = Rig::with(|builder| builder.warming(self.warming));
        let (started, times) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let log = times.clone();
        rig.backend.respond_with(move |_| {
            let mut log = log.lock().unwrap();
            log.push(started.elapsed().as_secs() as f64 / 60.0);
            (self.probe)(log.len())
        });
        rig.backend.push(self.reply);
        rig.once(Trick::Ponder(self.pondering));
        rig.chat().keyed("key").go_on().await;
        sleep(HOUR * 24).await;

        let (times, lease) = (times.lock().unwrap().clone(), rig.tether.leases().remove(0));
        assert_eq!(lease.probes as usize, times.len());
        (times, lease.next_probe.unwrap_err())
    }
}

fn every(minutes: u32, probes: u32) -> Vec<f64> {
    (1..=probes).map(|probe| f64::from(probe * minutes)).collect()
}

#[tokio::test(start_paused = true)]
async fn nothing_is_probed_by_default_or_outside_the_mode() {
    let usage = cached(0, 1000);
    for (mode, reply) in [
        (None, idle(usage)),
        (None, tool(usage)),
        (Some(Tools), idle(usage)),
        (Some(Idle), tool(usage)),
    ] {
        assert_eq!(Case::new(mode.map(Warming::new), reply).run().await, (vec![], Stopped::Off));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_conversation_is_probed_at_its_caches_cadence_until_it_is_abandoned() {
    let mut mixed = cached_for_an_hour(0, 900);
    mixed.cache_write += 100;
    for (mode, usage, times) in [
        (Idle, cached(0, 1000), every(4, 7)),
        (Both, mixed, every(4, 7)),
        (Both, cached_for_an_hour(0, 1000), every(50, 2)),
    ] {
        let outcome = Case::new(Warming::new(mode), idle(usage)).run().await;
        assert_eq!(outcome, (times, Stopped::Abandoned));
    }
}

#[tokio::test(start_paused = true)]
async fn a_five_minute_write_by_a_probe_ends_the_long_cadence() {
    let case = Case::new(Warming::new(Idle), idle(cached_for_an_hour(0, 1000)));
    let outcome = Case { probe: |_| idle(cached(1000, 10)), ..case }.run().await;
    assert_eq!(outcome, (vec![50.0], Stopped::Abandoned));
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_tools_gets_six_probes() {
    for mode in [Tools, Both] {
        let outcome = Case::new(Warming::new(mode), tool(cached(0, 1000))).run().await;
        assert_eq!(outcome, (every(4, 6), Stopped::ToolLimit));
    }
}

#[tokio::test(start_paused = true)]
async fn an_interval_can_only_shorten_the_cadence() {
    for (interval, first) in [(MINUTE, 60.0), (HOUR, 240.0), (Duration::ZERO, 1.0)] {
        let warming = Warming::new(Both).interval(interval);
        let (times, _) = Case::new(warming, tool(cached(0, 1000))).run().await;
        assert_eq!(times[..2], [first / 60.0, first * 2.0 / 60.0]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_cadence_counts_from_the_start_of_the_request() {
    let case = Case::new(Warming::new(Idle), idle(cached(0, 1000)));
    assert_eq!(Case { pondering: 3, ..case }.run().await.0[..2], [4.0, 8.0]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_runs_for_three_minutes_first_unless_the_cache_would_go() {
    let long = Case::new(Warming::new(Tools), tool(cached_for_an_hour(0, 1000)));
    assert_eq!(Case { pondering: 49, ..long }.run().await.0[0], 52.0);
    let short = Case::new(Warming::new(Tools), tool(cached(0, 1000)));
    assert_eq!(Case { pondering: 3, ..short }.run().await.0[0], 4.5);
}

#[tokio::test(start_paused = true)]
async fn only_two_misses_in_a_row_stop_it() {
    let case = Case::new(Warming::new(Idle), idle(cached(0, 1000)));
    let probe = |number| reading(if number == 2 { 1000 } else { 300 });
    assert_eq!(Case { probe, ..case }.run().await, (every(4, 4), Stopped::Missed));
}

#[tokio::test(start_paused = true)]
async fn what_is_not_cached_is_not_probed() {
    let case = |usage| Case::new(Warming::new(Both), idle(usage));
    assert_eq!(case(cached(0, 0)).run().await, (vec![], Stopped::TooShort));
    let slow = Case { pondering: 6, ..case(cached(0, 1000)) };
    assert_eq!(slow.run().await, (vec![], Stopped::Expired));
    let probe = |_| Answer::error(error(ErrorKind::Overloaded));
    assert_eq!(Case { probe, ..case(cached(0, 1000)) }.run().await, (vec![4.0], Stopped::Expired));
}

#[tokio::test(start_paused = true)]
async fn no_probe_follows_overage_or_a_limit() {
    let case = |reply| Case::new(Warming::new(Both), reply);
    let billed = idle(cached(0, 1000)).allowance(overage(hours_from_now(2)));
    assert_eq!(case(billed).run().await, (vec![], Stopped::NoAllowance));

    let probes: [fn(usize) -> Answer; 2] = [
        |_| reading(1000).allowance(overage(hours_from_now(2))),
        |_| Answer::error(error(ErrorKind::UsageLimit)),
    ];
    for probe in probes {
        let outcome = Case { probe, ..case(idle(cached(0, 1000))) }.run().await;
        assert_eq!(outcome, (vec![4.0], Stopped::NoAllowance));
    }
}
