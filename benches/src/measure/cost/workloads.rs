//! Ordinary uses of the API whose bill depends on where the breakpoints are.

use serde_json::{Value, json};
use tether_testkit::suite::simulator::Program;
use tether_testkit::upstream::text;

use crate::workload::{MODEL, prose};

const ANSWER: &str = "That is done.";
const LARGE: usize = 100_000;
pub(super) const SEED: u64 = 2027;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workload {
    /// One of the simulator's, without its pauses.
    Program(Program),
    Document,
    Examples,
    FixedPrompt,
    PassingBlock,
    LongTurn,
    LongReply,
    OneOffs,
}

pub(super) struct Call {
    pub(super) body: Value,
    pub(super) is_one_off: bool,
    pub(super) is_new_host: bool,
    pub(super) reply: Vec<Value>,
    /// Otherwise it only builds the conversation up.
    pub(super) is_counted: bool,
}

impl Workload {
    pub(crate) const ALL: [Self; 15] = [
        Self::Program(Program::Pages),
        Self::Program(Program::SlidingWindow),
        Self::Program(Program::RetrievalInThePrompt),
        Self::Program(Program::Template),
        Self::Program(Program::DocumentInAShellLoop),
        Self::Program(Program::Scratchpad),
        Self::Program(Program::TwoStepJobs),
        Self::Program(Program::Agent),
        Self::Document,
        Self::Examples,
        Self::FixedPrompt,
        Self::PassingBlock,
        Self::LongTurn,
        Self::LongReply,
        Self::OneOffs,
    ];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Program(program) => label(program),
            Self::Document => "Questions on a document",
            Self::Examples => "A few-shot eval",
            Self::FixedPrompt => "A fixed prompt before a changing line",
            Self::PassingBlock => "An agent with a passing status block",
            Self::LongTurn => "A turn of 25 blocks",
            Self::LongReply => "A reply of 25 blocks",
            Self::OneOffs => "Pages that are said to be one-off",
        }
    }

    /// Whether it is run with the host's markers, with none, or in both ways.
    pub(crate) fn markings(self) -> &'static [bool] {
        match self {
            Self::Program(_) | Self::OneOffs => &[false],
            Self::LongTurn | Self::LongReply => &[true],
            _ => &[false, true],
        }
    }

    pub(super) fn has_tools(self) -> bool {
        matches!(self, Self::Program(Program::TwoStepJobs | Program::Agent))
    }

    pub(super) fn calls(self, count: usize, is_marked: bool) -> Vec<Call> {
        let marked = |mut block: Value| {
            if is_marked {
                block["cache_control"] = json!({ "type": "ephemeral" });
            }
            block
        };
        let part = |name: String, bytes| text(prose(&name, bytes));
        let each = |make: &dyn Fn(usize) -> Call| (0..count).map(make).collect();
        let turn = |number| part(format!("Turn {number}."), LARGE / 5);
        let past = |turns| (0..turns).flat_map(|it| [user([turn(it)]), assistant([text(ANSWER)])]);
        let many = |what: &str| Vec::from_iter((0..25).map(|it| text(format!("{what} {it}. "))));
        match self {
            Self::Program(program) => {
                let calls = program.calls(MODEL, SEED, 2 * count).into_iter();
                Vec::from_iter(calls.map(|it| Call {
                    body: it.body,
                    reply: it.reply,
                    is_new_host: it.is_new_host,
                    ..call([])
                }))
            }
            Self::Document => each(&|number| {
                let document = marked(part("The contract.".into(), 2 * LARGE));
                call([user([document, text(format!("Question {number}?"))])])
            }),
            Self::Examples => each(&|number| {
                let example = |it| {
                    let answer = text(format!("Class {it}."));
                    let answer = if it == 9 { marked(answer) } else { answer };
                    [user([part(format!("Example {it}."), LARGE / 10)]), assistant([answer])]
                };
                call((0..10).flat_map(example).chain([user([text(format!("Item {number}."))])]))
            }),
            Self::FixedPrompt => each(&|number| {
                let mut call = call([user([text("Hi.")])]);
                let time = text(format!("It is 9:{number:02}."));
                call.body["system"] = json!([marked(part("The rules.".into(), LARGE)), time]);
                call
            }),
            Self::PassingBlock => each(&|number| {
                let state = text(format!("<state>{number}</state>"));
                call(past(number).chain([user([marked(turn(number)), state])]))
            }),
            Self::LongTurn | Self::LongReply => {
                let ask = |number| call(past(number).chain([user([marked(turn(number))])]));
                let mut calls = Vec::from_iter((0..count / 2 + 1).map(ask));
                calls.iter_mut().for_each(|call| call.is_counted = false);
                let mut history = Vec::from_iter(past(calls.len()));
                let mut words = many("File");
                if self == Self::LongReply {
                    calls[count / 2].reply = many("Claim");
                    history[2 * (count / 2) + 1] = assistant(many("Claim"));
                    words = vec![text("Thanks.")];
                }
                // A host that knows of the 20 positions marks the first new block too.
                let reply = &mut history[2 * (count / 2) + 1]["content"][0];
                *reply = marked(reply.take());
                let last = words.pop().map(marked);
                history.push(user(words.into_iter().chain(last)));
                calls.into_iter().chain([call(history)]).collect()
            }
            Self::OneOffs => each(&|number| {
                let page = part(format!("Page {number}."), LARGE / 2);
                Call { is_one_off: true, ..call([user([page])]) }
            }),
        }
    }
}

pub(crate) fn label(program: Program) -> &'static str {
    match program {
        Program::Pages => "Unrelated pages",
        Program::PagesInAShellLoop => "Unrelated pages in a shell loop",
        Program::ItemsUnderALongPrompt => "Items under a long prompt",
        Program::SlidingWindow => "A chat with a sliding window",
        Program::RetrievalInThePrompt => "A chat with retrieved text in its prompt",
        Program::RetrievalInTheMessage => "A chat with retrieved text in its message",
        Program::Clock => "A chat with a clock in its prompt",
        Program::Template => "A document and a question in one string",
        Program::DocumentInAShellLoop => "A document in a shell loop",
        Program::MarkedDocument => "Questions on a marked document",
        Program::TwoQuestionsEach => "Two questions on each document",
        Program::Scratchpad => "A scratchpad in one message",
        Program::TwoStepJobs => "Jobs of two steps",
        Program::Agent => "An agent's tool loop",
        Program::SlowChat => "A chat with pauses of minutes",
        Program::RareChat => "A chat with pauses of hours",
        _ => "Another program",
    }
}

fn call(messages: impl IntoIterator<Item = Value>) -> Call {
    let messages = Vec::from_iter(messages);
    let body = json!({ "model": MODEL, "system": "Be brief.", "messages": messages });
    Call {
        body,
        is_one_off: false,
        is_new_host: false,
        reply: vec![text(ANSWER)],
        is_counted: true,
    }
}

fn user(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({ "role": "user", "content": Vec::from_iter(blocks) })
}

fn assistant(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({ "role": "assistant", "content": Vec::from_iter(blocks) })
}
