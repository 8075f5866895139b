//! The main job: an agent's loop on the host's prompt, tools and history.

use serde_json::{Value, json};
use tether_core::{
    Block, Cause, Delta, Effort, Event, Message, Record, Request, Route, Stop, ThinkingMode,
    ToolCall,
};

use super::Case;
use crate::suite::fixtures::{HAIKU, SONNET, results, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Gate, Response, call, text, thinking};

pub(super) fn cases() -> Vec<Case> {
    cases![
        tokens_are_counted_with_no_request[Cli],
        a_reply_arrives_whole_with_its_usage,
        a_tool_loop_stays_on_one_process[Append],
        each_kind_of_output_streams,
        the_prompt_and_the_tools_are_the_hosts,
        a_host_needs_no_prompt_and_no_tools,
        a_history_is_imported_as_structure,
        options_reach_the_request,
        redacted_thinking_is_kept,
    ]
}

async fn a_reply_arrives_whole_with_its_usage(host: &mut Host) {
    let blocks = [
        thinking("Hm."),
        text("a\u{2028}b\u{2029}\r\n\u{1b}[0m 🦀"),
        call("toolu_a", "read", json!({"path": "a"})),
    ];
    let reply = host.turn(Message::user("Read."), Response::blocks(blocks.clone())).await;
    assert_eq!((json!(reply.message.content), reply.stop), (json!(blocks), Stop::ToolUse));
    assert_eq!((reply.route, reply.cause), (Route::Import, Some(Cause::NewConversation)));

    let reply = host.finish_tools().await;
    let (got, billed) = (reply.usage, host.sent().usage);
    assert_eq!(reply.stop, Stop::EndTurn);
    assert_eq!(
        (got.input, got.cache_read, got.cache_write),
        (billed.input, billed.cache_read, billed.cache_write())
    );
    assert!(got.cache_read > 0 && got.output > 1, "{got:?}");
    let is_request = |record: &&Record| matches!(record, Record::Request(_));
    assert_eq!(host.records().iter().filter(is_request).count(), 2);
}

async fn a_tool_loop_stays_on_one_process(host: &mut Host) {
    host.start_tools().await;
    host.stays_quiet().await;
    let results = results(&host.chat.history);
    let replies = [
        host.turn(results, two_calls(2)).await,
        host.finish_tools().await,
        host.say("Thanks.").await,
    ];
    assert_eq!(replies.map(|reply| reply.route), [Route::Handoff, Route::Handoff, Route::Append]);
    assert_eq!(host.launches(), [Cause::NewConversation]);
}

async fn each_kind_of_output_streams(host: &mut Host) {
    let gates = [Gate::new(), Gate::new(), Gate::new()];
    let blocks = [thinking("Hm."), text("So."), call("toolu_a", "read", json!({"path": "a"}))];
    // Each gate comes right after the first delta of its block.
    let [first, second, third] = &gates;
    let response = Response::blocks(blocks).hold(first, 3).hold(second, 7).hold(third, 10);
    host.chat.history.push(Message::user("Talk."));
    let mut turn = host.begin(response);
    while let Some(event) = turn.next().await {
        match event {
            Event::BlockDelta { delta: Delta::Thinking(_), .. } => first.open(),
            Event::BlockDelta { delta: Delta::Text(_), .. } => second.open(),
            Event::BlockDelta { delta: Delta::Arguments(_), .. } => third.open(),
            _ => {}
        }
    }
    host.finish(turn).await;
}

async fn the_prompt_and_the_tools_are_the_hosts(host: &mut Host) {
    host.say("Hello.").await;
    let sent = host.sent();
    assert!(sent.system_text().ends_with(&host.chat.system), "{}", sent.system_text());
    let added = sent.system_text().len() - host.chat.system.len();
    assert!(added < 200, "more than one line was added to the prompt: {}", sent.system_text());
    let names = sent.tool_names();
    assert!(matches!(&names[..], [only] if only.ends_with("read")), "{names:?}");
}

async fn a_host_needs_no_prompt_and_no_tools(host: &mut Host) {
    host.chat.system.clear();
    host.chat.tools.clear();
    host.say("Hello.").await;
    host.say("Again.").await;
    assert_eq!(host.sent().tool_names(), [""; 0]);
    assert!(host.sent().system_text().len() < 200, "{}", host.sent().system_text());
}

async fn a_history_is_imported_as_structure(host: &mut Host) {
    let call = ToolCall::new("toolu_a", "read", json!({"path": "a"}));
    let reply = Message::assistant(Block::thinking("Hm.", "c2lnbmVk")).with(call);
    host.chat.history = vec![Message::user("Read a."), reply.clone()];
    assert_eq!(host.finish_tools().await.cause, Some(Cause::NoProcess));

    let (sent, blocks) = (host.sent(), host.sent().blocks("assistant"));
    assert_eq!(blocks[0], json!(reply.content[0]));
    assert_eq!(blocks[1]["name"], sent.tool_names()[0]);
    host.say("Thanks.").await;
}

async fn options_reach_the_request(host: &mut Host) {
    let mut sent_with = async |model, options: fn(Request) -> Request| -> Value {
        (host.chat.model, host.chat.options, host.chat.cached) = (model, options, None);
        host.say("Hello.").await;
        host.sent().body.clone()
    };
    let body = sent_with(SONNET, |request| request.max_tokens(777).effort(Effort::Low)).await;
    assert_eq!(
        (&body["max_tokens"], &body["output_config"]["effort"]),
        (&json!(777), &json!("low"))
    );
    let body = sent_with(HAIKU, |request| request.thinking(ThinkingMode::Budget(2048))).await;
    assert_eq!(body["thinking"]["budget_tokens"], 2048);
    let body = sent_with(HAIKU, |request| request.thinking(ThinkingMode::Off)).await;
    assert!(matches!(body["thinking"]["type"].as_str(), None | Some("disabled")), "{body}");
}

async fn redacted_thinking_is_kept(host: &mut Host) {
    let blocks = [json!({"type": "redacted_thinking", "data": "c2VjcmV0"}), text("So.")];
    let reply = host.turn(Message::user("Think."), Response::blocks(blocks.clone())).await;
    assert_eq!(json!(reply.message.content), json!(blocks));
    host.restart().await;
    host.say("Go on.").await;
    assert_eq!(host.sent().blocks("assistant"), blocks);
}

async fn tokens_are_counted_with_no_request(host: &mut Host) {
    let filler = crate::suite::fixtures::filler;
    let mut tool = crate::suite::fixtures::tool("read");
    tool.description = filler("Reads", 4000).into();
    let history = [
        Message::user(filler("Why", 4000)),
        Message::assistant(filler("So", 4000)),
        Message::user("Go on."),
    ];
    let request = host.chat.request_for(history).system(filler("Rules", 4000)).tools([tool]);
    let counted = host.tether.count_tokens(request.clone()).await.expect("a count");
    let billed = host.upstream.bill_directly("", &serde_json::json!(request)).total();
    assert!(counted.abs_diff(billed) < billed / 20, "{counted} for {billed}");
    assert_eq!(host.sandbox.files_holding("Why rope"), [""; 0].map(std::path::PathBuf::from));
}
