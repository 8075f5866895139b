//! Run a [rig](https://docs.rs/rig-core/0.44) agent on Claude Code, through any tether backend.
//!
//! ```no_run
//! use rig_agent::AgentBuilder;
//! use tether_backend_print::PrintBackend;
//! use tether_core::Tether;
//!
//! # async fn ask() -> Result<(), Box<dyn std::error::Error>> {
//! let tether = Tether::new(PrintBackend::new());
//! let agent = AgentBuilder::new(tether_rig::model(&tether, "sonnet")).preamble("Be brief.").build();
//! println!("{}", agent.prompt("Name a knot.").await?);
//! # Ok(())
//! # }
//! ```
//!
//! rig's own Anthropic wire writes the requests and reads the replies, and a [`TetherTransport`]
//! carries them in place of HTTP. So streaming, tools, images, reasoning and usage work as with
//! rig's Anthropic provider, and no API key is read.
//!
//! An error keeps tether's message and whether it is retryable. The `code` of its
//! [report](ProviderError::report) is the name of its [`ErrorKind`](tether_core::ErrorKind).
//!
//! Claude Code can neither force a tool nor an output format, so rig's extractors and typed prompts
//! are refused, as is a system message in the middle of a history.

#![expect(clippy::result_large_err, reason = "the error type is rig's")]

use std::fmt;
use std::sync::Arc;

use futures::{Stream, StreamExt, future};
use rig_core::driver::{Exchange, Opened, Opening, Transport};
use rig_core::providers::anthropic::{AnthropicConfig, Messages, ToolInputStreaming};
use rig_core::wire::{Body, Encoded, WireFrame};
use rig_core::{ErrorReport, Model, ProviderError};
use tether_core::{Error, Event, Json, Notice, Request, Tether, Turn};

/// rig's wire insists on an output cap. This one stands for none, which leaves it to the model.
const NO_CAP: u64 = u64::MAX;

/// A rig completion model that runs `name`, an id or an alias such as `sonnet`, on `tether`.
pub fn model(tether: &Tether, name: impl Into<String>) -> Model<Messages, TetherTransport> {
    TetherTransport::new(tether.clone()).model(name)
}

/// Carries rig's Anthropic requests to a [`Tether`].
#[derive(Clone)]
#[must_use]
pub struct TetherTransport {
    tether: Tether,
    prepare: Arc<dyn Fn(Request) -> Request + Send + Sync>,
    on_notice: Arc<dyn Fn(&Notice) + Send + Sync>,
}

impl TetherTransport {
    /// A transport whose notices only go to `tracing`.
    pub fn new(tether: Tether) -> Self {
        Self { tether, prepare: Arc::new(|request| request), on_notice: Arc::new(|_| ()) }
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
        let wire = Messages {
            provider: AnthropicConfig::new(""),
            model: name.into(),
            default_max_tokens: Some(NO_CAP),
            prompt_caching: false,
            static_prefix_cache_ttl: None,
            strict_tools: false,
            tool_input_streaming: ToolInputStreaming::Off,
        };
        Model::new(wire, self)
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
        match request(payload.request.body()) {
            Ok(request) => {
                let turn = self.tether.stream((self.prepare)(request));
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

fn request(body: &Body) -> Result<Request, ProviderError> {
    let Body::Bytes(body) = body else {
        return Err(ProviderError::request("the body is not JSON"));
    };
    let body: Json = serde_json::from_slice(body)?;
    let fields =
        body.fields().filter(|(key, value)| (*key, value.as_u64()) != ("max_tokens", Some(NO_CAP)));
    Request::try_from(Json::object(fields.map(|(key, value)| (key, value.clone()))))
        .map_err(relayed)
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
