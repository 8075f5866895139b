//! Probes keep the prompt cache through a long wait, and leave no trace.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tether_core::warming::{Warming, WarmingMode};
use tether_core::{Builder, ErrorKind, Record, ThinkingMode};

use super::Case;
use crate::sandbox::eventually;
use crate::suite::chat::assert_kept;
use crate::suite::fixtures::{HAIKU, SONNET, in_an_hour};
use crate::suite::host::Host;
use crate::upstream::{Response, call};

/// As short as the service's shortest, whichever the backend asks for.
const CACHE_LIFETIME: Duration = Duration::from_mins(5);
const CADENCE: Duration = Duration::from_mins(4);
/// With more than one, a probe has to refresh the conversation's entry and not the last probe's.
const PROBES: usize = 3;
/// In everything that a probe adds.
const PROBE_WORDS: &str = "cache refresh";

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_long_tool_loses_the_cache_without_it,
        a_long_tool_keeps_the_cache_with_it,
        a_long_pause_keeps_the_cache_with_it,
        a_probe_keeps_the_settings_and_leaves_no_trace,
        a_probe_is_one_request_whatever_the_model_does,
        overage_on_a_probe_stops_the_next[Allowance],
    ]
}

async fn a_long_tool_loses_the_cache_without_it(host: &mut Host) {
    host.upstream.set_cache_lifetime(CACHE_LIFETIME);
    host.start_tools().await;
    for _ in 0..PROBES {
        pass(host, CADENCE).await;
    }
    host.stays_quiet().await;
    // The host may believe in a longer cache, and then rightly tells of the miss.
    host.chat.cached = None;
    assert_eq!(host.finish_tools().await.usage.cache_read, 0);
}

async fn a_long_tool_keeps_the_cache_with_it(host: &mut Host) {
    turn_on(host).await;
    let cached = host.start_tools().await.usage.cached();
    wait_with_probes(host).await;
    assert_eq!(host.finish_tools().await.usage.cache_read, cached);
}

async fn a_long_pause_keeps_the_cache_with_it(host: &mut Host) {
    turn_on(host).await;
    let cached = host.say("Hello.").await.usage.cached();
    wait_with_probes(host).await;
    let reply = host.say("I am back.").await;
    assert_eq!(reply.usage.cache_read, cached);
    assert!(reply.cause.is_none() || !host.appends(), "the process did not live on");
}

async fn a_probe_keeps_the_settings_and_leaves_no_trace(host: &mut Host) {
    host.chat.options =
        |request| request.conversation("key").thinking(ThinkingMode::Budget(2000)).max_tokens(5000);
    for model in [SONNET, HAIKU] {
        (host.chat.model, host.chat.cached) = (model, None);
        host.chat.history.clear();
        host.restart().await;
        host.start_tools().await;
        let (alive, files) = (usize::from(host.appends()), own_files(host));
        warm(host, Response::text("ok")).await;

        host.until_alive(alive).await;
        // The parked process may still add to its own folder.
        let parked =
            files.iter().filter(|file| file.ends_with("owner.lock")).filter_map(|it| it.parent());
        let is_known =
            |file: &PathBuf| files.contains(file) || parked.clone().any(|it| file.starts_with(it));
        let is_clean = || own_files(host).iter().all(is_known);
        assert!(eventually(is_clean).await, "{files:?} became {:?}", own_files(host));
        assert_eq!(host.sandbox.files_holding(PROBE_WORDS), Vec::<PathBuf>::new());

        // Each call checks that it sends the host's history alone, and keeps the prefix.
        host.finish_tools().await;
        warm(host, Response::text("ok")).await;
        host.restart().await;
        host.say("Go on.").await;
    }
}

async fn a_probe_is_one_request_whatever_the_model_does(host: &mut Host) {
    host.chat.options = |request| request.conversation("key");
    host.say("Hello.").await;
    for response in [
        Response::blocks([call("toolu_probe", "read", json!({}))]),
        Response::text("Cut").stop("max_tokens").unhurried(),
    ] {
        warm(host, response).await;
        host.stays_quiet().await;
    }
    host.say("Go on.").await;
}

async fn overage_on_a_probe_stops_the_next(host: &mut Host) {
    host.chat.options = |request| request.conversation("key");
    host.say("Hello.").await;
    warm(host, Response::text("ok").overage(in_an_hour())).await;
    let refusal = host.tether.warm("key").await.expect_err("a refusal");
    assert_eq!(refusal.kind(), ErrorKind::Overage);
}

async fn turn_on(host: &mut Host) {
    host.upstream.set_cache_lifetime(CACHE_LIFETIME);
    let settings =
        |builder: Builder| builder.warming(Warming::new(WarmingMode::Both).interval(CADENCE));
    host.configure(settings).await;
}

/// Ages the cache and the host alike.
async fn pass(host: &Host, time: Duration) {
    host.upstream.advance(time);
    host.skip(time).await;
}

async fn wait_with_probes(host: &mut Host) {
    for probes in 1..=PROBES {
        let wait = host.tether.leases()[0].next_probe.expect("a next probe");
        pass(host, wait).await;
        let ended = || host.records().iter().filter(|r| matches!(r, Record::Probe(_))).count();
        assert!(eventually(|| ended() == probes).await, "{:?}", host.tether.leases());
        check_probe(host);
    }
}

async fn warm(host: &mut Host, response: Response) {
    host.upstream.script([response]);
    let probed = host.tether.warm("key").await.expect("a probe");
    assert!(probed.hit, "{probed:?}");
    check_probe(host);
}

/// There was one more request, and it read all that the last call sent.
fn check_probe(host: &mut Host) {
    host.requests += 1;
    assert_eq!(host.upstream.count(), host.requests);
    let (live, probe) = (host.chat.cached.as_ref().expect("a call"), host.sent());
    assert_eq!(probe.rejection, None);
    assert!(probe.contains(PROBE_WORDS));
    assert_kept(live, &probe);
    assert_eq!(probe.body["max_tokens"], live.body["max_tokens"]);
    assert_eq!(probe.usage.cache_read, live.usage.cache_read + live.usage.cache_write());
}

fn own_files(host: &Host) -> Vec<PathBuf> {
    host.sandbox.files().into_iter().filter(|file| file.starts_with(&host.site.home)).collect()
}
