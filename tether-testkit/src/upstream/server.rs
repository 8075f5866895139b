//! The HTTP side: listens, routes and reads requests.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures::TryStreamExt;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::cache::Prefixes;
use super::size::Size;
use super::state::{Examined, Shared};
use super::subscription::TOKEN_PATH;
use super::validate::validate;
use super::{MAX_BODY_BYTES, Recorded, Response, Stray, delivery, prompt};

#[derive(Clone)]
struct App {
    shared: Arc<Shared>,
    stop: CancellationToken,
}

/// Serves on a free loopback port until `stop` is cancelled.
pub(super) async fn spawn(shared: Arc<Shared>, stop: CancellationToken) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|socket| {
        // Nagle's algorithm would hold small events back. Failing here costs only latency.
        let _ = socket.set_nodelay(true);
    });
    let router = Router::new()
        .route("/v1/messages", post(messages).fallback(other))
        .route("/v1/messages/count_tokens", post(count_tokens))
        .fallback(other)
        .with_state(App { shared, stop: stop.clone() });
    let server = axum::serve(listener, router).with_graceful_shutdown(stop.cancelled_owned());
    tokio::spawn(server.into_future());
    Ok(address)
}

#[cfg(all(feature = "suite", unix))]
impl super::Upstream {
    /// A way to post a body with no socket between. Each chunk of a stream is one event.
    pub(crate) fn in_process(
        &self,
    ) -> impl Fn(String) -> futures::future::BoxFuture<'static, axum::response::Response> + use<>
    {
        let app = App { shared: self.shared.clone(), stop: CancellationToken::new() };
        move |body| {
            let beta = axum::http::HeaderValue::from_static(super::binding::CONTROLS_BETA);
            let headers = [(axum::http::HeaderName::from_static("anthropic-beta"), beta)];
            let response = messages(State(app.clone()), headers.into_iter().collect(), body.into());
            Box::pin(async { response.await.into_response() })
        }
    }
}

async fn other(State(app): State<App>, method: Method, uri: Uri, body: Body) -> impl IntoResponse {
    let body = read(body).await.ok().flatten().unwrap_or_default();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Stray { method: method.to_string(), path: uri.path().to_owned() };
    let Some((status, answer)) = app.shared.answer_other(request, &body) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // The refresh token is spent by now, whether or not the client waits for the new one.
    let gate = app.shared.lock().subscription.as_ref().and_then(|it| it.renewal_gate.clone());
    if let Some(gate) = gate.filter(|_| uri.path() == TOKEN_PATH) {
        app.stop.run_until_cancelled(gate.pass()).await;
    }
    let status = StatusCode::from_u16(status).unwrap_or_default();
    (status, [("content-type", "application/json")], answer.to_string()).into_response()
}

/// It is free, so it is not recorded.
async fn count_tokens(State(app): State<App>, body: Body) -> impl IntoResponse {
    let body = serde_json::from_slice(&read(body).await.ok().flatten().unwrap_or_default());
    let parts = prompt::parts(&body.unwrap_or_default());
    let tokens: u64 = parts.iter().map(|part| prompt::tokens(&part.text)).sum();
    let error = json!({"type": "error", "error": {"type": "api_error", "message": "No count."}});
    let (status, answer) = match app.shared.lock().count_failure {
        Some(status) => (StatusCode::from_u16(status).unwrap_or_default(), error),
        None => (StatusCode::OK, json!({"input_tokens": tokens})),
    };
    (status, [("content-type", "application/json")], answer.to_string())
}

async fn messages(State(app): State<App>, headers: HeaderMap, body: Body) -> impl IntoResponse {
    // A request that never arrived whole is not a request: the real API would not bill it.
    let Some(Ok(bytes)) = app.stop.run_until_cancelled(read(body)).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let is_too_large = bytes.is_none();
    let mut request = Recorded::new(headers, bytes.unwrap_or_default());
    let verdict = if is_too_large {
        let message = format!("Request exceeds the maximum of {MAX_BODY_BYTES} bytes");
        Err(Response::error(413, "request_too_large", message))
    } else {
        examine(&mut request).map_err(Response::invalid)
    };
    delivery::deliver(app.shared.answer(request, verdict), &app.shared, app.stop).await
}

/// Returns `None` for a body over the limit. It is still read to its end, so that the client sees
/// the refusal and not a reset connection.
async fn read(body: Body) -> Result<Option<Vec<u8>>, axum::Error> {
    let mut chunks = body.into_data_stream();
    let mut kept = Some(Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        kept = kept.filter(|bytes| bytes.len() + chunk.len() <= MAX_BODY_BYTES);
        if let Some(bytes) = &mut kept {
            bytes.extend_from_slice(&chunk);
        }
    }
    Ok(kept)
}

/// Does the work that needs no lock.
pub(super) fn examine(request: &mut Recorded) -> Result<Examined, String> {
    request.body = serde_json::from_slice(&request.raw)
        .map_err(|error| format!("The request body is not valid JSON: {error}"))?;
    let (body, parts) = (&request.body, prompt::parts(&request.body));
    validate(body, &parts)?;
    let prefixes = Prefixes::new(&request.account(), body, &parts);
    Ok(Examined { prefixes, size: Size::of(body, &parts), parts })
}
