//! How a call is recognised by its content, so that a process that holds it can be found.
//!
//! A [`History`] is a host's messages in [`normal`] form, with the digests of its [`prefix`]es. A
//! [`signature`] does the same for the rest of a request.

pub(crate) mod directive;
pub(crate) mod long_text;
mod normal;
pub(crate) mod prefix;
pub(crate) mod signature;
pub(crate) mod unhashed;

use std::borrow::Cow;
use std::collections::BTreeMap;

use self::directive::Directive;
use self::long_text::LongText;
use self::normal::{Normalizer, Repair};
use self::prefix::{Digest, PrefixHasher};
use self::unhashed::Unhashed;
use crate::{Block, CacheLifetime, Effort, Error, Message, Notice, NoticeKind, Result, Role, Tool};

/// Older messages need no digest: the service looks for a cached prefix only some 20 blocks back,
/// and feeding more than these to a live process would be no faster than an import.
const MARKED_MESSAGES: usize = 48;

/// A place in a history, and the digest of everything before it.
///
/// Thinking counts for neither, so a host that drops it stays warm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// How many blocks come before it.
    pub blocks: usize,
    /// Their digest.
    pub digest: Digest,
}

impl Mark {
    /// The start of every history.
    pub fn start() -> Self {
        Self { blocks: 0, digest: Digest::of([]) }
    }
}

/// A history in normal form: roles alternate, the Messages API takes every block, and results come
/// first in their message, in the order of their calls. System messages are kept apart, as
/// [directives](Self::directives).
///
/// Histories that differ only in spelling have the same marks.
///
/// ```
/// use tether_core::backend::History;
/// use tether_core::Message;
///
/// let joined = History::new(vec![Message::user("One.").with("Two.")])?;
/// let split = History::new(vec![Message::user("One."), Message::user("Two.")])?;
/// assert_eq!(joined.end(), split.end());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct History {
    messages: Vec<Message>,
    /// The content of the system messages, under the index of the user message that they follow.
    system: BTreeMap<usize, Vec<Block>>,
    /// The last effort that a system message sets. It is no part of the digests.
    pub(crate) effort: Option<Effort>,
    repairs: BTreeMap<Repair, usize>,
    /// The places before `end`.
    marks: Vec<Mark>,
    end: Mark,
    /// The host's cache markers, each with the number of blocks up to it. No message keeps one.
    pub(crate) markers: BTreeMap<usize, CacheLifetime>,
    /// The digest of the first block: what a conversation with no key is recognised by.
    pub(crate) opening: Option<Digest>,
    pub(crate) unhashed: Unhashed,
    pub(crate) long_texts: Vec<LongText>,
    /// Whether the host's last message was the user's, before blank ones were dropped.
    ended_with_user: bool,
    hasher: PrefixHasher,
}

impl History {
    /// Checks and hashes messages. They may be none, or end with a reply.
    pub fn new(messages: Vec<Message>) -> Result<Self> {
        let ended_with_user = messages
            .iter()
            .rfind(|it| it.role != Role::System)
            .is_some_and(|last| last.role == Role::User);
        let Normalizer { mut messages, mut system, effort, repairs, .. } =
            Normalizer::run(messages)?;
        let markers = take_markers(&mut messages, &mut system);
        Ok(Self { effort, repairs, markers, ended_with_user, ..Self::hashed(messages, system) })
    }

    /// A history of messages that are in normal form already, and have no markers.
    fn hashed(messages: Vec<Message>, system: BTreeMap<usize, Vec<Block>>) -> Self {
        let mut hasher = PrefixHasher::default();
        let (mut marks, mut long_texts, mut blocks) = (Vec::new(), Vec::new(), 0);
        let first_marked = messages.len().saturating_sub(MARKED_MESSAGES);
        let (mut opening, mut unhashed) = (None, Unhashed::default());
        for (index, message) in messages.iter().enumerate() {
            for block in &message.content {
                if block.is_thinking() {
                    unhashed.add(index, blocks, block);
                    continue;
                }
                if index >= first_marked {
                    marks.push(Mark { blocks, digest: hasher.digest() });
                }
                hasher.block(message.role, block);
                blocks += 1;
                // On a copy, so that the hasher's batches stay aligned.
                opening.get_or_insert_with(|| hasher.clone().digest());
                if let Some(text) = LongText::within(message.role, block).cloned() {
                    let digest = hasher.digest();
                    long_texts.push(LongText { text, message: index, number: blocks, digest });
                }
            }
            for block in system.get(&index).into_iter().flatten() {
                hasher.block(Role::System, block);
                unhashed.add(index, blocks, block);
            }
        }
        let end = Mark { blocks, digest: hasher.digest() };
        Self {
            messages,
            system,
            effort: None,
            repairs: BTreeMap::new(),
            marks,
            markers: BTreeMap::new(),
            end,
            opening,
            unhashed,
            long_texts,
            ended_with_user: false,
            hasher,
        }
    }

    /// The messages of the user and the model.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// What its system messages say, in a request that has these `tools`.
    pub fn directives(&self, tools: &[Tool]) -> Result<Vec<Directive>> {
        let mut known = if self.system.is_empty() { Vec::new() } else { tools.to_vec() };
        self.system
            .iter()
            .map(|(after, blocks)| Directive::read(*after, blocks, &mut known))
            .collect()
    }

    /// All messages, with the system messages in their places.
    pub fn to_messages(&self) -> Vec<Message> {
        let mut all = Vec::with_capacity(self.messages.len() + self.system.len());
        for (index, message) in self.messages.iter().enumerate() {
            all.push(message.clone());
            all.extend(self.system.get(&index).map(|it| Message::new(Role::System, it.clone())));
        }
        all
    }

    /// Whether a system message follows the last message.
    pub(crate) fn ends_in_directive(&self) -> bool {
        self.system.last_key_value().is_some_and(|(after, _)| after + 1 == self.messages.len())
    }

    /// The end of the history.
    pub fn end(&self) -> Mark {
        self.end
    }

    /// The places between the blocks of the latest messages, from the end backwards.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        [self.end].into_iter().chain(self.marks.iter().rev().copied())
    }

    /// Each reply, with the digest of the history that it answers. This hashes everything again.
    pub fn replies(&self) -> impl Iterator<Item = (Digest, &Message)> {
        let mut hasher = PrefixHasher::default();
        self.messages.iter().enumerate().filter_map(move |(index, message)| {
            let answered = (message.role == Role::Assistant).then(|| (hasher.digest(), message));
            counted(message).for_each(|block| hasher.block(message.role, block));
            self.system_after(index).iter().for_each(|it| hasher.block(Role::System, it));
            answered
        })
    }

    /// The digest after each block. This hashes everything again.
    pub(crate) fn all_digests(&self) -> Vec<Digest> {
        let (mut hasher, mut digests) = (PrefixHasher::default(), Vec::new());
        for (index, message) in self.messages.iter().enumerate() {
            for block in counted(message) {
                digests.push(hasher.digest());
                hasher.block(message.role, block);
            }
            self.system_after(index).iter().for_each(|it| hasher.block(Role::System, it));
        }
        digests.into_iter().chain([self.end.digest]).skip(1).collect()
    }

    /// The content of the system messages that follow the message `index`.
    pub(crate) fn system_after(&self, index: usize) -> &[Block] {
        self.system.get(&index).map_or(&[], Vec::as_slice)
    }

    /// The [messages](Self::messages), with these [breakpoints](crate::backend::Breakpoints::blocks) on their blocks.
    pub fn marked(&self, breakpoints: &BTreeMap<usize, CacheLifetime>) -> Cow<'_, [Message]> {
        let mut messages = Cow::Borrowed(self.messages());
        if !breakpoints.is_empty() {
            let blocks = messages.to_mut().iter_mut().flat_map(|message| &mut message.content);
            for (number, block) in (1..).zip(blocks.filter(|block| !block.is_thinking())) {
                if let Some(lifetime) = breakpoints.get(&number) {
                    *block = block.clone().cached(*lifetime);
                }
            }
        }
        messages
    }

    /// Whether the model has answered at least once.
    pub fn has_reply(&self) -> bool {
        self.messages.iter().any(|message| message.role == Role::Assistant)
    }

    /// The blocks after the last reply.
    pub fn unanswered(&self) -> &[Block] {
        match self.messages.last() {
            Some(message) if message.role == Role::User => &message.content,
            _ => &[],
        }
    }

    /// The end of the history that the last reply has answered.
    pub(crate) fn last_answered(&self) -> Option<Mark> {
        let reply = self.messages.iter().rfind(|message| message.role == Role::Assistant)?;
        self.mark_at(self.end.blocks - self.unanswered().len() - counted(reply).count())
    }

    /// The blocks after `mark`, if it is a place in this history after the last reply.
    pub fn since(&self, mark: Mark) -> Option<&[Block]> {
        let unanswered = self.unanswered();
        let held = unanswered.len().checked_sub(self.end.blocks.checked_sub(mark.blocks)?)?;
        self.passes(mark).then(|| &unanswered[held..])
    }

    /// The place after so many blocks, if it is among the [`marks`](Self::marks).
    pub fn mark_at(&self, blocks: usize) -> Option<Mark> {
        match self.end.blocks.checked_sub(blocks)? {
            0 => Some(self.end),
            back => self.marks.get(self.marks.len().checked_sub(back)?).copied(),
        }
    }

    /// Where a live process that holds this history up to `mark` goes on: the index of a message, and
    /// how many of its blocks are held. `None` if `mark` is not among the [`marks`](Self::marks), or
    /// a system message follows it, which only an import can place.
    pub fn place_of(&self, mark: Mark) -> Option<(usize, usize)> {
        self.passes(mark).then_some(())?;
        let (mut index, mut before) = (self.messages.len(), self.end.blocks);
        while before > mark.blocks {
            index -= 1;
            before -= counted(&self.messages[index]).count();
        }
        self.system.range(index..).next().is_none().then_some((index, mark.blocks - before))
    }

    /// The index of the message with the block that follows so many `blocks`.
    pub(crate) fn message_at(&self, mut blocks: usize) -> Option<usize> {
        self.messages.iter().position(|message| {
            let rest = blocks.checked_sub(counted(message).count());
            blocks = rest.unwrap_or_default();
            rest.is_none()
        })
    }

    pub(crate) fn passes(&self, mark: Mark) -> bool {
        self.mark_at(mark.blocks) == Some(mark)
    }

    /// Where this history ends once `reply` is added.
    pub(crate) fn end_after(&self, reply: &Message) -> Mark {
        let mut hasher = self.hasher.clone();
        let mut blocks = self.end.blocks;
        for block in counted(reply).filter(|block| !block.is_blank()) {
            hasher.block(Role::Assistant, block);
            blocks += 1;
        }
        Mark { blocks, digest: hasher.digest() }
    }

    /// Adds the thinking of `reply` to what a process has `held` when it answered this history.
    pub(crate) fn add_thinking(&self, reply: &Message, held: &mut Unhashed) {
        let mut blocks = self.end.blocks;
        for block in reply.content.iter().filter(|block| !block.is_blank()) {
            match block.is_thinking() {
                true => held.add(self.messages.len(), blocks, block),
                false => blocks += 1,
            }
        }
    }

    /// The index of the first message that differs from `other` in what marks are blind to, such as
    /// thinking.
    pub fn first_unmarked_difference(&self, other: &Self) -> Option<usize> {
        self.unhashed.first_difference(&other.unhashed)
    }

    /// This history with `reply`, or else without the user's last words, which a next call may
    /// replace. `None` if it would end in unanswered calls, which no process can be launched on.
    pub(crate) fn settled(&self, reply: Option<&Message>) -> Option<Self> {
        let mut messages = self.to_messages();
        let reply = reply.filter(|reply| counted(reply).any(|block| !block.is_blank()));
        if reply.is_none() && self.ends_in_directive() {
            // Only a process that is launched with a system message can send it.
            return Some(self.clone());
        }
        match (reply, messages.last_mut()) {
            (Some(reply), _) => messages.push(reply.clone()),
            (None, Some(last)) if last.role == Role::User => {
                last.content.retain(|block| matches!(block, Block::ToolResult(_)));
            }
            (None, _) => {}
        }
        let has_open_calls = messages.last().is_some_and(|last| last.calls().next().is_some());
        Self::new(messages).ok().filter(|_| !has_open_calls)
    }

    pub(crate) fn check_answerable(&self) -> Result<()> {
        match self.messages.last() {
            Some(last) if last.role == Role::User => Ok(()),
            Some(_) if self.ended_with_user => {
                Err(Error::invalid("the last message is empty or blank; give it some text"))
            }
            Some(_) => Err(Error::invalid(
                "the history ends with a reply, and Claude Code takes no prefill; add a user \
                 message, or the results of the reply's calls",
            )),
            None => Err(Error::invalid("the history is empty; add a user message with some text")),
        }
    }

    /// What was repaired: everywhere, or only in what a warm process has not seen.
    pub(crate) fn notices(&self, everywhere: bool) -> impl Iterator<Item = Notice> {
        let from = if everywhere { 0 } else { self.messages.len().saturating_sub(1) };
        let repairs = self.repairs.iter().filter(move |(_, index)| **index >= from);
        repairs.map(|(repair, _)| Notice::new(NoticeKind::InputAdjusted, repair.to_string()))
    }
}

/// A marker on a system message counts as one on the block before it.
fn take_markers(
    messages: &mut [Message],
    system: &mut BTreeMap<usize, Vec<Block>>,
) -> BTreeMap<usize, CacheLifetime> {
    let (mut markers, mut blocks) = (BTreeMap::new(), 0);
    for (index, message) in messages.iter_mut().enumerate() {
        for block in message.content.iter_mut().filter(|block| !block.is_thinking()) {
            blocks += 1;
            markers.extend(block.take_cache_marker().map(|marker| (blocks, marker)));
        }
        for block in system.get_mut(&index).into_iter().flatten() {
            markers.extend(block.take_cache_marker().map(|marker| (blocks, marker)));
        }
    }
    markers
}

fn counted(message: &Message) -> impl Iterator<Item = &Block> {
    message.content.iter().filter(|block| !block.is_thinking())
}
