//! Content reads and writes as the Messages API spells it.

use proptest::prelude::*;
use serde_json::{Value, json};
use tether_core::{Block, Json, Message, Stop, Usage};

use crate::arbitrary::{self, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn messages_survive_a_round_trip_byte_for_byte(history in arbitrary::history()) {
        let text = serde_json::to_string(&history).unwrap();
        let read: Vec<Message> = serde_json::from_str(&text).unwrap();
        prop_assert_eq!(serde_json::to_string(&read).unwrap(), text);
        prop_assert_eq!(read, history);
    }

    #[test]
    fn json_keeps_its_key_order(object in arbitrary::object()) {
        let read: Json = object.to_string().parse().unwrap();
        prop_assert!(read.fields().map(|(key, _)| key).eq(object.fields().map(|(key, _)| key)));
        prop_assert_eq!(Json::from(read.decode::<Value>().unwrap()), object);
    }
}

#[test]
fn every_kind_of_block_is_written_as_it_was_read() {
    let text = include_str!("fixtures/history.json");
    let history: Vec<Message> = serde_json::from_str(text).unwrap();
    assert_eq!(json!(history), serde_json::from_str::<Value>(text).unwrap());
}

#[test]
fn cache_markers_are_kept_and_can_be_taken_also_from_unknown_blocks() {
    for plain in [json!({"type": "text", "text": "a"}), json!({"type": "novel", "size": 1})] {
        let mut marked = plain.clone();
        marked["cache_control"] = json!({"type": "ephemeral"});
        let mut block: Block = serde_json::from_value(marked.clone()).unwrap();
        assert_eq!(json!(block), marked);
        assert_eq!(block.take_cache_marker(), Some(tether_core::CacheLifetime::Default));
        assert_eq!(json!(block), plain);

        marked["cache_control"]["ttl"] = json!("2h");
        let error = serde_json::from_value::<Block>(marked).unwrap_err();
        assert!(error.to_string().contains("must be `5m` or `1h`"), "{error}");
    }
}

#[test]
fn usage_and_stop_reasons_survive_a_round_trip() {
    let wire = json!({
        "input_tokens": 10, "output_tokens": 2,
        "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_5m_input_tokens": 5, "ephemeral_1h_input_tokens": 25},
    });
    let usage: Usage = serde_json::from_value(wire.clone()).unwrap();
    assert_eq!(json!(usage), wire);
    assert_eq!((usage.total_input(), usage.cache_share()), (100, Some(0.6)));
    assert_eq!(Usage::default().cache_share(), None);

    for (name, stop) in [("tool_use", Stop::ToolUse), ("pause", Stop::Other("pause".into()))] {
        assert_eq!(json!(stop), name);
        assert_eq!(serde_json::from_value::<Stop>(name.into()).unwrap(), stop);
    }
}

#[test]
fn markers_within_a_block_are_taken_with_its_own() {
    let blocks = |inner: &Value| {
        [
            json!({"type": "search_result", "content": [inner]}),
            json!({"type": "document", "source": {"type": "content", "content": [inner]}}),
            json!({"type": "tool_result", "tool_use_id": "a", "content": [inner]}),
        ]
    };
    let plain = json!({"type": "text", "text": "a"});
    let marked =
        json!({"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": "1h"}});
    for (marked, plain) in blocks(&marked).into_iter().zip(blocks(&plain)) {
        let mut block: Block = serde_json::from_value(marked).unwrap();
        assert_eq!(block.take_cache_marker(), Some(tether_core::CacheLifetime::OneHour));
        assert_eq!(json!(block), plain);
    }
}
