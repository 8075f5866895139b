//! claude-agent-sdk-rs, by a client with an in-process tool.

use std::sync::Arc;

use anyhow::Result;
use claude_agent_sdk_rs::{
    ClaudeAgentOptions, ClaudeClient, McpServerConfig, McpServers, McpToolResultContent,
    ToolResult, create_sdk_mcp_server, tool,
};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

use crate::{Peer, Setup, tell};

impl Peer for ClaudeClient {
    async fn connect(setup: &Setup, results: mpsc::Receiver<String>) -> Result<Self> {
        let results = Arc::new(Mutex::new(results));
        let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
        let read = tool!("read", "Reads a file.", schema, move |_| {
            let results = results.clone();
            async move {
                tell("open_call");
                let text = results.lock().await.recv().await.unwrap_or_default();
                Ok(ToolResult {
                    content: vec![McpToolResultContent::Text { text }],
                    is_error: false,
                })
            }
        });
        let server = McpServerConfig::Sdk(create_sdk_mcp_server("host", "0", vec![read]));
        let options = ClaudeAgentOptions::builder()
            .cli_path(&setup.claude)
            .model(&setup.model)
            .system_prompt(&*setup.system)
            .tools(Vec::<String>::new())
            .mcp_servers(McpServers::Dict([("host".to_owned(), server)].into()))
            .allowed_tools(vec!["mcp__host__read".to_owned()])
            .setting_sources(Vec::new())
            .include_partial_messages(true)
            .skip_version_check(true)
            .build();
        let mut client = Self::new(options);
        ClaudeClient::connect(&mut client).await?;
        Ok(client)
    }

    async fn turn(&mut self, words: String, aborts: &mut mpsc::Receiver<()>) -> Result<()> {
        self.query(words).await?;
        let mut messages = self.receive_response();
        loop {
            tokio::select! {
                // An item is an error for each line that the crate does not know, such as a rate limit.
                message = messages.next() => if message.is_none() { return Ok(()) },
                Some(()) = aborts.recv() => self.interrupt().await?,
            }
        }
    }

    async fn close(mut self) -> Result<()> {
        Ok(self.disconnect().await?)
    }
}
