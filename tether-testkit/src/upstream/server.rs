//! The HTTP side: listens, routes and reads requests.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures::TryStreamExt;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::cache::Prefixes;
use super::state::Shared;
use super::validate::{Rejection, validate};
use super::{MAX_BODY_BYTES, Recorded, Stray, Usage, delivery, prompt};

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
        .route("/v1/messages", post(messages).fallback(stray))
        .fallback(stray)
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
            let response = messages(State(app.clone()), HeaderMap::new(), body.into());
            Box::pin(async { response.await.into_response() })
        }
    }
}

async fn stray(State(app): State<App>, method: Method, uri: Uri) -> StatusCode {
    app.shared.record_stray(Stray { method: method.to_string(), path: uri.path().to_owned() });
    StatusCode::NOT_FOUND
}

async fn messages(State(app): State<App>, headers: HeaderMap, body: Body) -> impl IntoResponse {
    // A request that never arrived whole is not a request: the real API would not bill it.
    let Some(Ok(bytes)) = app.stop.run_until_cancelled(read(body)).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let at = Instant::now();
    let (body, verdict) = match parse(bytes.as_deref()) {
        Ok(body) => {
            let verdict = examine(&body);
            (body, verdict)
        }
        Err(rejection) => (Value::Null, Err(rejection)),
    };
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let raw = bytes.unwrap_or_default();
    let request = Recorded { at, headers, body, raw, usage: Usage::default(), rejection: None };
    delivery::deliver(app.shared.answer(request, verdict), app.stop).await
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

fn parse(bytes: Option<&[u8]>) -> Result<Value, Rejection> {
    serde_json::from_slice(bytes.ok_or(Rejection::TooLarge)?)
        .map_err(|error| Rejection::Invalid(format!("The request body is not valid JSON: {error}")))
}

fn examine(body: &Value) -> Result<Prefixes, Rejection> {
    let parts = prompt::parts(body);
    validate(body, &parts).map_err(Rejection::Invalid)?;
    Ok(Prefixes::new(body, &parts))
}
