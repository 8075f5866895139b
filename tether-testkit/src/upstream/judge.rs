//! The stand-in's rules, with no server around them.

use serde_json::Value;

use super::server::examine;
use super::state::Shared;
use super::{Recorded, Response};

/// It remembers the thinking of the replies that it has let pass.
pub(crate) struct Judge(Shared);

impl Judge {
    pub(crate) fn new() -> Self {
        Self(Shared::new())
    }

    /// The service's reason for refusing `body`, which would otherwise be answered with `reply`.
    pub(crate) fn refusal(
        &self,
        body: Vec<u8>,
        betas: String,
        reply: Vec<Value>,
    ) -> Option<String> {
        self.0.lock().script = [Response::blocks(reply)].into();
        let mut request = Recorded::new(vec![("anthropic-beta".into(), betas)], body);
        let verdict = examine(&mut request).map_err(Response::invalid);
        let refusal = self.0.answer(request, verdict).request.rejection.clone();
        self.0.lock().requests.clear();
        refusal
    }
}
