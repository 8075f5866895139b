//! What a host sends arrives as it is, or is refused by name, or gives a notice.

use serde_json::{Value, json};
use tether_core::{
    Block, Effort, ErrorKind, Json, Message, NoticeKind, Request, Role, ThinkingMode, Tool,
    ToolCall, ToolResult,
};

use super::{Case, Need};
use crate::suite::fixtures::{HAIKU, SONNET, block, has_notice, image, open_calls, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Response, call};

const BIG: u64 = 1_234_567_890_123_456_789;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        a_model_thinks_only_if_the_api_would[Cli],
        an_option_that_is_fitted_to_the_model_gives_a_notice[Cli],
        the_model_is_the_one_that_was_named[Cli],
        media_by_address_arrives[Cli],
        too_many_images_are_refused[Cli],
        many_images_arrive[Cli],
        blocks_of_server_tools_arrive[Cli],
        a_long_number_is_rounded_with_a_notice[Cli],
        a_history_beyond_the_window_is_sent[Cli],
    ];
    cases.extend(altered().into_iter().map(|(name, reply, result)| {
        let case =
            async move |host: &mut Host| is_not_altered_in_silence(host, &reply, &result).await;
        Case::new(name, &[Need::Cli], case)
    }));
    cases
}

/// Blocks of a reply that the CLI alters, and blocks of the result that follows it.
fn altered() -> [(&'static str, Value, Value); 5] {
    let citation = json!({"type": "char_location", "cited_text": "a", "document_index": 0});
    let search =
        json!({"type": "server_tool_use", "id": "srvtoolu_a", "name": "web_search", "input": {}});
    let caller = json!({"type": "code_execution_20250825", "tool_id": "srvtoolu_a"});
    [
        (
            "a_citation",
            json!([{"type": "text", "text": "So.", "citations": [citation]}]),
            json!([]),
        ),
        ("a_tool_reference", json!([]), json!([{"type": "tool_reference", "tool_name": "read"}])),
        ("an_unanswered_server_call", json!([search]), json!([])),
        ("an_unknown_block", json!([{"type": "from_the_future"}]), json!([])),
        ("a_caller", json!({"caller": caller}), json!([])),
    ]
}

/// `reply` is blocks before a call, or further fields of the call.
async fn is_not_altered_in_silence(host: &mut Host, reply: &Value, result: &Value) {
    let blocks = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut call = ToolCall::new("toolu_a", "read", json!({}));
    call.extra = if reply.is_object() { reply.clone().into() } else { Json::default() };
    let output = blocks(result).into_iter().map(block).chain(["alpha".into()]);
    let request = host.chat.request_for([
        Message::user("Read."),
        Message::new(Role::Assistant, blocks(reply).into_iter().map(block)).with(call),
        Message::user(ToolResult::new("toolu_a", output)),
    ]);
    match host.tether.complete(request).await {
        Ok(answer) => {
            host.requests += 1;
            let sent = host.sent().body.to_string();
            let fields = reply.get("caller").cloned();
            let mut parts = blocks(reply).into_iter().chain(blocks(result)).chain(fields);
            let has_arrived = parts.all(|part| holds(&host.sent().body, &part));
            assert!(has_arrived || has_notice(&answer, NoticeKind::InputAdjusted), "{sent}");
        }
        Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{error}"),
    }
}

fn holds(value: &Value, part: &Value) -> bool {
    value == part
        || value.as_array().into_iter().flatten().any(|item| holds(item, part))
        || value.as_object().into_iter().flatten().any(|(_, field)| holds(field, part))
}

/// The body that a new conversation sends, and the text of its notices.
pub(super) async fn sent_with(
    host: &mut Host,
    model: &'static str,
    options: fn(Request) -> Request,
) -> (Value, String) {
    (host.chat.model, host.chat.options) = (model, options);
    (host.chat.history, host.chat.cached) = (vec![Message::user("Hello.")], None);
    let turn = host.begin(Response::text("ok"));
    let notices = host.finish(turn).await.notices;
    (host.sent().body.clone(), notices.iter().map(ToString::to_string).collect())
}

async fn a_model_thinks_only_if_the_api_would(host: &mut Host) {
    let models = [
        (HAIKU, "disabled"),
        ("claude-sonnet-5", "adaptive"),
        ("claude-sonnet-4-6", "disabled"),
        ("claude-opus-4-7", "disabled"),
        ("claude-opus-5", "adaptive"),
        (SONNET, "adaptive"),
    ];
    for (model, expected) in models {
        let (body, notices) = sent_with(host, model, |request| request.max_tokens(800)).await;
        assert_eq!(
            (&body["thinking"]["type"], &body["max_tokens"]),
            (&json!(expected), &json!(800))
        );
        assert!(
            notices.is_empty() && body["output_config"]["effort"] != "xhigh",
            "{model}: {notices}"
        );
    }
    let budget = |request: Request| request.thinking(ThinkingMode::Budget(2000));
    let (body, notices) = sent_with(host, "claude-sonnet-4-6", budget).await;
    let exact = json!({"type": "enabled", "budget_tokens": 2000});
    assert_eq!((&body["thinking"], notices.as_str()), (&exact, ""));
}

async fn an_option_that_is_fitted_to_the_model_gives_a_notice(host: &mut Host) {
    use ThinkingMode::{Adaptive, Budget, Off};
    type Row = (&'static str, fn(Request) -> Request, &'static str, Value, &'static str);
    let rows: [Row; 6] = [
        (
            HAIKU,
            |it| it.thinking(Budget(2000)).max_tokens(800),
            "/thinking/type",
            json!("disabled"),
            "Thinking is off",
        ),
        (
            HAIKU,
            |it| it.thinking(Budget(500)),
            "/thinking/budget_tokens",
            json!(1024),
            "budget is 1024",
        ),
        (
            HAIKU,
            |it| it.thinking(Adaptive).max_tokens(3000),
            "/thinking/budget_tokens",
            json!(2999),
            "no adaptive",
        ),
        (HAIKU, |it| it.max_tokens(100_000), "/max_tokens", json!(64_000), "lowered to 64000"),
        (
            "claude-sonnet-4-6",
            |it| it.effort(Effort::ExtraHigh),
            "/output_config/effort",
            json!("high"),
            "at `high`",
        ),
        (
            "claude-opus-5",
            |it| it.thinking(Off).effort(Effort::Max),
            "/output_config/effort",
            json!("high"),
            "at `high`",
        ),
    ];
    for (model, options, field, value, notice) in rows {
        let (body, notices) = sent_with(host, model, options).await;
        assert_eq!(body.pointer(field), Some(&value), "{model}");
        assert!(notices.contains(notice), "{model}: {notices:?} lacks {notice:?}");
    }
}

async fn the_model_is_the_one_that_was_named(host: &mut Host) {
    const OLD: &str = "claude-opus-4-1-20250805";
    assert_eq!(sent_with(host, OLD, |request| request).await.0["model"], OLD);

    host.chat.model = "claude-opus-5-5";
    let missing = Response::error(404, "not_found_error", "model: claude-opus-5-5");
    host.upstream.script(vec![missing; 4]);
    let error = host.tether.complete(host.chat.request_for([Message::user("Hello.")])).await;
    assert_eq!(error.expect_err("no such model").kind(), ErrorKind::InvalidRequest);
    assert!(host.upstream.requests()[1..].iter().all(|sent| sent.body["model"] == host.chat.model));
    host.requests = host.upstream.count();
}

fn by_address() -> [Block; 4] {
    let url = json!({"type": "url", "url": "https://example.invalid/a"});
    let file = json!({"type": "file", "file_id": "file_a"});
    [("image", &url), ("image", &file), ("document", &url), ("document", &file)]
        .map(|(kind, source)| block(json!({"type": kind, "source": source})))
}

async fn media_by_address_arrives(host: &mut Host) {
    let first = Message::new(Role::User, by_address()).with("What are these?");
    host.turn(first, two_calls(0)).await;
    let calls = open_calls(&host.chat.history);
    let results = [ToolResult::new(calls[0].id.clone(), by_address()), calls[1].result("beta")];
    host.turn(Message::results(results), Response::text("ok")).await;
    host.say("Warm.").await;
    host.restart().await;
    host.say("Go on.").await;

    host.stop().await;
    let sessions = host.sandbox.home().join(".claude/projects").read_dir();
    let mut sessions = sessions.into_iter().flatten().flatten();
    assert!(!sessions.any(|entry| entry.path().is_symlink()), "a link was left in the profile");
}

async fn too_many_images_are_refused(host: &mut Host) {
    host.chat.model = HAIKU;
    host.turn(Message::new(Role::User, vec![image(); 100]), Response::text("ok")).await;
    let text = json!({"type": "text", "media_type": "text/plain", "data": "One more."});
    for one_more in [block(json!({"type": "document", "source": text})), image()] {
        let history = [&host.chat.history[..], &[Message::user(one_more)]].concat();
        let error = host.refuses(ErrorKind::InvalidRequest, host.chat.request_for(history)).await;
        assert!(error.to_string().contains("101 images and documents"), "{error}");
    }
}

async fn many_images_arrive(host: &mut Host) {
    host.turn(Message::new(Role::User, vec![image(); 600]), Response::text("ok")).await;
}

async fn blocks_of_server_tools_arrive(host: &mut Host) {
    let mut reply = Vec::new();
    let tools = ["web_search", "web_fetch", "code_execution", "bash_code_execution"];
    for name in tools.into_iter().chain(["text_editor_code_execution", "tool_search", "mcp"]) {
        let kind = if name == "mcp" { "mcp_tool_use" } else { "server_tool_use" };
        let id = format!("srvtoolu_{name}");
        reply.push(json!({"type": kind, "id": id, "name": name, "input": {}}));
        reply
            .push(json!({"type": format!("{name}_tool_result"), "tool_use_id": id, "content": []}));
    }
    let source = json!({"type": "web_search_result_location", "url": "u", "cited_text": "So."});
    reply.push(json!({"type": "text", "text": "So.", "citations": [source]}));
    let content = json!([{"type": "text", "text": "Found."}]);
    let question = [
        json!({"type": "search_result", "source": "s", "title": "t", "content": content}),
        json!({"type": "container_upload", "file_id": "file_a"}),
    ];
    host.chat.history = vec![
        Message::new(Role::User, question.map(block)),
        Message::new(Role::Assistant, reply.into_iter().map(block)),
    ];
    assert_eq!(host.say("Go on.").await.notices, []);
}

async fn a_long_number_is_rounded_with_a_notice(host: &mut Host) {
    let schema = json!({"type": "object", "properties": {"id": {"enum": [BIG]}}});
    host.chat.tools = vec![Tool::new("read", "", schema)];
    let response = Response::blocks([call("toolu_a", "read", json!({"id": BIG}))]);
    let reply = host.turn(Message::user("Read."), response).await;
    let [call] = &open_calls(&host.chat.history)[..] else { panic!("one call") };
    assert_eq!(call.input.get("id").and_then(Json::as_u64), Some(BIG));
    assert!(reply.notices.iter().any(|notice| notice.message.contains("schemas of [\"read\"]")));

    host.chat.history.push(Message::user(call.result("alpha")));
    for _ in ["on that process", "on an import"] {
        let reply = host.begin(Response::text("ok")).finish().await.expect("a reply");
        assert!(reply.notices.iter().any(|notice| notice.message.contains("arguments of earlier")));
        host.restart().await;
    }
}

async fn a_history_beyond_the_window_is_sent(host: &mut Host) {
    host.chat.model = HAIKU;
    host.start_tools().await;
    let calls = open_calls(&host.chat.history);
    let results = [calls[0].result("word ".repeat(200_000)), calls[1].result("beta")];
    host.chat.history.push(Message::results(results));
    let error = host.begin(Response::text("never")).finish().await.expect_err("an overflow");
    assert_eq!(error.kind(), ErrorKind::ContextOverflow, "{error}");
    let figures = host.sent().rejection.clone().expect("a rejection");
    assert!(error.to_string().contains(&figures), "{error} lacks {figures:?}");
}
