//! One conversation, and what every request for it must look like.

use std::sync::Arc;

use serde_json::json;
use tether_core::backend::History;
use tether_core::{Block, CacheLifetime, Json, Message, Request, Role, Tool};

use super::fixtures::{HAIKU, SONNET, tool};
use crate::upstream::{Recorded, Upstream, Usage};

/// A marker that saves fewer tokens may be left out.
const SMALL_ENTRY: u64 = 1024;
/// The note on a new effort may follow the last breakpoint, and has fewer tokens than this.
const EFFORT_NOTE: u64 = 20;

/// A clone is a branch.
#[derive(Clone)]
pub(super) struct Chat {
    pub(super) model: &'static str,
    pub(super) system: String,
    pub(super) tools: Vec<Tool>,
    pub(super) options: fn(Request) -> Request,
    pub(super) history: Vec<Message>,
    /// The request that the next one must start with. A case that changes the prefix on purpose
    /// clears it.
    pub(super) cached: Option<Arc<Recorded>>,
    /// The signatures of the thinking that such a change has voided.
    pub(super) void: Vec<String>,
    /// What the last call would have been billed on the API.
    pub(super) direct: Usage,
    /// Whether any of its requests has written for five minutes since the last one for an hour.
    pub(super) has_brief_entries: bool,
    /// Whether another call has just gone on from the same reply. Whether the next is read again is then a bet.
    pub(super) has_sibling: bool,
}

impl Chat {
    pub(super) fn new() -> Self {
        Self {
            model: SONNET,
            system: "You are the host's agent.".into(),
            tools: vec![tool("read")],
            options: |request| request,
            history: Vec::new(),
            cached: None,
            void: Vec::new(),
            direct: Usage::default(),
            has_brief_entries: false,
            has_sibling: false,
        }
    }

    pub(super) fn request(&self) -> Request {
        self.request_for(&self.history)
    }

    /// A request with this conversation's setup and another history.
    pub(super) fn request_for(&self, history: impl AsRef<[Message]>) -> Request {
        (self.options)(Request::new(self.model, history).system(&*self.system).tools(&self.tools))
    }

    /// Checks the request that was sent for the present history, and expects the next to keep it.
    pub(super) fn check(&mut self, sent: Arc<Recorded>, preface: Option<&Block>) {
        assert_eq!(sent.rejection, None, "the API would have refused the request");
        self.check_history(&sent, preface);
        // First, since it shows where the prefix differs, which is also what voids thinking.
        if let Some(earlier) = &self.cached {
            assert_kept(earlier, &sent);
        }
        self.check_thinking(&sent);
        self.has_brief_entries &= sent.usage.cache_write_1h == 0;
        self.has_brief_entries |= sent.usage.cache_write_5m > 0;
        self.cached = Some(sent);
    }

    /// Checks that `sent` has read as much from the cache as the host's own body would have on the API.
    /// Returns whether that would have read all of the call before it.
    pub(super) fn check_cost(
        &mut self,
        sent: &Recorded,
        (upstream, account): (&Upstream, &str),
        takes_markers: bool,
    ) -> bool {
        let mut blocks = self.history.iter().flat_map(|message| &message.content);
        let is_marked = blocks.any(|block| block.cache_marker().is_some());
        // The API takes only a history in good repair, and caches it only if it is asked to.
        let repaired = History::new(self.history.clone()).expect("the history is valid");
        let repaired =
            self.request_for(repaired.to_messages()).cache_history(CacheLifetime::Default);
        let body = json!(if is_marked { self.request() } else { repaired });
        let earlier = std::mem::replace(&mut self.direct, upstream.bill_directly(account, &body));
        let (read, on_the_api) = (sent.usage.cache_read, self.direct.cache_read);
        // What was written for five minutes is written again, once that is worth an hour.
        let is_lengthened = sent.usage.cache_write_1h > 0 && self.has_brief_entries;
        // The API would refuse a system message for this model.
        let is_valid = self.model != HAIKU || self.history.iter().all(|it| it.role != Role::System);
        if is_valid && self.expects_a_cache_hit() && (takes_markers || !is_marked) {
            let slack = if is_marked { SMALL_ENTRY } else { 0 };
            // tether may have bet that nothing would follow a first call, but not against a conversation.
            let before = self.cached.as_ref().map(|it| it.usage).unwrap_or_default();
            let kept = if is_lengthened { 0 } else { before.cache_read + before.cache_write() };
            let on_the_api = on_the_api.min(kept);
            let has_read_all = read >= before.total() && before.cache_read > 0;
            assert!(
                is_marked || self.has_sibling || !has_read_all || sent.usage.input < EFFORT_NOTE,
                "{:?}",
                sent.usage
            );
            assert!(
                read + slack >= on_the_api,
                "{read} tokens were read, and {on_the_api} on the API"
            );
        }
        // A first image loses the history, also where the API then reads what a discarded call has written.
        let has_image = |it: &Recorded| it.body.to_string().contains(r#""type":"image""#);
        let is_first_image = has_image(sent) && !self.cached.as_deref().is_some_and(has_image);
        !is_lengthened
            && !is_first_image
            && on_the_api >= earlier.cache_read + earlier.cache_write()
    }

    /// Says that the last request's user message will grow, since it got no answer. Notes that
    /// ended that request then move behind the new words, and the cache entry at them is lost.
    pub(super) fn let_notes_move(&mut self) {
        let sent = Arc::make_mut(self.cached.as_mut().expect("a request"));
        let messages = sent.body["messages"].as_array_mut().expect("messages");
        if messages.pop_if(|last| last["role"] == "system").is_some() {
            sent.usage = Usage::default();
        }
    }

    pub(super) fn expects_a_cache_hit(&self) -> bool {
        self.cached.as_ref().is_some_and(|sent| sent.usage != Usage::default())
    }

    /// Lets the next request lose the thinking after `earlier`, but nothing of that request.
    pub(super) fn branch_from(&mut self, earlier: &Self) {
        self.cached = earlier.cached.clone();
        let later = self.history.iter().skip(earlier.history.len());
        for block in later.flat_map(|message| &message.content) {
            if let Block::Thinking(thinking) = block {
                self.void.push(thinking.signature.to_string());
            }
        }
    }

    fn check_thinking(&mut self, sent: &Recorded) {
        let dropped = sent.dropped.iter().map(|dropped| dropped.signature.clone());
        if self.cached.is_none() {
            self.void.extend(dropped);
        } else {
            let lost: Vec<_> = dropped.filter(|signature| !self.void.contains(signature)).collect();
            assert!(lost.is_empty(), "thinking was voided: {:?}", sent.dropped);
        }
        if self.model == SONNET {
            let history = History::new(self.history.clone()).expect("the history is valid");
            let got: Vec<_> = messages(sent).into_iter().flat_map(|it| it.content).collect();
            let mut held = history.messages().iter().flat_map(|message| &message.content);
            let missing = held.find(|block| block.is_thinking() && !got.contains(block));
            assert_eq!(missing, None, "thinking was left out");
        }
    }

    fn check_history(&self, sent: &Recorded, preface: Option<&Block>) {
        let history = History::new(self.history.clone()).expect("the history is valid");
        let (expected, mut got) = (content(history.messages()), content(&messages(sent)));
        got.retain(|(_, block)| Some(block) != preface);
        let got = rejoined(got, &expected);
        let same = expected.iter().zip(&got).take_while(|(expected, got)| expected == got).count();
        let show = |blocks: &[(Role, Block)]| match blocks.get(same) {
            Some((role, block)) => format!("{role:?} {}", json!(block)),
            None => "nothing".to_owned(),
        };
        assert!(
            expected == got,
            "block {same} was altered{}",
            difference(&show(&expected), &show(&got))
        );
    }
}

pub(super) fn assert_kept(earlier: &Recorded, later: &Recorded) {
    // Effort that a message sets is in the prompt itself.
    let is_marked = |message: &serde_json::Value| message.get("output_config").is_some();
    let is_marked = later.body["messages"].as_array().is_some_and(|all| all.iter().any(is_marked));
    let effort = (!is_marked).then_some("/output_config/effort");
    for setting in ["/model", "/thinking"].into_iter().chain(effort) {
        let [before, now] = [earlier, later].map(|sent| sent.body.pointer(setting));
        assert_eq!(before, now, "`{setting}` is part of the prefix");
    }
    let lost = later.lost_since(earlier);
    if let Some(first) = lost.first() {
        let (place, now) = (earlier.prompt().len() - lost.len(), later.prompt());
        let instead = now.get(place).map_or("nothing", String::as_str);
        panic!("the prefix was lost from part {place} on{}", difference(first, instead));
    }
    let (before, now) = (arguments(earlier), arguments(later));
    assert!(now.starts_with(&before), "arguments were respelled: {before:?} became {now:?}");
}

/// The arguments of each call in a request, with their keys in the order sent.
pub(super) fn arguments(sent: &Recorded) -> Vec<String> {
    messages(sent).iter().flat_map(Message::calls).map(|call| call.input.to_string()).collect()
}

/// The user's and the model's messages. The CLI's notes may have a role of their own.
fn messages(sent: &Recorded) -> Vec<Message> {
    let body: Json = serde_json::from_slice(&sent.raw).expect("the body is JSON");
    let messages = body.get("messages").and_then(Json::as_array).unwrap_or_default().iter();
    let messages = messages.filter(|message| message.str("role") != Some("system"));
    let mut messages: Vec<Message> =
        messages.map(|it| it.clone().try_into().expect("a valid message")).collect();
    messages.iter_mut().flat_map(|it| &mut it.content).for_each(|it| _ = it.take_cache_marker());
    messages
}

/// What must arrive as it is. Thinking and the names of tools have cases of their own.
fn content(messages: &[Message]) -> Vec<(Role, Block)> {
    let mut content = Vec::new();
    for message in messages {
        for mut block in message.content.iter().cloned() {
            match &mut block {
                Block::ToolCall(call) => call.name = "".into(),
                Block::ToolResult(result) => {
                    // For older models a note goes into the result, on a line of its own.
                    if let Some(note) = result.content.iter().position(is_note)
                        && let Some(Block::Text(before)) = result.content[..note].last_mut()
                        && let Some(text) = before.text.strip_suffix('\n')
                    {
                        before.text = text.into();
                    }
                    result.content.retain(|block| !is_note(block) && block.as_text() != Some(""));
                }
                block if block.is_thinking() || is_note(block) => continue,
                _ => {}
            }
            content.push((message.role, block));
        }
    }
    content
}

/// Joins the pieces into which a text of `expected` was cut. Each but the last ends in a line break.
fn rejoined(got: Vec<(Role, Block)>, expected: &[(Role, Block)]) -> Vec<(Role, Block)> {
    let mut joined: Vec<(Role, Block)> = Vec::new();
    for (role, block) in got {
        let whole = joined.len().checked_sub(1).and_then(|at| expected.get(at)?.1.as_text());
        match (joined.last_mut(), block.as_text(), whole) {
            (Some((Role::User, Block::Text(start))), Some(rest), Some(whole))
                if role == Role::User
                    && start.text.ends_with('\n')
                    && start.text.len() < whole.len() =>
            {
                start.text = format!("{}{rest}", start.text).into();
            }
            _ => joined.push((role, block)),
        }
    }
    joined
}

fn is_note(block: &Block) -> bool {
    block.as_text().is_some_and(|text| text.starts_with("<system-reminder>"))
}

/// Both texts from shortly before they part, since either may be huge.
pub(super) fn difference(expected: &str, got: &str) -> String {
    let same = expected.chars().zip(got.chars()).take_while(|(a, b)| a == b).count();
    let excerpt = |text: &str| text.chars().skip(same.saturating_sub(80)).take(400).collect();
    let [expected, got]: [String; 2] = [expected, got].map(excerpt);
    format!("\n  expected: {expected}\n       got: {got}")
}

#[cfg(test)]
mod tests;
