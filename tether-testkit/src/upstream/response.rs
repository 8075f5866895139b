//! What a test scripts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Gate;

/// A text block.
pub fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

/// A thinking block, with a signature that depends only on its text. The stand-in binds it to the
/// request that it answers.
pub fn thinking(thinking: impl Into<String>) -> Value {
    let thinking = thinking.into();
    let signature = blake3::hash(thinking.as_bytes()).to_string();
    json!({"type": "thinking", "thinking": thinking, "signature": signature})
}

/// A tool call.
///
/// An `input` that is a JSON string is streamed verbatim, which is how to script malformed
/// arguments. If a request offers the tool only as `mcp__server__name`, the call takes that name.
pub fn call(id: impl Into<String>, name: impl Into<String>, input: Value) -> Value {
    json!({"type": "tool_use", "id": id.into(), "name": name.into(), "input": input})
}

/// The scripted answer to one request.
///
/// Several methods count events. A stream is `message_start`; then `content_block_start`, deltas
/// and `content_block_stop` for each block; then `message_delta` and `message_stop`. So the first
/// word of a text is event 3. An error, or the answer to a request without `stream`, is one event.
#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    pub(super) content: Content,
    pub(super) stop: Option<String>,
    pub(super) stop_details: Option<Value>,
    pub(super) usage_extra: Value,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) pace: Duration,
    pub(super) before_stop: Duration,
    pub(super) holds: Vec<Hold>,
    pub(super) pings: Vec<usize>,
    pub(super) ending: Ending,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Blocks(Vec<Value>),
    Error { status: u16, kind: String, message: String },
}

#[derive(Clone, Debug)]
pub(super) struct Hold {
    pub(super) gate: Gate,
    pub(super) after_events: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Ending {
    Complete,
    Cut { after_events: usize },
    End { after_events: usize },
    Fail { after_events: usize, kind: String, message: String },
}

const ALLOWANCE_PREFIX: &str = "anthropic-ratelimit-unified-";

impl Response {
    /// A reply of one text block.
    pub fn text(reply: impl Into<String>) -> Self {
        Self::blocks([text(reply)])
    }

    /// A reply of Messages API blocks, such as [`text`], [`thinking`] and [`call`] make.
    ///
    /// Those three, citations and the arguments of a server tool are streamed as deltas. Any other block is
    /// sent whole in `content_block_start`. The reply ends at the first of the request's stop sequences.
    pub fn blocks(blocks: impl IntoIterator<Item = Value>) -> Self {
        Self::new(Content::Blocks(blocks.into_iter().collect()))
    }

    /// An HTTP error, such as `error(529, "overloaded_error", "Overloaded")`. It leaves the cache
    /// as it is.
    pub fn error(status: u16, kind: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(Content::Error { status, kind: kind.into(), message: message.into() })
    }

    /// The 429 for a subscription that is used up until `resets_at` (Unix seconds), with no overage.
    pub fn usage_limit(resets_at: u64) -> Self {
        Self::error(429, "rate_limit_error", "This request would exceed your usage limit.")
            .window("rejected", resets_at)
            .allowance("overage-status", "rejected")
    }

    fn new(content: Content) -> Self {
        Self {
            content,
            stop: None,
            stop_details: None,
            usage_extra: Value::Null,
            headers: BTreeMap::new(),
            pace: Duration::ZERO,
            before_stop: Duration::ZERO,
            holds: Vec::new(),
            pings: Vec::new(),
            ending: Ending::Complete,
        }
    }

    /// Sets the stop reason. The default is `tool_use` if there is a call, and else `end_turn`.
    pub fn stop(mut self, reason: impl Into<String>) -> Self {
        self.stop = Some(reason.into());
        self
    }

    /// Sets the `stop_details` of a stream, as a refusal has them.
    pub fn stop_details(mut self, details: Value) -> Self {
        self.stop_details = Some(details);
        self
    }

    /// Adds these fields, such as `iterations`, to the last `usage` of a stream.
    pub fn usage_extra(mut self, fields: Value) -> Self {
        self.usage_extra = fields;
        self
    }

    /// Sets a header. One that HTTP does not allow turns the response into a 500 that says so.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into().to_ascii_lowercase(), value.into());
        self
    }

    /// Sleeps between events.
    pub fn pace(mut self, pause: Duration) -> Self {
        self.pace = pause;
        self
    }

    /// Takes 250 ms before it gives the stop reason, which is still faster than any model.
    ///
    /// tether needs some 15 ms to brake a CLI. After a cut or empty reply that is over even sooner,
    /// it has to race the CLI's next request with a kill, and a busy machine can lose that race.
    pub fn unhurried(mut self) -> Self {
        self.before_stop = Duration::from_millis(250);
        self
    }

    /// Pauses after that many events until `gate` opens. A response can have several holds.
    ///
    /// At 0 it pauses before the headers. Past the last event it pauses before the body ends.
    pub fn hold(mut self, gate: &Gate, after_events: usize) -> Self {
        self.holds.push(Hold { gate: gate.clone(), after_events });
        self
    }

    /// Drops the connection after the headers and that many events.
    ///
    /// As in a real fault, what does not fit the socket's buffer by then is lost.
    pub fn cut_after(mut self, events: usize) -> Self {
        self.ending = Ending::Cut { after_events: events };
        self
    }

    /// Ends the body in good order after that many events, as a proxy does that gives up.
    pub fn end_after(mut self, events: usize) -> Self {
        self.ending = Ending::End { after_events: events };
        self
    }

    /// Sends a `ping` after that many events. It counts as no event.
    pub fn ping_after(mut self, events: usize) -> Self {
        self.pings.push(events);
        self
    }

    /// Ends the stream with an `error` event after that many events. A request without `stream`
    /// gets the error as a 500.
    pub fn fail_after(
        mut self,
        events: usize,
        kind: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        self.ending =
            Ending::Fail { after_events: events, kind: kind.into(), message: message.into() };
        self
    }

    /// Sets the header `anthropic-ratelimit-unified-{name}`. From these the CLI learns how much of
    /// the subscription is left, and reports it as a `rate_limit_event`.
    pub fn allowance(self, name: &str, value: impl ToString) -> Self {
        self.header(format!("{ALLOWANCE_PREFIX}{name}"), value.to_string())
    }

    /// Says that the five-hour window is used up until `resets_at` (Unix seconds), and that this
    /// request was billed as overage.
    pub fn overage(self, resets_at: u64) -> Self {
        self.window("rejected", resets_at).allowance("overage-status", "allowed")
    }

    /// Says which share of the five-hour window is used, from 0 to 1, and when it resets (Unix
    /// seconds). The CLI reports that in `unifiedWindows`.
    pub fn utilization(self, share: f64, resets_at: u64) -> Self {
        let response = self.allowance("5h-utilization", share).allowance("5h-reset", resets_at);
        if response.headers.contains_key(&format!("{ALLOWANCE_PREFIX}status")) {
            response
        } else {
            response.window("allowed", resets_at)
        }
    }

    fn window(self, status: &str, resets_at: u64) -> Self {
        self.allowance("status", status)
            .allowance("reset", resets_at)
            .allowance("representative-claim", "five_hour")
    }

    pub(super) fn invalid(message: String) -> Self {
        Self::error(400, "invalid_request_error", message)
    }

    pub(super) fn error_message(&self) -> Option<&str> {
        if let Content::Error { message, .. } = &self.content { Some(message) } else { None }
    }

    /// Opens the reply with `thought`, unless it thinks already or its events are counted.
    #[cfg(all(feature = "suite", unix))]
    pub(crate) fn after_thinking(mut self, thought: String) -> Self {
        let thinks =
            |block: &Value| block["type"].as_str().is_some_and(|t| t.ends_with("thinking"));
        if let (Content::Blocks(blocks), [], Ending::Complete) =
            (&mut self.content, &self.holds[..], &self.ending)
            && blocks.first().is_some_and(|first| !thinks(first))
        {
            blocks.insert(0, thinking(thought));
        }
        self
    }
}
