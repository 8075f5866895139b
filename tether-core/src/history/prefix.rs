//! Digests of content, blind to its spelling.

use std::fmt;

use crate::message::json::{Node, canonical};
use crate::{Block, Json, Role};

/// blake3 is fastest on long, aligned input, so short fields are gathered first.
const BATCH: usize = 64 << 10;

/// The digest of a prefix of a history, or of a part of a launch signature.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of a list of byte strings. No two lists share one.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = PrefixHasher::default();
        parts.into_iter().for_each(|part| hasher.bytes(part));
        hasher.digest()
    }

    /// The raw bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({self:.12})")
    }
}

/// Hashes tagged, length-prefixed content. Each digest covers everything before it.
#[derive(Debug, Clone, Default)]
pub(crate) struct PrefixHasher {
    state: blake3::Hasher,
    batch: Vec<u8>,
}

impl PrefixHasher {
    pub(crate) fn digest(&mut self) -> Digest {
        self.state.update(&self.batch);
        self.batch.clear();
        Digest(self.state.finalize().into())
    }

    /// Adds a block. Message boundaries are not hashed: a change of role implies them.
    pub(crate) fn block(&mut self, role: Role, block: &Block) {
        self.raw(match role {
            Role::User => b"U",
            Role::Assistant => b"A",
            Role::System => b"S",
        });
        self.content(block);
    }

    /// The extra fields of text and calls are the service's annotations, which hosts often drop.
    fn content(&mut self, block: &Block) {
        match block {
            Block::Text(block) => self.tagged(b't', &block.text),
            Block::Image(media) | Block::Document(media) => {
                self.raw(if matches!(block, Block::Image(_)) { b"i" } else { b"d" });
                self.json(&media.source);
                self.json(&media.extra);
            }
            Block::Thinking(thinking) => self.tagged(b'h', &thinking.signature),
            Block::RedactedThinking(data) => self.tagged(b'x', data),
            Block::ToolCall(call) => {
                self.tagged(b'c', &call.id);
                self.bytes(call.name.as_bytes());
                self.json(&call.input);
            }
            Block::ToolResult(result) => {
                self.tagged(if result.is_error { b'e' } else { b'r' }, &result.call_id);
                self.length(result.content.len());
                result.content.iter().for_each(|block| self.content(block));
            }
            Block::Other(whole) => {
                self.raw(b"o");
                self.json(whole);
            }
        }
    }

    fn json(&mut self, json: &Json) {
        match &json.0 {
            Node::Null => self.raw(b"0"),
            Node::Bool(value) => self.raw(if *value { b"+" } else { b"-" }),
            Node::Number(number) => self.tagged(b'#', &canonical(number)),
            Node::String(text) => self.tagged(b'"', text),
            Node::Array(items) => {
                self.raw(b"[");
                self.length(items.len());
                items.iter().for_each(|item| self.json(item));
            }
            Node::Object(fields) => {
                self.raw(b"{");
                self.length(fields.len());
                for (key, value) in json.sorted_fields() {
                    self.bytes(key.as_bytes());
                    self.json(value);
                }
            }
        }
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.raw(bytes);
    }

    fn tagged(&mut self, tag: u8, text: &str) {
        self.raw(&[tag]);
        self.bytes(text.as_bytes());
    }

    fn length(&mut self, length: usize) {
        self.raw(&(length as u64).to_le_bytes());
    }

    fn raw(&mut self, bytes: &[u8]) {
        let Some((fill, rest)) = bytes.split_at_checked(BATCH - self.batch.len()) else {
            return self.batch.extend_from_slice(bytes);
        };
        let (whole_batches, remainder) = rest.split_at(rest.len() - rest.len() % BATCH);
        self.batch.extend_from_slice(fill);
        self.state.update(&self.batch).update(whole_batches);
        self.batch.clear();
        self.batch.extend_from_slice(remainder);
    }
}
