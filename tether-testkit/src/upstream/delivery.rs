//! Puts a response on the wire, with its pauses and faults.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{self, StatusCode};
use axum::response::IntoResponse;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::events::Reply;
use super::response::{Content, Ending};
use super::state::{Exchange, Shared};
use super::{Gate, Response};

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

enum Step {
    Send(String),
    Sleep(Duration),
    Hold(Gate),
    Cut,
}

pub(super) async fn deliver(
    mut exchange: Exchange,
    shared: &Shared,
    stop: CancellationToken,
) -> http::Response<Body> {
    let response = &exchange.response;
    for hold in response.holds.iter().filter(|hold| hold.after_events == 0) {
        if stop.run_until_cancelled(hold.gate.pass()).await.is_none() {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
    }

    shared.lock().cache.publish(std::mem::take(&mut exchange.writes));

    let request_id = response.headers.get("request-id").cloned();
    let request_id = request_id.unwrap_or_else(|| format!("req_{}", exchange.number));
    let (status, content_type, chunks) = render(&exchange, &request_id);
    let body = stream::iter(schedule(chunks, response))
        .then(move |step| {
            let stop = stop.clone();
            async move { stop.run_until_cancelled(step.run()).await.unwrap_or_else(|| Err(cut())) }
        })
        .try_filter_map(async |chunk| Ok(chunk));

    let mut head = http::Response::builder().status(status);
    for (name, value) in [("content-type", content_type), ("request-id", &request_id)] {
        if !response.headers.contains_key(name) {
            head = head.header(name, value);
        }
    }
    for (name, value) in &response.headers {
        head = head.header(name, value);
    }
    head.body(Body::from_stream(body)).unwrap_or_else(|cause| {
        let body = error("api_error", &format!("The scripted response is not valid HTTP: {cause}"));
        (StatusCode::INTERNAL_SERVER_ERROR, [("content-type", JSON)], body.to_string())
            .into_response()
    })
}

/// The status, the content type, and the body as one chunk for each event.
fn render(
    Exchange { number, request, response, .. }: &Exchange,
    request_id: &str,
) -> (u16, &'static str, Vec<String>) {
    let whole = |status, body: Value| (status, JSON, vec![body.to_string()]);
    let blocks = match &response.content {
        Content::Blocks(blocks) => blocks,
        Content::Error { status, kind, message } => {
            let mut body = error(kind, message);
            body["request_id"] = request_id.into();
            return whole(*status, body);
        }
    };
    let reply = Reply::new(*number, request, blocks, response.stop.as_deref());
    if request.body["stream"] != true {
        return match &response.ending {
            Ending::Fail { kind, message, .. } => whole(500, error(kind, message)),
            _ => whole(200, reply.message()),
        };
    }
    let mut events = reply.events();
    if let (Some(details), [.., delta, _]) = (&response.stop_details, &mut events[..]) {
        delta["delta"]["stop_details"] = details.clone();
    }
    if let (Some(fields), [.., delta, _]) = (response.usage_extra.as_object(), &mut events[..]) {
        fields.iter().for_each(|(name, value)| delta["usage"][name] = value.clone());
    }
    if let Ending::Fail { after_events, kind, message } = &response.ending {
        events.truncate(*after_events);
        events.push(error(kind, message));
    }
    (200, EVENT_STREAM, events.iter().map(server_sent).collect())
}

fn schedule(mut chunks: Vec<String>, response: &Response) -> Vec<Step> {
    if let Ending::Cut { after_events } | Ending::End { after_events } = response.ending {
        chunks.truncate(after_events);
    }
    let ending = matches!(response.ending, Ending::Cut { .. }).then_some(Step::Cut);
    let total = chunks.len();
    let mut steps = Vec::new();
    for (sent, chunk) in (1..).zip(chunks) {
        if sent > 1 && !response.pace.is_zero() {
            steps.push(Step::Sleep(response.pace));
        }
        // The stop reason is in the last event but one.
        if sent + 1 == total && !response.before_stop.is_zero() {
            steps.push(Step::Sleep(response.before_stop));
        }
        steps.push(Step::Send(chunk));
        let holds = response.holds.iter().filter(|hold| hold.after_events.min(total) == sent);
        steps.extend(holds.map(|hold| Step::Hold(hold.gate.clone())));
        let pings = response.pings.iter().filter(|after_events| **after_events == sent);
        let ping = || Step::Send(server_sent(&json!({"type": "ping"})));
        steps.extend(pings.flat_map(|_| [Step::Sleep(response.pace), ping()]));
    }
    steps.extend(ending);
    steps
}

impl Step {
    async fn run(self) -> io::Result<Option<String>> {
        match self {
            Self::Send(chunk) => return Ok(Some(chunk)),
            Self::Sleep(pause) => tokio::time::sleep(pause).await,
            Self::Hold(gate) => gate.pass().await,
            Self::Cut => {
                // hyper flushes when a body is pending, and discards its buffer when one fails.
                tokio::task::yield_now().await;
                return Err(cut());
            }
        }
        Ok(None)
    }
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn server_sent(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}
