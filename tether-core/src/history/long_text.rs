//! The user's texts that may be sent as several blocks, and the history in which they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Digest, History};
use crate::{Block, Role};

/// The bytes of the shortest text that is cut.
pub(crate) const LONG_TEXT: usize = 4 << 10;
/// No model's window holds a longer one.
const TOO_LONG: usize = 8 << 20;

/// A text block of the user's.
#[derive(Debug, Clone)]
pub(crate) struct LongText {
    pub(crate) text: Arc<str>,
    /// The index of its message.
    pub(crate) message: usize,
    /// How many blocks there are up to it, as a [`Mark`](super::Mark) counts them.
    pub(crate) number: usize,
    /// The digest of those blocks.
    pub(crate) digest: Digest,
}

impl LongText {
    /// The text of `block`, if it is long, and has no other field that its pieces would have to share.
    pub(super) fn within(role: Role, block: &Block) -> Option<&Arc<str>> {
        let Block::Text(block) = block else { return None };
        let is_long = (LONG_TEXT..TOO_LONG).contains(&block.text.len());
        (role == Role::User && is_long && block.extra.is_null()).then_some(&block.text)
    }

    /// Whether each piece but the last would end in a line break, and the service would take them all.
    pub(crate) fn can_be_cut_at(&self, offsets: &[usize]) -> bool {
        let mut pieces = pieces(&self.text, offsets).enumerate();
        pieces.all(|(index, piece)| {
            piece.is_some_and(|piece| {
                !piece.trim().is_empty() && (index == offsets.len() || piece.ends_with('\n'))
            })
        })
    }
}

fn pieces<'a>(text: &'a str, offsets: &[usize]) -> impl Iterator<Item = Option<&'a str>> {
    let ends = offsets.iter().copied().chain([text.len()]);
    ends.scan(0, move |start, end| Some(text.get(std::mem::replace(start, end)..end)))
}

impl History {
    /// This history with some [long texts](LongText) in pieces. Each is given by its number, in ascending
    /// order, with offsets that it [can be cut at](LongText::can_be_cut_at).
    pub(crate) fn cut(&self, cuts: &[(usize, &[usize])]) -> Self {
        let (mut messages, mut number) = (self.messages.clone(), 0);
        let mut pending = cuts.iter().peekable();
        for message in &mut messages {
            for block in std::mem::take(&mut message.content) {
                number += usize::from(!block.is_thinking());
                match pending.next_if(|(at, _)| *at == number).zip(block.as_text()) {
                    Some(((_, offsets), text)) => {
                        message.content.extend(pieces(text, offsets).flatten().map(Block::text));
                    }
                    None => message.content.push(block),
                }
            }
        }
        let moved = |number: usize| {
            let before = cuts.iter().take_while(|(at, _)| *at <= number);
            number + before.map(|(_, offsets)| offsets.len()).sum::<usize>()
        };
        let markers: BTreeMap<_, _> =
            self.markers.iter().map(|(at, it)| (moved(*at), *it)).collect();
        Self {
            effort: self.effort,
            repairs: self.repairs.clone(),
            markers,
            // Questions on one text would otherwise be taken for one conversation.
            opening: self.opening,
            ended_with_user: self.ended_with_user,
            ..Self::hashed(messages, self.system.clone())
        }
    }
}
