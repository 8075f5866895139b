//! The notice for a request that should have read the prompt cache.

use tether_core::{Message, NoticeKind, Phase};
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
        let expected = "The prompt cache should have held 1000 tokens, but gave 300.";
        assert_eq!(reply.notices[0].message, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_told_when_a_reply_is_asked_for_again() {
    let mut chat = with_a_cache(&Rig::new()).await;
    chat.history.pop();
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::CacheMiss]);
}

#[tokio::test(start_paused = true)]
async fn a_hit_an_expiry_and_a_change_by_the_host_are_no_miss() {
    let rig = Rig::new();
    let chat = with_a_cache(&rig).await;
    let changed = chat.clone().try_with(|request| request.system("Be brief.")).await.unwrap();
    let mut edited = chat.clone();
    edited.history[0] = Message::user("edited");
    let edited = edited.go_on().await;
    rig.backend.push(Answer::text("ok").usage(cached(990, 50)));
    let hit = chat.clone().go_on().await;
    sleep(MINUTE * 5).await;
    let expired = chat.clone().go_on().await;
    assert_eq!([changed, edited, hit, expired].map(|reply| reply.notices.len()), [0; 4]);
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
