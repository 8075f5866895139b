//! One conversation, held in each of the ways that are compared.

mod host;
mod pipe;
mod recording;
mod remote;
mod stdio;
mod wire;

use async_trait::async_trait;
use tether_testkit::upstream::Gate;

pub(crate) use self::host::{Host, Restore};
pub(crate) use self::pipe::Pipe;
pub(crate) use self::remote::Remote;
pub(crate) use self::stdio::Stdio;
use crate::Result;

/// Words that the user adds while the reply that calls a tool is held at the gate.
pub(crate) type Steering<'a> = (&'a Gate, &'a str);

#[async_trait(?Send)]
pub(crate) trait Chat {
    /// Gets ready for a first turn, and makes no request.
    async fn prewarm(&mut self) -> Result;

    /// Sends the user's words, and waits for the reply. A tool call in it is left open.
    async fn say(&mut self, words: &str) -> Result;

    /// Sends the result of the open call, and waits for the reply.
    async fn answer(&mut self, result: &str) -> Result;

    /// Sends the user's words, and cancels once the reply has come to `gate`.
    async fn cancel(&mut self, words: &str, gate: &Gate) -> Result;

    /// A whole turn of an agent, which runs tools and retries after errors.
    async fn work(&mut self, words: &str, steering: Option<Steering<'_>>) -> Result;

    /// Ends the host and starts it again, on the same conversation.
    async fn restart(&mut self) -> Result;

    /// Waits until its processes are gone.
    async fn close(&mut self) -> Result;
}
