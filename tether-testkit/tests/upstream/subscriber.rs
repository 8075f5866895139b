use serde_json::json;
use tether_testkit::sandbox::Sandbox;
use tether_testkit::upstream::{Plan, Subscriber, Upstream};

use crate::client::{ask_with, scripted, send};

const FIRST_LOGIN: [(&str, &str); 1] = [("authorization", "Bearer placeholder-access-0")];

async fn subscribed(plan: Plan) -> (Upstream, Subscriber) {
    let upstream = scripted([]).await;
    let subscriber = upstream.subscribe(&Sandbox::new().unwrap(), plan).await.unwrap();
    (upstream, subscriber)
}

#[tokio::test]
async fn a_refresh_token_works_once_and_ends_the_old_access_token() {
    let (upstream, subscriber) = subscribed(Plan::Max).await;
    assert_eq!(ask_with(&upstream, &FIRST_LOGIN, json!({})).await.head.status, 200);
    for status in [200, 400] {
        let body = json!({"refresh_token": "placeholder-refresh-0"}).to_string();
        assert_eq!(send(&upstream, "POST", "/v1/oauth/token", body).await.head.status, status);
    }
    assert_eq!(subscriber.renewals(), 1);
    assert_eq!(ask_with(&upstream, &FIRST_LOGIN, json!({})).await.head.status, 401);
}

#[tokio::test]
async fn a_long_context_on_4_6_needs_credits() {
    let (upstream, _subscriber) = subscribed(Plan::Max).await;
    let messages = json!([{"role": "user", "content": "word".repeat(200_000)}]);
    for (model, status) in [("claude-sonnet-4-6", 429), ("claude-sonnet-5-5", 200)] {
        let fields = json!({"model": model, "messages": messages});
        assert_eq!(ask_with(&upstream, &FIRST_LOGIN, fields).await.head.status, status);
    }
}

#[tokio::test]
async fn fable_runs_on_credits_only_on_pro() {
    for (plan, is_billed) in [(Plan::Pro, true), (Plan::Max, false)] {
        let (upstream, _subscriber) = subscribed(plan).await;
        let answer = ask_with(&upstream, &FIRST_LOGIN, json!({"model": "claude-fable-5-1"})).await;
        let header = "anthropic-ratelimit-unified-overage-in-use";
        assert_eq!(answer.head.headers.contains_key(header), is_billed);
    }
}
