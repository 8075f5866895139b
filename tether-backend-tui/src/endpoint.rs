//! The loopback port of one process: the relay, MCP and the hook, all behind one secret.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use subtle::ConstantTimeEq;
use tether_claude::process::lines;
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, Json, Result};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;
use uuid::Uuid;

use crate::upstream::Upstream;

/// Carries the secret to MCP and the hook. For the relay it is in the path, since the CLI's
/// headers go upstream unchanged.
pub(crate) const SECRET_HEADER: &str = "x-tether-secret";

const MAX_CONNECTIONS: usize = 256;
/// How often a call that waits for the host shows that its connection is alive.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(crate) type Response = hyper::Response<Body>;

/// What the CLI has sent.
pub(crate) enum Heard {
    Request(Held),
    Mcp(Json, oneshot::Sender<Json>),
    /// The report of the `StopFailure` hook.
    Failure(Json),
}

/// A model request that has gone no further than the relay. Dropping it refuses it.
///
/// It holds the credential, so it is not `Debug`.
pub(crate) struct Held {
    pub(crate) request: Request<Bytes>,
    pub(crate) answer: oneshot::Sender<Response>,
}

/// How the CLI reaches its endpoint.
#[derive(Clone)]
pub(crate) struct Address {
    socket: SocketAddr,
    secret: Arc<str>,
}

impl Address {
    pub(crate) fn secret(&self) -> &str {
        &self.secret
    }

    pub(crate) fn relay(&self) -> String {
        format!("http://{}/{}", self.socket, self.secret)
    }

    pub(crate) fn mcp(&self) -> String {
        format!("http://{}/mcp", self.socket)
    }

    pub(crate) fn hook(&self) -> String {
        format!("http://{}/hook", self.socket)
    }
}

/// Dropping it closes the port and every connection.
pub(crate) struct Endpoint {
    pub(crate) address: Address,
    pub(crate) heard: mpsc::Receiver<Heard>,
    serving: AbortOnDropHandle<()>,
}

struct Router {
    secret: Arc<str>,
    upstream: Upstream,
    heard: mpsc::Sender<Heard>,
}

impl Endpoint {
    pub(crate) async fn open(upstream: Upstream) -> Result<Self> {
        let failed = |error: io::Error| Error::io("listen on loopback", error);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let secret: Arc<str> = Uuid::new_v4().simple().to_string().into();
        let address = Address { socket: listener.local_addr().map_err(failed)?, secret };
        let (sender, heard) = mpsc::channel(1);
        let router = Router { secret: address.secret.clone(), upstream, heard: sender };
        let serving = tokio::spawn(serve(listener, Arc::new(router)));
        Ok(Self { address, heard, serving: AbortOnDropHandle::new(serving) })
    }

    /// Waits until the port is closed, which a drop does not.
    pub(crate) async fn close(&mut self) {
        if !self.serving.is_finished() {
            self.serving.abort();
            let _ = (&mut self.serving).await;
        }
    }
}

async fn serve(listener: TcpListener, router: Arc<Router>) {
    let mut connections = JoinSet::new();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => return tracing::warn!(%error, "the relay cannot take connections"),
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            continue;
        }
        let _ = socket.set_nodelay(true);
        let router = router.clone();
        let service =
            service_fn(move |request| router.clone().route(request).map(Ok::<_, Infallible>));
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).preserve_header_case(true);
        connections.spawn(server.serve_connection(TokioIo::new(socket), service));
    }
}

impl Router {
    async fn route(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let (mut head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("", |target| target.as_str()).to_owned();
        let relayed = target.split_at_checked(1 + self.secret.len());
        let shown = match relayed {
            Some((secret, _)) => secret.as_bytes().get(1..),
            None => head.headers.get(SECRET_HEADER).map(HeaderValue::as_bytes),
        };
        if !bool::from(shown.unwrap_or_default().ct_eq(self.secret.as_bytes())) {
            return empty(StatusCode::FORBIDDEN);
        }
        let Ok(body) = Limited::new(body, MAX_LINE_BYTES).collect().await else {
            return api_error(StatusCode::PAYLOAD_TOO_LARGE, "the prompt is too long");
        };
        let body = body.to_bytes();
        if let Some((_, target)) = relayed {
            let Ok(uri) = target.parse() else { return empty(StatusCode::NOT_FOUND) };
            head.uri = uri;
            return self.relay(Request::from_parts(head, body)).await;
        }
        match (head.method, target.as_str(), lines::parse(&body)) {
            (Method::POST, "/mcp", Ok(message)) => self.mcp(message).await,
            (Method::POST, "/hook", Ok(report)) => {
                let _ = self.heard.send(Heard::Failure(report)).await;
                empty(StatusCode::OK)
            }
            _ => empty(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    async fn relay(&self, request: Request<Bytes>) -> Response {
        if !is_billable(&request) {
            let response = self.upstream.send(request).await;
            return response.unwrap_or_else(|_| empty(StatusCode::BAD_GATEWAY));
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.heard.send(Heard::Request(Held { request, answer })).await;
        // After a 400 or a 401 the CLI would ask again.
        let refusal = |_| api_error(StatusCode::INTERNAL_SERVER_ERROR, "the host did not ask");
        answered.await.unwrap_or_else(refusal)
    }

    /// Answers in an event stream, whose head can go out long before a tool's result.
    async fn mcp(&self, message: Json) -> Response {
        if message.get("id").is_none() || message.get("method").is_none() {
            return empty(StatusCode::ACCEPTED);
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.heard.send(Heard::Mcp(message, answer)).await;
        let events = stream::unfold(Some(answered), async |answered| {
            let mut answered = answered?;
            Some(match tokio::time::timeout(HEARTBEAT, &mut answered).await {
                Ok(response) => (format!("data: {}\n\n", response.ok()?), None),
                Err(_) => (":\n\n".to_owned(), Some(answered)),
            })
        });
        let body = StreamBody::new(events.map(|event| Ok(Frame::data(event.into()))));
        typed("text/event-stream", Response::new(body.boxed_unsync()))
    }
}

fn is_billable(request: &Request<Bytes>) -> bool {
    let path = request.uri().path();
    let runs_a_model = path.contains("/v1/messages") || path.contains("/v1/complete");
    runs_a_model && !path.ends_with("/count_tokens")
}

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BoxError::from).boxed_unsync()
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(whole(""));
    *response.status_mut() = status;
    response
}

fn api_error(status: StatusCode, message: &str) -> Response {
    let error = json!({ "type": "error", "error": { "type": "api_error", "message": message } });
    typed("application/json", empty(status).map(|_| whole(error.to_string())))
}

fn typed(media_type: &'static str, mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
