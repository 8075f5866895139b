//! The host's tools as an MCP server, on any transport.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use tether_core::{Json, ToolResult};

use crate::request::tools::{SERVER, Toolset, call_result};

/// Pairs the CLI's calls with the host's results, whichever comes first.
///
/// Each message comes with a ticket `T`, which tells the transport where its response goes.
#[derive(Debug)]
pub struct Server<T> {
    tools: Toolset,
    capabilities: Json,
    /// The messages that wait for a result, by the id of their call.
    parked: HashMap<Arc<str>, (T, Json)>,
    results: HashMap<Arc<str>, Json>,
}

impl<T> Server<T> {
    /// A server of these tools.
    pub fn new(tools: Toolset) -> Self {
        let capabilities = json!({ "tools": {} }).into();
        Self { tools, capabilities, parked: HashMap::new(), results: HashMap::new() }
    }

    /// Also announces prompts. The caller answers their methods, with [`response`].
    #[must_use]
    pub fn with_prompts(self) -> Self {
        Self { capabilities: json!({ "tools": {}, "prompts": {} }).into(), ..self }
    }

    /// What it serves.
    pub fn tools(&self) -> &Toolset {
        &self.tools
    }

    /// The response to a JSON-RPC message, unless that has to wait for the host.
    pub fn receive(&mut self, ticket: T, message: &Json) -> Option<(T, Json)> {
        let params = message.get("params").cloned().unwrap_or_default();
        let outcome = match message.str("method").unwrap_or_default() {
            "initialize" => Ok(Json::from(json!({
                "protocolVersion": params.str("protocolVersion"),
                "capabilities": self.capabilities,
                "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
            }))),
            "tools/list" => Ok(self.tools.listing()),
            "tools/call" => match params
                .get("_meta")
                .and_then(|meta| meta.str("claudecode/toolUseId"))
            {
                Some(call) if self.results.contains_key(call) => Ok(self.results.remove(call)?),
                Some(call) => {
                    self.parked.insert(call.into(), (ticket, message.clone()));
                    return None;
                }
                None => Err((-32602, "the call has no id")),
            },
            // On the control channel the CLI waits for an answer to notifications too.
            method if method == "ping" || method.starts_with("notifications/") => {
                Ok(json!({}).into())
            }
            _ => Err((-32601, "method not found")),
        };
        Some((ticket, response(message, outcome)))
    }

    /// Forgets the calls and results that have found no partner.
    pub(crate) fn forget_calls(&mut self) {
        self.parked.clear();
        self.results.clear();
    }

    /// The response that hands a result over, unless the CLI has yet to ask for it.
    pub fn result(&mut self, result: &ToolResult) -> Option<(T, Json)> {
        let Some((ticket, message)) = self.parked.remove(&result.call_id) else {
            self.results.insert(result.call_id.clone(), call_result(result));
            return None;
        };
        Some((ticket, response(&message, Ok(call_result(result)))))
    }
}

/// The JSON-RPC response to `message`: a result, or an error's code and text.
pub fn response(message: &Json, outcome: Result<Json, (i32, &str)>) -> Json {
    let id = message.get("id").cloned().unwrap_or(json!(0).into());
    let outcome = match outcome {
        Ok(result) => ("result", result),
        Err((code, message)) => ("error", json!({ "code": code, "message": message }).into()),
    };
    Json::object([("jsonrpc", "2.0".into()), ("id", id), outcome])
}
