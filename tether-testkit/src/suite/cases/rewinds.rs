//! A process that goes back sends what a new one would, and nothing of what it held.

use serde_json::json;
use tether_core::{Block, Effort, Message, Request, Route, ToolResult};

use super::{Case, Need};
use crate::suite::chat::Chat;
use crate::suite::disruption::Disruption;
use crate::suite::fixtures::{HAIKU, PRIVATE, SONNET, image, open_calls, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Response, call, text, thinking};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        another_conversation_gets_none_of_the_notes[Rewind, Cli],
        another_conversation_gets_none_of_the_thinking[Rewind],
        an_opening_of_one_character_costs_no_stray_request[Rewind, Cli],
        each_message_can_be_edited[Rewind],
        an_imported_message_can_be_edited[Rewind],
        rewriting_answered_results_is_an_import[Rewind],
        each_item_is_told_what_the_cli_alters[Rewind, Cli],
        a_screenshot_late_in_a_tool_loop_needs_no_launch[Rewind],
        a_new_effort_survives_a_screenshot[Rewind, Cli],
        a_system_message_stays_in_its_conversation[Rewind, Cli],
    ];
    for (family, model) in [("sonnet", SONNET), ("haiku", HAIKU)] {
        let batch = async move |host: &mut Host| a_batch_shares_only_its_process(host, model).await;
        let input = async move |host: &mut Host| awkward_input_needs_no_launch(host, model).await;
        cases.push(Case::new(
            format!("a_batch_shares_only_its_process_on_{family}"),
            &[Need::Rewind],
            batch,
        ));
        cases.push(Case::new(
            format!("awkward_input_needs_no_launch_on_{family}"),
            &[Need::Rewind],
            input,
        ));
    }
    cases
}

/// Makes the call for `chat` on a process that has held something else, and then on a new one.
async fn assert_as_if_new(host: &mut Host, chat: Chat) {
    host.chat = chat.clone();
    assert_eq!(host.call(Response::text("ok")).await.route, Route::Rewind);
    let rewound = host.sent();
    assert!(!rewound.contains(PRIVATE));
    host.restart().await;
    host.chat = chat;
    host.call(Response::text("ok")).await;
    assert_eq!(rewound.prompt(), host.sent().prompt());
}

fn opening_with(words: &str, like: &Chat) -> Chat {
    Chat { history: vec![Message::user(words)], cached: None, ..like.clone() }
}

async fn a_batch_shares_only_its_process(host: &mut Host, model: &'static str) {
    (host.chat.model, host.chat.options) = (model, Request::one_off);
    let calling =
        Response::blocks([text(PRIVATE), call("toolu_a", "read", json!({"path": PRIVATE}))]);
    let cut = Response::text(PRIVATE).stop("max_tokens").unhurried();
    for (item, response) in [Response::text(PRIVATE), calling, cut].into_iter().enumerate() {
        host.chat = opening_with(&format!("{PRIVATE} {item}"), &host.chat);
        host.call(response).await;
        assert_eq!(host.sent().body.to_string().matches(PRIVATE).count(), 1);
    }
    assert_eq!(host.launches().len(), 1);
    assert_as_if_new(host, opening_with("The last item.", &host.chat)).await;
}

/// The brake does not hold for so short a context.
async fn an_opening_of_one_character_costs_no_stray_request(host: &mut Host) {
    host.chat = opening_with("The first item.", &host.chat);
    host.chat.options = Request::one_off;
    host.call(Response::text("ok")).await;
    host.chat = opening_with("?", &host.chat);
    host.chat.history.extend([Message::assistant("Yes?"), Message::user("Go on.")]);
    assert_eq!(host.call(Response::text("ok")).await.route, Route::Import);
}

/// The first conversation has notes of two days, and of a change of effort.
async fn another_conversation_gets_none_of_the_notes(host: &mut Host) {
    host.switch_notes(true).await;
    for zone in ["Etc/GMT+12", "Etc/GMT-14"] {
        host.site.set("TZ", zone);
        host.configure(Disruption::settings).await;
        host.say(PRIVATE).await;
    }
    (host.chat.options, host.chat.cached) = (|request: Request| request.effort(Effort::Low), None);
    host.say(PRIVATE).await;
    assert_as_if_new(host, opening_with("Hello.", &Chat::new())).await;
}

async fn another_conversation_gets_none_of_the_thinking(host: &mut Host) {
    host.configure(Disruption::settings).await;
    let mut chats = Vec::new();
    for thought in ["Hm.", PRIVATE] {
        host.chat = opening_with("Hi.", &host.chat);
        let turn = host.begin(Response::blocks([thinking(thought), text("Hello.")]));
        host.finish(turn).await;
        chats.push(host.chat.clone());
        host.say("Go on.").await;
    }
    chats[0].history.push(Message::user("And on."));
    assert_as_if_new(host, chats.swap_remove(0)).await;
}

async fn each_message_can_be_edited(host: &mut Host) {
    host.chat.options = |request| request.conversation("main");
    let mut before = Vec::new();
    for _ in 0..3 {
        before.push(host.chat.clone());
        host.turn(Message::user(PRIVATE), two_calls(before.len())).await;
        host.finish_tools().await;
    }
    while let Some(chat) = before.pop() {
        host.chat = chat;
        assert_eq!(host.say("Other words.").await.route, Route::Rewind);
        assert_eq!(host.sent().body.to_string().matches(PRIVATE).count(), before.len());
    }
    assert_eq!(host.launches().len(), 1);
    host.restart().await;
    host.say("Go on.").await;
}

async fn an_imported_message_can_be_edited(host: &mut Host) {
    host.work().await;
    let mut edited = host.chat.clone();
    host.say(PRIVATE).await;
    host.restart().await;
    host.say("Go on.").await;
    edited.history.push(Message::user("Other words."));
    assert_as_if_new(host, edited).await;
}

async fn rewriting_answered_results_is_an_import(host: &mut Host) {
    host.start_tools().await;
    let (before_the_edit, edited) =
        (host.chat.clone(), results_of(host, &[Block::text("Cleared.")], false));
    host.turn(results_of(host, &[Block::text(PRIVATE)], false), Response::text("ok")).await;
    host.chat.history[2] = edited;
    host.chat.branch_from(&before_the_edit);
    assert_eq!(host.say("Go on.").await.route, Route::Import);
    assert!(!host.sent().contains(PRIVATE));
}

/// The second item shares the message that is altered, which the process has seen before.
async fn each_item_is_told_what_the_cli_alters(host: &mut Host) {
    let call = tether_core::ToolCall::new("toolu_a", "read", json!({"line": (1u64 << 53) + 1}));
    let results = Message::results([call.result("alpha")]);
    let shared =
        [Message::user("Read."), Message::assistant(call), results, Message::assistant("Done.")];
    for (words, route) in [("One.", Route::Import), ("Two.", Route::Rewind)] {
        let history = [&shared[..], &[Message::user(words)]].concat();
        let request = Request::with_setup(host.chat.request().setup().clone(), history);
        host.requests += 1;
        let reply = host.tether.complete(request.one_off()).await.expect("a reply");
        assert_eq!(reply.route, route);
        assert!(reply.notices.iter().any(|it| it.message.contains("2^53")), "{:?}", reply.notices);
    }
}

fn results_of(host: &Host, content: &[Block], is_error: bool) -> Message {
    Message::results(open_calls(&host.chat.history).into_iter().map(|call| {
        let mut result = ToolResult::new(call.id, content.to_vec());
        result.is_error = is_error;
        result
    }))
}

async fn awkward_input_needs_no_launch(host: &mut Host, model: &'static str) {
    host.chat.model = model;
    // The first of these adds its notes in a rehearsal, and the second in its request.
    host.chat.options = |request| request.conversation("main");
    host.say("Hello.").await;
    host.chat = opening_with("Look.", &host.chat);
    host.call(two_calls(0)).await;
    let results = [(vec![image()], false), (vec![], false), (vec!["exit 1\n".into()], true)];
    for (turn, (content, is_error)) in results.into_iter().enumerate() {
        host.turn(results_of(host, &content, is_error), two_calls(turn + 1)).await;
    }
    host.turn(results_of(host, &["ok".into()], false).with(image()), Response::text("ok")).await;
    host.turn(Message::user("And this?").with(image()), Response::text("ok")).await;
    assert_eq!((host.say("Go on.").await.route, host.launches().len()), (Route::Append, 1));
    host.restart().await;
    host.say("And on.").await;
}

/// The user's last words are by then too far back to feed all since.
async fn a_screenshot_late_in_a_tool_loop_needs_no_launch(host: &mut Host) {
    host.start_tools().await;
    for turn in 1..27 {
        host.turn(results_of(host, &["ok".into()], false), two_calls(turn)).await;
    }
    host.turn(results_of(host, &[image()], false), Response::text("ok")).await;
    assert_eq!(host.launches().len(), 1);
}

/// The CLI forgets the effort of a reply that it is fed.
async fn a_new_effort_survives_a_screenshot(host: &mut Host) {
    host.start_tools().await;
    host.turn(results_of(host, &[image()], false), Response::text("ok")).await;
    host.chat.options = |request| request.effort(Effort::Low);
    host.start_tools().await;
    for turn in [8, 9] {
        host.turn(results_of(host, &[image()], false), two_calls(turn)).await;
    }
    host.finish_tools().await;
    host.restart().await;
    host.say("Go on.").await;
}

async fn a_system_message_stays_in_its_conversation(host: &mut Host) {
    host.configure(Disruption::settings).await;
    host.chat.history.extend([Message::user("Hi."), Message::system(PRIVATE)]);
    host.call(Response::text("ok")).await;
    assert!(host.sent().contains(PRIVATE));
    assert_as_if_new(host, opening_with("Hello.", &host.chat)).await;
}
