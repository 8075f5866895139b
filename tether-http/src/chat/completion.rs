//! A reply as a chat completion, whole or in chunks.

use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::{Block, Delta, Error, Event, Reply, Stop, ToolCall, clock};

use crate::refusal::Refusal;

pub(super) fn whole(reply: &Reply) -> Value {
    let calls: Vec<_> = reply.message.calls().map(|it| call(it, &arguments(it))).collect();
    let text = Some(reply.message.text()).filter(|text| !text.is_empty() || calls.is_empty());
    let mut message = json!({"role": "assistant", "content": text, "refusal": null});
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(reply)});
    let mut completion = head("chat.completion", &reply.id, &reply.model);
    (completion["choices"], completion["usage"]) = (json!([choice]), usage(reply));
    completion
}

/// The event that ends a stream whose call has failed.
pub(super) fn failure(error: &Error, message: &str) -> String {
    format!("data: {}\n\n", Refusal::of(error, message, "").in_openai_shape().body)
}

/// Turns the events of one reply into chunks, as the text of server-sent events.
pub(super) struct Chunker {
    includes_usage: bool,
    /// What all chunks have in common. `None` before the first, and after the last.
    head: Option<Value>,
    /// How many of the host's tools have been called so far.
    calls: usize,
    /// The call that is open, with the arguments that hold if no piece of them comes.
    open_call: Option<Option<String>>,
}

impl Chunker {
    pub(super) fn new(includes_usage: bool) -> Self {
        Self { includes_usage, head: None, calls: 0, open_call: None }
    }

    pub(super) fn chunk(&mut self, event: &Event) -> Option<String> {
        let index = self.calls.saturating_sub(1);
        let piece =
            |text: &str| json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]});
        let delta = match event {
            Event::MessageStart { id, model, .. } => {
                self.head = Some(head("chat.completion.chunk", id, model));
                json!({"role": "assistant", "content": ""})
            }
            Event::BlockStart { block: Block::ToolCall(made), .. } => {
                let mut opening = call(made, "");
                opening["index"] = self.calls.into();
                (self.calls, self.open_call) = (self.calls + 1, Some(Some(arguments(made))));
                json!({"tool_calls": [opening]})
            }
            // The calls of Anthropic's own tools have arguments too, and are not the host's to see.
            Event::BlockDelta { delta: Delta::Arguments(text), .. } if !text.is_empty() => {
                *self.open_call.as_mut()? = None;
                piece(text)
            }
            Event::BlockStop { .. } => piece(&self.open_call.take()??),
            // A comment keeps the client's timeout from running out while the model thinks.
            Event::Ping | Event::BlockDelta { delta: Delta::Thinking(_), .. } => {
                return Some(":\n\n".into());
            }
            event => json!({"content": event.text()?}),
        };
        self.with_choice(delta, None)
    }

    /// The last chunks, unless they have been given.
    pub(super) fn end(&mut self, reply: &Reply) -> Option<String> {
        let mut text = self.with_choice(json!({}), Some(finish_reason(reply)))?;
        let mut last = self.head.take()?;
        if self.includes_usage {
            (last["choices"], last["usage"]) = (json!([]), usage(reply));
            text += &format!("data: {last}\n\n");
        }
        Some(text + "data: [DONE]\n\n")
    }

    fn with_choice(&mut self, delta: Value, finish_reason: Option<&str>) -> Option<String> {
        let chunk = self.head.as_mut()?;
        chunk["choices"] =
            json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}]);
        Some(format!("data: {chunk}\n\n"))
    }
}

fn head(object: &str, id: &str, model: &str) -> Value {
    json!({"id": id, "object": object, "created": clock::to_unix(SystemTime::now()), "model": model})
}

fn call(call: &ToolCall, arguments: &str) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

/// As the model wrote them, also if they are not JSON.
fn arguments(call: &ToolCall) -> String {
    call.input.str(ToolCall::INVALID_JSON).map_or_else(|| call.input.to_string(), str::to_owned)
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.stop {
        Stop::EndTurn | Stop::StopSequence => "stop",
        Stop::ToolUse => "tool_calls",
        Stop::Refusal => "content_filter",
        // The reply is not whole, be that for the cap, the window or a pause.
        _ => "length",
    }
}

fn usage(reply: &Reply) -> Value {
    let usage = reply.billed_usage();
    json!({
        "prompt_tokens": usage.total_input(),
        "completion_tokens": usage.output,
        "total_tokens": usage.total_input().saturating_add(usage.output),
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.thinking},
    })
}
