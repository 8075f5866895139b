//! What workloads cost, beside the same bodies sent straight to the API.

use std::time::Duration;

use serde_json::json;
use tether_core::CacheLifetime::{self, FiveMinutes, OneHour};
use tether_core::{Block, CachePolicy, Message, NoticeKind, Role, Route, Stop};

use super::Case;
use crate::suite::bills::{ADDED, Bills, DOCUMENT, marked, question, tokens};
use crate::suite::fixtures::{block, filler, has_notice, image, pdf, results, two_calls};
use crate::suite::host::Host;
use crate::suite::simulator::Program;
use crate::upstream::{Gate, Response, Usage, text};

pub(super) fn cases() -> Vec<Case> {
    cases![
        questions_on_a_marked_document,
        marked_examples,
        a_marker_holds_on_each_kind_of_block,
        a_passing_block_after_the_marker,
        an_unmarked_document_is_written_twice_at_most,
        a_marked_prompt_before_changing_documents,
        a_growing_message_is_written_twice_at_most,
        a_large_marker_in_a_warm_conversation,
        an_hour_holds_on_the_last_reply,
        a_call_that_reads_nothing_waits_for_no_other,
        more_markers_than_slots_stay_legal,
        moving_markers_stay_warm[Append],
        a_stated_lifetime_holds,
        the_lifetime_can_be_set,
        one_off_calls_pay_for_no_write,
        one_off_calls_share_a_long_prompt,
        a_one_off_call_reads_its_conversation[Rewind],
        a_changing_prompt_is_named,
        a_cap_of_zero_only_writes_the_cache,
        long_turns_and_replies_keep_the_cache,
        a_short_lifetime_holds_after_a_small_block_for_an_hour,
        a_one_off_and_an_ordinary_call_share_a_document,
        pages_are_soon_written_no_more,
        a_shell_loop_reads_its_document,
        a_template_reads_its_document,
        a_scratchpad_is_written_once,
        a_restart_finds_the_entry_behind_a_long_turn,
        caching_can_be_turned_off,
    ]
}

async fn questions_on_a_marked_document(host: &mut Host) {
    let mut bills = Bills::default();
    for number in 0..4 {
        bills.call(host, question(host, marked(filler("Contract", DOCUMENT)), number)).await;
    }
    bills.read_as_the_api();
    assert!(!bills.is_limited);
}

async fn marked_examples(host: &mut Host) {
    let mut bills = Bills::default();
    let examples =
        [Message::user(filler("In", DOCUMENT)).with(image()), Message::assistant(marked("Out."))];
    for number in 0..3 {
        let history = [&examples[..], &[Message::user(format!("Item {number}"))]].concat();
        bills.call(host, host.chat.request_for(history)).await;
    }
    bills.read_as_the_api();
}

async fn a_marker_holds_on_each_kind_of_block(host: &mut Host) {
    let (call, result) = (
        json!({"type": "tool_use", "id": "a", "name": "read", "input": {}}),
        json!({"type": "tool_result", "tool_use_id": "a", "content": "Alpha"}),
    );
    let history = [
        Message::user(filler("Contract", DOCUMENT)).with(image()).with(pdf()),
        Message::assistant("Reading.").with(block(call)),
        Message::user(block(result)),
    ];
    for (at, index) in [(0, 1), (0, 2), (1, 0), (1, 1), (2, 0)] {
        let (mut bills, mut history) = (Bills::default(), history.clone());
        history[at].content[index] = marked(history[at].content[index].clone());
        host.chat.system = format!("Block {index} of message {at}.");
        for number in 0..2 {
            let passing = Message::user(filler(&format!("State {number}"), DOCUMENT / 4));
            let request = host.chat.request_for([&history[..], &[passing]].concat());
            bills.call(host, request.one_off()).await;
        }
        assert!(host.sent().usage.cache_read >= tokens(DOCUMENT), "{}", host.chat.system);
    }
}

async fn a_passing_block_after_the_marker(host: &mut Host) {
    for (marked_turns, status) in [(1, 20), (2, 20), (1, DOCUMENT)] {
        host.chat.system = filler(&format!("Rules {marked_turns} {status}"), DOCUMENT);
        let (mut bills, mut history) = (Bills::default(), Vec::<Message>::new());
        for number in 0..5 {
            let words = filler(&format!("Turn {number}"), DOCUMENT / 2);
            let mut sent = [&history[..], &[Message::user(&words)]].concat();
            for turn in sent.iter_mut().rev().step_by(2).take(marked_turns) {
                turn.content[0] = marked(turn.content[0].clone());
            }
            sent.push(Message::user(filler(&format!("State {number}"), status)));
            let request = host.chat.request_for(sent).cache_system(CacheLifetime::Default);
            let reply = bills.call(host, request.conversation("main")).await;
            history.extend([Message::user(words), reply.message]);
        }
        bills.read_as_the_api();
        assert!(host.sent().usage.cache_write() < tokens(DOCUMENT));
    }
}

async fn a_marked_prompt_before_changing_documents(host: &mut Host) {
    host.chat.system = filler("Rules", DOCUMENT);
    let mut bills = Bills::default();
    for number in 0..3 {
        let page = marked(filler(&format!("Page {number}"), 5000));
        let request = host.chat.request_for([Message::user(page).with(filler("Why", 2500))]);
        bills.call(host, request.cache_system(CacheLifetime::Default).one_off()).await;
    }
    bills.read_as_the_api();
}

/// The notes that follow a message move when it grows, and the entry behind them is lost.
async fn a_growing_message_is_written_twice_at_most(host: &mut Host) {
    let (mut bills, document) = (Bills::default(), filler("Contract", DOCUMENT));
    bills.call(host, host.chat.request_for([Message::user(&document)])).await;
    for number in 0..3 {
        bills.call(host, question(host, Block::text(&document), number)).await;
    }
    bills.leave_unread(2 * tokens(DOCUMENT));
}

async fn a_large_marker_in_a_warm_conversation(host: &mut Host) {
    let mut bills = Bills::default();
    let first = question(host, marked(filler("Summary", 5000)), 0);
    let mut history = first.messages().to_vec();
    history.push(bills.call(host, first).await.message);
    for number in 0..3 {
        let last = question(host, marked(filler("Contract", DOCUMENT)), number);
        bills.call(host, host.chat.request_for([&history, last.messages()].concat())).await;
    }
    // A process that cannot be given the marker is not replaced for it, so the first branch writes again.
    let again = if host.appends() && !host.rewinds() { tokens(DOCUMENT) } else { 0 };
    bills.leave_unread(bills.direct.iter().map(Usage::unread).sum::<u64>() + again);
}

/// A warm process holds its last reply already, so a marker on that takes a rewind.
async fn an_hour_holds_on_the_last_reply(host: &mut Host) {
    let (mut bills, mut history) = (Bills::default(), Vec::<Message>::new());
    host.tether.set_cache_lifetime(OneHour);
    for number in 0..3 {
        let mut sent = history.clone();
        if let Some(reply) = sent.last_mut() {
            reply.content[0] = reply.content[0].clone().cached(OneHour);
        }
        history.push(Message::user(filler(&format!("Turn {number}"), DOCUMENT)));
        sent.extend(history.last().cloned());
        let lifetime = if number == 0 { OneHour } else { FiveMinutes };
        history.push(
            bills.call(host, host.chat.request_for(sent).cache_history(lifetime)).await.message,
        );
    }
    bills.read_as_the_api();
    let Usage { cache_write_5m, cache_write_1h, .. } = host.sent().usage;
    assert!(cache_write_1h >= tokens(DOCUMENT), "{:#?}", bills.through);
    assert!(cache_write_5m >= tokens(DOCUMENT) || bills.is_limited, "{:#?}", bills.through);
}

async fn a_call_that_reads_nothing_waits_for_no_other(host: &mut Host) {
    host.chat.system = filler("Rules", 10_000);
    host.chat.history.push(Message::user("Hi."));
    let gate = Gate::new();
    let mut writer = host.begin(Response::text("ok").hold(&gate, 0));
    tokio::select! {
        () = async { while writer.next().await.is_some() {} } => panic!("the reply was not held"),
        () = gate.reached() => {}
    }
    let page = host.chat.request_for([Message::user(filler("Page", 4 * DOCUMENT))]).one_off();
    // The wait for a writer would end by itself, but only after this.
    let mut bills = Bills::default();
    let call = tokio::time::timeout(Duration::from_secs(25), bills.call(host, page));
    call.await.expect("no wait");
    gate.open();
    writer.finish().await.expect("a reply");
}

async fn an_unmarked_document_is_written_twice_at_most(host: &mut Host) {
    for is_one_off in [false, true] {
        let (mut bills, document) = (Bills::default(), filler(&is_one_off.to_string(), DOCUMENT));
        for number in 0..4 {
            let request = question(host, Block::text(&document), number);
            bills.call(host, if is_one_off { request.one_off() } else { request }).await;
        }
        bills.leave_unread(2 * tokens(DOCUMENT));
    }
}

async fn more_markers_than_slots_stay_legal(host: &mut Host) {
    let lifetimes = [FiveMinutes, OneHour, CacheLifetime::Default, FiveMinutes, FiveMinutes];
    let part =
        |(index, lifetime)| Block::text(filler(&format!("Part {index}"), 5000)).cached(lifetime);
    let parts = Message::new(Role::User, lifetimes.into_iter().enumerate().map(part));
    let reply = host.turn(parts.with("Well?"), Response::text("ok")).await;
    assert!(has_notice(&reply, NoticeKind::CacheLimited), "{:?}", reply.notices);
    host.say("And?").await;
}

/// Most hosts mark the last block, or the last two messages.
async fn moving_markers_stay_warm(host: &mut Host) {
    host.chat.options = |request| request.cache_tools(CacheLifetime::Default).cache_system(OneHour);
    for number in 0..7 {
        let words = filler(&format!("Turn {number}"), 5000);
        let (message, route) = match number {
            2 | 4 => (results(&host.chat.history), Route::Handoff),
            _ => (Message::user(words).with("Go on."), Route::Append),
        };
        host.chat.history.push(message);
        let blocks = host.chat.history.iter_mut().flat_map(|message| &mut message.content);
        for (back, block) in blocks.rev().enumerate() {
            block.take_cache_marker();
            if back < 3 {
                *block = marked(block.clone());
            }
        }
        let calls = two_calls(number);
        let reply =
            host.call(if matches!(number, 1 | 3) { calls } else { Response::text("ok") }).await;
        assert!(number == 0 || reply.route == route, "{number}: {:?}", reply.route);
    }
}

async fn a_stated_lifetime_holds(host: &mut Host) {
    for lifetime in [FiveMinutes, OneHour] {
        let document = Block::text(filler(lifetime.as_str(), DOCUMENT)).cached(lifetime);
        Bills::default().call(host, question(host, document, 0)).await;
        assert_written_for(lifetime, host.sent().usage);
    }
    host.chat.system = filler("Rules", DOCUMENT);
    let request = question(host, Block::text(filler("Page", DOCUMENT)), 0);
    let mut bills = Bills::default();
    bills.call(host, request.cache_system(OneHour).cache_history(FiveMinutes)).await;
    let Usage { cache_write_5m, cache_write_1h, .. } = host.sent().usage;
    assert!(cache_write_1h >= tokens(DOCUMENT));
    assert!(cache_write_5m >= tokens(DOCUMENT) || bills.is_limited, "{:?}", host.sent().usage);
}

fn assert_written_for(lifetime: CacheLifetime, usage: Usage) {
    let written = if lifetime == OneHour { usage.cache_write_1h } else { usage.cache_write_5m };
    assert!(written > 0 && written == usage.cache_write(), "{lifetime}: {usage:?}");
}

async fn the_lifetime_can_be_set(host: &mut Host) {
    for lifetime in [FiveMinutes, OneHour] {
        host.tether.set_cache_lifetime(lifetime);
        host.elsewhere(lifetime.as_str()).await;
        assert_written_for(lifetime, host.sent().usage);
    }
}

async fn one_off_calls_pay_for_no_write(host: &mut Host) {
    let mut bills = Bills::default();
    for number in 0..2 {
        let page = Message::user(filler(&format!("Page {number}"), DOCUMENT));
        bills.call(host, host.chat.request_for([page]).one_off()).await;
        assert_eq!(host.sent().usage.cache_write(), 0);
    }
    // The process that is left has to cache again for a conversation.
    host.say("Hi.").await;
    assert!(host.sent().usage.cache_write() > 0);
}

async fn one_off_calls_share_a_long_prompt(host: &mut Host) {
    host.chat.system = filler("Rules", DOCUMENT);
    let mut bills = Bills::default();
    for number in 0..3 {
        bills.call(host, question(host, "Item.".into(), number).one_off()).await;
    }
    bills.leave_unread(tokens(DOCUMENT));
    assert_written_for(FiveMinutes, bills.through[0]);
}

async fn a_one_off_call_reads_its_conversation(host: &mut Host) {
    host.say(&filler("Contract", DOCUMENT)).await;
    let summary = [&host.chat.history[..], &[Message::user(filler("Sum up", DOCUMENT))]].concat();
    Bills::default().call(host, host.chat.request_for(summary).one_off()).await;
    let usage = host.sent().usage;
    assert!(usage.cache_read >= tokens(DOCUMENT) && usage.cache_write() < ADDED, "{usage:?}");
}

async fn a_changing_prompt_is_named(host: &mut Host) {
    let mut notices = Vec::new();
    for minute in 0..2 {
        let system =
            json!([marked(filler("Rules", DOCUMENT)), text(format!("It is 9:0{minute}."))]);
        let body =
            json!({"model": host.chat.model, "system": system, "messages": [Message::user("Hi.")]});
        let request = serde_json::from_value(body).expect("a request");
        notices.push(Bills::default().call(host, request).await.notices);
    }
    let named = |at: usize| notices[at].iter().any(|it| it.message.contains("after `system[0]`"));
    assert_eq!([named(0), named(1)], [false, true], "{notices:?}");
}

async fn a_cap_of_zero_only_writes_the_cache(host: &mut Host) {
    host.chat.system = filler("Rules", DOCUMENT);
    let request =
        host.chat.request_for([Message::user("warmup")]).cache_system(CacheLifetime::Default);
    let cut = Response::text("The").stop("max_tokens").unhurried();
    let reply = Bills::default().answer(host, request.max_tokens(0), cut).await;
    assert_eq!((reply.message.content, reply.stop), (Vec::new(), Stop::MaxTokens));
    assert_eq!(host.sent().body["max_tokens"], 1);
    host.say("Hi.").await;
    assert!(host.sent().usage.cache_read >= tokens(DOCUMENT));
}

/// The service looks only 20 positions back for an entry.
async fn long_turns_and_replies_keep_the_cache(host: &mut Host) {
    host.say(&filler("Contract", DOCUMENT)).await;
    let many =
        |what: &'static str| (0..25).map(move |number| filler(&format!("{what} {number}"), 400));
    let files = || Message::new(Role::User, many("File"));
    let claims = Response::blocks(many("Claim").map(text));
    let ok = || Response::text("ok");
    for (message, response) in
        [(files(), ok()), (files(), claims), (Message::user("Why?"), ok()), (files(), ok())]
    {
        host.chat.history.push(message);
        let cached = host.sent().usage.total();
        let reply = Bills::default().answer(host, host.chat.request(), response).await;
        assert!(
            host.sent().usage.cache_read + ADDED >= cached,
            "{cached}: {:?}",
            host.sent().usage
        );
        host.chat.history.push(reply.message);
    }
}

async fn a_short_lifetime_holds_after_a_small_block_for_an_hour(host: &mut Host) {
    let document = Block::text(filler("Contract", DOCUMENT)).cached(FiveMinutes);
    let message = Message::user(Block::text("Rules.").cached(OneHour)).with(document).with("Well?");
    let mut bills = Bills::default();
    bills.call(host, host.chat.request_for([message])).await;
    assert!(host.sent().usage.cache_write_5m >= tokens(DOCUMENT) || bills.is_limited);
}

/// An entry of five minutes is not read before a breakpoint of an hour that misses.
async fn a_one_off_and_an_ordinary_call_share_a_document(host: &mut Host) {
    let (mut bills, document) = (Bills::default(), marked(filler("Contract", DOCUMENT)));
    bills.call(host, question(host, document.clone(), 0).one_off()).await;
    bills.call(host, question(host, document, 1)).await;
    bills.cost_at_most(host, (1.15, 1.15));
}

async fn pages_are_soon_written_no_more(host: &mut Host) {
    let bills = Bills::of(host, Program::Pages, 4).await;
    bills.cost_at_most(host, (1.6, 1.06));
    assert_eq!(host.sent().usage.cache_write(), 0);
    // A conversation beside them is cached from its second call.
    host.chat.system = "Be brief.".into();
    for words in [filler("Contract", DOCUMENT), "Why?".into(), "How?".into()] {
        host.chat.history.push(Message::user(words));
        let reply = Bills::default().call(host, host.chat.request()).await;
        host.chat.history.push(reply.message);
    }
    assert!(host.sent().usage.cache_read >= tokens(DOCUMENT));
}

async fn a_shell_loop_reads_its_document(host: &mut Host) {
    Bills::of(host, Program::DocumentInAShellLoop, 4).await.cost_at_most(host, (1.12, 0.56));
}

async fn a_template_reads_its_document(host: &mut Host) {
    Bills::of(host, Program::Template, 5).await.cost_at_most(host, (0.92, 0.46));
}

async fn a_scratchpad_is_written_once(host: &mut Host) {
    Bills::of(host, Program::Scratchpad, 6).await.cost_at_most(host, (0.87, 0.48));
}

async fn a_restart_finds_the_entry_behind_a_long_turn(host: &mut Host) {
    host.say(&filler("Contract", DOCUMENT)).await;
    host.restart().await;
    host.chat.history.push(Message::new(Role::User, (0..45).map(|it| format!("File {it}."))));
    Bills::default().call(host, host.chat.request()).await;
    assert!(host.sent().usage.cache_read >= tokens(DOCUMENT));
}

async fn caching_can_be_turned_off(host: &mut Host) {
    host.say(&filler("Contract", DOCUMENT)).await;
    host.chat.history.push(Message::user(marked(filler("Why", DOCUMENT))));
    let reply =
        Bills::default().call(host, host.chat.request().cache_policy(CachePolicy::Off)).await;
    assert_eq!(host.sent().usage.input, host.sent().usage.total());
    assert!(!has_notice(&reply, NoticeKind::CacheMiss));
}
