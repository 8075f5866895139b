use serde_json::{Value, json};
use tether_backend_print::Config;
use tether_core::{Effort, ErrorKind, Request, ThinkingDisplay, ThinkingMode, Tool};

use crate::{Fixture, hello, tether};

const HAIKU: &str = "claude-haiku-4-5";

/// The body that reached the upstream, and the notices that the host got.
async fn send(fixture: &Fixture, config: Config, request: Request) -> (Value, Vec<String>) {
    let reply = tether(config).complete(request).await.unwrap();
    let notices = reply.notices.iter().map(ToString::to_string).collect();
    (fixture.upstream.last().unwrap().body.clone(), notices)
}

#[tokio::test]
async fn effort_display_and_the_output_cap_reach_the_model() {
    let fixture = Fixture::new().await;
    let request = hello("sonnet").effort(Effort::Low).thinking(ThinkingMode::Adaptive);
    let request = request.thinking_display(ThinkingDisplay::Summarized).max_tokens(3000);
    let (body, notices) = send(&fixture, fixture.config(), request).await;
    let binding = json!({ "prefix_mismatch_behavior": "drop_block" });
    assert_eq!(
        body["thinking"],
        json!({ "type": "adaptive", "display": "summarized", "block_binding": binding })
    );
    assert_eq!(
        (&body["output_config"]["effort"], &body["max_tokens"]),
        (&json!("low"), &json!(3000))
    );
    assert!(notices.is_empty(), "{notices:?}");
}

#[tokio::test]
async fn a_budget_and_no_thinking_reach_a_model_that_takes_them() {
    let fixture = Fixture::new().await;
    let thinking = async |request| {
        let (body, notices) = send(&fixture, fixture.config(), request).await;
        assert!(notices.is_empty(), "{notices:?}");
        body["thinking"].clone()
    };
    assert_eq!(
        thinking(hello(HAIKU).thinking(ThinkingMode::Budget(2000))).await["budget_tokens"],
        2000
    );
    assert_eq!(thinking(hello(HAIKU).thinking(ThinkingMode::Off)).await["type"], "disabled");
    // The smallest budget would be above this cap, which the API refuses.
    assert_eq!(thinking(hello(HAIKU).max_tokens(100)).await["type"], "disabled");
}

#[tokio::test]
async fn an_option_that_the_model_lacks_gives_a_notice() {
    let fixture = Fixture::new().await;
    let cases = [
        (hello(HAIKU).effort(Effort::High), "Effort `high` has no effect"),
        (hello("sonnet").thinking(ThinkingMode::Off), "cannot be turned off"),
        (hello("sonnet").thinking(ThinkingMode::Budget(2000)), "budget has no effect"),
    ];
    for (request, expected) in cases {
        let (_, notices) = send(&fixture, fixture.config(), request).await;
        assert!(matches!(&notices[..], [only] if only.contains(expected)), "{notices:?}");
    }
}

#[tokio::test]
async fn explicit_settings_apply_and_those_of_the_project_do_not() {
    let fixture = Fixture::new().await;
    let project = fixture.sandbox.work().join(".claude");
    std::fs::create_dir(&project).unwrap();
    let cap = |tokens: &str| json!({ "env": { "CLAUDE_CODE_MAX_OUTPUT_TOKENS": tokens } });
    std::fs::write(project.join("settings.json"), cap("5555").to_string()).unwrap();

    let (body, _) = send(&fixture, fixture.config().claude_notes(true), hello("sonnet")).await;
    assert_ne!(body["max_tokens"], 5555);
    assert!(fixture.upstream.last().unwrap().contains(fixture.sandbox.work().to_str().unwrap()));

    let (body, notices) =
        send(&fixture, fixture.config().settings(cap("7777")), hello("sonnet")).await;
    assert_eq!((&body["max_tokens"], notices), (&json!(7777), vec![]));
}

#[tokio::test]
async fn settings_that_the_cli_would_drop_give_a_notice() {
    let fixture = Fixture::new().await;
    let config = fixture.config().settings(json!({ "cleanupPeriodDays": "never" }));
    let (_, notices) = send(&fixture, config, hello("sonnet")).await;
    assert!(matches!(&notices[..], [only] if only.contains("cleanupPeriodDays")), "{notices:?}");
}

#[tokio::test]
async fn a_wrong_configuration_is_named_before_anything_is_sent() {
    let fixture = Fixture::new().await;
    let cases = [
        (fixture.config().working_dir(fixture.sandbox.work().join("nonesuch")), "nonesuch"),
        (fixture.config().settings(json!([])), "JSON object"),
        (fixture.config().pass_env(["CLAUDE_CODE_MAX_RETRIES"]), "CLAUDE_CODE_MAX_RETRIES"),
    ];
    for (config, cause) in cases {
        let error = tether(config).complete(hello("sonnet")).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(fixture.upstream.count(), 0);
}

#[tokio::test]
async fn a_tool_that_the_cli_would_drop_is_refused() {
    let fixture = Fixture::new().await;
    let schema = json!({ "type": "object", "properties": { "a": { "type": "text" } } });
    let request = hello("sonnet").tools([Tool::new("odd", "", schema)]);
    let error = tether(fixture.config()).complete(request).await.unwrap_err();
    assert_eq!((error.kind(), fixture.upstream.count()), (ErrorKind::InvalidRequest, 0));
    assert!(error.to_string().contains(r#"["odd"]"#), "{error}");
}

#[tokio::test]
async fn fields_in_the_hosts_settings_join_those_of_the_call() {
    let fixture = Fixture::new().await;
    let settings = json!({ "env": { "CLAUDE_CODE_EXTRA_BODY": r#"{"top_k":3}"# } });
    let request = hello(HAIKU).temperature(0.5);
    let (body, notices) = send(&fixture, fixture.config().settings(settings), request).await;
    assert_eq!((&body["top_k"], &body["temperature"], notices), (&json!(3), &json!(0.5), vec![]));
}

#[tokio::test]
async fn fields_and_betas_that_the_host_passes_on_join_tethers_own() {
    let fixture = Fixture::new().await;
    let passed =
        [("CLAUDE_CODE_EXTRA_BODY", r#"{"inference_geo":"us"}"#), ("ANTHROPIC_BETAS", "mine-2026")];
    let environment = fixture.sandbox.env(fixture.upstream.url()).into_iter();
    let environment = environment.chain(passed.map(|(name, value)| (name.into(), value.into())));
    let config = fixture.config().environment(environment).pass_env(passed.map(|(name, _)| name));
    let (body, _) = send(&fixture, config, hello("sonnet")).await;
    assert!(
        body["inference_geo"] == "us" && body["thinking"]["block_binding"].is_object(),
        "{body}"
    );
    assert!(
        fixture.upstream.last().unwrap().header("anthropic-beta").unwrap().contains("mine-2026")
    );
}

#[tokio::test]
async fn each_list_price_is_the_one_that_claude_code_has() {
    let fixture = Fixture::new().await;
    fixture.upstream.set_cache_minimum(1);
    let tether =
        tether_core::Tether::new(tether_backend_print::PrintBackend::with_config(fixture.config()));
    for (id, model) in tether_core::model::Model::all() {
        let Some(price) = model.price else { continue };
        let words = "word ".repeat(if id == "claude-haiku-5-5" { 90_000 } else { 4000 });
        // The first call writes the cache, and the second reads it.
        for _ in 0..2 {
            let request = tether_core::Request::new(&*id, [tether_core::Message::user(&words)]);
            let reply = tether.complete(request).await.unwrap();
            let (ours, its) = (price.of_request(reply.usage), reply.cost_usd.unwrap());
            assert!((ours - its).abs() < 1e-6, "{id}: {ours} for {its}");
        }
    }
    tether.shutdown().await;
}
