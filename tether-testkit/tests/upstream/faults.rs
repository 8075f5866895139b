//! Errors, pauses and broken streams.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use futures::{FutureExt, poll};
use serde_json::{Value, json};
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Response};

use crate::client::{ask, scripted};

fn overloaded() -> Value {
    json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
}

#[tokio::test]
async fn an_error_has_the_shape_of_the_api() {
    let error = Response::error(529, "overloaded_error", "Busy").header("Retry-After", "3");
    let upstream = scripted([error]).await;
    let answer = ask(&upstream, json!({})).await;
    assert_eq!(answer.head.status, 529);
    assert_eq!(answer.head.headers["retry-after"], "3");
    let mut expected = overloaded();
    expected["request_id"] = "req_1".into();
    assert_eq!(answer.json().await, expected);
    assert_eq!(upstream.last().unwrap().usage.total(), 0);
}

#[tokio::test]
async fn a_script_that_is_not_valid_http_says_so() {
    for response in [Response::error(7, "x", "y"), Response::text("ok").header("a b", "c")] {
        let upstream = scripted([response]).await;
        let answer = ask(&upstream, json!({})).await;
        assert_eq!(answer.head.status, 500);
        assert!(answer.json().await.to_string().contains("not valid HTTP"));
    }
}

#[tokio::test]
async fn a_stream_can_end_in_an_error_event() {
    let failing = Response::text("one two").fail_after(3, "overloaded_error", "Busy");
    let upstream = scripted([failing.clone(), failing]).await;
    assert_eq!(ask(&upstream, json!({})).await.events().await[3..], [overloaded()]);
    assert_eq!(ask(&upstream, json!({"stream": false})).await.json().await, overloaded());
}

#[tokio::test]
async fn a_cut_comes_after_exactly_that_many_events() {
    for events in [0, 1, 3, 40] {
        let upstream = scripted([Response::text("word ".repeat(50)).cut_after(events)]).await;
        let mut answer = ask(&upstream, json!({})).await;
        for _ in 0..events {
            assert!(answer.next_event().await.unwrap().is_some());
        }
        assert!(answer.next_event().await.is_err());
    }
}

#[tokio::test]
async fn a_hold_pauses_one_stream_and_no_other() {
    let gate = Gate::new();
    let upstream = scripted([Response::text("one two").hold(&gate, 3)]).await;
    let mut held = ask(&upstream, json!({})).await;
    gate.reached().await;
    for expected in ["message_start", "content_block_start", "content_block_delta"] {
        assert_eq!(held.next_event().await.unwrap().unwrap()["type"], expected);
    }
    assert_eq!(ask(&upstream, json!({})).await.text().await, "ok");
    assert!(held.next_event().now_or_never().is_none());
    gate.open();
    assert_eq!(held.text().await, "two");
}

#[tokio::test]
async fn a_hold_at_zero_comes_before_the_headers() {
    let gate = Gate::new();
    let upstream = scripted([Response::text("late").hold(&gate, 0)]).await;
    let mut held = pin!(ask(&upstream, json!({})));
    assert!(matches!(select(&mut held, pin!(gate.reached())).await, Either::Right(_)));
    assert_eq!(ask(&upstream, json!({})).await.text().await, "ok");
    assert!(poll!(&mut held).is_pending());
    gate.open();
    assert_eq!(held.await.text().await, "late");
}

#[tokio::test(start_paused = true)]
async fn pace_sleeps_between_events() {
    let pause = Duration::from_secs(60);
    let upstream = scripted([Response::text("ok").pace(pause)]).await;
    let start = tokio::time::Instant::now();
    let events = ask(&upstream, json!({})).await.events().await;
    assert_eq!((events.len(), start.elapsed().as_secs()), (6, 5 * pause.as_secs()));
}

#[tokio::test]
async fn dropping_cuts_held_streams_and_closes_the_port() {
    let gate = Gate::new();
    let upstream = scripted([Response::text("ok").hold(&gate, 1)]).await;
    let address = upstream.url().strip_prefix("http://").unwrap().to_owned();
    let mut held = ask(&upstream, json!({})).await;
    assert!(held.next_event().await.unwrap().is_some());
    drop(upstream);
    assert!(held.next_event().await.is_err());
    assert!(eventually(|| std::net::TcpListener::bind(&address).is_ok()).await);
}
