//! Just enough of a Messages API client.

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::http::response::Parts;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tether_testkit::upstream::{Response, Upstream};
use tokio::net::TcpStream;

pub(crate) async fn scripted(responses: impl IntoIterator<Item = Response>) -> Upstream {
    let upstream = Upstream::start().await.unwrap();
    upstream.script(responses);
    upstream
}

/// A valid streaming request, with `fields` added or replaced.
pub(crate) fn request(fields: Value) -> Value {
    let mut body = json!({
        "model": "claude-opus-5-5",
        "max_tokens": 100,
        "stream": true,
        "messages": [{"role": "user", "content": "hi"}],
    });
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

pub(crate) async fn ask(upstream: &Upstream, fields: Value) -> Answer {
    ask_with(upstream, &[], fields).await
}

pub(crate) async fn ask_with(
    upstream: &Upstream,
    headers: &[(&str, &str)],
    fields: Value,
) -> Answer {
    let head = hyper::Request::post("/v1/messages?beta=true");
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    exchange(upstream, head, request(fields).to_string()).await
}

pub(crate) async fn send(upstream: &Upstream, method: &str, path: &str, body: String) -> Answer {
    exchange(upstream, hyper::Request::builder().method(method).uri(path), body).await
}

async fn exchange(
    upstream: &Upstream,
    head: hyper::http::request::Builder,
    body: String,
) -> Answer {
    let address = upstream.url().strip_prefix("http://").unwrap();
    let socket = TcpStream::connect(address).await.unwrap();
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await.unwrap();
    tokio::spawn(connection);
    let request = head.header("Host", address);
    let request = request.body(Full::new(Bytes::from(body))).unwrap();
    let (head, body) = sender.send_request(request).await.unwrap().into_parts();
    Answer { head, body, unread: Vec::new() }
}

pub(crate) struct Answer {
    pub(crate) head: Parts,
    body: Incoming,
    unread: Vec<u8>,
}

impl Answer {
    pub(crate) async fn json(self) -> Value {
        serde_json::from_slice(&self.body.collect().await.unwrap().to_bytes()).unwrap()
    }

    pub(crate) async fn next_event(&mut self) -> hyper::Result<Option<Value>> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let frame = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
                let (name, data) = frame.split_once("\ndata: ").unwrap();
                let event: Value = serde_json::from_str(data).unwrap();
                assert_eq!(name.strip_prefix("event: "), event["type"].as_str());
                return Ok(Some(event));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread.extend(frame?.into_data().unwrap());
        }
    }

    pub(crate) async fn events(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next_event().await.unwrap() {
            events.push(event);
        }
        events
    }

    pub(crate) async fn text(self) -> String {
        deltas(&self.events().await, "text").concat()
    }
}

pub(crate) fn deltas<'a>(events: &'a [Value], field: &str) -> Vec<&'a str> {
    events.iter().filter_map(|event| event["delta"][field].as_str()).collect()
}
