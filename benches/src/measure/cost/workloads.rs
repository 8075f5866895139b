//! Ordinary uses of the API whose bill depends on where the breakpoints are.

use serde_json::{Value, json};
use tether_testkit::upstream::text;

use crate::workload::{MODEL, prose};

const ANSWER: &str = "That is done.";
const LARGE: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workload {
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
    pub(super) reply: Vec<Value>,
    /// Otherwise it only builds the conversation up.
    pub(super) is_counted: bool,
}

impl Workload {
    pub(crate) const ALL: [Self; 7] = [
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
            Self::Document => "Questions on a document",
            Self::Examples => "A few-shot eval",
            Self::FixedPrompt => "A fixed prompt before a changing line",
            Self::PassingBlock => "An agent with a passing status block",
            Self::LongTurn => "A turn of 25 blocks",
            Self::LongReply => "A reply of 25 blocks",
            Self::OneOffs => "One-off calls that share nothing",
        }
    }

    /// Whether all its calls share a prefix, which is all that a host could mark.
    pub(crate) fn shares_a_prefix(self) -> bool {
        matches!(self, Self::Document | Self::Examples | Self::FixedPrompt | Self::PassingBlock)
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

fn call(messages: impl IntoIterator<Item = Value>) -> Call {
    let messages = Vec::from_iter(messages);
    let body = json!({ "model": MODEL, "system": "Be brief.", "messages": messages });
    Call { body, is_one_off: false, reply: vec![text(ANSWER)], is_counted: true }
}

fn user(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({ "role": "user", "content": Vec::from_iter(blocks) })
}

fn assistant(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({ "role": "assistant", "content": Vec::from_iter(blocks) })
}
