//! Whether a request of the UI is the one that the host has asked for.

use tether_claude::import::Import;
use tether_claude::process::bookkeeper::Bookkeeper;
use tether_claude::process::lines;
use tether_claude::request::fidelity::is_same_when_rounded;
use tether_claude::request::tools::{reference, split_results, survives_live};
use tether_core::backend::{History, Mark};
use tether_core::{Block, Json, Message, Role, Setup};

const REMINDER: &str = "<system-reminder>";
/// What the UI adds after a `tool_reference`.
const TOOL_LOADED: &str = "Tool loaded.";

/// The body of a request.
pub(crate) struct Sent(Json);

/// What the UI has added to the last message of a history that it has otherwise left alone.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Additions {
    /// Its record of the command that began a warm turn.
    pub(crate) preface: Option<String>,
    /// The text of its notes.
    pub(crate) notes: Vec<String>,
}

impl Sent {
    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        lines::parse(body).ok().map(Self)
    }

    /// Whether it is a turn on the host's prompt. The UI also has requests of its own, such as
    /// one for a single token that only reads the allowance.
    pub(crate) fn is_turn(&self, setup: &Setup) -> bool {
        let mut prompts = self.list("system").iter().filter_map(|block| block.str("text"));
        self.0.get("stream").and_then(Json::as_bool) == Some(true)
            && prompts.any(|prompt| prompt.contains(setup.system.trim()))
    }

    pub(crate) fn model(&self) -> &str {
        self.0.str("model").unwrap_or_default()
    }

    pub(crate) fn tools(&self) -> Vec<&str> {
        self.list("tools").iter().filter_map(|tool| tool.str("name")).collect()
    }

    pub(crate) fn effort(&self) -> Option<&str> {
        self.0.get("output_config")?.str("effort")
    }

    /// Compares it with `history`. The error is the index of the first message that differs.
    ///
    /// Thinking is left out, since a warm process may hold some that the host has dropped.
    pub(crate) fn compare(&self, history: &History) -> Result<Additions, usize> {
        let messages = history.messages().iter().enumerate();
        let mut expected = messages
            .flat_map(|(index, message)| message.content.iter().map(move |b| (index, message, b)))
            .filter(|(.., block)| !block.is_thinking())
            .peekable();
        let last = history.messages().len().saturating_sub(1);
        let mut additions = Additions::default();
        for message in self.list("messages") {
            let place = expected.peek().map_or(last, |(index, ..)| *index);
            if message.str("role") == Some("system") {
                additions.notes.extend(texts(message.get("content")));
                continue;
            }
            let Message { role, mut content, .. } =
                message.clone().try_into().map_err(|_| place)?;
            content.iter_mut().for_each(|block| _ = block.take_cache_marker());
            if role == Role::Assistant {
                additions = Additions::default();
            }
            for got in content.iter().filter(|block| !block.is_thinking()) {
                let is_hosts = |(_, message, block): &(_, &Message, &Block)| {
                    message.role == role && is_same(block, got, &mut additions.notes)
                };
                match (expected.next_if(is_hosts), role, got.as_text()) {
                    (Some(_), ..) => {}
                    (_, Role::User, Some(text)) if text.starts_with(REMINDER) => {
                        additions.notes.push(text.to_owned());
                    }
                    (_, Role::User, Some(text)) if is_preface(text) => {
                        additions.preface = Some(text.to_owned());
                    }
                    (_, Role::User, Some(text)) if text.trim_end() == TOOL_LOADED => {}
                    _ => return Err(place),
                }
            }
        }
        expected.next().map_or(Ok(additions), |(index, ..)| Err(index))
    }

    fn list(&self, key: &str) -> &[Json] {
        self.0.get(key).and_then(Json::as_array).unwrap_or_default()
    }
}

fn texts(content: Option<&Json>) -> impl Iterator<Item = String> {
    let blocks = content.and_then(Json::as_array).unwrap_or_default();
    let texts = blocks.iter().filter_map(|block| block.str("text"));
    content.and_then(Json::as_str).into_iter().chain(texts).map(str::to_owned)
}

fn is_preface(text: &str) -> bool {
    text.starts_with("<command-message>") && text.trim_end().ends_with("turn</command-name>")
}

fn is_same(hosts: &Block, got: &Block, notes: &mut Vec<String>) -> bool {
    match (hosts, got) {
        (Block::Text(hosts), Block::Text(got)) => hosts.text == got.text,
        (Block::ToolCall(hosts), Block::ToolCall(got)) => {
            hosts.id == got.id && is_same_when_rounded(&hosts.input, &got.input)
        }
        (Block::ToolResult(hosts), Block::ToolResult(got)) => {
            (&hosts.call_id, hosts.is_error) == (&got.call_id, got.is_error)
                && is_same_output(&hosts.content, &got.content, notes)
        }
        _ => hosts == got,
    }
}

/// For some models the UI puts its notes at the end of a result, on a line of their own. Those are
/// added to `notes`.
fn is_same_output(hosts: &[Block], got: &[Block], notes: &mut Vec<String>) -> bool {
    let Some((own, added)) = got.split_at_checked(hosts.len()) else { return false };
    let is_note = |text: &&str| text.is_empty() || text.starts_with(REMINDER);
    let added: Option<Vec<_>> = added.iter().map(|block| block.as_text().filter(is_note)).collect();
    let Some(added) = added else { return false };
    let is_kept = hosts.iter().zip(own).enumerate().all(|(index, (block, got))| {
        let ends_its_line = || {
            let unended = got.as_text().and_then(|text| text.strip_suffix('\n'));
            unended.is_some() && unended == block.as_text()
        };
        // A reference has the alias of its tool.
        let are_references = reference(block).and(reference(got)).is_some();
        block == got
            || are_references
            || (index + 1 == own.len() && !added.is_empty() && ends_its_line())
    });
    notes.extend(added.into_iter().map(str::to_owned));
    is_kept
}

/// Whether a live UI can be expected to make the request that an import would make.
pub(crate) fn can_take(import: &Import, books: &Bookkeeper, history: &History, held: Mark) -> bool {
    let Some(new) = history.since(held) else { return false };
    let (results, words) = split_results(new);
    // The UI would copy the text of a failed call into a log in the user's cache folder.
    let has_failed = |block: &Block| matches!(block, Block::ToolResult(result) if result.is_error);
    // An MCP prompt carries nothing else unaltered.
    let is_plain = |block: &Block| matches!(block, Block::Text(text) if text.extra.is_null());
    let mut before = history.unanswered().iter().rev().skip(new.len());
    let opens_the_words = before.all(|block| matches!(block, Block::ToolResult(_)));

    // Words that have gone out in an import are cached without the preface that they would get now.
    let last = history.messages().len().saturating_sub(1);
    let inside_words = history.marks().take(words.len());
    let mut requested =
        inside_words.filter_map(|mark| import.keeper.store.at(&import.fit.model, history, mark));
    let keeps_the_cache = books.tracker.has_preface()
        || requested.next().is_none_or(|notes| {
            notes.iter().any(|note| note.after == last && note.as_preface().is_some())
        });
    results.iter().all(|block| survives_live(block) && !has_failed(block))
        && words.iter().all(is_plain)
        // With its attachments on, the UI would read any `@file` in them.
        && (words.is_empty() || !import.fit.adds_tools())
        && opens_the_words
        && keeps_the_cache
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tether_core::ToolCall;

    use super::*;

    const PREFACE: &str =
        "<command-message>t</command-message>\n<command-name>/turn</command-name>\n";

    fn compare(change: impl FnOnce(&mut Vec<Value>)) -> Result<Additions, usize> {
        let call = ToolCall::new("toolu_a", "read", json!({"path": "a"}));
        let messages = vec![
            Message::user("<system-reminder>The host's own."),
            Message::assistant(call.clone()),
            Message::user(call.result("alpha")).with("Go on."),
        ];
        let mut sent = messages.iter().map(|message| json!(message)).collect();
        change(&mut sent);
        Sent(json!({ "messages": sent }).into()).compare(&History::new(messages).unwrap())
    }

    #[test]
    fn only_the_last_messages_additions_are_reported() {
        let additions = compare(|sent| {
            let preface = json!({"type": "text", "text": PREFACE});
            sent[2]["content"].as_array_mut().unwrap().insert(1, preface);
            sent.insert(1, json!({"role": "system", "content": "Monday"}));
            sent.push(json!({"role": "system", "content": [{"type": "text", "text": "Tuesday"}]}));
        });
        let (preface, notes) = (Some(PREFACE.to_owned()), vec!["Tuesday".to_owned()]);
        assert_eq!(additions, Ok(Additions { preface, notes }));
    }

    #[test]
    fn whatever_is_altered_dropped_or_invented_is_found() {
        assert_eq!(compare(|sent| drop(sent.remove(0))), Err(0));
        assert_eq!(compare(|sent| sent[1]["content"][0]["input"] = json!({})), Err(1));
        assert_eq!(compare(|sent| sent[2]["content"][0]["content"] = json!("alph")), Err(2));
        assert_eq!(compare(|sent| sent[2]["content"][0]["is_error"] = json!(true)), Err(2));
        assert_eq!(compare(|sent| sent[2]["content"][1]["text"] = json!("Go on.\n")), Err(2));
        assert_eq!(compare(|sent| drop(sent.pop())), Err(2));
        assert_eq!(compare(|sent| sent.push(json!(Message::user("Continue.")))), Err(2));
        assert_eq!(compare(|sent| sent.push(json!(Message::assistant("No response.")))), Err(2));
    }
}
