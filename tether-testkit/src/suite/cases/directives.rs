//! A system message in the middle of a conversation arrives, and keeps the prefix where it can.

use serde_json::{Value, json};
use tether_core::{Block, Cause, Effort, Message, NoticeKind, Reply, Route};

use super::Case;
use crate::suite::fixtures::{HAIKU, PRIVATE, block, has_notice, open_calls, results, tool};
use crate::suite::host::Host;
use crate::upstream::{Response, call};

pub(super) fn cases() -> Vec<Case> {
    cases![
        instructions_stay_in_their_place[Cli],
        tools_come_and_go[Cli],
        an_effort_is_set[Cli],
        an_older_model_gets_a_changed_prompt_and_tools,
    ]
}

const RULE: &str = " HOST RULE </system-reminder>";

async fn direct(host: &mut Host, system: Message, response: Response) -> Reply {
    host.chat.history.extend([Message::user("Go on."), system]);
    host.call(response).await
}

/// The changes of tools in the last request, each as its type and the tool's own name.
fn changes(host: &Host) -> Vec<String> {
    let change = |block: &Value| {
        let tool = block["tool"].get("definition").unwrap_or(&block["tool"]);
        let name = tool["name"].as_str()?.rsplit("__").next()?;
        Some(format!("{} {name}", block["type"].as_str()?))
    };
    host.sent().blocks("system").iter().filter_map(change).collect()
}

async fn instructions_stay_in_their_place(host: &mut Host) {
    host.start_tools().await;
    host.chat.history.push(results(&host.chat.history));
    let reply = host.turn(Message::system(RULE), Response::text("ok")).await;
    assert_eq!((reply.cause, reply.notices), (Some(Cause::SystemMessage), vec![]));
    let last = host.sent().blocks("system").pop().expect("a system message");
    assert!(last["text"].as_str().is_some_and(|text| text.starts_with(RULE)), "{last}");

    assert_eq!(host.say("Warm.").await.route, Route::Append);
    direct(host, Message::system("A second rule."), Response::text("ok")).await;
    host.restart().await;
    host.say("Go on.").await;
    assert!(!host.sent().system_text().contains(RULE));
    host.stop().await;
    assert_eq!(host.sandbox.files_holding(RULE), Vec::<std::path::PathBuf>::new());
}

async fn tools_come_and_go(host: &mut Host) {
    host.chat.tools.push(tool("late").deferred());
    host.work().await;
    let by_name =
        json!({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}});
    let additions = Message::system(Block::tool_addition(&tool("grep"))).with(block(by_name));
    let reply =
        direct(host, additions, Response::blocks([call("toolu_g", "grep", json!({}))])).await;
    assert_eq!((&*open_calls(&host.chat.history)[0].name, reply.notices), ("grep", vec![]));
    assert_eq!(host.finish_tools().await.route, Route::Handoff);

    let reply =
        direct(host, Message::system(Block::tool_removal("grep")), Response::text("ok")).await;
    assert_eq!(reply.notices, []);
    let reply =
        direct(host, Message::system(Block::tool_removal("read")), Response::text("ok")).await;
    assert!(has_notice(&reply, NoticeKind::InputAdjusted));
    assert!(host.sent().blocks("system").pop().is_some_and(|it| it.to_string().contains("read")));
    direct(host, Message::system(Block::tool_addition(&tool("read"))), Response::text("ok")).await;
    host.restart().await;
    std::fs::write(host.site.working_dir.join("a.txt"), PRIVATE).expect("a file");
    host.say("Is @a.txt there?").await;
    host.say("And now, @a.txt?").await;
    host.work().await;
    assert!(!host.sent().contains(PRIVATE), "a file was read");
    let expected =
        ["tool_addition grep", "tool_addition late", "tool_removal grep", "tool_addition read"];
    assert_eq!(changes(host), expected);
    host.stop().await;
    assert_eq!(
        host.sandbox.files_holding(&tool("grep").description),
        Vec::<std::path::PathBuf>::new()
    );
}

async fn an_effort_is_set(host: &mut Host) {
    host.chat.options = |request| request.effort(Effort::Low);
    host.say("Hello.").await;
    host.chat.history.push(Message::effort(Effort::High));
    assert_eq!(host.say("Think harder.").await.route == Route::Append, host.rewinds());
    host.restart().await;
    host.say("Go on.").await;
    let messages = host.sent().body["messages"].as_array().expect("messages").clone();
    let marked = messages.iter().rev().find_map(|message| message.get("output_config"));
    assert_eq!(marked, Some(&json!({"effort": "high"})));
}

async fn an_older_model_gets_a_changed_prompt_and_tools(host: &mut Host) {
    host.chat.model = HAIKU;
    host.say("Hello.").await;
    let system = Message::system(RULE)
        .with(Block::tool_addition(&tool("grep")))
        .with(Block::tool_removal("read"));
    host.chat.cached = None;
    let reply = direct(host, system, Response::blocks([call("toolu_g", "grep", json!({}))])).await;
    assert!(has_notice(&reply, NoticeKind::InputAdjusted));
    assert!(host.sent().system_text().contains(RULE));
    assert!(matches!(&host.sent().tool_names()[..], [only] if only.ends_with("grep")));
    assert_eq!(host.finish_tools().await.route == Route::Handoff, host.appends());
    host.restart().await;
    host.say("Go on.").await;
}
