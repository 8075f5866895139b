//! Recording, refusing and caching.

use std::pin::pin;
use std::time::Duration;

use futures::poll;
use serde_json::json;
use tether_testkit::upstream::{MAX_BODY_BYTES, Response, Upstream};

use crate::client::{ask, request, scripted, send};

#[tokio::test]
async fn requests_are_recorded_and_counted_even_once_forgotten() {
    let upstream = scripted([]).await;
    let mut second = pin!(upstream.wait_for(2));
    ask(&upstream, json!({})).await;
    assert!(poll!(&mut second).is_pending());
    let recorded = upstream.last().unwrap();
    assert_eq!(recorded.body, request(json!({})));
    assert_eq!(recorded.header("host"), upstream.url().strip_prefix("http://"));

    upstream.forget_requests();
    ask(&upstream, json!({})).await;
    second.await;
    assert_eq!((upstream.count(), upstream.requests().len()), (2, 1));
}

#[tokio::test]
async fn other_routes_are_not_found_and_kept_apart() {
    let upstream = scripted([]).await;
    for (method, path) in [("GET", "/v1/messages"), ("POST", "/v1/files")] {
        let answer = send(&upstream, method, &format!("{path}?a=1"), String::new()).await;
        assert_eq!(answer.head.status, 404);
        let stray = upstream.strays().pop().unwrap();
        assert_eq!((&*stray.method, &*stray.path), (method, path));
    }
    assert_eq!(upstream.count(), 0);
}

#[tokio::test]
async fn a_refused_request_is_recorded_and_leaves_the_script_alone() {
    let upstream = scripted([Response::text("kept")]).await;
    for (body, status, kind) in [
        (request(json!({"messages": []})).to_string(), 400, "invalid_request_error"),
        ("{".to_owned(), 400, "invalid_request_error"),
        (" ".repeat(MAX_BODY_BYTES + 1), 413, "request_too_large"),
    ] {
        let answer = send(&upstream, "POST", "/v1/messages", body).await;
        assert_eq!(answer.head.status, status);
        let message = upstream.last().unwrap().rejection.clone().unwrap();
        let expected = json!({"type": kind, "message": message});
        assert_eq!(answer.json().await["error"], expected);
    }
    assert_eq!(ask(&upstream, json!({})).await.text().await, "kept");
    assert_eq!(upstream.count(), 4);
}

#[tokio::test]
async fn a_history_of_ten_thousand_messages_is_served() {
    let messages: Vec<_> = (0..10_001)
        .map(|n| json!({"role": (["user", "assistant"][n % 2]), "content": "word ".repeat(60)}))
        .collect();
    let upstream = scripted([]).await;
    assert_eq!(ask(&upstream, json!({"messages": messages})).await.text().await, "ok");
    assert_eq!(upstream.last().unwrap().prompt().len(), 10_001);
}

/// Sends a request with a one-hour breakpoint, and returns whether it was read from the cache.
async fn hits(upstream: &Upstream) -> bool {
    let marker = json!({"cache_control": {"type": "ephemeral", "ttl": "1h"}});
    let events = ask(upstream, marker).await.events().await;
    let usage = upstream.last().unwrap().usage;
    let expected = json!({
        "input_tokens": 0,
        "output_tokens": 1,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": 0,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
    });
    assert_eq!(events[0]["message"]["usage"], expected);
    usage.cache_read > 0
}

#[tokio::test]
async fn usage_follows_the_cache_and_its_clock() {
    let upstream = scripted([]).await;
    upstream.set_cache_minimum(0);
    assert!(!hits(&upstream).await);
    upstream.advance(Duration::from_mins(30));
    assert!(hits(&upstream).await);
    upstream.advance(Duration::from_mins(60));
    assert!(!hits(&upstream).await);
    upstream.set_cache_lifetime(Duration::from_mins(10));
    upstream.advance(Duration::from_mins(30));
    assert!(!hits(&upstream).await);
}
