//! The one request of a call, sent to the service.

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::http::response::Parts;
use tether_claude::process::lines::{Line, Lines};
use tether_core::Error;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use crate::machine::broke_off;
use crate::upstream::Upstream;

const MAX_ERROR_BYTES: usize = 1 << 20;

pub(crate) enum Fetched {
    Accepted(Parts),
    Rejected(Parts, Bytes),
    Line(Vec<u8>),
    /// Nothing more will come. The error holds unless the reply is whole by now.
    Ended(Error),
}

/// A response as it arrives. Dropping it cuts the connection.
pub(crate) struct Fetch {
    pieces: mpsc::Receiver<Fetched>,
    _task: AbortOnDropHandle<()>,
}

impl Fetch {
    pub(crate) fn start(upstream: Upstream, request: Request<Bytes>) -> Self {
        let (sender, pieces) = mpsc::channel(16);
        let task = tokio::spawn(async move {
            let last = fetch(&upstream, request, &sender).await;
            let _ = sender.send(last).await;
        });
        Self { pieces, _task: AbortOnDropHandle::new(task) }
    }

    /// The next piece of the response in `slot`, if one ever comes. It is safe to use in `select!`.
    pub(crate) async fn next(slot: &mut Option<Self>) -> Option<Fetched> {
        slot.as_mut()?.pieces.recv().await
    }
}

/// Returns the last piece.
async fn fetch(
    upstream: &Upstream,
    request: Request<Bytes>,
    to: &mpsc::Sender<Fetched>,
) -> Fetched {
    let (head, body) = match upstream.send(request).await {
        Ok(response) => response.into_parts(),
        Err(error) => return Fetched::Ended(error),
    };
    let body = body.map_err(io::Error::other).boxed_unsync();
    if !head.status.is_success() {
        let body = Limited::new(body, MAX_ERROR_BYTES).collect().await;
        return Fetched::Rejected(head, body.map(|body| body.to_bytes()).unwrap_or_default());
    }
    let _ = to.send(Fetched::Accepted(head)).await;
    let mut lines = Lines::new(StreamReader::new(body.into_data_stream()));
    // Reading to the end frees the connection for the next request.
    loop {
        match lines.next().await {
            Ok(Some(Line::Whole(line))) => drop(to.send(Fetched::Line(line)).await),
            Ok(_) => return Fetched::Ended(broke_off()),
            Err(error) => return Fetched::Ended(upstream.failure(&error)),
        }
    }
}
