//! rig's Anthropic requests, carried to a tether.

#![allow(clippy::result_large_err, reason = "the error type is rig's")]

use std::fmt;
use std::sync::Arc;

use futures::{Stream, StreamExt, future};
use rig_core::driver::{Exchange, Opened, Opening, Transport};
use rig_core::providers::anthropic::Messages;
use rig_core::wire::{Body, Encoded, WireFrame};
use rig_core::{ErrorReport, Model, ProviderError};
use tether_core::{Error, Event, Json, Notice, Request, Tether, Turn};

/// rig's wire insists on an output cap. This one stands for none, which leaves it to the model.
const NO_CAP: u64 = u64::MAX;

/// rig tells by a model's id what it takes, and would force a tool on any that it does not know. So
/// for an alias it is told of a model as new as those that the aliases mean.
const NEWEST: &str = "claude-sonnet-5-5";

/// A rig completion model that runs `name`, an id or an alias such as `sonnet`, on `tether`.
pub fn model(tether: &Tether, name: impl Into<String>) -> Model<Messages, TetherTransport> {
    TetherTransport::new(tether.clone()).model(name)
}

/// Carries rig's Anthropic requests to a [`Tether`].
#[derive(Clone)]
#[must_use]
pub struct TetherTransport {
    tether: Tether,
    /// What the model is really called, where rig knows it as [`NEWEST`].
    alias: Option<String>,
    prepare: Arc<dyn Fn(Request) -> Request + Send + Sync>,
    on_notice: Arc<dyn Fn(&Notice) + Send + Sync>,
}

impl TetherTransport {
    /// A transport whose notices only go to `tracing`.
    pub fn new(tether: Tether) -> Self {
        Self {
            tether,
            alias: None,
            prepare: Arc::new(|request| request),
            on_notice: Arc::new(|_| ()),
        }
    }

    /// Sets on each request what rig has no word for, such as [`Request::account`].
    pub fn prepare(self, change: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        Self { prepare: Arc::new(change), ..self }
    }

    /// Shows tether's notices, for which rig has no place.
    pub fn on_notice(self, show: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        Self { on_notice: Arc::new(show), ..self }
    }

    /// A rig completion model that runs `name` on this transport.
    pub fn model(self, name: impl Into<String>) -> Model<Messages, Self> {
        let name = name.into();
        if tether_core::model::is_alias(&name) {
            let wire = crate::wire(NEWEST.into(), NO_CAP);
            return Model::new(wire, Self { alias: Some(name), ..self });
        }
        Model::new(crate::wire(name, NO_CAP), Self { alias: None, ..self })
    }

    fn request(&self, payload: &Encoded) -> Result<Request, ProviderError> {
        let Body::Bytes(body) = payload.request.body() else {
            return Err(ProviderError::request("the body is not JSON"));
        };
        let mut body: Json = serde_json::from_slice(body)?;
        if body["max_tokens"].as_u64() == Some(NO_CAP) {
            body = body.with("max_tokens", Json::NULL);
        }
        if let Some(alias) = self.alias.as_ref().filter(|_| body.str("model") == Some(NEWEST)) {
            body = body.with("model", alias);
        }
        let betas = payload.request.headers().get_all("anthropic-beta").iter();
        let request = Request::try_from(body).map_err(relayed)?;
        Ok((self.prepare)(request.betas(betas.filter_map(|betas| betas.to_str().ok()))))
    }

    fn frames(self, turn: Turn) -> impl Stream<Item = Result<WireFrame, ProviderError>> {
        // rig drops the stream at the stop reason, which would cancel a call that has not ended.
        turn.confirmed().filter_map(move |event| {
            future::ready(match event {
                Ok(Event::Notice(notice)) => {
                    (self.on_notice)(&notice);
                    None
                }
                event => Some(event.map_err(relayed).and_then(|event| frame(&event))),
            })
        })
    }
}

impl Transport<Messages> for TetherTransport {
    fn send(&self, payload: Encoded, _: Exchange) -> Opening<WireFrame> {
        match self.request(&payload) {
            Ok(request) => {
                let turn = self.tether.stream(request);
                Opening::ready(Opened::new(self.clone().frames(turn)))
            }
            Err(error) => Opening::failed(error),
        }
    }
}

impl fmt::Debug for TetherTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TetherTransport").field("tether", &self.tether).finish_non_exhaustive()
    }
}

fn frame(event: &Event) -> Result<WireFrame, ProviderError> {
    Ok(WireFrame::Text(serde_json::to_string(event)?))
}

fn relayed(error: Error) -> ProviderError {
    let kind = match error.kind() {
        tether_core::ErrorKind::InvalidRequest => rig_core::ErrorKind::Request,
        tether_core::ErrorKind::Cancelled => rig_core::ErrorKind::Cancelled,
        tether_core::ErrorKind::Timeout => rig_core::ErrorKind::Timeout,
        _ => rig_core::ErrorKind::Provider,
    };
    let report = ErrorReport::new(kind, error.to_string()).with_code(error.kind().as_str());
    ProviderError::Relayed(Box::new(report.with_retryable(error.is_retryable())))
}
