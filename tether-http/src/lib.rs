//! Anthropic's HTTP API, answered by a [`Tether`] inside your process. It opens no socket.
//!
//! A client that already speaks that API, or Chat Completions, keeps its code, and hands its requests to
//! an [`Api`]. That is a `tower::Service`:
//!
//! ```
//! use futures::TryStreamExt;
//! use serde_json::json;
//! use tether_http::Api;
//! use tower::ServiceExt;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let tether = tether_core::Tether::new(tether_testkit::MemoryBackend::new());
//! let api = Api::new(tether);
//! let body = json!({"model": "sonnet", "messages": [{"role": "user", "content": "Name a knot."}]});
//! let response = api.oneshot(http::Request::post("/v1/messages").body(body.to_string())?).await?;
//! assert_eq!(response.status(), 200);
//! let chunks: Vec<_> = response.into_body().try_collect().await?;
//! # assert!(!chunks.is_empty());
//! # Ok(())
//! # }
//! ```
//!
//! It serves messages, chat completions, token counts, batches and models. Every failure is a response, as on the API. Of
//! the request's headers it reads `anthropic-beta`, `user-agent` and these, and never a key:
//!
//! | Header | Does what this does |
//! |---|---|
//! | `tether-conversation: KEY` | [`Request::conversation`] |
//! | `tether-label: NAME` | [`Request::label`] |
//! | `tether-one-off: true` | [`Request::one_off`] |
//! | `tether-cache-policy: off` | [`Request::cache_policy`] |
//!
//! The features `reqwest`, `reqwest-middleware` and `async-openai` make it a service for those crates.

mod batches;
mod body;
mod chat;
#[cfg(feature = "reqwest")]
mod clients;
mod exchange;
mod hints;
mod listener;
mod messages;
mod models;
mod page;
mod refusal;
mod service;

use std::fmt;
use std::sync::Arc;

use tether_batch::Batches;
use tether_core::told::Told;
use tether_core::{Error, Json, Request, Tether};

use self::batches::Attended;
pub use self::body::Body;
use self::exchange::Exchange;
pub use self::listener::Listener;
pub use self::service::MAX_BODY_BYTES;

/// The API's endpoints on one tether. Clones share it, and the batches that it runs.
#[derive(Clone)]
#[must_use]
pub struct Api {
    tether: Tether,
    batches: Option<Batches>,
    listener: Arc<dyn Listener>,
    prepare: Arc<dyn Fn(Request) -> Request + Send + Sync>,
    explain: Arc<dyn Fn(&Error) -> String + Send + Sync>,
    /// The notices that would otherwise come with every call.
    told: Arc<Told>,
    attended: Arc<Attended>,
    replies: Arc<chat::Replies>,
}

impl Api {
    /// Serves on `tether`, with the batches in its home. Notices go to `tracing`. This does no I/O.
    pub fn new(tether: Tether) -> Self {
        let folder = tether.state_dir().map(|home| home.join(tether_batch::FOLDER_NAME));
        Self {
            tether,
            batches: folder.map(Batches::new),
            listener: Arc::new(|notice| tracing::warn!("{notice}")),
            prepare: Arc::new(|request| request),
            explain: Arc::new(Error::to_string),
            told: Arc::default(),
            attended: Arc::default(),
            replies: Arc::default(),
        }
    }

    /// Gives notices to `listener`, which can be a closure. For a listener of one request, set it on a clone.
    pub fn listener(self, listener: impl Listener) -> Self {
        Self { listener: Arc::new(listener), ..self }
    }

    /// Lets `prepare` add to each request what a body cannot say, such as its account.
    pub fn prepare(self, prepare: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        Self { prepare: Arc::new(prepare), ..self }
    }

    /// Lets `explain` write the message of each error, as to add how your user carries out its remedy.
    pub fn explain(self, explain: impl Fn(&Error) -> String + Send + Sync + 'static) -> Self {
        Self { explain: Arc::new(explain), ..self }
    }

    /// Keeps batches in another store.
    pub fn batches(self, batches: Batches) -> Self {
        Self { batches: Some(batches), ..self }
    }

    /// Answers a request whose body has been parsed; one with no body has `null`.
    ///
    /// Dropping the future, or the response's body, cancels the call.
    pub async fn respond(&self, request: http::Request<Json>) -> http::Response<Body> {
        let (head, body) = request.into_parts();
        Exchange::new(self.clone(), head).respond(Ok(body)).await
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").field("tether", &self.tether).finish_non_exhaustive()
    }
}
