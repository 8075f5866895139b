//! What core does with a call's options.

use serde_json::json;
use tether_core::backend::{Capabilities, Reuse};
use tether_core::{Cause, Message, Remedy, Request, Tool};

use crate::rig::{APPEND, Rig, import, route};

fn hello() -> Request {
    Request::new("opus", [Message::user("Hello.")])
}

#[tokio::test(start_paused = true)]
async fn an_option_costs_a_launch_only_where_a_process_cannot_be_told() {
    type Change = fn(Request) -> Request;
    let changes: [(Change, _, _); 4] = [
        (|it| it.temperature(0.5), Cause::OptionsChanged, true),
        (|it| it.max_tokens(99), Cause::MaxTokensChanged, true),
        (|it| it.betas(["a"]), Cause::BetasChanged, false),
        (|it| it.working_dir("a"), Cause::BackendChanged, false),
    ];
    for (change, cause, is_told) in changes {
        for reuse in [Reuse::Append, Reuse::Rewind] {
            let rig = Rig::new();
            rig.backend.set_capabilities(Capabilities::new(reuse));
            let request = change(rig.idle("Hi.").await.next_request());
            let reply = rig.tether.complete(request.clone()).await.unwrap();
            assert_eq!(
                route(&reply),
                if is_told && reuse == Reuse::Rewind { APPEND } else { import(cause) }
            );
            assert_eq!(*rig.backend.requests()[1].setup, *request.setup());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn fast_mode_needs_leave_to_spend() {
    for is_allowed in [false, true] {
        let rig = Rig::with(|builder| builder.allow_overage(is_allowed));
        let reply = rig.tether.complete(hello().option("speed", "fast")).await.unwrap();
        let setup = rig.backend.requests()[0].setup.clone();
        assert_eq!(setup.options["speed"].as_str(), is_allowed.then_some("fast"));
        assert_eq!(setup.needed_betas().len(), usize::from(is_allowed));
        let remedy = reply.notices.first().and_then(|notice| notice.remedy.clone());
        assert_eq!(remedy, (!is_allowed).then_some(Remedy::AllowOverage));
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_would_have_any_model_refuse_is_left_out_by_name() {
    let open = Tool::new("a", "", json!({"type": "object"}));
    for (request, named) in [
        (hello().tools([open.clone().with("strict", true)]), "`strict`"),
        (hello().tools([open.clone().deferred()]), "`defer_loading`"),
        (hello().tools([open.clone()]).stop_sequences(["\n"]), "`stop_sequences`"),
        (hello().tools([open.clone()]).betas(["a\r\nb: c"]), "`betas`"),
        (hello().tools([open.clone()]).option("system", "Mine."), "`system`"),
    ] {
        let rig = Rig::new();
        let reply = rig.tether.complete(request).await.unwrap();
        assert!(matches!(&reply.notices[..], [only] if only.message.contains(named)), "{named}");
        assert_eq!(*rig.backend.requests()[0].setup, *hello().tools([open.clone()]).setup());
    }
}

#[test]
fn a_token_is_not_shown() {
    let request = hello().option("mcp_servers", json!([{"authorization_token": "hunter2"}]));
    let shown = format!("{request:?}");
    assert!(shown.contains("mcp_servers") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn a_backend_that_sends_no_options_drops_none_in_silence() {
    let backend = tether_testkit::MemoryBackend::new();
    backend.set_capabilities(Capabilities::default());
    let tether = tether_core::Tether::new(backend);
    let tool = tether_core::Tool::new("read", "", serde_json::json!({ "type": "object" }));
    let request = Request::new("m", [tether_core::Message::user("Hi")]).tools([tool.strict()]);

    let reply = tether.complete(request.clone().temperature(0.5).betas(["new"])).await.unwrap();
    let named = reply.notices.iter().map(|notice| notice.message.split('`').nth(1).unwrap());
    assert_eq!(Vec::from_iter(named), ["temperature", "betas", "tools[].strict"]);

    let forced = tether.complete(request.tool_choice(tether_core::ToolChoice::Any)).await;
    assert!(forced.unwrap_err().to_string().contains("cannot send `tool_choice`"));
}
