//! Losing a process never loses the prompt cache.

use serde_json::json;
use tether_core::{Message, NoticeKind, Route};

use super::{Case, Need};
use crate::suite::chat::arguments;
use crate::suite::disruption::Disruption;
use crate::suite::fixtures::{HAIKU, HOURS, SONNET, has_notice, next_message, results, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Response, call, text, thinking};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_restart_after_a_first_reply_of_text,
        a_crash_after_a_first_reply_of_text[Append, Processes],
        a_restart_late_in_a_long_conversation,
        an_alias_keeps_its_thinking,
        arguments_keep_their_key_order,
        steering_arrives_with_the_results,
        a_branch_keeps_the_shared_prefix,
        a_second_host_continues_the_conversation,
        a_cache_miss_is_reported,
    ];
    for (name, disruption) in Disruption::ALL {
        let needs: &[_] = match disruption {
            Disruption::Crash => &[Need::Append, Need::Processes],
            Disruption::CrashMidStream => &[Need::Processes],
            Disruption::Eviction | Disruption::Expiry => &[Need::Append],
            _ => &[],
        };
        for (family, model) in [("sonnet", SONNET), ("haiku", HAIKU)] {
            let case = async move |host: &mut Host| at_each_step(host, model, disruption).await;
            cases.push(Case::new(format!("{name}_on_{family}"), needs, case));
        }
    }
    cases
}

/// Strikes the first call, the one that brings results, and the one after an idle process.
async fn at_each_step(host: &mut Host, model: &'static str, disruption: Disruption) {
    host.configure(Disruption::settings).await;
    host.chat.model = model;
    for response in [two_calls(0), Response::text("Both are read."), Response::text("ok")] {
        let strikes = disruption.strikes_a_call() || !host.chat.history.is_empty();
        host.chat.history.push(next_message(&host.chat.history));
        if strikes {
            disruption.strike(host).await;
        }
        let reply = host.call(response).await;
        let is_rewound = host.rewinds() && disruption.is_rewound();
        assert_eq!(reply.route, if is_rewound { Route::Rewind } else { Route::Import });
        if strikes && !is_rewound && host.appends() {
            let cause = reply.cause.expect("an import has a cause");
            assert!(disruption.causes().contains(&cause), "{cause}");
        }
    }
    assert_eq!(host.sent().blocks("assistant")[0]["type"], "thinking");
}

async fn a_restart_after_a_first_reply_of_text(host: &mut Host) {
    host.say("Hello.").await;
    host.restart().await;
    host.say("Go on.").await;
}

async fn a_crash_after_a_first_reply_of_text(host: &mut Host) {
    host.say("Hello.").await;
    host.kill_processes();
    assert_eq!(host.say("Go on.").await.route, Route::Import);
}

/// The CLI adds some notes only after many turns, and the first ones are by then far behind.
async fn a_restart_late_in_a_long_conversation(host: &mut Host) {
    host.start_tools().await;
    for turn in 1..30 {
        host.turn(results(&host.chat.history), two_calls(turn)).await;
    }
    host.restart().await;
    host.finish_tools().await;
}

async fn an_alias_keeps_its_thinking(host: &mut Host) {
    for alias in ["sonnet", "haiku", "opus"] {
        (host.chat.model, host.chat.history, host.chat.cached) = (alias, Vec::new(), None);
        let blocks = [thinking("Hm."), text("So.")];
        host.turn(Message::user("Think."), Response::blocks(blocks.clone())).await;
        host.restart().await;
        host.say("Go on.").await;
        assert_eq!(host.sent().blocks("assistant"), blocks, "on {alias}");
    }
}

async fn arguments_keep_their_key_order(host: &mut Host) {
    let input = r#"{"zebra":1,"path":"é\n","apple":{"y":[{"b":0.5,"a":null}],"x":true}}"#;
    let response = Response::blocks([call("toolu_a", "read", json!(input))]);
    let reply = host.turn(Message::user("Read."), response).await;
    assert_eq!(reply.message.calls().next().expect("a call").input.to_string(), input);
    host.finish_tools().await;

    host.restart().await;
    let saved = serde_json::to_string(&host.chat.history).expect("a history is JSON");
    host.chat.history = serde_json::from_str(&saved).expect("a saved history loads");
    host.say("Go on.").await;
    assert_eq!(arguments(&host.sent()), [input]);
}

async fn steering_arrives_with_the_results(host: &mut Host) {
    host.start_tools().await;
    host.chat.history.push(results(&host.chat.history));
    let reply = host.say("Stop and summarise.").await;
    assert_eq!(reply.route == Route::Handoff, host.appends());
    host.stays_quiet().await;
    host.restart().await;
    host.say("Go on.").await;
}

async fn a_branch_keeps_the_shared_prefix(host: &mut Host) {
    host.work().await;
    let fork = host.chat.clone();
    host.say("Left.").await;
    let left = std::mem::replace(&mut host.chat, fork);
    assert_eq!(host.say("Right.").await.route == Route::Rewind, host.rewinds());
    host.chat = left;
    assert_eq!(host.say("Left again.").await.route != Route::Import, host.appends());
}

async fn a_second_host_continues_the_conversation(host: &mut Host) {
    host.work().await;
    let second = host.another_tether();
    let first = std::mem::replace(&mut host.tether, second);
    assert_eq!(host.say("Go on.").await.route, Route::Import);
    first.shutdown().await;
}

async fn a_cache_miss_is_reported(host: &mut Host) {
    host.say("Hello.").await;
    host.upstream.advance(HOURS);
    host.chat.cached = None;
    assert!(has_notice(&host.say("Go on.").await, NoticeKind::CacheMiss));
}
