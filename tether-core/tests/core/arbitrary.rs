//! Generators for the property tests, and their fixed seed.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tether_core::{Block, Json, Message, Role, ToolCall, ToolResult};

pub(crate) fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0x7e7e_4e12);
    ProptestConfig { cases: 128, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Text that is not blank, with what JSON escapes and what splits lines elsewhere.
pub(crate) fn words() -> impl Strategy<Value = String> + Clone {
    let letter =
        proptest::sample::select(&['a', 'b', ' ', '\n', '"', '\\', '\0', '\u{2028}', '🪢']);
    vec(letter, 0..8).prop_map(|rest| ['w'].into_iter().chain(rest).collect())
}

fn value() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-9..9).prop_map(Value::from),
        proptest::num::f64::NORMAL.prop_map(Value::from),
        words().prop_map(Value::from),
    ];
    leaf.prop_map(Json::from).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Json::array), object_of(inner)]
    })
}

fn object_of(values: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    let fields = btree_map(words(), values, 0..4).prop_map(Vec::from_iter);
    fields.prop_shuffle().prop_map(Json::object)
}

/// An object whose keys are in any order.
pub(crate) fn object() -> impl Strategy<Value = Json> {
    object_of(value())
}

fn input() -> impl Strategy<Value = Block> {
    prop_oneof![
        4 => words().prop_map(Block::text),
        1 => words().prop_map(|data| Block::image("image/png", data)),
        1 => words().prop_map(Block::pdf),
        1 => words().prop_map(|title| {
            Block::Other(json!({"type": "search_result", "title": title}).into())
        }),
    ]
}

fn thinking() -> impl Strategy<Value = Block> {
    prop_oneof![
        (words(), words()).prop_map(|(text, signature)| Block::thinking(text, signature)),
        words().prop_map(|data| Block::RedactedThinking(data.into())),
    ]
}

/// A reply, and the user message that follows it.
fn round(index: usize) -> impl Strategy<Value = [Message; 2]> {
    let outcome = prop_oneof![
        vec(input(), 0..3).prop_map(|content| ToolResult::new("", content)),
        words().prop_map(|text| ToolResult::new("", [text]).failed()),
    ];
    let runs = vec((object(), outcome), 0..4);
    (vec(thinking(), 0..2), words(), runs, vec(input(), 1..3), any::<bool>()).prop_map(
        move |(thinking, text, runs, said, steers)| {
            let mut reply = Message::new(Role::Assistant, thinking).with(text);
            let mut answer = Message::results([]);
            for (place, (arguments, mut result)) in runs.into_iter().enumerate() {
                let call = ToolCall::new(format!("toolu_{index}_{place}"), "read", arguments);
                result.call_id = call.id.clone();
                reply.content.push(call.into());
                answer.content.push(result.into());
            }
            if steers || answer.content.is_empty() {
                answer.content.extend(said);
            }
            [reply, answer]
        },
    )
}

/// A history in normal form that holds a reply and ends with a user message.
pub(crate) fn history() -> impl Strategy<Value = Vec<Message>> {
    let rounds = (1..4usize).prop_flat_map(|count| (0..count).map(round).collect::<Vec<_>>());
    (vec(input(), 1..3), rounds).prop_map(|(opening, rounds)| {
        [Message::new(Role::User, opening)].into_iter().chain(rounds.concat()).collect()
    })
}

pub(crate) fn reply() -> impl Strategy<Value = Message> {
    round(0).prop_map(|[reply, _]| reply)
}
