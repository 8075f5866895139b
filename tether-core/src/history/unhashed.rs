//! What the model sees of a history, although its marks are blind to it.

use super::prefix::Digest;
use crate::Block;

/// A history's thinking, and the spelling of the tools that its system messages define.
///
/// Two histories with equal marks can differ in these, as two samples of one prompt do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Unhashed(Vec<Item>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Item {
    message: usize,
    /// How many hashed blocks come before it.
    blocks: usize,
    digest: Digest,
}

/// How what a process holds compares with what a call has sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likeness {
    Same,
    /// The process holds more, as it does for a host that drops thinking.
    HoldsMore,
    Different,
}

impl Unhashed {
    pub(super) fn add(&mut self, message: usize, blocks: usize, block: &Block) {
        let digest = match block {
            Block::Thinking(thinking) => Digest::of([thinking.signature.as_bytes()]),
            Block::RedactedThinking(data) => Digest::of([data.as_bytes()]),
            Block::Other(change) => Digest::of([change.to_string().as_bytes()]),
            _ => return,
        };
        self.0.push(Item { message, blocks, digest });
    }

    /// Compares what a process holds with the first so many `blocks` of a call.
    pub(crate) fn compare(&self, call: &Self, blocks: usize) -> Likeness {
        let sent = &call.0[..call.0.partition_point(|item| item.blocks <= blocks)];
        let mut held = self.0.iter();
        if sent == self.0 {
            Likeness::Same
        } else if sent.iter().all(|item| held.any(|own| own == item)) {
            Likeness::HoldsMore
        } else {
            Likeness::Different
        }
    }

    /// The index of the first message in which the two differ.
    pub(super) fn first_difference(&self, other: &Self) -> Option<usize> {
        let same = self.0.iter().zip(&other.0).take_while(|(a, b)| a == b).count();
        [self, other].iter().filter_map(|it| Some(it.0.get(same)?.message)).min()
    }
}
