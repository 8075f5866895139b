//! Spelling never changes a digest, and content always does.
//!
//! Any crate in a host's build can switch on serde_json's `preserve_order`, so run this both with
//! and without `--features serde_json/preserve_order`. With `TETHER_TEST_PRESERVE_ORDER` set to `on`
//! or `off`, a run fails if the feature is not as it says.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tether_core::backend::{Digest, History, Mark};
use tether_core::{Block, Json, Message, Role, ToolCall};

use crate::arbitrary::{self, seeded};

fn end(messages: &[Message]) -> Mark {
    History::new(messages.to_vec()).unwrap().end()
}

fn end_of_json(messages: Value) -> Mark {
    end(&serde_json::from_value::<Vec<Message>>(messages).unwrap())
}

fn end_of_arguments(arguments: &str) -> Mark {
    end(&[Message::assistant(ToolCall::new("a", "read", arguments.parse::<Json>().unwrap()))])
}

/// Reverses the keys of each object, and writes whole numbers with a fraction.
fn respell_value(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            map.iter().rev().map(|(k, v)| (k.clone(), respell_value(v))).collect()
        }
        Value::Array(items) => items.iter().map(respell_value).collect(),
        Value::Number(number) => number.as_f64().into(),
        other => other.clone(),
    }
}

fn as_string_if_one_text(content: &mut Value) {
    if let Some([only]) = content.as_array().map(Vec::as_slice)
        && only["type"] == "text"
    {
        *content = only["text"].clone();
    }
}

/// The same history as another host might write it. `coin` decides each liberty.
fn respell(history: &[Message], mut coin: impl FnMut() -> bool) -> Value {
    let mut messages = Vec::new();
    for Message { role, content, .. } in history {
        let kept = content.iter().filter(|block| !block.is_thinking() || coin());
        let mut blocks: Vec<_> = kept.map(|block| json!(block)).collect();
        let results = blocks.iter().filter(|block| block["type"] == "tool_result").count();
        if coin() {
            blocks[..results].reverse();
        }
        for block in &mut blocks {
            if block["type"] == "tool_result" && coin() {
                block["is_error"] = (block["is_error"] == true).into();
                as_string_if_one_text(&mut block["content"]);
            }
            if coin() {
                block["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        let size = if *role == Role::User && coin() { 1 } else { blocks.len() };
        for part in blocks.chunks(size) {
            let mut message = json!({"role": role, "content": part});
            if coin() {
                as_string_if_one_text(&mut message["content"]);
                message["usage"] = json!({"input_tokens": 7});
            }
            messages.push(if coin() { respell_value(&message) } else { message });
        }
    }
    messages.into()
}

fn with_field(object: &Json) -> Json {
    let fields = object.fields().map(|(key, value)| (key, value.clone()));
    Json::object(fields.chain([("added", Json::default())]))
}

fn edit(block: &mut Block, coin: bool) {
    match block {
        Block::Text(block) => block.text = format!("{} ", block.text).into(),
        Block::Image(media) if coin => *block = Block::Document(media.clone()),
        Block::Document(media) if coin => media.extra = with_field(&media.extra),
        Block::Image(media) | Block::Document(media) => media.source = with_field(&media.source),
        Block::ToolCall(call) if coin => call.name = "write".into(),
        Block::ToolCall(call) => call.input = with_field(&call.input),
        Block::ToolResult(result) if result.is_error && coin => result.is_error = false,
        Block::ToolResult(result) => match result.content.last_mut() {
            Some(last) => edit(last, coin),
            None => result.content.push("more".into()),
        },
        Block::Other(whole) => *whole = with_field(whole),
        other => panic!("no edit for {other:?}"),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn spelling_never_changes_a_digest(history in arbitrary::history(), mut coins: u128) {
        let respelled = respell(&history, || {
            coins = coins.rotate_left(1);
            coins & 1 == 1
        });
        prop_assert_eq!(end_of_json(respelled), end(&history));
    }

    #[test]
    fn content_always_does(history in arbitrary::history(), place: Index, coin: bool) {
        let mut edited = history.clone();
        let blocks = edited.iter_mut().flat_map(|message| &mut message.content);
        let mut blocks: Vec<_> = blocks.filter(|block| !block.is_thinking()).collect();
        edit(blocks.swap_remove(place.index(blocks.len())), coin);
        prop_assert_ne!(end(&edited).digest, end(&history).digest);
    }

    #[test]
    fn a_history_passes_the_end_of_each_of_its_prefixes(history in arbitrary::history()) {
        let whole = History::new(history.clone()).unwrap();
        for length in 0..=history.len() {
            let mark = end(&history[..length]);
            prop_assert!(whole.marks().any(|own| own == mark));
            prop_assert_eq!(whole.since(mark).is_some(), length + 1 >= history.len());
        }
    }

    #[test]
    fn long_input_is_hashed_whole(sizes in proptest::collection::vec(0..140_000usize, 1..4)) {
        let parts: Vec<Vec<u8>> =
            sizes.iter().map(|size| (0..*size).map(|at| (at % 251) as u8).collect()).collect();
        let mut plain = blake3::Hasher::new();
        for part in &parts {
            plain.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let (digest, plain) = (Digest::of(parts.iter().map(Vec::as_slice)), plain.finalize());
        prop_assert_eq!(digest.as_bytes(), plain.as_bytes());
    }
}

#[test]
fn boundaries_roles_and_types_are_content() {
    let user = |parts: &[&str]| end(&[Message::new(Role::User, parts.iter().copied())]);
    let arguments = [
        r#"{"a":1}"#,
        r#"{"a":"1"}"#,
        r#"{"a":[1]}"#,
        r#"{"a":[[],1]}"#,
        r#"{"a":[[1]]}"#,
        r#"{"a":{}}"#,
        r#"{"a":[]}"#,
        r#"{"a":null}"#,
        r#"{"a":false}"#,
        r#"{"a":9007199254740992}"#,
        r#"{"a":9007199254740993}"#,
        "{}",
    ];
    let mut marks = vec![user(&["ab", "c"]), user(&["a", "bc"]), user(&["abc"])];
    marks.push(end(&[Message::assistant("abc")]));
    marks.extend(arguments.map(end_of_arguments));
    let distinct: std::collections::HashSet<_> = marks.iter().map(|mark| mark.digest).collect();
    assert_eq!(distinct.len(), marks.len());
}

#[test]
fn numbers_have_one_spelling() {
    assert_eq!(
        end_of_arguments(r#"{"a":[1.0, -0.0, 1e3, 0.50, 1e19]}"#),
        end_of_arguments(r#"{"a":[1, 0, 1000, 5e-1, 10000000000000000000]}"#),
    );
}

/// Stored notes are keyed by digest: if this one changes, an upgrade costs every user their cache.
#[test]
fn the_digest_is_pinned_whatever_order_serde_json_keeps() {
    if let Ok(expected) = std::env::var("TETHER_TEST_PRESERVE_ORDER") {
        let keeps_order = json!({"b": 0, "a": 0}).to_string().starts_with(r#"{"b""#);
        assert_eq!(if keeps_order { "on" } else { "off" }, expected, "serde_json/preserve_order");
    }
    let mark = end_of_json(serde_json::from_str(include_str!("fixtures/history.json")).unwrap());
    assert_eq!(mark.blocks, 10);
    assert_eq!(
        mark.digest.to_string(),
        "b1387da5186b82297a77c39aec75c0a1079ee3b3c94ef3956450a68e1f5edcc7"
    );
}
