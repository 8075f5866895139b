//! claude-wrapper, by a duplex session.

use anyhow::Result;
use claude_wrapper::Claude;
use claude_wrapper::duplex::{DuplexOptions, DuplexSession};
use tokio::sync::mpsc;

use crate::{Peer, Setup};

impl Peer for DuplexSession {
    async fn connect(setup: &Setup, _: mpsc::Receiver<String>) -> Result<Self> {
        let claude = Claude::builder().binary(&setup.claude).build()?;
        let options = DuplexOptions::default().model(&setup.model).system_prompt(&setup.system);
        let options = options.tools([""]).strict_mcp_config().setting_sources("");
        Ok(Self::spawn(&claude, options.include_partial_messages()).await?)
    }

    async fn turn(&mut self, words: String, aborts: &mut mpsc::Receiver<()>) -> Result<()> {
        let mut turn = std::pin::pin!(self.send(words));
        loop {
            tokio::select! {
                ended = &mut turn => return Ok(ended.map(drop)?),
                Some(()) = aborts.recv() => self.interrupt().await?,
            }
        }
    }

    async fn close(self) -> Result<()> {
        // After an interrupted turn the CLI may exit with a failure, which is no fault of the run.
        let _ = DuplexSession::close(self).await;
        Ok(())
    }
}
