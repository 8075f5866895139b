//! A text that starts as an earlier one did is cut, and its conversation is sent that way ever after.

use std::time::Duration;

use tether_core::{CachePolicy, Message, NoticeKind, Reply, Route};

use super::Case;
use crate::suite::chat::Chat;
use crate::suite::fixtures::filled_in;
use crate::suite::host::Host;

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_cut_conversation_stays_warm[Append],
        a_cut_conversation_keeps_its_thinking_for_weeks,
        a_stored_conversation_is_not_cut_anew,
        cuts_can_be_turned_off,
    ]
}

const TEXT: usize = 20_000;

/// Opens a conversation with a question on one text.
async fn ask(host: &mut Host, question: &str) -> Reply {
    host.chat = Chat::new();
    host.say(&filled_in("Contract", TEXT, question)).await
}

/// The end of each of the host's blocks in the first message of the last request.
fn endings(host: &Host) -> Vec<String> {
    let sent = host.sent();
    let content = &sent.body["messages"][0]["content"];
    let blocks = content.as_array().map(|all| Vec::from_iter(all.iter().map(|it| &it["text"])));
    let texts = blocks.unwrap_or(vec![content]).into_iter().filter_map(|it| it.as_str());
    let own = texts.filter(|text| !text.starts_with('<'));
    own.map(|text| text[text.len().saturating_sub(7)..].to_owned()).collect()
}

fn tells_of_a_cut(reply: &Reply) -> bool {
    reply
        .notices
        .iter()
        .any(|it| it.kind == NoticeKind::InputAdjusted && it.message.contains("cut"))
}

async fn a_cut_conversation_stays_warm(host: &mut Host) {
    let mut told = Vec::new();
    for question in ["Who?", "What?", "When?"] {
        told.push(tells_of_a_cut(&ask(host, question).await));
    }
    assert_eq!(
        (told, endings(host)),
        (vec![false, true, false], vec!["twine.\n".into(), "\nWhen?".into()])
    );
    assert!(host.sent().usage.cache_read >= TEXT as u64 / 4);
    assert_eq!(host.say("Why?").await.route, Route::Append);
}

/// The stand-in voids thinking whose prefix has changed, and each call checks that none was.
async fn a_cut_conversation_keeps_its_thinking_for_weeks(host: &mut Host) {
    ask(host, "Who?").await;
    ask(host, "What?").await;
    host.say("Why?").await;
    host.stop().await;
    // By then all else that is known of the cache has gone.
    for name in ["key", "prefixes", "lines"] {
        std::fs::remove_file(host.site.home.join("cache/v1").join(name)).expect("the file");
    }
    host.skip(Duration::from_hours(30 * 24)).await;
    host.configure(|builder| builder.cache_policy(CachePolicy::Uncut)).await;
    host.say("And then?").await;
    assert_eq!(endings(host).len(), 2);
}

async fn a_stored_conversation_is_not_cut_anew(host: &mut Host) {
    ask(host, "Who?").await;
    let stored = host.chat.clone();
    host.skip(Duration::from_hours(2)).await;
    ask(host, "What?").await;
    ask(host, "Who?").await;
    assert_eq!(endings(host).len(), 2);
    host.restart().await;
    host.chat = stored;
    host.chat.history.push(Message::user("Why?"));
    let turn = host.begin(crate::upstream::Response::text("ok"));
    turn.finish().await.expect("a reply");
    host.check_request();
    assert_eq!(endings(host).len(), 1);
}

async fn cuts_can_be_turned_off(host: &mut Host) {
    host.configure(|builder| builder.cache_policy(CachePolicy::Uncut)).await;
    for question in ["Who?", "What?", "When?"] {
        ask(host, question).await;
        assert_eq!(endings(host).len(), 1);
    }
}
