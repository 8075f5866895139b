//! What the sidecar tells the extension.

use std::collections::BTreeMap;

use serde::Serialize;
use tether_core::Event;
use tether_core::backend::async_trait;

use super::catalog::Offer;
use super::failure::Failure;

/// One instruction to the extension. It serialises as an object with a single key.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Instruction {
    /// The headers of the response. They come before a turn's events.
    Headers(BTreeMap<String, String>),
    /// A stream event of the Messages API.
    Event(Event),
    /// Text for the user.
    Tell(String),
    /// Text for the user, about something that is amiss.
    Warn(String),
    /// The text of the status line.
    Status(String),
    /// A question for the user, which lapses with the op's next question or its end.
    Ask {
        /// What the answer goes by; the `answer` op repeats it.
        key: u64,
        /// Its text.
        question: String,
        /// What answer it wants.
        wants: Wants,
    },
    /// The account that has answered a turn. It comes before the end of the reply.
    AnsweredOn(String),
    /// The account of this session from now on, also after a resume and in child processes.
    Account(String),
    /// The models to offer beside Pi's own.
    Models(Vec<Offer>),
    /// The op has succeeded.
    Done {},
    /// The op was cancelled, by the extension or because the sidecar is ending.
    Stopped {},
    /// The op has failed.
    Error(Failure),
    /// How many seconds the prompt cache lasts on this login.
    CacheLifetime(u64),
    /// What Tab offers.
    Completions(Vec<Completion>),
    /// Later ops need a new sidecar. This one ends once its open ops have.
    Restart {},
}

/// The kind of answer to a question.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wants {
    /// A line of text.
    Text,
    /// Any text for a yes.
    Consent,
    /// One of these. The first is the default.
    #[serde(untagged)]
    OneOf(Vec<String>),
}

/// One way to complete the arguments of a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Completion {
    value: String,
    label: String,
    description: String,
}

impl Completion {
    /// `word`, after the words that are typed in full.
    pub(crate) fn new(typed: &[&str], word: &str, description: String) -> Self {
        Self { value: [typed, &[word]].concat().join(" "), label: word.to_owned(), description }
    }
}

/// Where the frames of one op go.
#[async_trait]
pub(crate) trait Recipient: Send + Sync {
    /// Sends a frame, and waits while the extension is behind.
    async fn send(&self, frame: Instruction);
}
