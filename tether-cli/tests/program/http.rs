//! The `http` op. The packages' tests run it under the SDKs.

use std::time::Duration;

use serde_json::{Value, json};
use tether_testkit::upstream::Response;

use crate::accounts::{in_hours, with_failover_to_spare};
use crate::host::{Host, Machine, user};

/// The head and the body of the response.
async fn post(host: &mut Host, path: &str, is_streamed: bool) -> (Value, String) {
    let body =
        json!({"model": "claude-sonnet-5-5", "messages": [user("Hi")], "stream": is_streamed});
    host.http("POST", path, body).await
}

#[tokio::test]
async fn a_failure_is_a_status_before_the_reply_and_an_event_within_it() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let (head, body) = post(&mut host, "/v1/messages", false).await;
    assert_eq!(
        (&head["status"], &head["headers"]["tether-route"]),
        (&json!(200), &json!("import"))
    );
    let message: Value = body.parse().unwrap();
    assert!(message["content"][0]["text"] == "ok" && message.get("tether").is_none(), "{body}");

    machine.upstream.push(Response::error(529, "overloaded_error", "Overloaded"));
    let (head, _) = post(&mut host, "/v1/messages", true).await;
    assert_eq!(
        (&head["status"], &head["headers"]["x-should-retry"]),
        (&json!(529), &json!("true"))
    );

    machine.upstream.push(Response::text("Half a reply").fail_after(3, "api_error", "Broke"));
    let (head, body) = post(&mut host, "/v1/messages", true).await;
    assert!(head["status"] == 200 && body.starts_with("event: message_start\ndata: {"), "{body}");
    assert!(body.contains("event: error\n") && !body.contains("message_stop"), "{body}");

    assert_eq!(post(&mut host, "/v1/files", false).await.0["status"], 404);
    assert_eq!(machine.upstream.count(), 3);
}

#[tokio::test]
async fn headers_say_what_a_body_cannot() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let mut post = async |name: &str, value: &str| {
        let body = json!({"model": "claude-sonnet-5-5", "messages": [user(value.repeat(4000))]});
        let headers = json!({name: value, "x-api-key": "unread"});
        host.lines.clear();
        host.done(json!({"id": 1, "op": "http", "method": "POST", "path": "/v1/messages", "headers": headers, "body": body})).await;
        host.lines.concat()
    };
    for (name, value, is_written) in [
        ("Tether-One-Off", "true", false),
        ("tether-cache-policy", "off", false),
        ("tether-conversation", "Bücher", true),
    ] {
        post(name, value).await;
        assert_eq!(machine.upstream.last().unwrap().usage.cache_write() > 0, is_written, "{name}");
    }
    assert!(post("tether-cache-policy", "never").await.contains("not one of auto, uncut, off"));
    assert!(post("tether-oneoff", "true").await.contains("tether has only"));
    host.done(json!({"id": 2, "op": "warm", "conversation": "Bücher"})).await;
    assert_eq!(machine.upstream.count(), 4);
}

#[tokio::test]
async fn the_services_status_and_request_id_are_passed_on() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    // The id comes with the first finished block, which the pauses put well after the reply's start.
    machine.upstream.respond_with(|_| Response::text("ok").pace(Duration::from_millis(20)));
    let (head, _) = post(&mut host, "/v1/messages", false).await;
    assert_eq!(head["headers"]["request-id"], "req_1");
    let (head, _) = post(&mut host, "/v1/chat/completions", false).await;
    assert_eq!(head["headers"]["x-request-id"], "req_2");
    for (status, kind) in
        [(404, "not_found_error"), (413, "request_too_large"), (504, "timeout_error")]
    {
        machine
            .upstream
            .respond_with(move |_| Response::error(status, kind, "No.").header("request-id", kind));
        let (head, body) = post(&mut host, "/v1/messages", true).await;
        assert_eq!(
            (&head["status"], &head["headers"]["request-id"]),
            (&json!(status), &json!(kind))
        );
        assert_eq!(body.parse::<Value>().unwrap()["error"]["type"], kind);
    }
}

#[tokio::test]
async fn after_a_failover_the_headers_are_those_of_the_account_that_answers() {
    let machine = with_failover_to_spare().await;
    let (mut host, reset) = (machine.host(), in_hours(1));
    machine
        .upstream
        .script([Response::usage_limit(reset), Response::text("ok").utilization(0.25, reset)]);
    let (head, _) = post(&mut host, "/v1/messages", false).await;
    assert_eq!(head["headers"]["anthropic-ratelimit-unified-status"], "allowed", "{head}");
}
