//! The one form in which every route sends a history.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::backend::Digest;
use crate::limits::MAX_JSON_DEPTH;
use crate::{Block, Effort, Error, Message, Result, Role, ToolCall, ToolResult};

/// A change without which the Messages API would refuse the history. It displays as its notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum Repair {
    #[strum(to_string = "Call ids that the API would refuse were mapped to valid ones.")]
    ForeignId,
    #[strum(to_string = "Thinking without a signature was left out of the history.")]
    UnsignedThinking,
    #[strum(to_string = "A reply that held only thinking was left out of the history.")]
    LoneThinking,
    #[strum(to_string = "Text blocks of only white space were left out of the history.")]
    BlankText,
    #[strum(to_string = "An error result with no text was sent as \"(no output)\".")]
    EmptyError,
    #[strum(to_string = "A system message was moved behind the next user message.")]
    MovedSystem,
    #[strum(
        to_string = "Claude Code cannot resume a paused reply as it is. Any open call of a server tool was \
                 left out, and the model was sent \"Continue.\""
    )]
    Paused,
    #[strum(to_string = "A call of a server tool was moved to the reply with its result.")]
    MovedServerCall,
    #[strum(to_string = "The result of a server tool was left out, since it has no call.")]
    LoneServerResult,
}

/// Checks a history and brings it into the normal form, in which roles alternate, every block is
/// one that the API takes, and results come first in their message, in the order of their calls.
#[derive(Debug, Default)]
pub(crate) struct Normalizer {
    pub(crate) messages: Vec<Message>,
    /// The content of the system messages, under the index of the user message that they follow.
    pub(crate) system: BTreeMap<usize, Vec<Block>>,
    /// The last effort that a system message sets.
    pub(crate) effort: Option<Effort>,
    /// The content of the system messages that wait for a user message to follow.
    unplaced: Vec<Block>,
    /// Each repair that was made, with the index in `messages` of its last use.
    pub(crate) repairs: BTreeMap<Repair, usize>,
    used_ids: HashSet<Arc<str>>,
    /// The unanswered calls by the host's id: their order, and the id that the model sees.
    open_calls: HashMap<Arc<str>, (usize, Arc<str>)>,
    /// Where each block of the current user message belongs. Kept to spare an allocation for each.
    order: Vec<usize>,
}

impl Normalizer {
    /// The last message may hold calls that are still unanswered.
    pub(crate) fn run(messages: Vec<Message>) -> Result<Self> {
        let mut this = Self { messages: Vec::with_capacity(messages.len()), ..Self::default() };
        let mut messages = messages.into_iter().enumerate().peekable();
        while let Some((index, mut turn)) = messages.next() {
            let at = |fault| Error::invalid(format!("message {index}: {fault}"));
            if turn.role == Role::System {
                this.set_aside(turn, None);
                continue;
            }
            let joins = |turn: &Message, next: &Message| {
                next.role == Role::System || (next.role == turn.role && !is_resumed(turn, next))
            };
            while let Some((_, more)) = messages.next_if(|(_, next)| joins(&turn, next)) {
                if more.role == Role::System {
                    this.set_aside(more, Some(turn.role));
                } else {
                    this.join(&mut turn, more);
                }
            }
            let is_paused = match messages.peek() {
                Some((_, next)) => next.role == turn.role,
                None => ends_in_server_tool(&turn),
            };
            if is_paused { this.resume(turn) } else { this.push(turn) }.map_err(at)?;
        }
        Ok(this)
    }

    /// Takes a system message that follows a message of `role`.
    fn set_aside(&mut self, mut message: Message, role: Option<Role>) {
        self.effort = message.effort.or(self.effort);
        message.content.retain(|block| self.keeps(block));
        if role != Some(Role::User) && !message.content.is_empty() {
            self.repairs
                .insert(Repair::MovedSystem, self.messages.len() + usize::from(role.is_some()));
        }
        self.unplaced.extend(message.content);
    }

    fn join(&mut self, turn: &mut Message, more: Message) {
        if !self.unplaced.is_empty() {
            self.repair(Repair::MovedSystem);
        }
        turn.content.extend(more.content);
    }

    /// The API resumes a history that ends in a paused reply. Claude Code only answers a user.
    fn resume(&mut self, mut reply: Message) -> Result<(), String> {
        while reply.content.pop_if(|block| block.server_call_id().is_some()).is_some() {}
        self.push(reply)?;
        self.repair(Repair::Paused);
        self.push(Message::user("Continue."))
    }

    fn push(&mut self, mut turn: Message) -> Result<(), String> {
        turn.content.iter().chain(&self.unplaced).try_for_each(check_depth)?;
        turn.content.retain(|block| self.keeps(block));
        match turn.role {
            Role::Assistant => {
                self.pair_server_results(&mut turn.content);
                self.open_calls(&mut turn.content)?;
            }
            _ => self.pair_results(&mut turn.content)?,
        }
        match self.messages.last_mut() {
            _ if turn.content.is_empty() => {}
            Some(last) if last.role == turn.role => last.content.extend(turn.content),
            _ => self.messages.push(turn),
        }
        if !self.unplaced.is_empty()
            && self.messages.last().is_some_and(|last| last.role == Role::User)
        {
            self.system.entry(self.messages.len() - 1).or_default().append(&mut self.unplaced);
        }
        Ok(())
    }

    fn keeps(&mut self, block: &Block) -> bool {
        match block {
            Block::Text(block) if block.text.is_empty() => {}
            Block::Text(_) if block.is_blank() => self.repair(Repair::BlankText),
            Block::Thinking(thinking) if thinking.signature.is_empty() => {
                self.repair(Repair::UnsignedThinking);
            }
            _ => return true,
        }
        false
    }

    /// The service runs a server tool that is called beside the host's only once the host has answered,
    /// so its result opens the next reply. Claude Code would send that result without its call.
    fn pair_server_results(&mut self, content: &mut Vec<Block>) {
        if content.iter().all(|block| block.server_result_id().is_none()) {
            return;
        }
        let mut calls = HashSet::new();
        for block in std::mem::take(content) {
            calls.extend(block.server_call_id().map(str::to_owned));
            if let Some(id) = block.server_result_id().filter(|id| !calls.contains(*id)) {
                let Some(call) = self.take_waiting_server_call(id) else {
                    self.repair(Repair::LoneServerResult);
                    continue;
                };
                self.repair(Repair::MovedServerCall);
                content.push(call);
            }
            content.push(block);
        }
    }

    fn take_waiting_server_call(&mut self, id: &str) -> Option<Block> {
        let replies = self.messages.iter_mut().rev().filter(|it| it.role == Role::Assistant);
        replies.take_while(|reply| reply.calls().next().is_some()).find_map(|reply| {
            let index = reply.content.iter().position(|it| it.server_call_id() == Some(id))?;
            let is_answered = reply.content.iter().any(|it| it.server_result_id() == Some(id));
            (!is_answered).then(|| reply.content.remove(index))
        })
    }

    fn open_calls(&mut self, content: &mut Vec<Block>) -> Result<(), String> {
        if !content.is_empty() && content.iter().all(Block::is_thinking) {
            self.repair(Repair::LoneThinking);
            content.clear();
        }
        content.iter_mut().try_for_each(|block| match block {
            Block::ToolCall(call) => self.open(call),
            Block::ToolResult(_) => Err("a tool result belongs in a user message".to_owned()),
            _ => Ok(()),
        })
    }

    fn open(&mut self, call: &mut ToolCall) -> Result<(), String> {
        let host_id = call.id.clone();
        if !call.input.is_object() {
            return Err(format!("the arguments of call {host_id:?} must be a JSON object"));
        }
        // Other providers spell ids differently, and some start again from 0 in every turn.
        if !is_valid_id(&host_id) || !self.used_ids.insert(host_id.clone()) {
            let place = (self.used_ids.len() as u64).to_le_bytes();
            call.id = format!("toolu_{:.24}", Digest::of([host_id.as_bytes(), &place])).into();
            self.used_ids.insert(call.id.clone());
            self.repair(Repair::ForeignId);
        }
        let order = self.open_calls.len();
        match self.open_calls.insert(host_id.clone(), (order, call.id.clone())) {
            Some(_) => Err(format!("two calls share the id {host_id:?}; give each its own")),
            None => Ok(()),
        }
    }

    fn pair_results(&mut self, content: &mut Vec<Block>) -> Result<(), String> {
        self.order.clear();
        for block in content.iter_mut() {
            let order = match block {
                Block::ToolResult(result) => self.close(result)?,
                Block::ToolCall(_) | Block::Thinking(_) | Block::RedactedThinking(_) => {
                    return Err("calls and thinking belong in an assistant message".into());
                }
                _ => usize::MAX,
            };
            self.order.push(order);
        }
        if let Some((id, _)) = self.open_calls.iter().min_by_key(|(_, (order, _))| order) {
            return Err(format!("call {id:?} has no result; answer it, if only with an error"));
        }
        if !self.order.is_sorted() {
            let mut ranked: Vec<_> = self.order.iter().zip(content.drain(..)).collect();
            ranked.sort_by_key(|(order, _)| **order);
            content.extend(ranked.into_iter().map(|(_, block)| block));
        }
        Ok(())
    }

    /// Returns the order of the call that `result` answers.
    fn close(&mut self, result: &mut ToolResult) -> Result<usize, String> {
        let Some((order, id)) = self.open_calls.remove(&result.call_id) else {
            return Err(format!(
                "result {:?} is repeated, or answers no call of the reply before it; \
                 send one result for each call",
                result.call_id,
            ));
        };
        let host_id = std::mem::replace(&mut result.call_id, id);
        result.content.retain(|block| block.as_text() != Some(""));
        // A lone text can be sent as a string, which may be blank.
        if result.content.len() > 1 {
            result.content.retain(|block| self.keeps(block));
        }
        if result.is_error && result.content.iter().any(|block| block.as_text().is_none()) {
            return Err(format!(
                "error result {host_id:?} can only hold text; send the rest after it"
            ));
        }
        if result.is_error && result.content.iter().all(Block::is_blank) {
            result.content = vec![Block::text("(no output)")];
            self.repair(Repair::EmptyError);
        }
        Ok(order)
    }

    fn repair(&mut self, repair: Repair) {
        self.repairs.insert(repair, self.messages.len());
    }
}

fn ends_in_server_tool(turn: &Message) -> bool {
    let id = turn.content.last().and_then(|last| last.server_call_id().or(last.server_result_id()));
    turn.role == Role::Assistant && id.is_some() && turn.calls().next().is_none()
}

/// Whether `next` is what the model wrote once `turn` had been [resumed](Normalizer::resume). On the
/// API it would open with the result of the call at which `turn` was paused.
fn is_resumed(turn: &Message, next: &Message) -> bool {
    let goes_on = |block: &Block| {
        let id = block.server_result_id();
        id.is_some() && turn.content.iter().any(|call| call.server_call_id() == id)
    };
    ends_in_server_tool(turn)
        && !next.content.iter().any(goes_on)
        && !next.content.iter().all(|block| block.server_call_id().is_some())
}

fn is_valid_id(id: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    (1..=64).contains(&id.len()) && id.bytes().all(plain)
}

fn check_depth(block: &Block) -> Result<(), String> {
    let values = match block {
        Block::Text(block) => [&block.extra; 2],
        Block::Image(media) | Block::Document(media) => [&media.source, &media.extra],
        Block::ToolCall(call) => [&call.input, &call.extra],
        Block::Other(whole) => [whole; 2],
        Block::Thinking(_) | Block::RedactedThinking(_) => return Ok(()),
        Block::ToolResult(result) => {
            return result.content.iter().try_for_each(|block| match block {
                Block::ToolResult(_)
                | Block::ToolCall(_)
                | Block::Thinking(_)
                | Block::RedactedThinking(_) => {
                    Err("a result cannot hold calls, results or thinking".into())
                }
                block => check_depth(block),
            });
        }
    };
    if values.iter().any(|json| json.is_deeper_than(MAX_JSON_DEPTH)) {
        return Err(format!(
            "a block holds JSON more than {MAX_JSON_DEPTH} levels deep; flatten it"
        ));
    }
    Ok(())
}
