//! From stream events to a message, and back.

use std::sync::Arc;

use crate::limits::{MAX_JSON_DEPTH, MAX_LINE_BYTES};
use crate::{
    Block, Delta, Error, ErrorKind, Event, Json, Message, Result, Role, Stop, ToolCall, Usage,
};

/// What an event is taken to cost beside its text, so that empty ones cannot pile up either.
const EVENT_OVERHEAD: usize = 64;

/// Builds a reply from its stream events. It refuses one above [`MAX_LINE_BYTES`].
#[derive(Debug, Default)]
pub struct Assembler {
    head: Option<(Arc<str>, Arc<str>)>,
    drafts: Vec<PartialBlock>,
    stop: Option<Stop>,
    pub(crate) stop_details: Json,
    pub(crate) stop_sequence: Option<Arc<str>>,
    extra: Json,
    usage: Usage,
    usage_extra: Json,
    bytes: usize,
    complete: bool,
}

#[derive(Debug)]
struct PartialBlock {
    start: Block,
    body: String,
    signature: String,
    citations: Vec<Json>,
}

impl Assembler {
    /// Takes the next event.
    pub fn push(&mut self, event: &Event) -> Result<()> {
        self.bytes += EVENT_OVERHEAD;
        match event {
            Event::Notice(_) | Event::Ping => {}
            Event::MessageStart { id, model, usage, usage_extra, extra } if self.head.is_none() => {
                self.head = Some((id.clone(), model.clone()));
                (self.usage, self.extra) = (*usage, extra.clone());
                self.usage_extra = usage_extra.clone();
            }
            _ if self.head.is_none() || self.complete => return Err(out_of_order()),
            Event::BlockStart { index, block } if *index == self.drafts.len() => {
                self.bytes += serde_json::to_vec(block).map_or(0, |json| json.len());
                let (body, signature, citations) = Default::default();
                self.drafts.push(PartialBlock { start: block.clone(), body, signature, citations });
            }
            Event::BlockDelta { index, delta } => {
                self.bytes += self.drafts.get_mut(*index).ok_or_else(out_of_order)?.push(delta);
            }
            Event::BlockStop { .. } => {}
            Event::MessageDelta { stop, details, sequence, extra, usage, usage_extra } => {
                self.stop_sequence = sequence.clone().or(self.stop_sequence.take());
                self.extra = self.extra.merged(extra);
                if !details.is_null() {
                    self.stop_details = details.clone();
                }
                self.stop = stop.clone().or(self.stop.take());
                self.usage = self.usage.merged(*usage);
                self.usage_extra = self.usage_extra.merged(usage_extra);
            }
            Event::MessageStop => self.complete = true,
            Event::MessageStart { .. } | Event::BlockStart { .. } => return Err(out_of_order()),
        }
        if self.bytes > MAX_LINE_BYTES {
            let message = format!("the reply is larger than {} MiB", MAX_LINE_BYTES >> 20);
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        Ok(())
    }

    /// The id and the model of the reply, once it has begun.
    pub fn head(&self) -> Option<&(Arc<str>, Arc<str>)> {
        self.head.as_ref()
    }

    /// Why the model stopped, once the reply is complete.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref().filter(|_| self.complete)
    }

    /// The message's other fields, such as `container`, or `null`.
    pub fn extra(&self) -> &Json {
        &self.extra
    }

    /// The tokens so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The usage's other fields so far, such as `iterations`, or `null`.
    pub fn usage_extra(&self) -> &Json {
        &self.usage_extra
    }

    /// The message so far.
    pub fn message(&self) -> Message {
        Message::new(Role::Assistant, self.drafts.iter().map(PartialBlock::block))
    }

    /// The events of a reply that is already whole, for a backend that does not stream.
    pub fn events(model: &str, content: &[Block], stop: Stop, usage: Usage) -> Vec<Event> {
        let end = [Event::message_delta(stop, usage), Event::MessageStop];
        [&[Event::message_start("", model, usage)][..], &Self::block_events(content), &end].concat()
    }

    /// The events that stream these blocks.
    pub fn block_events(content: &[Block]) -> Vec<Event> {
        let mut events = Vec::new();
        for (index, block) in content.iter().enumerate() {
            let (block, deltas) = take_apart(block.clone());
            events.push(Event::BlockStart { index, block });
            events.extend(deltas.into_iter().map(|delta| Event::BlockDelta { index, delta }));
            events.push(Event::BlockStop { index });
        }
        events
    }
}

fn take_apart(mut block: Block) -> (Block, Vec<Delta>) {
    use std::mem::{replace, take};
    let deltas = match &mut block {
        Block::Text(block) => vec![Delta::Text(take(&mut block.text))],
        Block::Thinking(block) => {
            vec![
                Delta::Thinking(take(&mut block.text)),
                Delta::Signature(take(&mut block.signature)),
            ]
        }
        Block::ToolCall(call) => {
            let input = replace(&mut call.input, Json::object::<&str>([]));
            vec![Delta::Arguments(input.to_string().into())]
        }
        _ => Vec::new(),
    };
    (block, deltas)
}

impl PartialBlock {
    /// Returns the number of bytes added.
    fn push(&mut self, delta: &Delta) -> usize {
        let (target, text) = match delta {
            Delta::Text(text) | Delta::Thinking(text) | Delta::Arguments(text) => {
                (&mut self.body, text)
            }
            Delta::Signature(text) => (&mut self.signature, text),
            Delta::Other(json) => {
                self.citations.extend(json.get("citation").cloned());
                // As for a compaction, which comes whole.
                if let Block::Other(whole) = &mut self.start {
                    *whole = whole.merged(&json.without(&["type"]));
                }
                return json.to_string().len();
            }
        };
        target.push_str(text);
        text.len()
    }

    fn block(&self) -> Block {
        let joined = |start: &str, rest: &str| Arc::from([start, rest].concat());
        let mut block = self.start.clone();
        match &mut block {
            Block::Text(block) => {
                block.text = joined(&block.text, &self.body);
                if !self.citations.is_empty() {
                    block.extra =
                        block.extra.with("citations", Json::array(self.citations.clone()));
                }
            }
            Block::Thinking(block) => {
                block.text = joined(&block.text, &self.body);
                block.signature = joined(&block.signature, &self.signature);
            }
            _ if self.body.is_empty() => {}
            Block::ToolCall(call) => call.input = arguments(&self.body),
            Block::Other(whole) => *whole = whole.with("input", arguments(&self.body)),
            _ => {}
        }
        block
    }
}

fn arguments(text: &str) -> Json {
    let parsed = text.parse::<Json>().ok();
    let usable = parsed.filter(|json| json.is_object() && !json.is_deeper_than(MAX_JSON_DEPTH));
    usable.unwrap_or_else(|| Json::object([(ToolCall::INVALID_JSON, text.into())]))
}

fn out_of_order() -> Error {
    Error::new(
        ErrorKind::Protocol,
        "the events of the reply came out of order; send the call again",
    )
}
