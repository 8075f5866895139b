//! What a test scripts for the in-memory backend.

use futures::stream::{self, BoxStream, StreamExt};
use tether_core::backend::Assembler;
use tether_core::{Allowance, Block, Error, Event, Json, Result, Stop, ToolCall, Usage};

use super::Received;

/// The scripted answer to one request of a [`MemoryBackend`](crate::MemoryBackend).
///
/// Each block is streamed as a start, its deltas and a stop; a text is one delta.
#[derive(Debug)]
#[must_use]
pub struct Answer {
    /// `None` is a reply that never starts.
    content: Option<Vec<Block>>,
    stop: Option<Stop>,
    usage: Usage,
    allowance: Option<Allowance>,
    ending: Ending,
}

#[derive(Debug)]
enum Ending {
    Complete,
    Fail(Error),
    Hang,
}

/// What a process gets back for its request.
pub(crate) type Steps = BoxStream<'static, Result<Step>>;

pub(crate) enum Step {
    Event(Event),
    Allowance(Allowance),
}

impl Answer {
    /// A reply of one text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::blocks([text.into()])
    }

    /// A reply of one tool call.
    pub fn call(id: &str, name: &str, input: impl Into<Json>) -> Self {
        Self::blocks([ToolCall::new(id, name, input)])
    }

    /// A reply of any blocks.
    pub fn blocks(blocks: impl IntoIterator<Item = impl Into<Block>>) -> Self {
        Self::new(Some(blocks.into_iter().map(Into::into).collect()), Ending::Complete)
    }

    /// A request that is made and fails before any event.
    pub fn error(error: Error) -> Self {
        Self::new(None, Ending::Fail(error))
    }

    /// A request that is made and never answered.
    pub fn hang() -> Self {
        Self::new(None, Ending::Hang)
    }

    fn new(content: Option<Vec<Block>>, ending: Ending) -> Self {
        Self { content, stop: None, usage: Usage::default(), allowance: None, ending }
    }

    /// Adds a block at the end.
    pub fn with(mut self, block: impl Into<Block>) -> Self {
        self.content.get_or_insert_default().push(block.into());
        self
    }

    /// Sets the stop reason. The default is `ToolUse` if there is a call, and else `EndTurn`.
    ///
    /// As with the CLI, a process is used again only after one of those two, and never after a
    /// reply that has neither text nor calls.
    pub fn stop(self, stop: Stop) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Sets the token counts. The default is all zero.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Reports how the account stands, before the reply ends or fails.
    pub fn allowance(self, allowance: Allowance) -> Self {
        Self { allowance: Some(allowance), ..self }
    }

    /// Streams the blocks, and then fails in place of the reply's end.
    pub fn then_fail(self, error: Error) -> Self {
        Self { ending: Ending::Fail(error), ..self }
    }

    /// Streams the blocks, and then goes silent until the process is dropped or killed.
    pub fn then_hang(self) -> Self {
        Self { ending: Ending::Hang, ..self }
    }

    #[cfg(feature = "upstream")]
    pub(super) fn content(&self) -> &[Block] {
        self.content.as_deref().unwrap_or_default()
    }

    pub(super) fn play(self, request: &Received, id: &str) -> Steps {
        let Self { content, stop, usage, allowance, ending } = self;
        let mut events = content.map_or_else(Vec::new, |content| {
            let calls = content.iter().any(|block| matches!(block, Block::ToolCall(_)));
            let stop = stop.unwrap_or(if calls { Stop::ToolUse } else { Stop::EndTurn });
            Assembler::events(&request.setup.model, &content, stop, usage)
        });
        if let Some(Event::MessageStart { id: unset, .. }) = events.first_mut() {
            *unset = id.into();
        }
        if !matches!(ending, Ending::Complete) {
            events.retain(|e| !matches!(e, Event::MessageDelta { .. } | Event::MessageStop));
        }
        let steps = events.into_iter().map(Step::Event).chain(allowance.map(Step::Allowance));
        let steps = stream::iter(steps).map(Ok);
        match ending {
            Ending::Complete => steps.boxed(),
            Ending::Fail(error) => steps.chain(stream::iter([Err(error)])).boxed(),
            Ending::Hang => steps.chain(stream::pending()).boxed(),
        }
    }
}
