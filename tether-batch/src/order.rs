//! The order in which items are sent.
//!
//! An entry of the prompt cache lasts five minutes, so the items that share a prefix have to follow each
//! other.

use std::hash::{DefaultHasher, Hash, Hasher};

use tether_core::Request;

/// After how many blocks a prefix is compared.
const DEPTHS: [usize; 6] = [1, 2, 4, 8, 16, usize::MAX];

/// Texts that start with so many equal bytes are likely to share enough for a cut.
const TEXT_START: usize = 2 << 10;

/// A digest of each of some prefixes, from the shortest. Sorting by it brings equal ones together.
pub(crate) type Key = [u32; 4 + DEPTHS.len()];

pub(crate) fn key(request: &Request) -> Key {
    let (setup, mut hasher) = (request.setup(), DefaultHasher::new());
    let mut add = |part: &dyn std::fmt::Debug| {
        format!("{part:?}").hash(&mut hasher);
        hasher.finish() as u32
    };
    let mut key = Key::default();
    key[0] = add(&setup.model);
    key[1] = add(&setup.tools);
    key[2] = add(&(&setup.system, setup.thinking, setup.effort));

    // Items differ in their last block, so only its start counts.
    let blocks: Vec<_> = request.messages().iter().flat_map(|message| &message.content).collect();
    let (shared, mut start) = (blocks.len().saturating_sub(1), 0);
    for (digest, depth) in key[3..].iter_mut().zip(DEPTHS) {
        let end = depth.min(shared);
        *digest = add(&serde_json::to_string(&blocks[std::mem::replace(&mut start, end)..end]));
    }
    let last = blocks.last().and_then(|block| block.as_text()?.as_bytes().get(..TEXT_START));
    key[3 + DEPTHS.len()] = add(&last);
    key
}
