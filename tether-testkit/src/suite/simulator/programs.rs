//! The ways in which ordinary programs use the API.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Call;
use crate::upstream::{call, text};

const ANSWER: &str = "That is done.";

/// A kind of program. Only one of them has heard of caching.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Program {
    /// One question on each of many pages.
    Pages,
    /// The same, with a new host for each.
    PagesInAShellLoop,
    /// The same behind one long prompt, with short pages.
    ItemsUnderALongPrompt,
    /// A chat that keeps its last four turns.
    SlidingWindow,
    /// A chat whose prompt holds new passages on every turn.
    RetrievalInThePrompt,
    /// A chat whose last message does, and drops them afterwards.
    RetrievalInTheMessage,
    /// A chat whose prompt tells the time.
    Clock,
    /// One document and a changing question, in one string.
    Template,
    /// One document and a changing question in two blocks, with a new host for each.
    DocumentInAShellLoop,
    /// The same in one host, with a marker on the document that states no lifetime.
    MarkedDocument,
    /// Two questions on each of many documents.
    TwoQuestionsEach,
    /// One message that grows by an observation for each call.
    Scratchpad,
    /// Many jobs, each of which fetches a page with a tool and sums it up.
    TwoStepJobs,
    /// An agent's tool loop.
    Agent,
    /// A chat whose user takes up to half an hour for each turn.
    SlowChat,
    /// A chat whose user comes back only after hours.
    RareChat,
}

impl Program {
    /// Every one.
    pub const ALL: [Self; 16] = [
        Self::Pages,
        Self::PagesInAShellLoop,
        Self::ItemsUnderALongPrompt,
        Self::SlidingWindow,
        Self::RetrievalInThePrompt,
        Self::RetrievalInTheMessage,
        Self::Clock,
        Self::Template,
        Self::DocumentInAShellLoop,
        Self::MarkedDocument,
        Self::TwoQuestionsEach,
        Self::Scratchpad,
        Self::TwoStepJobs,
        Self::Agent,
        Self::SlowChat,
        Self::RareChat,
    ];

    /// So many of its calls to `model`. The `seed` decides their texts, sizes and pauses.
    pub fn calls(self, model: &str, seed: u64, count: usize) -> Vec<Call> {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(20_000..60_000);
        self.calls_of_size(model, rng.u64(..), count, size)
    }

    /// The same, with pages and documents of about `size` bytes, and turns of a fifth of that.
    pub fn calls_of_size(self, model: &str, seed: u64, count: usize, size: usize) -> Vec<Call> {
        let mut rng = Rng::with_seed(seed);
        let document = prose(&mut rng, size);
        let mut run = Run { rng, size, document, history: Vec::new() };
        (0..count).map(|number| run.next(self, model, number)).collect()
    }
}

/// The calls of two programs that run side by side, in an order that `seed` decides.
pub fn interleave(first: Vec<Call>, second: Vec<Call>, seed: u64) -> Vec<(bool, Call)> {
    let mut order = [vec![true; first.len()], vec![false; second.len()]].concat();
    Rng::with_seed(seed).shuffle(&mut order);
    let (mut first, mut second) = (first.into_iter(), second.into_iter());
    let next = |is_first| Some((is_first, if is_first { first.next() } else { second.next() }?));
    order.into_iter().filter_map(next).collect()
}

/// What a program carries from one call to the next.
struct Run {
    rng: Rng,
    size: usize,
    document: String,
    history: Vec<Value>,
}

impl Run {
    fn next(&mut self, program: Program, model: &str, number: usize) -> Call {
        let (mut system, mut reply) = ("Be brief.".to_owned(), vec![text(ANSWER)]);
        let question = format!("Question {number}: {}", prose(&mut self.rng, 1));
        let (page, turn) = (prose(&mut self.rng, self.size), prose(&mut self.rng, self.size / 5));
        let said = |words: &str| user([text(words)]);
        let mut pause = Duration::from_secs(self.rng.u64(2..20));
        let messages = match program {
            Program::Pages | Program::PagesInAShellLoop => vec![said(&page)],
            Program::ItemsUnderALongPrompt => {
                system.clone_from(&self.document);
                vec![said(&turn)]
            }
            Program::SlidingWindow => {
                self.history.drain(..self.history.len().saturating_sub(8));
                self.turn(said(&turn), &reply)
            }
            Program::RetrievalInThePrompt => {
                system = page;
                self.turn(said(&question), &reply)
            }
            Program::RetrievalInTheMessage => {
                let mut messages = self.turn(said(&question), &reply);
                messages.pop();
                messages.into_iter().chain([said(&(page + &question))]).collect()
            }
            Program::Clock => {
                system = format!("It is 9:{number:02}.");
                self.turn(said(&turn), &reply)
            }
            Program::Template => vec![said(&format!("{}\n{question}Answer:", self.document))],
            Program::DocumentInAShellLoop | Program::MarkedDocument | Program::TwoQuestionsEach => {
                if program == Program::TwoQuestionsEach && number.is_multiple_of(2) {
                    self.document = page;
                }
                let mut document = text(&self.document);
                if program == Program::MarkedDocument {
                    document["cache_control"] = json!({"type": "ephemeral"});
                }
                vec![user([document, text(question)])]
            }
            Program::Scratchpad => {
                self.document += &turn;
                vec![said(&format!("{}Thought:", self.document))]
            }
            Program::TwoStepJobs | Program::Agent => {
                let is_job = program == Program::TwoStepJobs;
                let id = |number| format!("toolu_{number}");
                if is_job && number.is_multiple_of(2) {
                    self.history.clear();
                }
                if !is_job || self.history.is_empty() {
                    reply = vec![call(id(number), "read", json!({}))];
                }
                let output = if is_job { page } else { turn };
                let result = json!({"type": "tool_result", "tool_use_id": id(number.max(1) - 1), "content": output});
                let message =
                    if self.history.is_empty() { said(&question) } else { user([result]) };
                self.turn(message, &reply)
            }
            Program::SlowChat | Program::RareChat => {
                let minutes = if program == Program::SlowChat { 1..30 } else { 70..300 };
                pause = Duration::from_mins(self.rng.u64(minutes));
                self.turn(said(&turn), &reply)
            }
        };
        let tools =
            json!([{"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}]);
        let body = json!({"model": model, "system": system, "tools": tools, "messages": messages});
        let is_new_host =
            matches!(program, Program::PagesInAShellLoop | Program::DocumentInAShellLoop);
        Call { body, reply, pause, is_new_host }
    }

    /// The history with `message`. The next turn's has `reply` too.
    fn turn(&mut self, message: Value, reply: &[Value]) -> Vec<Value> {
        self.history.push(message);
        let sent = self.history.clone();
        self.history.push(json!({"role": "assistant", "content": reply}));
        sent
    }
}

fn user(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({"role": "user", "content": Vec::from_iter(blocks)})
}

/// Whole lines of at least `bytes` in all, unlike any others.
fn prose(rng: &mut Rng, bytes: usize) -> String {
    const WORDS: &str =
        "rope and sail, tar and twine, wind and tide, oar and keel, mast and spar, port and quay";
    let mut prose = String::new();
    while prose.len() < bytes {
        prose += &format!("{:08x} {}\n", rng.u32(..), &WORDS[..rng.usize(20..WORDS.len())]);
    }
    prose
}
