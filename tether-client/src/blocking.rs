//! A client for a host with no async runtime.
//!
//! ```
//! use tether::blocking::Client;
//! use tether::prelude::*;
//!
//! # let tether = Tether::new(tether_testkit::MemoryBackend::new());
//! let client = Client::new(tether)?;
//! let mut turn = client.stream(Request::new("sonnet", [Message::user("Name a knot.")]));
//! for event in &mut turn {
//!     print!("{}", event.text().unwrap_or_default());
//! }
//! println!(" ({} tokens)", turn.finish()?.usage.output);
//! # Ok::<(), tether::Error>(())
//! ```

use std::sync::Arc;

use tether_core::{CancelHandle, Error, Event, Reply, Request, Result, Tether};
use tokio::runtime::{self, Runtime};

/// Runs a [`Tether`] on a thread of its own. Clones share it, and dropping the last one shuts it down.
///
/// As with any blocking call, using or dropping it within an async runtime panics.
#[derive(Debug, Clone)]
pub struct Client(Arc<Running>);

#[derive(Debug)]
struct Running {
    tether: Tether,
    runtime: Runtime,
}

impl Client {
    /// Starts the thread.
    pub fn new(tether: Tether) -> Result<Self> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("tether")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| Error::io("start a runtime", error))?;
        Ok(Self(Arc::new(Running { tether, runtime })))
    }

    /// As [`Tether::complete`].
    pub fn complete(&self, request: Request) -> Result<Reply> {
        self.stream(request).finish()
    }

    /// As [`Tether::stream`].
    pub fn stream(&self, request: Request) -> Turn {
        Turn { turn: self.0.tether.stream(request), client: self.clone() }
    }

    /// As [`Tether::extract`].
    #[cfg(feature = "schemars")]
    pub fn extract<T>(&self, request: Request) -> Result<T>
    where
        T: schemars::JsonSchema + serde::de::DeserializeOwned,
    {
        self.run(async |tether| tether.extract(request).await)
    }

    /// Waits for any other method of the tether, as in `client.run(async |it| it.allowance(None).await)`.
    pub fn run<T>(&self, work: impl AsyncFnOnce(&Tether) -> T) -> T {
        self.0.runtime.block_on(work(&self.0.tether))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.runtime.block_on(self.tether.shutdown());
    }
}

/// The events of one call, and then its verdict. Dropping it cancels the call.
#[derive(Debug)]
#[must_use = "a turn does nothing unless it is read"]
pub struct Turn {
    turn: tether_core::Turn,
    client: Client,
}

impl Turn {
    /// What cancels this call from another thread.
    pub fn cancel_handle(&self) -> CancelHandle {
        self.turn.cancel_handle()
    }

    /// Skips the remaining events and gives the verdict.
    pub fn finish(self) -> Result<Reply> {
        self.client.0.runtime.block_on(self.turn.finish())
    }
}

impl Iterator for Turn {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.client.0.runtime.block_on(self.turn.next())
    }
}
