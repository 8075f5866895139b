//! A host that embeds tether.

use std::sync::Arc;

use async_trait::async_trait;
use tether_core::{Backend, Block, Message, Role, Tether, ToolResult};
use tether_testkit::upstream::Gate;

use super::{Chat, Steering};
use crate::contender::{self, Contender};
use crate::{Result, workload};

/// How a history reaches a new process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restore {
    /// As it is.
    AsMessages,
    /// As one user message of labelled text: the baseline.
    AsText,
}

pub(crate) struct Host<'a> {
    contender: &'a Contender,
    tether: Tether,
    restore: Restore,
    history: Vec<Message>,
    /// For the baseline, the text that stands for so many first messages. `None` once its process
    /// is lost.
    flattened: Option<(Message, usize)>,
}

impl<'a> Host<'a> {
    pub(crate) fn new(
        contender: &'a Contender,
        backend: Arc<dyn Backend>,
        history: Vec<Message>,
        restore: Restore,
    ) -> Self {
        Self { contender, tether: tether(backend, restore), restore, history, flattened: None }
    }

    fn request(&mut self) -> tether_core::Request {
        let history = &self.history;
        if self.restore == Restore::AsMessages {
            return workload::request(history);
        }
        let (text, covered) =
            self.flattened.get_or_insert_with(|| (flatten(history), history.len()));
        workload::request(&[std::slice::from_ref(text), &history[*covered..]].concat())
    }

    async fn call(&mut self) -> tether_core::Result<()> {
        let request = self.request();
        let reply = self.tether.complete(request).await.inspect_err(|_| self.flattened = None)?;
        self.history.push(reply.message);
        Ok(())
    }

    fn results(&self, text: &str) -> Vec<ToolResult> {
        self.history.last().into_iter().flat_map(Message::calls).map(|c| c.result(text)).collect()
    }
}

#[async_trait(?Send)]
impl Chat for Host<'_> {
    async fn prewarm(&mut self) -> Result {
        Ok(self.tether.prewarm(workload::request(&self.history)).await?)
    }

    async fn say(&mut self, words: &str) -> Result {
        self.history.push(Message::user(words));
        Ok(self.call().await?)
    }

    async fn answer(&mut self, result: &str) -> Result {
        self.history.push(Message::results(self.results(result)));
        Ok(self.call().await?)
    }

    async fn cancel(&mut self, words: &str, gate: &Gate) -> Result {
        self.history.push(Message::user(words));
        tokio::select! {
            () = gate.reached() => {}
            ended = self.call() => return Err(format!("a held call ended: {ended:?}").into()),
        }
        self.flattened = None;
        Ok(())
    }

    async fn work(&mut self, words: &str, mut steering: Option<Steering<'_>>) -> Result {
        self.history.push(Message::user(words));
        // A host can only add to its next call, so it has no use for the pause.
        steering.inspect(|(gate, _)| gate.open());
        loop {
            match self.call().await {
                Err(error) if error.is_retryable() => continue,
                called => called?,
            }
            let results = self.results(&workload::file_content());
            if results.is_empty() {
                return Ok(());
            }
            self.history.push(Message::results(results));
            self.history.extend(steering.take().map(|(_, words)| Message::user(words)));
        }
    }

    async fn restart(&mut self) -> Result {
        self.close().await?;
        let backend = contender::backend(self.contender.name, &self.contender.site);
        (self.tether, self.flattened) = (tether(backend, self.restore), None);
        Ok(())
    }

    async fn close(&mut self) -> Result {
        self.tether.shutdown().await;
        Ok(())
    }
}

/// A spare would hold a history that the baseline is about to rewrite.
fn tether(backend: Arc<dyn Backend>, restore: Restore) -> Tether {
    Tether::builder(backend).spares(restore == Restore::AsMessages).build()
}

fn flatten(history: &[Message]) -> Message {
    let mut lines = Vec::new();
    for Message { role, content, .. } in history {
        lines.extend(content.iter().map(|block| match block {
            Block::ToolCall(call) => format!("Tool call: {} {}", call.name, call.input),
            Block::ToolResult(result) => {
                let text: String = result.content.iter().filter_map(Block::as_text).collect();
                format!("Tool result: {text}")
            }
            _ if *role == Role::User => format!("User: {}", block.as_text().unwrap_or_default()),
            _ => format!("Assistant: {}", block.as_text().unwrap_or_default()),
        }));
    }
    Message::user(lines.join("\n\n"))
}
