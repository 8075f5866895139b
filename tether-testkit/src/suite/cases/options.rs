//! Each option reaches the service for its own call, or gives a notice, or is refused by name.

use serde_json::{Value, json};
use tether_core::{
    Block, Cause, Effort, ErrorKind, Message, NoticeKind, Request, Route, Stop, ThinkingMode, Tool,
    ToolChoice,
};

use super::Case;
use super::truth::sent_with;
use crate::suite::fixtures::{HAIKU, SONNET, block, has_notice, open_calls, results, tool};
use crate::suite::host::Host;
use crate::upstream::{Recorded, Response, call, text};

pub(super) fn cases() -> Vec<Case> {
    cases![
        an_option_lasts_for_its_own_call[Cli],
        top_p_goes_without_a_temperature[Cli],
        a_tool_is_forced_and_then_forbidden[Cli],
        output_follows_a_format[Cli],
        other_fields_and_betas_are_passed_on[Cli],
        what_the_model_would_refuse_gives_a_notice_or_an_error[Cli],
        a_tool_keeps_its_fields_and_the_others_their_place[Cli],
        a_search_of_the_service_is_relayed_and_resumed[Cli],
        a_server_tools_result_is_never_sent_without_its_call[Cli],
        a_toolset_is_refused_by_name[Cli],
        the_host_runs_one_of_anthropics_tools[Cli],
        a_reference_loads_a_deferred_tool[Cli],
        each_call_has_its_own_working_directory[Cli],
    ]
}

fn is_warm(host: &Host, route: Route) -> bool {
    (route != Route::Import) == host.rewinds()
}

async fn an_option_lasts_for_its_own_call(host: &mut Host) {
    const FIELDS: [&str; 4] = ["temperature", "top_k", "stop_sequences", "max_tokens"];
    let sent = |host: &Host| FIELDS.map(|field| host.sent().body[field].clone());
    host.chat.model = HAIKU;
    host.chat.options =
        |it| it.temperature(0.25).top_k(5).stop_sequences(["3", "END"]).max_tokens(900);
    let reply = host.turn(Message::user("Count."), Response::text("1 2 END 3")).await;
    assert_eq!(sent(host), [json!(0.25), json!(5), json!(["3", "END"]), json!(900)]);
    assert_eq!((&reply.stop, reply.stop_sequence.as_deref()), (&Stop::StopSequence, Some("END")));
    assert_eq!((&reply.notices, reply.context_window), (&vec![], Some(200_000)));

    host.chat.options = |it| it.temperature(0.0);
    let route = host.start_tools().await.route;
    assert!(is_warm(host, route), "{route}");
    assert_eq!(sent(host), [json!(0), Value::Null, Value::Null, json!(32_000)]);

    host.chat.options = |it| it;
    let route = host.finish_tools().await.route;
    assert!(is_warm(host, route), "{route}");
    assert_eq!(host.sent().body["temperature"].as_f64().unwrap_or(1.0), 1.0);
}

async fn top_p_goes_without_a_temperature(host: &mut Host) {
    let (body, notices) = sent_with(host, HAIKU, |it| it.top_p(0.5)).await;
    assert_eq!((&body["top_p"], body.get("temperature"), &*notices), (&json!(0.5), None, ""));
    host.chat.options = |it| it;
    host.say("Go on.").await;
    assert_eq!(host.sent().body.get("top_p"), None);
}

async fn a_tool_is_forced_and_then_forbidden(host: &mut Host) {
    (host.chat.model, host.chat.tools) = (HAIKU, vec![tool("read"), tool("fs.write")]);
    host.chat.options = |it| it.one_call_at_a_time().tool_choice(ToolChoice::tool("fs.write"));
    let by_the_chosen_name = |request: &Recorded| {
        let name = request.body["tool_choice"]["name"].as_str().expect("a name");
        Response::blocks([call("toolu_a", name, json!({}))])
    };
    host.upstream.respond_with(by_the_chosen_name);
    host.chat.history.push(Message::user("Write."));
    host.requests += 1;
    host.finish(host.tether.stream(host.chat.request())).await;
    assert_eq!(&*open_calls(&host.chat.history)[0].name, "fs.write");
    assert_eq!(host.sent().body["tool_choice"]["disable_parallel_tool_use"], true);

    // The API caches the messages again for another choice.
    (host.chat.options, host.chat.cached) = (|it: Request| it.tool_choice(ToolChoice::None), None);
    let route = host.finish_tools().await.route;
    assert!(is_warm(host, route), "{route}");
    assert_eq!(host.sent().body["tool_choice"], json!({"type": "none"}));
}

async fn output_follows_a_format(host: &mut Host) {
    fn schema() -> Value {
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": false})
    }
    host.chat.options = |it| it.output_format(schema()).effort(Effort::Low).task_budget(50_000);
    let reply = host.turn(Message::user("Where?"), Response::text(r#"{"city": "Oslo"}"#)).await;
    let output = host.sent().body["output_config"].clone();
    assert_eq!(output["format"], json!({"type": "json_schema", "schema": schema()}));
    assert_eq!(
        (&output["effort"], &output["task_budget"]["total"]),
        (&json!("low"), &json!(50_000))
    );
    assert_eq!(reply.parse::<Value>().expect("JSON"), json!({"city": "Oslo"}));
    assert!(reply.usage.thinking > 0 && reply.notices.is_empty(), "{reply:?}");
}

async fn other_fields_and_betas_are_passed_on(host: &mut Host) {
    let has_beta = |host: &Host| {
        host.sent().header("anthropic-beta").is_some_and(|it| it.contains("mine-2026"))
    };
    let options = |it: Request| {
        let it = it.option("container", "container_a").option("service_tier", "standard_only");
        it.betas(["mine-2026"]).thinking(ThinkingMode::BetweenTools)
    };
    let (body, notices) = sent_with(host, SONNET, options).await;
    assert_eq!(
        (&body["container"], &body["service_tier"]),
        (&json!("container_a"), &json!("standard_only"))
    );
    assert_eq!((&body["thinking"], &*notices), (&json!({"type": "between_tools"}), ""));
    assert!(has_beta(host));

    host.chat.options = |it| it.thinking(ThinkingMode::BetweenTools);
    host.say("Go on.").await;
    assert!(!has_beta(host) && host.sent().body.get("container").is_none());
}

async fn what_the_model_would_refuse_gives_a_notice_or_an_error(host: &mut Host) {
    let loose = |it: Request| it.temperature(0.5).top_p(0.5).top_k(5);
    let (_, notices) = sent_with(host, SONNET, loose).await;
    assert!(
        ["`temperature`", "`top_p`", "`top_k`"].iter().all(|it| notices.contains(it)),
        "{notices}"
    );
    assert!(has_notice(&host.say("Again.").await, NoticeKind::OptionIgnored));

    let (body, notices) =
        sent_with(host, HAIKU, |it| it.temperature(0.5).top_p(0.5).task_budget(50_000)).await;
    assert!(
        body["temperature"] == 0.5
            && notices.contains("`top_p`")
            && notices.contains("task_budget")
    );

    for model in [SONNET, "claude-fable-5-1"] {
        let request = Request::new(model, [Message::user("Read.")]).tools([tool("read")]);
        let error =
            host.refuses(ErrorKind::InvalidRequest, request.tool_choice(ToolChoice::Any)).await;
        assert!(error.to_string().contains("`tool_choice`"), "{error}");
    }
}

async fn a_tool_keeps_its_fields_and_the_others_their_place(host: &mut Host) {
    host.chat.tools = ["read", "B2", "a_b", "a-b", "Ab", "ab", "a1"].map(tool).into();
    host.say("Hello.").await;
    let late = tool("late").deferred().strict().examples([json!({})]);
    host.chat.tools.push(late.clone());
    assert_eq!(host.start_tools().await.notices, []);
    let sent = host.sent().body["tools"].as_array().expect("tools").clone();
    let sent = sent.iter().find(|it| it["description"] == *late.description).expect("the tool");
    let fields = ["defer_loading", "strict", "input_examples"].map(|field| sent[field].clone());
    assert_eq!(fields, [json!(true), json!(true), json!([{}])]);
    assert_eq!(host.finish_tools().await.route, Route::Handoff);
}

fn search(id: &str) -> Value {
    json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "knots"}})
}

async fn a_search_of_the_service_is_relayed_and_resumed(host: &mut Host) {
    host.chat.tools =
        vec![Tool::anthropic("web_search_20250305", "web_search").with("max_uses", 2)];
    let found = |id| json!({"type": "web_search_tool_result", "tool_use_id": id, "content": []});
    let source = json!({"type": "web_search_result_location", "url": "u", "cited_text": "So."});
    let blocks = [
        search("srvtoolu_a"),
        found("srvtoolu_a"),
        json!({"type": "text", "text": "So.", "citations": [source]}),
    ];
    let reply = host.turn(Message::user("Search."), Response::blocks(blocks.clone())).await;
    assert_eq!(host.sent().body["tools"], json!(host.chat.tools));
    assert_eq!(
        (&reply.message.content[1..], reply.usage.web_searches),
        (&blocks.map(block)[..], 1)
    );

    let paused = Response::blocks([text("More."), search("srvtoolu_b")]).stop("pause_turn");
    let reply = host.turn(Message::user("Go deeper."), paused.unhurried()).await;
    host.assert_warm_or(Cause::InexactReply, &reply);
    assert_eq!(reply.stop, Stop::PauseTurn);
    let resumed = host
        .call(Response::blocks([search("srvtoolu_c"), found("srvtoolu_c"), text("Done.")]))
        .await;
    assert!(has_notice(&resumed, NoticeKind::InputAdjusted));
    host.restart().await;
    host.say("Thanks.").await;
}

async fn a_server_tools_result_is_never_sent_without_its_call(host: &mut Host) {
    let found = |id| json!({"type": "web_search_tool_result", "tool_use_id": id, "content": []});
    let asked = block(call("toolu_a", "read", json!({})));
    host.chat.history =
        vec![Message::user("Tides?"), Message::assistant(block(search("srvtoolu_a"))).with(asked)];
    host.chat.history.push(results(&host.chat.history));
    let late = Message::assistant(block(found("srvtoolu_a"))).with(block(found("srvtoolu_none")));
    host.chat.history.push(late.with("At six."));
    assert!(has_notice(&host.say("Thanks.").await, NoticeKind::InputAdjusted));
    assert_eq!(
        host.sent().blocks("assistant")[1..],
        [search("srvtoolu_a"), found("srvtoolu_a"), text("At six.")]
    );
}

async fn a_toolset_is_refused_by_name(host: &mut Host) {
    let toolset = tether_core::Json::from(json!({"type": "computer_toolset_20260801"}));
    host.chat.tools = vec![toolset.try_into().expect("a tool")];
    let request = host.chat.request_for([Message::user("Click.")]);
    let error = host.refuses(ErrorKind::InvalidRequest, request).await;
    assert!(error.to_string().contains("computer_toolset_20260801"), "{error}");
    assert!(!error.to_string().contains("computer_2"), "this model takes no such tool: {error}");
}

async fn the_host_runs_one_of_anthropics_tools(host: &mut Host) {
    host.chat.tools.push(Tool::anthropic("bash_20250124", "bash"));
    host.turn(
        Message::user("List."),
        Response::blocks([call("toolu_a", "bash", json!({"command": "ls"}))]),
    )
    .await;
    assert_eq!(&*open_calls(&host.chat.history)[0].name, "bash");
    host.finish_tools().await;
    host.restart().await;
    host.say("Go on.").await;
    assert!(host.sent().blocks("assistant").iter().any(|block| block["name"] == "bash"));
}

async fn a_reference_loads_a_deferred_tool(host: &mut Host) {
    host.chat.tools.extend([tool("late").deferred(), tool("unused").deferred()]);
    host.turn(
        Message::user("Find a tool."),
        Response::blocks([call("toolu_a", "read", json!({}))]),
    )
    .await;
    let before = host.sent();
    let reference: Block = block(json!({"type": "tool_reference", "tool_name": "late"}));
    let found = open_calls(&host.chat.history)[0].result(reference);
    host.chat.history.push(Message::user(found));
    let turn = host.begin(Response::blocks([call("toolu_b", "late", json!({}))]));
    let reply = turn.finish().await.expect("a reply");
    let sent = host.sent();
    assert_eq!(sent.lost_since(&before), [""; 0]);
    assert!(sent.contains("tool_reference") && has_notice(&reply, NoticeKind::InputAdjusted));
    assert!(!sent.contains("ToolSearch"), "the model was told of the CLI's own search");

    host.chat.history.push(reply.message);
    host.chat.history.push(results(&host.chat.history));
    for route in [Route::Handoff, Route::Import] {
        let reply = host.begin(Response::text("ok")).finish().await.expect("a reply");
        assert_eq!((reply.route, host.sent().lost_since(&sent)), (route, vec![]));
        host.restart().await;
    }
}

async fn each_call_has_its_own_working_directory(host: &mut Host) {
    host.switch_notes(true).await;
    let folder = host.site.working_dir.join("inner");
    std::fs::create_dir(&folder).expect("a folder");
    let (_, notices) = sent_with(host, SONNET, |it| it.working_dir("inner")).await;
    assert!(notices.is_empty() && host.sent().contains(&folder.display().to_string()));
    let error = host
        .refuses(
            ErrorKind::Config,
            host.chat.request_for([Message::user("Hi.")]).working_dir("nonesuch"),
        )
        .await;
    assert!(error.to_string().contains("nonesuch"), "{error}");
}
