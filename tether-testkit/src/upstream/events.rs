//! Scripted blocks as the API's stream events, or as one whole message.

use serde_json::{Value, json};

use super::binding::CONTROLS_BETA;
use super::prompt::{items, tokens};
use super::{Dropped, Recorded};

/// Keeps a huge text from becoming a huge number of events.
const MAX_DELTAS: usize = 256;
/// Where a delta ends if no word does.
const LONGEST_WORD_BYTES: usize = 12;

pub(super) struct Reply<'a> {
    number: usize,
    request: &'a Recorded,
    blocks: Vec<Value>,
    stop_reason: &'a str,
    stop_sequence: Option<&'a str>,
}

impl<'a> Reply<'a> {
    pub(super) fn new(
        number: usize,
        request: &'a Recorded,
        blocks: &[Value],
        stop_reason: Option<&'a str>,
    ) -> Self {
        let mut blocks = blocks.to_vec();
        let stop_sequence = cut_at_a_stop_sequence(&mut blocks, request);
        let mut natural_stop = if stop_sequence.is_some() { "stop_sequence" } else { "end_turn" };
        for call in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            natural_stop = "tool_use";
            if let Some(name) = call["name"].as_str().and_then(|name| prefixed(name, request)) {
                call["name"] = name.into();
            }
        }
        Self {
            number,
            request,
            blocks,
            stop_reason: stop_reason.unwrap_or(natural_stop),
            stop_sequence,
        }
    }

    pub(super) fn message(&self) -> Value {
        self.envelope(&self.blocks, Some(self.stop_reason), self.output_tokens())
    }

    pub(super) fn events(&self) -> Vec<Value> {
        let mut events =
            vec![json!({"type": "message_start", "message": self.envelope(&[], None, 1)})];
        for (index, block) in self.blocks.iter().enumerate() {
            let (start, deltas) = take_apart(block);
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({
            "type": "message_delta",
            "delta": {"stop_reason": self.stop_reason, "stop_sequence": self.stop_sequence},
            "usage": self.with_details(json!({"output_tokens": self.output_tokens()})),
        }));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn envelope(&self, content: &[Value], stop_reason: Option<&str>, output_tokens: u64) -> Value {
        let usage = self.request.usage;
        let mut message = json!({
            "id": format!("msg_{}", self.number),
            "type": "message",
            "role": "assistant",
            "model": self.request.body["model"],
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": stop_reason.and(self.stop_sequence),
            "usage": {
                "input_tokens": usage.input,
                "output_tokens": output_tokens,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write(),
                "cache_creation": {
                    "ephemeral_5m_input_tokens": usage.cache_write_5m,
                    "ephemeral_1h_input_tokens": usage.cache_write_1h,
                },
            },
        });
        if self.request.has_beta(CONTROLS_BETA) {
            let entry = |Dropped { path, .. }: &Dropped| json!({"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"});
            message["input_transformations"] = self.request.dropped.iter().map(entry).collect();
        }
        message
    }

    /// Adds the counts of thinking and of searches to `usage`, where there are any.
    fn with_details(&self, mut usage: Value) -> Value {
        let of_type = |kind| self.blocks.iter().filter(move |block| block["type"] == kind);
        let thinking: u64 = of_type("thinking").map(|block| tokens(&block.to_string())).sum();
        if thinking > 0 {
            usage["output_tokens_details"] = json!({"thinking_tokens": thinking});
        }
        let searches =
            of_type("server_tool_use").filter(|call| call["name"] == "web_search").count();
        if searches > 0 {
            usage["server_tool_use"] = json!({"web_search_requests": searches});
        }
        usage
    }

    fn output_tokens(&self) -> u64 {
        self.blocks.iter().map(|block| tokens(&block.to_string())).sum::<u64>().max(1)
    }
}

/// Ends `blocks` before the first of the request's stop sequences in them, and returns that.
fn cut_at_a_stop_sequence<'a>(blocks: &mut Vec<Value>, request: &'a Recorded) -> Option<&'a str> {
    let sequences = || items(&request.body["stop_sequences"]).iter().filter_map(Value::as_str);
    let (index, kept, sequence) = blocks.iter().enumerate().find_map(|(index, block)| {
        let text = block["text"].as_str()?;
        let (at, sequence) = sequences().filter_map(|it| Some((text.find(it)?, it))).min()?;
        Some((index, text[..at].to_owned(), sequence))
    })?;
    blocks.truncate(index + 1);
    blocks[index]["text"] = kept.into();
    Some(sequence)
}

/// The `mcp__server__name` under which `request` offers `name`, unless it offers `name` itself.
fn prefixed(name: &str, request: &Recorded) -> Option<String> {
    let mut offered = request.tool_names();
    let added = request.blocks("system").into_iter();
    offered
        .extend(added.filter_map(|it| Some(it["tool"]["definition"]["name"].as_str()?.to_owned())));
    if offered.iter().any(|tool| tool == name) {
        return None;
    }
    offered.into_iter().find(|tool| {
        let server_and_name = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        server_and_name.is_some_and(|(_, bare)| bare == name)
    })
}

/// What `content_block_start` carries, and the deltas that complete it.
fn take_apart(block: &Value) -> (Value, Vec<Value>) {
    let mut start = block.clone();
    let mut take = |field: &str, empty: Value| std::mem::replace(&mut start[field], empty);
    let deltas = match block["type"].as_str() {
        Some("text") => {
            let cited = items(&block["citations"]).iter();
            let cited =
                cited.map(|citation| json!({"type": "citations_delta", "citation": citation}));
            let mut all: Vec<_> = cited.collect();
            if !all.is_empty() {
                take("citations", json!([]));
            }
            all.extend(deltas("text_delta", "text", &take("text", json!(""))));
            all
        }
        Some("thinking") => {
            let mut deltas = deltas("thinking_delta", "thinking", &take("thinking", json!("")));
            let signature = take("signature", json!(""));
            if signature.is_string() {
                deltas.push(json!({"type": "signature_delta", "signature": signature}));
            }
            deltas
        }
        Some("tool_use" | "server_tool_use") => match take("input", json!({})) {
            // The API spells "no arguments" as one empty delta, not as `{}`.
            input if input == json!({}) => {
                vec![json!({"type": "input_json_delta", "partial_json": ""})]
            }
            input => deltas("input_json_delta", "partial_json", &input),
        },
        _ => Vec::new(),
    };
    (start, deltas)
}

/// Streams a string as it is, and any other value as JSON.
fn deltas(kind: &str, field: &str, value: &Value) -> Vec<Value> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    pieces(&text).map(|piece| json!({"type": kind, field: piece})).collect()
}

/// Splits after each word, and within long ones.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let shortest = text.len().div_ceil(MAX_DELTAS);
    std::iter::from_fn(move || {
        let (end, _) =
            text.char_indices().map(|(at, c)| (at + c.len_utf8(), c)).find(|&(end, c)| {
                end == text.len()
                    || end >= shortest && (c.is_whitespace() || end >= LONGEST_WORD_BYTES)
            })?;
        let (piece, rest) = text.split_at(end);
        text = rest;
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_splits_into_words() {
        assert_eq!(pieces("one two\nthree").collect::<Vec<_>>(), ["one ", "two\n", "three"]);
        assert_eq!(pieces("").count(), 0);
    }

    #[test]
    fn any_text_splits_into_a_few_pieces_that_add_up() {
        for text in ["aé世🦀".repeat(5), "aé世🦀".repeat(50_000), " ".repeat(100_001)] {
            let pieces: Vec<_> = pieces(&text).collect();
            assert!((2..=MAX_DELTAS).contains(&pieces.len()), "{} pieces", pieces.len());
            assert_eq!(pieces.concat(), text);
        }
    }
}
