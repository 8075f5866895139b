//! Thinking counts only under the prefix that it was made under.

use std::collections::HashMap;

use blake3::{Hash, Hasher};
use serde_json::Value;

use super::model::Model;
use super::prompt::{Kind, Part, items};
use super::{Dropped, Recorded};

pub(super) const CONTROLS_BETA: &str = "thinking-binding-controls-2026-08-01";

/// With this many signatures, all are forgotten, and so pass as another service's would.
const CAPACITY: usize = 1 << 18;

/// The thinking blocks that the stand-in has made, by their signatures.
#[derive(Default)]
pub(super) struct Bindings(HashMap<String, Vec<Origin>>);

/// One making of a block. A script can repeat a block, so there may be several.
#[derive(PartialEq)]
struct Origin {
    text: Hash,
    /// `None` on a model that does not bind its thinking.
    context: Option<Context>,
}

/// What comes before a thinking block.
#[derive(Clone, PartialEq)]
pub(super) struct Context {
    /// All but thinking, up to the block's message.
    prefix: Hash,
    /// The signature of the last thinking that counted.
    previous: Option<String>,
}

impl Bindings {
    /// Notes in `request` which blocks it drops, and gives the context of its reply.
    pub(super) fn check(&self, request: &mut Recorded, parts: &[Part]) -> Result<Context, String> {
        let binds = Model::of(request.model()).binds_thinking();
        let behaviour = &request.body["thinking"]["block_binding"]["prefix_mismatch_behavior"];
        let messages = items(&request.body["messages"]);
        let latest_reply = messages.iter().rposition(|message| message["role"] == "assistant");

        let mut parts = parts.iter().filter(|part| part.kind != Kind::Thinking).peekable();
        let mut hasher = Hasher::new();
        let mut prefix_before = |index: usize| {
            while let Some(part) = parts.next_if(|part| part.message < Some(index)) {
                hasher.update(part.text.as_bytes());
            }
            hasher.finalize()
        };
        let mut previous = None;
        for (index, message) in messages.iter().enumerate() {
            for (place, block) in items(&message["content"]).iter().enumerate() {
                let Some((signature, origins)) =
                    signature(block).and_then(|s| self.0.get_key_value(s))
                else {
                    continue;
                };
                let path = format!("messages.{index}.content.{place}");
                ensure!(
                    Some(index) != latest_reply || origins.iter().any(|o| o.text == text(block)),
                    "{path}: `thinking` blocks in the latest assistant message cannot be modified"
                );
                let now = Context { prefix: prefix_before(index), previous: previous.clone() };
                if !binds || origins.iter().any(|origin| origin.holds_in(&now)) {
                    previous = Some(signature.clone());
                    continue;
                }
                ensure!(
                    behaviour == "drop_block",
                    "{path}: Invalid `signature` in `thinking` block. The block is bound to a \
                     different conversation."
                );
                request.dropped.push(Dropped { path, signature: signature.clone() });
            }
        }
        Ok(Context { prefix: prefix_before(messages.len()), previous })
    }

    /// Binds the thinking among the `blocks` of a reply of `model`.
    pub(super) fn bind(&mut self, model: Model, mut context: Context, blocks: &[Value]) {
        if self.0.len() >= CAPACITY {
            self.0.clear();
        }
        for block in blocks {
            let Some(signature) = signature(block) else { continue };
            let bound = model.binds_thinking().then(|| context.clone());
            let origin = Origin { text: text(block), context: bound };
            let origins = self.0.entry(signature.to_owned()).or_default();
            if !origins.contains(&origin) {
                origins.push(origin);
            }
            context.previous = Some(signature.to_owned());
        }
    }
}

impl Origin {
    /// The oldest thinking may be left out, but none between other thinking.
    fn holds_in(&self, now: &Context) -> bool {
        self.context.as_ref().is_none_or(|then| {
            then.prefix == now.prefix && (now.previous.is_none() || now.previous == then.previous)
        })
    }
}

fn signature(block: &Value) -> Option<&str> {
    match block["type"].as_str()? {
        "thinking" => block["signature"].as_str(),
        "redacted_thinking" => block["data"].as_str(),
        _ => None,
    }
}

fn text(block: &Value) -> Hash {
    blake3::hash(block["thinking"].as_str().unwrap_or_default().as_bytes())
}
