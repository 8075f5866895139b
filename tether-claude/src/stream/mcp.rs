//! The host's tools, served as MCP on the control channel.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use tether_core::{Json, ToolResult};

use crate::tools::{SERVER, Toolset, call_result};

/// Pairs the CLI's calls with the host's results, whichever comes first.
#[derive(Debug)]
pub(super) struct Server {
    pub(super) tools: Toolset,
    /// Calls by their id, each with the ids to answer under.
    parked: HashMap<Arc<str>, (Json, Json)>,
    results: HashMap<Arc<str>, Json>,
}

impl Server {
    pub(super) fn new(tools: Toolset) -> Self {
        Self { tools, parked: HashMap::new(), results: HashMap::new() }
    }

    /// The line that answers a control request, unless that has to wait for the host.
    pub(super) fn question(&mut self, id: Json, request: &Json) -> Option<Json> {
        let Some(message) =
            request.get("message").filter(|_| request.str("subtype") == Some("mcp_message"))
        else {
            let refusal =
                [("subtype", "error".into()), ("request_id", id), ("error", "unsupported".into())];
            return Some(control_response(Json::object(refusal)));
        };
        let params = message.get("params").cloned().unwrap_or_default();
        let rpc_id = message.get("id").cloned().unwrap_or(json!(0).into());
        let outcome = match message.str("method").unwrap_or_default() {
            "initialize" => Ok(Json::from(json!({
                "protocolVersion": params.str("protocolVersion"),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
            }))),
            "tools/list" => Ok(self.tools.listing()),
            "tools/call" => match params
                .get("_meta")
                .and_then(|meta| meta.str("claudecode/toolUseId"))
            {
                Some(call) if self.results.contains_key(call) => Ok(self.results.remove(call)?),
                Some(call) => {
                    self.parked.insert(call.into(), (id, rpc_id));
                    return None;
                }
                None => Err((-32602, "the call has no id")),
            },
            // The CLI waits for an answer to notifications too.
            method if method == "ping" || method.starts_with("notifications/") => {
                Ok(json!({}).into())
            }
            _ => Err((-32601, "method not found")),
        };
        Some(answer(id, rpc_id, outcome))
    }

    /// The line that hands a result over, unless the CLI has yet to ask for it.
    pub(super) fn result(&mut self, result: &ToolResult) -> Option<Json> {
        let Some((id, rpc_id)) = self.parked.remove(&result.call_id) else {
            self.results.insert(result.call_id.clone(), call_result(result));
            return None;
        };
        Some(answer(id, rpc_id, Ok(call_result(result))))
    }
}

fn answer(id: Json, rpc_id: Json, outcome: Result<Json, (i32, &str)>) -> Json {
    let outcome = match outcome {
        Ok(result) => ("result", result),
        Err((code, message)) => ("error", json!({ "code": code, "message": message }).into()),
    };
    let rpc = Json::object([("jsonrpc", "2.0".into()), ("id", rpc_id), outcome]);
    let response = Json::object([("mcp_response", rpc)]);
    control_response(Json::object([
        ("subtype", "success".into()),
        ("request_id", id),
        ("response", response),
    ]))
}

fn control_response(response: Json) -> Json {
    Json::object([("type", "control_response".into()), ("response", response)])
}
