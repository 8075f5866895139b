//! Thinking stays valid while a host only appends, and a change costs only the thinking after it.
//!
//! Every call of the suite checks that no thinking was lost, so most cases only set the scene.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use tether_core::{Account, Effort, Message, NoticeKind, Request, Route, Selection};

use super::Case;
use crate::suite::chat::Chat;
use crate::suite::fixtures::{has_notice, results, tool, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Gate, Response, text, thinking};

/// The two zones are 26 hours apart, so their dates always differ.
const TODAY: &str = "Etc/GMT+12";
const TOMORROW: &str = "Etc/GMT-14";

type Change = fn(&mut Host);
type Options = fn(Request) -> Request;

const CHANGES: [(&str, Change); 5] = [
    ("an_edit", |host| host.chat.history[2] = Message::user("Edited.")),
    ("a_compaction", |host| drop(host.chat.history.splice(..3, [Message::user("In short.")]))),
    ("a_new_prompt", |host| host.chat.system = "A new prompt.".into()),
    ("a_new_tool", |host| host.chat.tools.push(tool("grep"))),
    ("a_lost_store", |host| {
        fs::remove_dir_all(host.site.home.join("notes")).expect("the store can be removed");
        host.site.set("TZ", TOMORROW);
    }),
];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        it_lasts_for_months[Cli],
        it_lasts_on_an_old_branch[Cli],
        it_lasts_on_a_branch_with_the_same_words[Cli],
        it_lasts_on_another_account[Cli],
        it_lasts_in_a_reply_that_broke_off[Cli],
        it_lasts_when_each_process_ends_with_its_calls_open[Cli],
        conversations_with_the_same_words_keep_their_own_notes[Cli],
        it_stays_in_its_conversation,
        a_host_that_drops_it_gets_none_of_another_conversation,
        a_new_effort_keeps_the_prefix[Cli],
        a_new_effort_within_a_tool_loop_applies_or_gives_a_notice[Cli],
        a_call_without_tools_leaves_no_note_for_another[Cli],
        the_store_does_not_grow_with_requests[Cli],
    ];
    cases.extend(CHANGES.map(|(name, change)| {
        let case = async move |host: &mut Host| costs_only_the_void_thinking(host, change).await;
        Case::new(format!("{name}_gives_one_notice"), &[super::Need::Cli], case)
    }));
    cases
}

/// Restarts in `zone`, with the note on the date on, and all of tether's files that many days older.
async fn come_back(host: &mut Host, days: u64, zone: &str) {
    host.stop().await;
    for path in host.sandbox.files().iter().filter(|path| path.starts_with(&host.site.home)) {
        let file = File::options().write(true).open(path).expect("a file");
        let modified = file.metadata().and_then(|file| file.modified()).expect("a time");
        let then = modified.min(SystemTime::now()) - Duration::from_hours(24 * days);
        file.set_modified(then).expect("a time");
    }
    host.upstream.advance(Duration::from_hours(24 * days));
    host.site.set("TZ", zone);
    host.switch_notes(true).await;
}

async fn it_lasts_for_months(host: &mut Host) {
    come_back(host, 0, TODAY).await;
    host.work().await;
    for zone in [TOMORROW, TODAY] {
        come_back(host, 180, zone).await;
        host.elsewhere("Another conversation, which tidies the store.").await;
        host.say("Go on.").await;
    }
}

async fn it_lasts_on_an_old_branch(host: &mut Host) {
    come_back(host, 0, TODAY).await;
    host.work().await;
    let fork = host.chat.clone();
    host.say("Left.").await;
    let left = std::mem::replace(&mut host.chat, fork);

    // The same words get a note here that they did not get there.
    come_back(host, 150, TOMORROW).await;
    host.say("Left.").await;
    come_back(host, 150, TOMORROW).await;
    host.chat = left;
    host.say("Back on the first branch.").await;
}

async fn it_lasts_on_a_branch_with_the_same_words(host: &mut Host) {
    host.work().await;
    let fork = host.chat.clone();
    host.say("Left.").await;
    let left = std::mem::replace(&mut host.chat, fork);
    host.restart().await;
    host.say("Left.").await;
    host.restart().await;
    host.chat = left;
    host.say("Back on the first branch.").await;
}

async fn it_lasts_on_another_account(host: &mut Host) {
    host.work().await;
    let profile = host.sandbox.data().join("work-profile");
    fs::create_dir(&profile).expect("a folder");
    match &host.subscriber {
        Some(subscriber) => {
            subscriber.sign_in(Some(&profile), "work@example.com", Duration::from_hours(24))
        }
        None => fs::copy(host.sandbox.home().join(".claude.json"), profile.join(".claude.json"))
            .map(drop),
    }
    .expect("a profile");
    host.accounts = Selection::new(Account::new("work", profile), []);
    for words in ["Go on.", "And on."] {
        host.restart().await;
        assert_eq!(&*host.say(words).await.account, "work");
    }
}

async fn it_lasts_in_a_reply_that_broke_off(host: &mut Host) {
    come_back(host, 0, TODAY).await;
    host.chat.history.push(Message::user("Talk."));
    let response = Response::blocks([thinking("Hm."), text("Half never")]).hold(&Gate::new(), 7);
    let mut turn = host.begin(response);
    while turn.next().await.expect("some text").text().is_none() {}
    turn.cancel();
    let error = turn.finish().await.expect_err("a cancel");
    host.check_request();
    host.chat.history.push(error.partial().expect("a partial reply").clone());
    come_back(host, 2, TOMORROW).await;
    host.say("Go on.").await;
}

async fn it_lasts_when_each_process_ends_with_its_calls_open(host: &mut Host) {
    host.start_tools().await;
    for step in 1..=3 {
        host.restart().await;
        host.turn(results(&host.chat.history).with("Go on."), two_calls(step * 100)).await;
    }
}

/// Their first replies have no thinking either, so at first nothing tells them apart.
async fn conversations_with_the_same_words_keep_their_own_notes(host: &mut Host) {
    let mut chats = Vec::new();
    for zone in [TODAY, TOMORROW] {
        come_back(host, 0, zone).await;
        host.chat = Chat::new();
        host.chat.history.push(Message::user("Hi."));
        let turn = host.begin(Response::text("Hello."));
        host.finish(turn).await;
        assert_eq!(host.sent().body.to_string().matches("oday's date is").count(), 1);
        host.say("Think.").await;
        chats.push(host.chat.clone());
    }
    for chat in chats {
        come_back(host, 2, TODAY).await;
        host.chat = chat;
        host.say("Go on.").await;
    }
}

/// Two samples of one prompt, with the same answer.
async fn twins(host: &mut Host, keys: [Options; 2]) -> Vec<Chat> {
    let mut chats = Vec::new();
    for (options, thought) in keys.into_iter().zip(["The first thought.", "The second thought."]) {
        host.chat = Chat { options, ..Chat::new() };
        host.turn(
            Message::user("Is 91 prime?"),
            Response::blocks([thinking(thought), text("No.")]),
        )
        .await;
        chats.push(host.chat.clone());
    }
    chats
}

async fn it_stays_in_its_conversation(host: &mut Host) {
    let keyed: [Options; 2] = [|it| it.conversation("first"), |it| it.conversation("second")];
    for keys in [keyed, [Chat::new().options; 2]] {
        host.chat = twins(host, keys).await.remove(0);
        host.say("Why?").await;
        assert!(!host.sent().contains("The second thought."));
    }
}

async fn a_host_that_drops_it_gets_none_of_another_conversation(host: &mut Host) {
    let keys: [Options; 2] = [|it| it.conversation("first"), |it| it.conversation("second")];
    host.chat = Chat { cached: None, ..twins(host, keys).await.remove(0) };
    host.chat.history[1].content.remove(0);
    let reply = host.say("Why?").await;
    assert!(!host.sent().contains("The second thought."));
    assert_eq!(reply.route == Route::Append, host.appends());
}

/// The level that the last request asks for.
pub(super) fn effort(host: &Host) -> String {
    let sent = host.sent();
    let messages = sent.body["messages"].as_array().expect("messages").iter();
    let marked = messages.rev().find_map(|message| message["output_config"]["effort"].as_str());
    marked.or(sent.body["output_config"]["effort"].as_str()).unwrap_or_default().to_owned()
}

async fn a_new_effort_keeps_the_prefix(host: &mut Host) {
    host.work().await;
    let default = effort(host);
    let steps: [(Options, &str, bool); 4] = [
        (|request| request.effort(Effort::Low), "low", false),
        (|request| request.effort(Effort::Max), "max", true),
        (|request| request.effort(Effort::Max), "max", true),
        (|request| request, &default, false),
    ];
    for (options, level, restarts) in steps {
        if restarts {
            host.restart().await;
        }
        host.chat.options = options;
        let reply = host.say("Go on.").await;
        assert_eq!((effort(host).as_str(), &reply.notices[..]), (level, &[][..]));
        assert_eq!(reply.route == Route::Append, host.rewinds() && !restarts);
    }
    host.restart().await;
    host.say("And on.").await;
}

async fn a_new_effort_within_a_tool_loop_applies_or_gives_a_notice(host: &mut Host) {
    host.chat.options = |request| request.effort(Effort::Low);
    host.start_tools().await;
    host.chat.options = |request| request.effort(Effort::High);
    let reply = host.finish_tools().await;
    assert_eq!(effort(host) != "high", has_notice(&reply, NoticeKind::OptionIgnored));
    for _ in ["on that process", "on an import"] {
        host.say("Go on.").await;
        assert_eq!(effort(host), "high");
        host.restart().await;
    }
}

async fn a_call_without_tools_leaves_no_note_for_another(host: &mut Host) {
    let mut title = Chat { tools: Vec::new(), ..Chat::new() };
    std::mem::swap(&mut host.chat, &mut title);
    host.start_tools().await;
    let history = host.chat.history.clone();
    let says_so =
        |host: &Host| ["no tools", "tools have changed"].map(|it| host.sent().contains(it));
    for opening in ["Another history.", "Read both files."] {
        let mut reply = history[1].clone();
        reply.content.remove(0);
        reply.content[0] = "Another reply.".into();
        host.chat = Chat { history: vec![Message::user(opening), reply], ..Chat::new() };
        host.finish_tools().await;
        assert_eq!(says_so(host), [false; 2], "after {opening:?}");
    }
}

async fn the_store_does_not_grow_with_requests(host: &mut Host) {
    let stored = |host: &Host| {
        let folder = host.site.home.join("notes");
        host.sandbox.files().iter().filter(|path| path.starts_with(&folder)).count()
    };
    for thinks in [true, false] {
        host.chat = Chat { history: vec![Message::user(format!("{thinks}"))], ..Chat::new() };
        let mut counts = Vec::new();
        for turn in 0..12 {
            let blocks = thinks.then(|| thinking(format!("At {turn}.")));
            let call = host.begin(Response::blocks(blocks.into_iter().chain([text("ok")])));
            host.finish(call).await;
            host.chat.history.push(Message::user("Go on."));
            counts.push(stored(host));
        }
        assert_eq!(counts[4], counts[11], "{counts:?}");
    }
}

async fn costs_only_the_void_thinking(host: &mut Host, change: Change) {
    come_back(host, 0, TODAY).await;
    host.say("One.").await;
    host.say("Two.").await;
    host.start_tools().await;
    host.stop().await;
    let first = host.chat.history[..2].to_vec();
    let setup = (host.chat.request().setup().clone(), host.site.environment.clone());
    change(host);
    let keeps_the_first = host.chat.history.starts_with(&first)
        && setup == (host.chat.request().setup().clone(), host.site.environment.clone());
    host.chat.cached = None;
    host.restart().await;

    let reply = host.turn(results(&host.chat.history), Response::text("ok")).await;
    let told = reply.notices.iter().filter(|notice| notice.kind == NoticeKind::ThinkingDropped);
    let earlier_replies = host.chat.history.len() / 2 - 1;
    assert_eq!(
        (told.count(), host.sent().dropped.len()),
        (1, earlier_replies - usize::from(keeps_the_first))
    );
    for _ in ["on that process", "on an import"] {
        assert_eq!(host.say("Go on.").await.notices, []);
        host.restart().await;
    }
}
