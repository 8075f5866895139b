//! The MCP server of one UI: the host's tools, and the prompt that carries the user's words.

use serde_json::json;
use tether_claude::process::mcp::{self, Server};
use tether_claude::request::tools::Toolset;
use tether_core::{Block, Json};
use tokio::sync::oneshot;

const PROMPT: &str = "turn";
/// The command that makes the UI fetch the prompt.
pub(crate) const COMMAND: &str = "/mcp__host__turn ";

pub(crate) struct Mcp {
    server: Server<oneshot::Sender<Json>>,
    /// What the prompt will give when the UI fetches it.
    pub(crate) words: Vec<Block>,
    has_listed_tools: bool,
    has_listed_prompts: bool,
}

impl Mcp {
    pub(crate) fn new(tools: Toolset) -> Self {
        let server = Server::new(tools).with_prompts();
        Self { server, words: Vec::new(), has_listed_tools: false, has_listed_prompts: false }
    }

    /// Whether the UI has got the tools and the prompt.
    pub(crate) fn is_listed(&self) -> bool {
        self.has_listed_tools && self.has_listed_prompts
    }

    pub(crate) fn serve(&mut self, message: &Json, ticket: oneshot::Sender<Json>) {
        let result = match message.str("method") {
            Some("prompts/list") => {
                self.has_listed_prompts = true;
                json!({ "prompts": [{ "name": PROMPT }] })
            }
            Some("prompts/get") => {
                let said = |block| json!({ "role": "user", "content": block });
                json!({ "messages": self.words.drain(..).map(said).collect::<Vec<_>>() })
            }
            method => {
                self.has_listed_tools |= method == Some("tools/list");
                return respond(self.server.receive(ticket, message));
            }
        };
        respond(Some((ticket, mcp::response(message, Ok(result.into())))));
    }

    pub(crate) fn hand_over(&mut self, results: &[Block]) {
        for block in results {
            if let Block::ToolResult(result) = block {
                respond(self.server.result(result));
            }
        }
    }
}

fn respond(response: Option<(oneshot::Sender<Json>, Json)>) {
    if let Some((ticket, response)) = response {
        let _ = ticket.send(response);
    }
}
