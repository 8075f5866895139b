//! Each model gets what the API would send it, and one that tether does not know gets all that was asked.

use std::fs;

use serde_json::{Value, json};
use tether_core::{Effort, Message, NoticeKind, Request, ThinkingMode, ToolChoice};

use super::Case;
use super::thinking::effort;
use super::truth::sent_with;
use crate::suite::chat::Chat;
use crate::suite::fixtures::{SONNET, has_notice};
use crate::suite::host::Host;
use crate::upstream::Response;

const HAIKU_5_5: &str = "claude-haiku-5-5";
const SONNET_5_6: &str = "claude-sonnet-5-6";
const OPUS_5_6: &str = "claude-opus-5-6";

pub(super) fn cases() -> Vec<Case> {
    cases![
        the_default_effort_is_the_apis[Cli],
        a_conversation_at_the_clis_default_effort_keeps_its_thinking[Cli],
        a_conversation_at_sonnet_5_6s_earlier_effort_keeps_its_thinking[Cli],
        sonnet_5_6_thinks_least_in_place_of_between_tools[Cli],
        opus_5_keeps_its_cache_across_a_change_of_effort[Cli],
        each_step_of_a_reply_is_kept_and_priced[Cli],
        haiku_takes_a_forced_call_and_no_thinking[Cli],
        the_effort_stays_where_the_service_refuses_a_change[Cli],
        an_option_goes_only_to_the_models_that_take_it[Cli],
        an_unknown_model_gets_every_option[Cli],
        sonnet_5_gets_no_system_message_under_any_name[Cli],
        a_long_number_in_a_format_gives_a_notice[Cli],
    ]
}

async fn the_default_effort_is_the_apis(host: &mut Host) {
    for (model, level) in [
        (SONNET, "high"),
        ("claude-fable-5-2", "high"),
        ("claude-opus-5-5", "medium"),
        (HAIKU_5_5, "medium"),
        (SONNET_5_6, "medium"),
        (OPUS_5_6, "medium"),
    ] {
        let (_, notices) = sent_with(host, model, |request| request).await;
        assert_eq!((effort(host).as_str(), notices.as_str()), (level, ""), "{model}");
    }
}

/// Earlier releases ran Sonnet at `medium`. The notes of 0.2.0 say so, and those of 0.1.0 do not.
async fn a_conversation_at_the_clis_default_effort_keeps_its_thinking(host: &mut Host) {
    for is_noted in [true, false] {
        host.chat = Chat { options: |request| request.effort(Effort::Medium), ..Chat::new() };
        host.say(&format!("Hello, {is_noted}.")).await;
        host.stop().await;
        if !is_noted {
            forget_efforts(host);
        }
        host.chat.options = |request| request;
        for _ in ["the change", "an import after it"] {
            host.restart().await;
            assert_eq!((host.say("Go on.").await.notices, effort(host)), (vec![], "high".into()));
        }
    }
}

/// Version 0.3.0 ran it at `high`.
async fn a_conversation_at_sonnet_5_6s_earlier_effort_keeps_its_thinking(host: &mut Host) {
    let think = |words: &str| Response::text("ok").after_thinking(words.into());
    host.chat = Chat { model: SONNET_5_6, options: |it| it.effort(Effort::High), ..Chat::new() };
    host.turn(Message::user("Hello."), think("At first.")).await;
    host.chat.options = |request| request;
    for step in ["The change.", "An import after it."] {
        host.restart().await;
        let reply = host.turn(Message::user(step), think(step)).await;
        assert_eq!((reply.notices, effort(host)), (vec![], "medium".into()));
        assert!(host.sent().contains("At first.") && host.sent().dropped.is_empty());
    }
}

async fn sonnet_5_6_thinks_least_in_place_of_between_tools(host: &mut Host) {
    for model in [SONNET_5_6, OPUS_5_6] {
        let (body, notices) =
            sent_with(host, model, |it| it.thinking(ThinkingMode::BetweenTools)).await;
        assert_eq!((body["thinking"]["type"].as_str(), &*effort(host)), (Some("adaptive"), "low"));
        assert!(notices.contains("cannot think only between tools"), "{notices}");
    }
}

async fn opus_5_keeps_its_cache_across_a_change_of_effort(host: &mut Host) {
    sent_with(host, "claude-opus-5", |request| request).await;
    host.chat.options = |request| request.effort(Effort::Low);
    for _ in ["the change", "an import after it"] {
        let cached = host.sent().usage.cache_write() + host.sent().usage.cache_read;
        let reply = host.say("Go on.").await;
        assert_eq!((reply.usage.cache_read, effort(host)), (cached, "low".into()));
        host.restart().await;
    }
}

async fn each_step_of_a_reply_is_kept_and_priced(host: &mut Host) {
    let step = |kind, input| json!({"type": kind, "input_tokens": input, "output_tokens": 0});
    let mut advisor = step("advisor_message", 60_000);
    advisor["model"] = OPUS_5_6.into();
    let iterations = json!([step("compaction", 180_000), advisor, step("message", 2000)]);
    let extra = json!({"iterations": iterations, "novel": {"count": 1}});
    let reply = host.turn(Message::user("Go."), Response::text("ok").usage_extra(extra)).await;
    let usage = &json!(reply)["usage"];
    assert_eq!((&usage["iterations"], &usage["novel"]["count"]), (&iterations, &json!(1)));
    assert_eq!(reply.billed_usage().total_input(), 242_000);
    // A million tokens cost $2 on Sonnet, and $4 on Opus.
    assert_eq!(reply.cost_usd.map(|dollars| (dollars * 1000.0).round()), Some(604.0));
}

fn forget_efforts(host: &Host) {
    let holders = host.sandbox.files_holding("tether_effort");
    assert!(!holders.is_empty());
    for path in holders {
        let mut record: Value =
            serde_json::from_slice(&fs::read(&path).expect("a file")).expect("JSON");
        let notes = record["notes"].as_array_mut().expect("notes");
        notes.retain(|note| note["entry"]["attachment"]["type"] != "tether_effort");
        fs::write(path, record.to_string()).expect("a file");
    }
}

async fn haiku_takes_a_forced_call_and_no_thinking(host: &mut Host) {
    let options = |it: Request| it.thinking(ThinkingMode::Off).tool_choice(ToolChoice::Any);
    let (body, notices) = sent_with(host, HAIKU_5_5, options).await;
    assert_eq!((&body["thinking"], &*notices), (&json!({"type": "disabled"}), ""));
    assert_eq!(body["tool_choice"]["type"], "any");
}

async fn the_effort_stays_where_the_service_refuses_a_change(host: &mut Host) {
    sent_with(host, SONNET, |it| it.thinking(ThinkingMode::BetweenTools).effort(Effort::Low)).await;
    host.chat.options = |it| it.thinking(ThinkingMode::BetweenTools).effort(Effort::High);
    for _ in ["on that process", "on an import"] {
        let reply = host.say("Go on.").await;
        assert!(effort(host) == "low" && has_notice(&reply, NoticeKind::OptionIgnored));
        host.restart().await;
    }
}

async fn an_option_goes_only_to_the_models_that_take_it(host: &mut Host) {
    host.configure(|builder| builder.allow_overage(true)).await;
    for (model, is_fast, has_budget) in [
        ("claude-fable-5-2", true, true),
        ("claude-opus-4-7", false, true),
        ("claude-sonnet-5", false, false),
        (SONNET_5_6, false, true),
        (OPUS_5_6, true, true),
    ] {
        let options = |it: Request| it.option("speed", "fast").task_budget(50_000);
        let (body, notices) = sent_with(host, model, options).await;
        let sent = (body["speed"] == "fast", body["output_config"]["task_budget"].is_object());
        let untold = (!notices.contains("`speed`"), !notices.contains("task_budget"));
        assert_eq!([sent, untold], [(is_fast, has_budget); 2], "{model}");
    }
}

async fn an_unknown_model_gets_every_option(host: &mut Host) {
    host.upstream.set_lenient(true);
    let options = |it: Request| {
        it.thinking(ThinkingMode::Off)
            .temperature(0.5)
            .tool_choice(ToolChoice::Any)
            .max_tokens(300_000)
    };
    let (body, notices) = sent_with(host, "claude-sonnet-9", options).await;
    let sent = ["thinking", "temperature", "tool_choice", "max_tokens"].map(|field| &body[field]);
    assert_eq!(json!(sent), json!([{"type": "disabled"}, 0.5, {"type": "any"}, 300_000]));
    assert_eq!(notices, "");
}

/// The stand-in refuses such a message, and the CLI would then send a second request.
async fn sonnet_5_gets_no_system_message_under_any_name(host: &mut Host) {
    for model in ["claude-sonnet-5[1m]", "claude-sonnet-5-20260601"] {
        let (body, _) = sent_with(host, model, |request| request).await;
        assert_eq!(body["messages"].as_array().map(Vec::len), Some(1), "{model}");
    }
}

async fn a_long_number_in_a_format_gives_a_notice(host: &mut Host) {
    let options = |it: Request| it.output_format(json!({"enum": [1_234_567_890_123_456_789_u64]}));
    let (_, notices) = sent_with(host, SONNET, options).await;
    assert!(notices.contains("2^53 in `output_config.format`"), "{notices}");
}
