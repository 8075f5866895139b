//! The replies that have been given, with all that Chat Completions leaves out of them.
//!
//! A client sends back only a reply's text and calls. The model's thinking, and so the prompt cache, hold
//! only if the reply is sent as it came. They are kept in memory, and never stored.

use std::collections::HashMap;
use std::fmt;

use blake3::Hash;
use parking_lot::Mutex;
use tether_core::{Block, Message, Request, Role};

/// Two maps are kept. When the newer holds so many bytes, the older is dropped.
const GENERATION_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 128;

/// A digest of a conversation up to some message, as far as a client is sure to send that back.
#[derive(Debug, Clone, Copy)]
pub(super) struct Trail {
    messages: Hash,
    prompt: Hash,
}

impl Trail {
    pub(super) fn new(request: &Request) -> Self {
        let key = request.conversation_key().unwrap_or_default();
        Self {
            messages: blake3::hash(key.as_bytes()),
            prompt: blake3::hash(request.setup().system.as_bytes()),
        }
    }

    /// What the `reply` at its end is kept under. The id of a call cannot be guessed, so a tool loop may
    /// change its prompt. Mere words could be those of a conversation under another prompt.
    pub(super) fn name(self, reply: &Message) -> Hash {
        match reply.calls().next() {
            Some(_) => self.messages,
            None => blake3::keyed_hash(self.messages.as_bytes(), self.prompt.as_bytes()),
        }
    }

    pub(super) fn after(self, message: &Message) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(self.messages.as_bytes());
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
        Self { messages: hasher.finalize(), ..self }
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
        write!(f, "chat-{:.16}", self.messages.to_hex())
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
    Ambiguous {
        is_told: bool,
    },
    Unseen,
}

#[derive(Debug, Default)]
pub(crate) struct Replies(Mutex<Generations>);

#[derive(Debug, Default)]
struct Generations {
    /// Each with its size.
    recent: HashMap<Hash, (Recalled, usize)>,
    older: HashMap<Hash, (Recalled, usize)>,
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
        let (name, mut kept) = (trail.after(reply).name(reply), self.0.lock());
        let is_contested = kept.renewed(name).is_some_and(|known| known != new);
        let ambiguous = Recalled::Ambiguous { is_told: false };
        kept.insert(name, if is_contested { (ambiguous, 0) } else { (new, bytes) });
    }

    /// The reply with this [name](Trail::name). Its loss is news only once.
    pub(super) fn recall(&self, name: Hash) -> Recalled {
        let mut kept = self.0.lock();
        let recalled = kept.renewed(name).unwrap_or(Recalled::Unseen);
        match recalled {
            Recalled::Unseen => kept.insert(name, (Recalled::Plain, 0)),
            Recalled::Ambiguous { is_told: false } => {
                kept.insert(name, (Recalled::Ambiguous { is_told: true }, 0))
            }
            _ => {}
        }
        recalled
    }
}

impl Generations {
    fn renewed(&mut self, name: Hash) -> Option<Recalled> {
        if let Some(entry) = self.older.remove(&name) {
            self.insert(name, entry);
        }
        self.recent.get(&name).map(|(recalled, _)| recalled.clone())
    }

    fn insert(&mut self, name: Hash, entry: (Recalled, usize)) {
        if self.bytes >= GENERATION_BYTES {
            (self.older, self.bytes) = (std::mem::take(&mut self.recent), 0);
        }
        self.bytes += ENTRY_BYTES + entry.1;
        self.recent.insert(name, entry);
    }
}
