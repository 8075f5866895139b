//! Bodies, and cancelling.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::json;
use tether_core::backend::Breakpoints;
use tether_core::{Message, Request, Route, Tether};
use tether_http::{Api, MAX_BODY_BYTES};
use tether_testkit::Answer;
use tower::ServiceExt;

use crate::Rig;

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_read_whole() {
    let (rig, mebibyte) = (Rig::new(), Bytes::from(vec![b' '; 1 << 20]));
    for (declared, most_read) in [(None, (MAX_BODY_BYTES >> 20) + 1), (Some(MAX_BODY_BYTES + 1), 0)]
    {
        let read = Arc::new(AtomicUsize::new(0));
        let (counter, mebibyte) = (read.clone(), mebibyte.clone());
        let endless = stream::repeat_with(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok::<_, Infallible>(Frame::data(mebibyte.clone()))
        });
        let request =
            declared.into_iter().fold(http::Request::post("/v1/messages"), |it, length| {
                it.header("content-length", length)
            });
        let response =
            rig.api.clone().oneshot(request.body(StreamBody::new(endless)).unwrap()).await.unwrap();
        assert_eq!((response.status().as_u16(), read.load(Ordering::Relaxed)), (413, most_read));
    }
}

#[tokio::test]
async fn a_body_is_read_as_programs_write_it_and_a_broken_one_names_its_fault() {
    let rig = Rig::new();
    let body = "\u{feff}{\"model\": \"sonnet\", \"messages\": [{\"role\": \"user\", \"content\": \"Half \\ud83e\"}]}";
    for padding in [0, 2 << 20] {
        assert_eq!(rig.post("/v1/messages", body.to_owned() + &" ".repeat(padding)).await.0, 200);
        assert_eq!(rig.sent().messages, [Message::user("Half \u{fffd}")]);
    }
    let (status, text) = rig.post("/v1/messages", "{\"model\":").await;
    assert!(status == 400 && text.contains("line 1 column 9"), "{text}");
    for path in ["/v1/responses", "/v1/embeddings", "/v1/audio/transcriptions"] {
        let (status, text) = rig.post(path, "--boundary").await;
        assert!(status == 404 && text.contains("chat completions"), "{text}");
    }
}

#[tokio::test]
async fn a_dropped_response_cancels_its_call() {
    for path in ["/v1/messages", "/v1/chat/completions"] {
        let rig = Rig::new();
        rig.backend.push(Answer::text("Once").then_hang());
        let tether = Tether::builder(rig.backend.clone()).max_running(1).build();
        let body = json!({"model": "sonnet", "stream": true, "messages": [{"role": "user", "content": "Go."}]});
        let request = http::Request::post(path).body(body.to_string()).unwrap();
        let mut body = Api::new(tether.clone()).oneshot(request).await.unwrap().into_body();
        while !body.next().await.unwrap().unwrap().contains("Once") {}
        drop(body);
        // With one call at a time, this runs only once the other has ended.
        let again = tether.complete(Request::new("sonnet", [Message::user("Go.")])).await.unwrap();
        assert_eq!(again.route, Route::Rewind);
    }
}

#[tokio::test]
async fn a_batch_keeps_the_label_and_the_cache_policy_of_its_headers() {
    for (policy, is_marked) in [("auto", true), ("off", false)] {
        let (rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
        let batches = tether_batch::Batches::new(folder.path());
        let api = rig.api.clone().batches(batches.clone());
        let marker = json!({"type": "ephemeral"});
        let text = json!({"type": "text", "text": "Long. ".repeat(9000), "cache_control": marker});
        let params = json!({"model": "sonnet", "messages": [{"role": "user", "content": [text]}]});
        let request = http::Request::post("/v1/messages/batches")
            .header("tether-cache-policy", policy)
            .header("tether-label", "Bücher".as_bytes())
            .body(json!({"requests": [{"custom_id": "a", "params": params}]}).to_string());
        assert_eq!(api.clone().oneshot(request.unwrap()).await.unwrap().status(), 200);
        api.leave_batches().await;
        let Breakpoints { blocks, end, .. } = rig.sent().breakpoints;
        assert_eq!(!blocks.is_empty() || end.is_some(), is_marked);
        assert_eq!(batches.list().await.unwrap()[0].label.as_deref(), Some("Bücher"));
    }
}
