//! The notice for a request that should have read the prompt cache.

use serde_json::json;
use tether_core::{Message, NoticeKind, Phase, Remedy, Reply, Request, ThinkingMode, Tool};
use tether_testkit::Answer;
use tokio::time::sleep;

use crate::rig::*;

async fn with_a_cache(rig: &Rig) -> Chat {
    rig.started("go", Answer::text("ok").usage(cached(0, 1000))).await
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_told_on_a_warm_process_and_after_its_loss() {
    for is_lost in [false, true] {
        let rig = Rig::new();
        let mut chat = with_a_cache(&rig).await;
        if is_lost {
            rig.backend.kill_processes();
        }
        rig.backend.push(Answer::text("ok").usage(cached(300, 800)));
        let reply = chat.go_on().await;
        assert_eq!(notices(&reply), [NoticeKind::CacheMiss]);
        let expected = "The prompt cache gave 300 of its 1000 tokens: the request gives no reason";
        assert!(reply.notices[0].message.starts_with(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_told_when_a_reply_is_asked_for_again() {
    let mut chat = with_a_cache(&Rig::new()).await;
    chat.history.pop();
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::CacheMiss]);
}

#[tokio::test(start_paused = true)]
async fn a_hit_and_an_edit_of_the_last_words_are_no_miss() {
    let rig = Rig::new();
    let chat = with_a_cache(&rig).await;
    rig.backend.push(Answer::text("ok").usage(cached(990, 5000)));
    let hit = chat.clone().go_on().await;
    rig.backend.push(Answer::text("ok").usage(cached(990, 10)));
    let edited = chat.clone().say("other words").await;
    assert_eq!([notices(&hit), notices(&edited)], [[], []]);
}

fn cause(reply: &Reply) -> &str {
    assert_eq!(notices(reply), [NoticeKind::CacheMiss]);
    reply.notices[0].message.split_once("tokens: ").unwrap().1
}

#[tokio::test(start_paused = true)]
async fn a_miss_names_the_setting_that_differs() {
    type Change = fn(Request) -> Request;
    let changes: [(Change, _); 4] = [
        (|request| request.system("Be brief."), "the system prompt has changed."),
        (
            |request| request.tools([Tool::new("new", "", json!({"type": "object"}))]),
            "the list of tools has changed.",
        ),
        (|request| request.thinking(ThinkingMode::Off), "the thinking mode has changed."),
        (|request| request.output_format(json!({})), "the output format has changed."),
    ];
    for (change, expected) in changes {
        let mut chat = with_a_cache(&Rig::new()).await;
        assert_eq!(cause(&chat.try_with(change).await.unwrap()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_names_the_message_that_differs() {
    let rig = Rig::new();
    let mut chat = with_a_cache(&rig).await;
    for _ in 0..3 {
        rig.backend.push(Answer::text("ok").usage(cached(1000, 0)));
        chat.go_on().await;
    }
    chat.history[2] = Message::user("edited");
    assert_eq!(cause(&chat.go_on().await), "the history differs from message 2 on.");
}

#[tokio::test(start_paused = true)]
async fn a_miss_names_the_lifetime_that_has_passed() {
    let mut chat = with_a_cache(&Rig::new()).await;
    sleep(MINUTE * 5).await;
    let reply = chat.go_on().await;
    assert_eq!(cause(&reply), "its lifetime of 5 minutes had passed.");
    assert_eq!(reply.notices[0].remedy, Some(Remedy::KeepWarm));
}

#[tokio::test(start_paused = true)]
async fn words_that_were_cancelled_and_replaced_are_not_missed() {
    let rig = Rig::new();
    let mut chat = with_a_cache(&rig).await;
    rig.backend.push(Answer::text("half").usage(cached(1000, 9000)).then_hang());
    drop(crate::cancel::stalled(&rig, &mut chat, Phase::Stream).await);
    chat.history.pop();
    rig.backend.script([Answer::text("ok").usage(cached(1000, 10))]);
    assert_eq!(notices(&chat.say("other words").await), []);
}

#[tokio::test(start_paused = true)]
async fn a_summary_with_another_choice_of_tool_is_told_of_its_miss() {
    let rig = Rig::rewinding(|builder| builder);
    let mut chat = with_a_cache(&rig).await;
    chat.history.push(Message::user("Sum it up."));
    let summary = |request: Request| request.one_off().tool_choice(tether_core::ToolChoice::None);
    assert_eq!(cause(&chat.try_with(summary).await.unwrap()), "`tool_choice` has changed.");
}
