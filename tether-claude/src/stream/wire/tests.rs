use serde_json::json;

use super::*;
use crate::process::lines::parse_as;

fn read(frame: serde_json::Value) -> Frame {
    parse_as(frame.to_string().as_bytes()).unwrap()
}

#[test]
fn what_is_sent() {
    let host = Host {
        sdk_mcp_servers: vec!["host"],
        system_prompt: ["Be brief.".into()],
        system_prompt_snapshot: false,
    };
    let requests = [
        Control::Initialize { host: Some(host) },
        Control::Initialize { host: None },
        Control::GetSettings,
        Control::GetUsage { skip_behaviors: true },
        Control::Interrupt,
        Control::ApplyFlagSettings { settings: FlagSettings::EffortLevel(Some(Effort::ExtraHigh)) },
        Control::ApplyFlagSettings { settings: FlagSettings::EffortLevel(None) },
        Control::ApplyFlagSettings { settings: FlagSettings::Env(Variable::Brake("1")) },
        Control::ApplyFlagSettings { settings: FlagSettings::Env(Variable::Body("{}".into())) },
        Control::GetSessionCost,
        Control::RewindConversation { target: Uuid::nil(), last_seen: Uuid::max() },
    ];
    let mcp = Some(McpResponse { mcp_response: json!({ "id": 2 }).into() });
    let responses = [
        Response::Success { request_id: "a".into(), response: mcp },
        Response::Error { request_id: "b".into(), error: Some("unsupported".into()) },
    ];
    let user = Outgoing::User {
        message: Message::user("/clear"),
        parent_tool_use_id: (),
        client_composed: true,
        uuid: Uuid::nil(),
        should_query: Some(false),
    };
    let lines = (requests
        .into_iter()
        .map(|request| Outgoing::ControlRequest { request_id: "7".into(), request }))
    .chain(responses.map(|response| Outgoing::ControlResponse { response }))
    .chain([user])
    .map(|line| serde_json::to_string(&line).unwrap());
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn what_is_read() {
    let frames = [
        json!({ "type": "system", "subtype": "init", "tools": ["read"] }),
        json!({ "type": "system", "subtype": "status", "status": "requesting" }),
        json!({ "type": "system", "subtype": "thinking_tokens" }),
        json!({ "type": "stream_event", "event": { "type": "message_stop" } }),
        json!({ "type": "assistant", "error": "rate_limit", "message": Message::assistant("No.") }),
        json!({ "type": "user", "message": Message::user("Hi.") }),
        json!({ "type": "result", "subtype": "success", "is_error": true, "api_error_status": 529, "result": "Busy" }),
        json!({ "type": "rate_limit_event", "rate_limit_info": { "status": "rejected", "isUsingOverage": true } }),
        json!({ "type": "transcript_mirror", "entries": [{ "type": "user" }] }),
        json!({ "type": "control_request", "request_id": "a", "request": { "subtype": "mcp_message", "message": {} } }),
        json!({ "type": "control_response", "response": { "subtype": "success", "request_id": "1" } }),
        json!({ "type": "control_response", "response": { "subtype": "error", "request_id": "1", "error": "No." } }),
    ];
    insta::assert_snapshot!(frames.map(|frame| format!("{:?}", read(frame))).join("\n"));
}

#[test]
fn what_a_newer_cli_adds_or_changes_is_tolerated() {
    assert!(matches!(read(json!({ "type": "weather", "rain": true })), Frame::Unknown));
    assert!(matches!(
        read(json!({ "type": "system", "subtype": "nap" })),
        Frame::System(System::Unknown)
    ));
    let result = json!({ "type": "result", "terminal_reason": "blocking_limit", "is_error": "yes", "new": [] });
    assert!(
        matches!(read(result), Frame::Result(result) if result.is_braked() && result.is_error.is_none())
    );

    let report = json!({ "status": {}, "resetsAt": "soon", "overageInUse": true, "unifiedWindows": { "five_hour": 3 } });
    let Frame::RateLimitEvent { rate_limit_info } =
        read(json!({ "type": "rate_limit_event", "rate_limit_info": report }))
    else {
        panic!("the report was lost");
    };
    assert!(Option::as_ref(&rate_limit_info).unwrap().allowance(true).unwrap().using_overage);
}

#[test]
fn overage_shows_in_any_of_its_fields() {
    let shows = |report, was_served| {
        let report: RateLimit = Json::from(report).decode().unwrap();
        report.allowance(was_served).is_some_and(|it| it.using_overage)
    };
    assert!(shows(json!({ "status": "rejected", "overageStatus": "allowed_warning" }), false));
    assert!(shows(json!({ "status": "rejected", "everythingElse": "renamed" }), true));
    assert!(shows(json!({ "state": "renamed", "rateLimitType": "overage" }), true));
    assert!(!shows(json!({ "status": "rejected", "rateLimitType": "five_hour" }), false));
    assert!(!shows(json!({ "status": "rejected", "overageStatus": "rejected" }), true));
    assert!(!shows(json!({ "status": "allowed", "overageStatus": "allowed" }), true));
}

#[test]
fn the_plans_usage_stands_in_for_a_report() {
    let limits = json!({
        "five_hour": { "utilization": 40, "resets_at": null },
        "model_scoped": [{ "display_name": "Fable", "utilization": 100, "resets_at": "2027-01-01T00:00:00.5+00:00" }],
        "extra_usage": { "is_enabled": true },
    });
    let usage: PlanUsage = Json::from(json!({ "rate_limits": limits })).decode().unwrap();
    let [fable, sonnet] =
        ["claude-fable-5-1", "claude-sonnet-5-5"].map(|it| usage.allowance(it).unwrap());
    assert_eq!(
        (fable.using_overage, fable.resets_at.map(clock::to_unix)),
        (true, Some(1_798_761_600))
    );
    assert!(!sonnet.using_overage);
}

#[test]
fn the_greeting_says_which_models_need_credits() {
    let models = json!([
        { "value": "fable", "resolvedModel": "claude-fable-5-2", "description": "Fable · Requires usage credits" },
        { "value": "sonnet", "description": "Sonnet" },
    ]);
    let greeting: crate::cli::Greeting = Json::from(json!({ "models": models })).decode().unwrap();
    assert_eq!(
        ["fable", "claude-fable-5-2", "sonnet"].map(|it| greeting.needs_credits(it)),
        [true, true, false]
    );
}
