//! rig's agent and model on the real CLI.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

#[expect(dead_code, reason = "its `main` would use the developer's login")]
#[path = "../examples/agent.rs"]
mod example;

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use rig_agent::AgentBuilder;
use rig_agent::agent::MultiTurnStreamItem;
use rig_core::completion::CompletionRequest;
use rig_core::message::{ImageMediaType, Message, UserContent};
use rig_core::streaming::{Item, StreamEvent};
use serde_json::json;
use tether_backend_print::{Config, PrintBackend};
use tether_core::{Record, Route, Tether};
use tether_rig::TetherTransport;
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Response, Upstream, call, thinking};

struct Fixture {
    tether: Tether,
    routes: Arc<Mutex<Vec<Route>>>,
    upstream: Upstream,
    sandbox: Sandbox,
}

async fn fixture() -> Fixture {
    let (upstream, sandbox) = (Upstream::start().await.unwrap(), Sandbox::new().unwrap());
    upstream.set_cache_minimum(0);
    let config = Config::new()
        .claude(sandbox.tracked(&tools::claude(tools::CEILING)).unwrap())
        .home(sandbox.data())
        .working_dir(sandbox.work())
        .environment(sandbox.env(upstream.url()))
        .pass_env(PASSED);
    let routes = Arc::new(Mutex::new(Vec::new()));
    let seen = routes.clone();
    let observer = move |record: &Record| {
        if let Record::Request(request) = record {
            seen.lock().unwrap().push(request.route);
        }
    };
    let tether =
        Tether::builder(PrintBackend::with_config(config)).observer(observer).spares(false);
    Fixture { tether: tether.build(), routes, upstream, sandbox }
}

#[tokio::test]
async fn the_example_runs_on_one_warm_process() {
    let Fixture { tether, routes, upstream, sandbox } = fixture().await;
    let count = |id, word| {
        Response::blocks([thinking("hm"), call(id, "count_letters", json!({ "word": word }))])
    };
    upstream.script([
        count("toolu_a", "bowline"),
        Response::text("Seven."),
        count("toolu_b", "hitch"),
        Response::text("Five."),
    ]);

    assert_eq!(example::converse(&tether).await.unwrap(), ["Seven.", "Five."]);

    assert_eq!(
        *routes.lock().unwrap(),
        [Route::Import, Route::Handoff, Route::Append, Route::Handoff]
    );
    assert_eq!((sandbox.launches().len(), upstream.count()), (1, 4));
    let last = upstream.last().unwrap();
    assert_eq!(
        last.result_text("toolu_a").zip(last.result_text("toolu_b")),
        Some(("7".into(), "5".into()))
    );
}

#[tokio::test]
async fn thinking_and_the_order_of_arguments_survive_rig_and_an_import() {
    let Fixture { tether, upstream, sandbox, .. } = fixture().await;
    let arguments = r#"{"z":1,"a":2}"#;
    upstream.script([Response::blocks([
        thinking("hm"),
        call("toolu_a", "nonesuch", json!(arguments)),
    ])]);
    let model = tether_rig::model(&tether, "sonnet");
    let first = model.call("Go.").await.unwrap();
    sandbox.kill_clis();

    let result = first
        .tool_calls()
        .next()
        .unwrap()
        .result(vec![rig_core::message::ToolResultContent::text("done")]);
    let answer = Message::User { content: vec![UserContent::ToolResult(result)] };
    let tool = rig_core::completion::ToolDefinition::new(
        rig_core::message::ToolName::new("nonesuch").unwrap(),
        "",
        json!({ "type": "object" }),
    );
    let history = vec![Message::user("Go."), first.message().unwrap(), answer];
    model.call(CompletionRequest::from(history).tool(tool)).await.unwrap();

    let blocks = upstream.last().unwrap().blocks("assistant");
    assert_eq!((&blocks[0], blocks[1]["input"].to_string()), (&thinking("hm"), arguments.into()));
}

#[tokio::test]
async fn text_streams_and_dropping_the_stream_cancels() {
    let Fixture { tether, upstream, sandbox: _sandbox, .. } = fixture().await;
    let gate = Gate::new();
    upstream.script([Response::text("First words, then more.").hold(&gate, 3)]);
    let mut stream =
        AgentBuilder::new(tether_rig::model(&tether, "sonnet")).build().prompt("Talk.").stream();
    let text = loop {
        let item = stream.next().await.unwrap().unwrap();
        if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
            text,
            ..
        })) = item
        {
            break text;
        }
    };
    assert_eq!(text.trim(), "First");

    drop(stream);
    tokio::time::timeout(std::time::Duration::from_secs(60), gate.left()).await.unwrap();
}

#[tokio::test]
async fn an_image_arrives_and_usage_comes_back() {
    const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==";
    let Fixture { tether, upstream, sandbox: _sandbox, .. } = fixture().await;
    let image = UserContent::image_base64(PIXEL, Some(ImageMediaType::PNG), None);
    let question = Message::User { content: vec![image, UserContent::text("What is this?")] };
    let model = tether_rig::model(&tether, "sonnet");
    let first = model.call(question.clone()).await.unwrap();
    let second =
        model.call(vec![question, first.message().unwrap(), Message::user("Sure?")]).await.unwrap();

    let last = upstream.last().unwrap();
    assert_eq!(last.blocks("user")[0]["source"]["data"], PIXEL);
    assert!(last.usage.cache_read > 0);
    assert_eq!(second.usage.cached_input_tokens, Some(last.usage.cache_read));
}

#[tokio::test]
async fn errors_keep_their_kind_and_notices_are_shown() {
    let Fixture { tether, upstream, sandbox: _sandbox, .. } = fixture().await;
    let notices = Arc::new(Mutex::new(Vec::new()));
    let shown = notices.clone();
    let transport = TetherTransport::new(tether)
        .on_notice(move |notice| shown.lock().unwrap().push(notice.to_string()));

    upstream.script([Response::error(529, "overloaded_error", "Overloaded")]);
    let request = CompletionRequest::new("Hello.").temperature(1.5).max_tokens(2000);
    let error = transport.clone().model("claude-haiku-4-5").call(request).await.unwrap_err();
    assert_eq!((error.report().code.as_deref(), error.is_retryable()), (Some("overloaded"), true));
    assert_eq!(upstream.last().unwrap().body["max_tokens"], 2000);
    assert!(notices.lock().unwrap()[0].contains("temperature"));

    let request = CompletionRequest::new("Hello.").temperature(0.5);
    transport.clone().model("opus").call(request).await.unwrap();
    assert!(upstream.last().unwrap().body["model"].as_str().unwrap().starts_with("claude-opus-"));
    assert!(matches!(&notices.lock().unwrap()[..], [_, only] if only.contains("temperature")));

    let model = transport.prepare(|request| request.account("nonesuch")).model("sonnet");
    let error = model.call("Hello.").await.unwrap_err();
    assert_eq!((error.report().code.as_deref(), error.is_retryable()), (Some("config"), false));
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Knot {
    name: String,
}

#[tokio::test]
async fn an_extractor_and_a_typed_prompt_work_on_new_and_old_models() {
    let Fixture { tether, upstream, sandbox: _sandbox, .. } = fixture().await;
    upstream.respond_with(|request| match request.tool_names().first() {
        Some(submit) if request.body["tool_choice"]["type"] == "any" => {
            Response::blocks([call("toolu_a", submit, json!({ "name": "bowline" }))])
        }
        _ if request.body["output_config"]["format"].is_object() => {
            Response::text(r#"{"name":"bowline"}"#)
        }
        _ => Response::text("Prose."),
    });
    for name in ["sonnet", "claude-haiku-4-5"] {
        let model = || tether_rig::model(&tether, name);
        let extractor = rig_agent::extractor::ExtractorBuilder::<Knot>::new(model()).build();
        assert_eq!(extractor.extract("A bowline.").await.unwrap().output.name, "bowline");
        let agent = AgentBuilder::new(model()).build();
        assert_eq!(
            agent.prompt_typed::<Knot>("Name a knot.").await.unwrap().output.name,
            "bowline"
        );
    }
    assert_eq!(upstream.count(), 4);
}
