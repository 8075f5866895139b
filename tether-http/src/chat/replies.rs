//! The replies that have been given, with all that Chat Completions leaves out of them.
//!
//! A client sends back only a reply's text and calls. The model's thinking, and so the prompt cache, hold
//! only if the reply is sent as it came. They are kept in memory, and never stored.

use std::collections::HashMap;
use std::fmt;

use parking_lot::Mutex;
use tether_core::{Block, Message, Role};

/// Two maps are kept. When the newer holds so many bytes, the older is dropped.
const GENERATION_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 128;

/// A digest of a conversation up to some message, as far as a client is sure to send that back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Trail(blake3::Hash);

impl Trail {
    pub(super) fn new(key: Option<&str>) -> Self {
        Self(blake3::hash(key.unwrap_or_default().as_bytes()))
    }

    pub(super) fn after(self, message: &Message) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(self.0.as_bytes());
        let mut add = |part: &str| {
            _ = hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes())
        };
        if message.role == Role::Assistant {
            // Clients trim the text, and write the arguments anew.
            add(message.text().trim());
            message.calls().for_each(|call| [&*call.id, &call.name].into_iter().for_each(&mut add));
        } else {
            message.content.iter().for_each(|block| add_block(block, &mut add));
        }
        Self(hasher.finalize())
    }
}

fn add_block(block: &Block, add: &mut impl FnMut(&str)) {
    match block {
        Block::ToolResult(result) => result.content.iter().for_each(|block| add_block(block, add)),
        Block::Image(media) | Block::Document(media) => {
            add(media.source.str("data").or(media.source.str("url")).unwrap_or_default());
        }
        block => add(block.as_text().unwrap_or_default()),
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chat-{:.16}", self.0.to_hex())
    }
}

/// What is known of a reply.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Recalled {
    /// It had more than a client sends back.
    Whole(Message),
    /// It had no more, or its loss has been told.
    Plain,
    /// Two replies to one history have said the same, and thought otherwise.
    Ambiguous,
    Unseen,
}

#[derive(Debug, Default)]
pub(crate) struct Replies(Mutex<Generations>);

#[derive(Debug, Default)]
struct Generations {
    /// Each with its size.
    recent: HashMap<Trail, (Recalled, usize)>,
    older: HashMap<Trail, (Recalled, usize)>,
    bytes: usize,
}

impl Replies {
    /// Keeps the `reply` to the history that ends at `trail`.
    pub(super) fn keep(&self, trail: Trail, reply: &Message) {
        let is_plain = |(index, block): (usize, &Block)| match block {
            Block::Text(text) => index == 0 && text.extra.is_null(),
            block => matches!(block, Block::ToolCall(_)),
        };
        let (new, bytes) = match reply.content.iter().enumerate().all(is_plain) {
            true => (Recalled::Plain, 0),
            false => {
                (Recalled::Whole(reply.clone()), serde_json::to_vec(reply).map_or(0, |it| it.len()))
            }
        };
        let (trail, mut kept) = (trail.after(reply), self.0.lock());
        let is_contested = kept.renewed(trail).is_some_and(|known| known != new);
        kept.insert(trail, if is_contested { (Recalled::Ambiguous, 0) } else { (new, bytes) });
    }

    /// The reply that ends at `trail`. It is unseen only once.
    pub(super) fn recall(&self, trail: Trail) -> Recalled {
        let mut kept = self.0.lock();
        kept.renewed(trail).unwrap_or_else(|| {
            kept.insert(trail, (Recalled::Plain, 0));
            Recalled::Unseen
        })
    }
}

impl Generations {
    fn renewed(&mut self, trail: Trail) -> Option<Recalled> {
        if let Some(entry) = self.older.remove(&trail) {
            self.insert(trail, entry);
        }
        self.recent.get(&trail).map(|(recalled, _)| recalled.clone())
    }

    fn insert(&mut self, trail: Trail, entry: (Recalled, usize)) {
        if self.bytes >= GENERATION_BYTES {
            (self.older, self.bytes) = (std::mem::take(&mut self.recent), 0);
        }
        self.bytes += ENTRY_BYTES + entry.1;
        self.recent.insert(trail, entry);
    }
}
