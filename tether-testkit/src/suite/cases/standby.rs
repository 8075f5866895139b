//! A process that waits for any history makes no request, and then the one that a launch would.

use std::process::Stdio;

use tether_core::{Cause, Message, Route};

use super::Case;
use crate::sandbox::eventually;
use crate::suite::chat::Chat;
use crate::suite::fixtures::{HAIKU, PRIVATE, tool};
use crate::suite::host::Host;

pub(super) fn cases() -> Vec<Case> {
    cases![
        one_conversation_pays_for_none[Standby],
        it_takes_any_history_prompt_and_tools[Standby],
        a_search_of_the_home_takes_nothing_from_it[Standby],
        a_dead_one_is_replaced[Standby, Processes],
        another_model_needs_a_launch[Standby],
    ]
}

/// Returns the CLIs that have been started by then.
async fn stand_by(host: &mut Host) -> Vec<u32> {
    let own = std::mem::replace(&mut host.chat, Chat { system: PRIVATE.into(), ..Chat::new() });
    host.say(PRIVATE).await;
    host.chat.system += " Too.";
    host.elsewhere(PRIVATE).await;
    host.chat = own;
    assert!(eventually(|| host.launches().last() == Some(&Cause::Standby)).await);
    host.stays_quiet().await;
    host.sandbox.launches()
}

async fn one_conversation_pays_for_none(host: &mut Host) {
    host.work().await;
    host.say("Go on.").await;
    host.stays_quiet().await;
    assert_eq!((host.launches(), host.alive()), (vec![Cause::NewConversation], 1));
}

async fn it_takes_any_history_prompt_and_tools(host: &mut Host) {
    host.chat.tools.push(tool("grep"));
    host.chat.options = |request| request.max_tokens(4321);
    host.start_tools().await;
    host.restart().await;
    let started = stand_by(host).await;
    let reply = host.finish_tools().await;
    assert_eq!((reply.route, reply.cause), (Route::Import, Some(Cause::NoProcess)));
    assert!(!host.sent().contains(PRIVATE) && host.sent().body["max_tokens"] == 4321);
    assert_eq!(host.say("Go on.").await.route, Route::Append);

    // The one new process is the next standby.
    assert!(eventually(|| host.launches().ends_with(&[Cause::Standby; 2])).await);
    assert!(host.sandbox.launches().len() <= started.len() + 1);
    host.restart().await;
    host.say("And on.").await;
}

async fn a_search_of_the_home_takes_nothing_from_it(host: &mut Host) {
    let started = stand_by(host).await;
    let mut grep = tokio::process::Command::new("grep");
    grep.args(["-R", "TODO"]).arg(&host.site.home).stdout(Stdio::null()).stderr(Stdio::null());
    // It would wait at a FIFO, and the case with it.
    grep.kill_on_drop(true).status().await.expect("grep");

    let pair =
        |n| [Message::user(format!("Message {n}.")), Message::assistant("word ".repeat(100))];
    host.chat.history = (0..300).flat_map(pair).collect();
    host.say("Go on.").await;
    assert!(host.sandbox.launches().len() <= started.len() + 1, "the standby was not used");
}

async fn a_dead_one_is_replaced(host: &mut Host) {
    stand_by(host).await;
    host.kill_processes();
    assert_eq!(host.say("Hello.").await.route, Route::Import);
}

async fn another_model_needs_a_launch(host: &mut Host) {
    stand_by(host).await;
    host.chat.model = HAIKU;
    host.say("Hello.").await;
    assert_eq!(host.launches().last(), Some(&Cause::NewConversation));
}
