//! Each model gets what the API would send it, and one that tether does not know gets all that was asked.

use std::fs;

use serde_json::{Value, json};
use tether_core::{Effort, NoticeKind, Request, ThinkingMode, ToolChoice};

use super::Case;
use super::thinking::effort;
use super::truth::sent_with;
use crate::suite::chat::Chat;
use crate::suite::fixtures::{SONNET, has_notice};
use crate::suite::host::Host;

const HAIKU_5_5: &str = "claude-haiku-5-5";

pub(super) fn cases() -> Vec<Case> {
    cases![
        the_default_effort_is_the_apis[Cli],
        a_conversation_at_the_clis_default_effort_keeps_its_thinking[Cli],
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
