//! What a client says of a call in headers that start with `tether-`, since the API's body has no place for it.

use std::fmt::Display;

use http::HeaderMap;
use tether_batch::Batches;
use tether_core::{CachePolicy, Error, Request, Result};

const KNOWN: &str =
    "`tether-conversation`, `tether-label`, `tether-one-off` and `tether-cache-policy`";

#[derive(Default)]
pub(crate) struct Hints {
    conversation: Option<String>,
    label: Option<String>,
    is_one_off: bool,
    cache_policy: Option<CachePolicy>,
}

impl Hints {
    pub(crate) fn read(headers: &HeaderMap) -> Result<Self> {
        let mut hints = Self::default();
        for (name, value) in headers {
            let Some(own) = name.as_str().strip_prefix("tether-") else { continue };
            let value = String::from_utf8_lossy(value.as_bytes());
            let wrong = |why: &dyn Display| Error::invalid(format!("the header `{name}`: {why}"));
            match (own, &*value.to_lowercase()) {
                ("conversation", _) => hints.conversation = Some(value.into_owned()),
                ("label", _) => hints.label = Some(value.into_owned()),
                ("one-off", "true" | "1") => hints.is_one_off = true,
                ("one-off", "false" | "0") => {}
                ("one-off", _) => return Err(wrong(&"it must be `true` or `false`")),
                ("cache-policy", policy) => {
                    hints.cache_policy = Some(policy.parse().map_err(|it| wrong(&it))?)
                }
                _ => return Err(wrong(&format!("tether has only {KNOWN}"))),
            }
        }
        Ok(hints)
    }

    pub(crate) fn onto_call(self, request: Request) -> Request {
        let request = self.conversation.into_iter().fold(request, Request::conversation);
        let request = self.label.into_iter().fold(request, Request::label);
        let request = self.cache_policy.into_iter().fold(request, Request::cache_policy);
        if self.is_one_off { request.one_off() } else { request }
    }

    /// Each item of a batch is a one-off call, and part of no conversation.
    pub(crate) fn onto_batches(self, batches: Batches) -> Batches {
        let batches = self.label.into_iter().fold(batches, Batches::label);
        self.cache_policy.into_iter().fold(batches, Batches::cache_policy)
    }
}
