//! A history as a transcript that Claude Code resumes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;
use tether_core::{Block, Json, Message, Role};
use uuid::Uuid;

use crate::Mode;
use crate::notes::{Fact, Note};
use crate::tools::{Toolset, reference, split_results};

/// Writes `messages` with their `notes`, and returns the id of the last entry.
///
/// The CLI drops the thinking of any model but the one it runs, so `model` has to be resolved.
pub fn write(
    to: impl Write,
    mode: Mode,
    session: Uuid,
    model: &str,
    messages: &[Message],
    notes: &[Note],
) -> io::Result<Uuid> {
    let tools = Toolset::new(&[], mode).map_err(io::Error::other)?;
    Transcript { mode, model, tools: &tools, directives: &[], notes }.write(to, session, messages)
}

/// What a history is written with.
pub(crate) struct Transcript<'a> {
    pub(crate) mode: Mode,
    pub(crate) model: &'a str,
    pub(crate) tools: &'a Toolset,
    /// The entries for the host's system messages, after the index of the message that they follow.
    pub(crate) directives: &'a [(usize, Json)],
    pub(crate) notes: &'a [Note],
}

impl Transcript<'_> {
    pub(crate) fn write(
        self,
        to: impl Write,
        session: Uuid,
        messages: &[Message],
    ) -> io::Result<Uuid> {
        let Self { mode, model, tools, directives, notes } = self;
        let mut directives = directives.iter().peekable();
        let timestamp = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut writer = Writer { to, session, timestamp, last: None };
        // The CLI refuses a file with no entry. This one renders as nothing.
        writer.entry(json!({
            "type": "attachment",
            "attachment": { "type": "session_context", "context": {} },
        }))?;
        for (index, message) in messages.iter().enumerate() {
            if message.role == Role::Assistant {
                let effort = Fact::Effort.latest(notes, index);
                let message = Reply::new(index, message, model, tools);
                writer.entry(Entry::Assistant { message, effort, per_turn_effort: effort })?;
                continue;
            }
            // A live process holds results apart from what follows, and notes are placed by that.
            // Any further split would have the CLI add a line break to the text before it.
            let (results, words) = split_results(&message.content);
            let own = notes.iter().filter(|note| note.after == index);
            let onward = Fact::PrefaceOnward.latest(notes, index).filter(|_| !words.is_empty());
            let preface = own.clone().find_map(|note| Fact::Preface.of(note)).or(onward);
            let words: Vec<_> =
                preface.map(Block::text).into_iter().chain(words.to_vec()).collect();
            let results: Vec<_> =
                results.iter().map(|result| with_alias(result, tools).into_owned()).collect();
            for content in [&results, &words].into_iter().filter(|part| !part.is_empty()) {
                writer.entry(Entry::User { message: Words { role: Role::User, content } })?;
            }
            while let Some((_, entry)) = directives.next_if(|(after, _)| *after == index) {
                writer.entry(entry)?;
            }
            own.filter(|note| !note.is_fact()).try_for_each(|note| writer.entry(&note.entry))?;
        }
        // The UI invents a reply to a transcript with none, unless it ends in a failure. The model is
        // never shown one of those.
        if mode == Mode::Interactive && messages.is_empty() {
            let message = Reply {
                id: "msg_import_none".into(),
                role: Role::Assistant,
                model: "<synthetic>",
                content: vec![Cow::Owned(Block::text("Ready."))],
                stop_reason: "stop_sequence",
                usage: NoUsage::default(),
            };
            writer.entry(
                json!({ "type": "assistant", "isApiErrorMessage": true, "message": message }),
            )?;
        }
        writer.to.flush()?;
        Ok(writer.last.unwrap_or(session))
    }
}

/// `block` with the names that the model knows its tools by.
fn with_alias<'a>(block: &'a Block, tools: &Toolset) -> Cow<'a, Block> {
    Cow::Owned(match (block, reference(block)) {
        (Block::ToolCall(call), _) => {
            let Cow::Owned(name) = tools.model_name(&call.name) else {
                return Cow::Borrowed(block);
            };
            let mut call = call.clone();
            call.name = name.into();
            call.into()
        }
        (Block::ToolResult(result), _) if tools.needs_search() => {
            let mut result = result.clone();
            result.content.iter_mut().for_each(|it| *it = with_alias(it, tools).into_owned());
            result.into()
        }
        (Block::Other(whole), Some(name)) => {
            Block::Other(whole.with("tool_name", &*tools.model_name(name)))
        }
        _ => return Cow::Borrowed(block),
    })
}

struct Writer<W> {
    to: W,
    session: Uuid,
    timestamp: String,
    last: Option<Uuid>,
}

impl<W: Write> Writer<W> {
    fn entry<T: Serialize>(&mut self, body: T) -> io::Result<()> {
        // Counting on from a random id is as unique, and spares a system call for each entry.
        let uuid = Uuid::from_u128(self.last.unwrap_or(self.session).as_u128().wrapping_add(1));
        let line = Line {
            parent_uuid: self.last.replace(uuid),
            is_sidechain: false,
            body,
            uuid,
            timestamp: &self.timestamp,
            session_id: self.session,
        };
        serde_json::to_writer(&mut self.to, &line)?;
        self.to.write_all(b"\n")
    }
}

/// The fields are in the order in which the CLI writes them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a, T> {
    parent_uuid: Option<Uuid>,
    is_sidechain: bool,
    #[serde(flatten)]
    body: T,
    uuid: Uuid,
    timestamp: &'a str,
    session_id: Uuid,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Entry<'a> {
    User {
        message: Words<'a>,
    },
    Assistant {
        message: Reply<'a>,
        /// From these two the CLI marks each change of effort.
        #[serde(skip_serializing_if = "Option::is_none")]
        effort: Option<&'a str>,
        #[serde(rename = "perTurnEffort", skip_serializing_if = "Option::is_none")]
        per_turn_effort: Option<&'a str>,
    },
}

#[derive(Serialize)]
struct Words<'a> {
    role: Role,
    content: &'a [Block],
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
struct Reply<'a> {
    id: String,
    role: Role,
    model: &'a str,
    content: Vec<Cow<'a, Block>>,
    stop_reason: &'static str,
    usage: NoUsage,
}

#[derive(Default, Serialize)]
struct NoUsage {
    input_tokens: u8,
    output_tokens: u8,
}

impl<'a> Reply<'a> {
    fn new(index: usize, message: &'a Message, model: &'a str, tools: &Toolset) -> Self {
        Self {
            id: format!("msg_import_{index}"),
            role: Role::Assistant,
            model,
            content: message.content.iter().map(|block| with_alias(block, tools)).collect(),
            stop_reason: if message.calls().next().is_some() { "tool_use" } else { "end_turn" },
            usage: NoUsage::default(),
        }
    }
}
