//! From stream events to a message.

use proptest::prelude::*;
use serde_json::{Value, json};
use tether_core::backend::Assembler;
use tether_core::limits::{MAX_JSON_DEPTH, MAX_LINE_BYTES};
use tether_core::{Block, Delta, ErrorKind, Event, Json, Result, Stop, ToolCall, Usage};

use crate::arbitrary::{self, seeded};

fn assemble(events: impl IntoIterator<Item = Event>) -> Result<Assembler> {
    let mut assembler = Assembler::default();
    events.into_iter().try_for_each(|event| assembler.push(&event))?;
    Ok(assembler)
}

fn event(wire: Value) -> Event {
    Event::from_json(&wire.into()).unwrap().unwrap()
}

fn start() -> Event {
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 1});
    event(json!({"type": "message_start", "message": {"id": "msg", "model": "m", "usage": usage}}))
}

fn one_block(block: Block, deltas: impl IntoIterator<Item = Delta>) -> Vec<Event> {
    let deltas = deltas.into_iter().map(|delta| Event::BlockDelta { index: 0, delta });
    [start(), Event::BlockStart { index: 0, block }].into_iter().chain(deltas).collect()
}

/// The event in pieces of `size` characters.
fn split(event: Event, size: usize) -> Vec<Event> {
    let Event::BlockDelta { index, delta } = event else { return vec![event] };
    let (text, make): (_, fn(_) -> _) = match delta {
        Delta::Text(text) => (text, Delta::Text),
        Delta::Thinking(text) => (text, Delta::Thinking),
        Delta::Signature(text) => (text, Delta::Signature),
        Delta::Arguments(text) => (text, Delta::Arguments),
        other => panic!("unexpected {other:?}"),
    };
    let letters: Vec<_> = text.chars().collect();
    let pieces = letters.chunks(size).map(|piece| make(String::from_iter(piece).into()));
    pieces.map(|delta| Event::BlockDelta { index, delta }).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_reply_is_the_same_however_it_is_cut(reply in arbitrary::reply(), size in 1..9usize) {
        let events = Assembler::events("m", &reply.content, Stop::ToolUse, Usage::default());
        let over_the_wire = events.into_iter().flat_map(|event| split(event, size)).map(|event| {
            let text = serde_json::to_string(&event).unwrap();
            Event::from_json(&text.parse().unwrap()).unwrap().unwrap()
        });
        let assembled = assemble(over_the_wire).unwrap();
        prop_assert_eq!(assembled.stop(), Some(&Stop::ToolUse));
        prop_assert_eq!(
            serde_json::to_string(&assembled.message()).unwrap(),
            serde_json::to_string(&reply).unwrap()
        );
    }

    #[test]
    fn events_in_any_order_give_a_message_or_a_protocol_error(
        events in arbitrary::reply().prop_map(|reply| {
            Assembler::events("m", &reply.content, Stop::EndTurn, Usage::default())
        }).prop_shuffle(),
    ) {
        let mut assembler = Assembler::default();
        let mut blocks = 0;
        for event in &events {
            match assembler.push(event) {
                Ok(()) => blocks += usize::from(matches!(event, Event::BlockStart { .. })),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Protocol),
            }
        }
        prop_assert_eq!(assembler.message().content.len(), blocks);
    }
}

#[test]
fn a_reply_has_stopped_only_at_its_last_event_and_keeps_its_first_counts() {
    let delta = json!({"stop_reason": "end_turn"});
    let delta = json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 8}});
    let mut assembler = assemble([start(), event(delta)]).unwrap();
    assert_eq!(assembler.stop(), None);
    assembler.push(&Event::MessageStop).unwrap();
    assert_eq!(assembler.stop(), Some(&Stop::EndTurn));
    let usage = assembler.usage();
    assert_eq!((usage.input, usage.cache_read, usage.output), (3, 90, 8));
}

#[test]
fn arguments_that_are_no_usable_object_are_kept_as_text() {
    let deep =
        format!("{}0{}", r#"{"a":"#.repeat(MAX_JSON_DEPTH + 1), "}".repeat(MAX_JSON_DEPTH + 1));
    for text in [r#"{"path": "a"#, "[1]", &deep] {
        let call = ToolCall::new("a", "read", json!({})).into();
        let message = assemble(one_block(call, [Delta::Arguments(text.into())])).unwrap().message();
        assert_eq!(message.calls().next().unwrap().input.str("INVALID_JSON"), Some(text));
    }
}

#[test]
fn citations_join_their_text() {
    let citation = json!({"type": "citations_delta", "citation": {"cited_text": "hitch"}});
    let deltas = [Delta::Other(citation.into()), Delta::Text("A hitch.".into())];
    assert_eq!(
        json!(assemble(one_block(Block::text(""), deltas)).unwrap().message().content),
        json!([{"type": "text", "text": "A hitch.", "citations": [{"cited_text": "hitch"}]}]),
    );
}

#[test]
fn a_second_reply_or_a_stray_delta_is_refused() {
    let stray = Event::BlockDelta { index: 0, delta: Delta::Text("a".into()) };
    let late = Event::BlockStart { index: 0, block: Block::text("") };
    for rest in [vec![start()], vec![stray], vec![Event::MessageStop, late]] {
        let error = assemble([start()].into_iter().chain(rest)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
    }
}

#[test]
fn a_reply_past_the_limit_is_refused() {
    let mebibyte = Delta::Text("a".repeat(1 << 20).into());
    let deltas = std::iter::repeat_n(mebibyte, MAX_LINE_BYTES >> 20);
    let error = assemble(one_block(Block::text(""), deltas)).unwrap_err();
    assert_eq!(error.to_string(), "the reply is larger than 64 MiB");
}

#[test]
fn unknown_events_are_skipped_and_broken_ones_named() {
    assert_eq!(Event::from_json(&Json::from(json!({"type": "from_the_future"}))).unwrap(), None);
    let error = Event::from_json(&json!({"type": "content_block_stop"}).into()).unwrap_err();
    assert_eq!(error.to_string(), "`content_block_stop` has no valid `index`");
}
