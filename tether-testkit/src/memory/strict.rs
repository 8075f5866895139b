//! The stand-in's rules, applied to the requests of the in-memory backend.

use serde_json::json;
use tether_core::{Error, Request, Result};

use super::{Received, State};

/// A real backend sends these by itself.
const BACKENDS_BETAS: [&str; 3] =
    ["thinking-binding-controls", "mid-conversation-tool-changes", "inline-tools"];

impl State {
    /// Fails if the backend is strict and the service would refuse `request`. No answer is used up.
    pub(super) fn judge(&self, request: &Received) -> Result<()> {
        let Some(judge) = &self.judge else { return Ok(()) };
        let body = Request::with_setup((*request.setup).clone(), &request.messages);
        let body = serde_json::to_vec(&body).map_err(|error| Error::io("encode", error.into()))?;
        let betas = Vec::from_iter(request.setup.needed_betas().into_iter().chain(BACKENDS_BETAS));
        let reply = self.script.front().into_iter().flat_map(|answer| answer.content());
        match judge.refusal(body, betas.join(","), reply.map(|block| json!(block)).collect()) {
            Some(reason) => Err(Error::invalid(format!("the service would refuse this: {reason}"))),
            None => Ok(()),
        }
    }
}
