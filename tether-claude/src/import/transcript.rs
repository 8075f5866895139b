//! A history as a transcript that Claude Code resumes.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;
use tether_core::backend::History;
use tether_core::{Block, Json, Message, Result, Role, Setup};
use uuid::Uuid;

use crate::cli::Mode;
use crate::import::notes::{Fact, Note};
use crate::request::Fit;
use crate::request::target::Target;
use crate::request::tools::{Toolset, reference, split_results};

/// The type of an attachment before the first message, which the model never sees.
///
/// The CLI reads a transcript from its end, by each entry's parent. At a missing one it stops, or
/// skips to the very first entry. So a CLI that holds this second entry holds all that follow.
pub(crate) const START: &str = "tether_start";

/// The id that a session's transcript ends with. A standby has to know it before the history.
pub(crate) fn last_entry(session: Uuid) -> Uuid {
    step(session, -1)
}

/// The id so many entries after `id`. Counting is as unique as chance, and spares a system call for
/// each entry. It is in the first digits, since the CLI finds a rewind's target by those.
pub(crate) fn step(id: Uuid, entries: i128) -> Uuid {
    Uuid::from_u128(id.as_u128().wrapping_add_signed(entries << 96))
}

/// A user entry of a transcript.
#[derive(Debug, Clone, Copy)]
pub(crate) struct UserEntry {
    pub(crate) id: Uuid,
    /// The index of its message.
    pub(crate) message: usize,
    /// Otherwise it holds that message's results.
    pub(crate) has_words: bool,
}

/// What a history is written with.
pub(crate) struct Transcript<'a> {
    pub(crate) fit: &'a Fit,
    pub(crate) notes: &'a [Note],
}

impl<'a> Transcript<'a> {
    pub(crate) fn write(
        self,
        mut to: impl Write,
        session: Uuid,
        messages: &'a [Message],
    ) -> io::Result<Vec<UserEntry>> {
        let timestamp = &humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let (entries, mut parent, mut users) = (self.entries(messages), None, Vec::new());
        for (body, place) in entries.iter().zip(1 - entries.len() as i128..) {
            let uuid = step(last_entry(session), place);
            if let LineContent::User { message: Words { index, content, .. } } = body {
                let has_words = split_results(content).0.is_empty();
                users.push(UserEntry { id: uuid, message: *index, has_words });
            }
            let parent_uuid = parent.replace(uuid);
            let line = Line {
                parent_uuid,
                is_sidechain: false,
                body,
                uuid,
                timestamp,
                session_id: session,
            };
            serde_json::to_writer(&mut to, &line)?;
            to.write_all(b"\n")?;
        }
        to.flush().map(|()| users)
    }

    fn entries(self, messages: &'a [Message]) -> Vec<LineContent<'a>> {
        let Self { fit: Fit { model, tools, directives, target, .. }, notes } = self;
        let (mode, mut directives) = (target.mode, directives.entries.iter().peekable());
        // The CLI refuses a file with no entry. This one renders as nothing.
        let mut entries = vec![LineContent::Other(Json::from(json!({
            "type": "attachment",
            "attachment": { "type": "session_context", "context": {} },
        })))];
        if mode == Mode::Print {
            let attachment = json!({ "type": "attachment", "attachment": { "type": START } });
            entries.push(LineContent::Other(attachment.into()));
        }
        for (index, message) in messages.iter().enumerate() {
            if message.role == Role::Assistant {
                let effort = Fact::Effort.latest(notes, index);
                let message = EarlierReply::new(index, message, model, tools);
                entries.push(LineContent::Assistant { message, effort, per_turn_effort: effort });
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
            let results: Vec<_> = results.iter().map(|result| with_alias(result, tools)).collect();
            for content in [results, words].into_iter().filter(|part| !part.is_empty()) {
                entries.push(LineContent::User {
                    message: Words { index, role: Role::User, content },
                });
            }
            while let Some((_, entry)) = directives.next_if(|(after, _)| *after == index) {
                entries.push(LineContent::Other(entry.clone()));
            }
            entries.extend(
                own.filter(|note| !note.is_fact())
                    .map(|note| LineContent::Other(note.entry.clone())),
            );
        }
        // The UI invents a reply to a transcript with none, unless it ends in a failure. The model is
        // never shown one of those.
        if mode == Mode::Interactive && messages.is_empty() {
            let message = EarlierReply {
                id: "import_none".into(),
                role: Role::Assistant,
                model: "<synthetic>".into(),
                content: vec![Block::text("Ready.")],
                stop_reason: "stop_sequence",
                usage: NoUsage::default(),
            };
            let failure =
                json!({ "type": "assistant", "isApiErrorMessage": true, "message": message });
            entries.push(LineContent::Other(failure.into()));
        }
        entries
    }
}

/// What writes the transcript of `history` with no notes, for a benchmark to time.
pub fn writer(
    setup: Arc<Setup>,
    history: &History,
) -> Result<impl Fn(&mut dyn Write) -> io::Result<()>> {
    let fit = Fit::new(setup.clone(), history, setup.model.to_string(), Target::newest())?;
    Ok(move |to: &mut dyn Write| {
        Transcript { fit: &fit, notes: &[] }.write(to, Uuid::nil(), history.messages()).map(drop)
    })
}

/// `block` with the names that the model knows its tools by.
pub(crate) fn with_alias(block: &Block, tools: &Toolset) -> Block {
    match (block.clone(), reference(block)) {
        (Block::ToolCall(mut call), _) => {
            call.name = tools.model_name(&call.name).into();
            call.into()
        }
        (Block::ToolResult(mut result), _) if tools.needs_search() => {
            result.content.iter_mut().for_each(|it| *it = with_alias(it, tools));
            result.into()
        }
        (Block::Other(whole), Some(name)) => {
            Block::Other(whole.with("tool_name", tools.model_name(name)))
        }
        (block, _) => block,
    }
}

/// The fields are in the order in which the CLI writes them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    parent_uuid: Option<Uuid>,
    is_sidechain: bool,
    #[serde(flatten)]
    body: &'a LineContent<'a>,
    uuid: Uuid,
    timestamp: &'a str,
    session_id: Uuid,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum LineContent<'a> {
    User {
        message: Words,
    },
    Assistant {
        message: EarlierReply,
        /// From these two the CLI marks each change of effort.
        #[serde(skip_serializing_if = "Option::is_none")]
        effort: Option<&'a str>,
        #[serde(rename = "perTurnEffort", skip_serializing_if = "Option::is_none")]
        per_turn_effort: Option<&'a str>,
    },
    #[serde(untagged)]
    Other(Json),
}

#[derive(Serialize)]
struct Words {
    #[serde(skip)]
    index: usize,
    role: Role,
    content: Vec<Block>,
}

/// An earlier reply, as the CLI takes it in a transcript and on its input.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename = "message")]
pub(crate) struct EarlierReply {
    id: String,
    role: Role,
    model: String,
    pub(crate) content: Vec<Block>,
    stop_reason: &'static str,
    usage: NoUsage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
struct NoUsage {
    input_tokens: u8,
    output_tokens: u8,
}

impl EarlierReply {
    pub(crate) fn new(index: usize, message: &Message, model: &str, tools: &Toolset) -> Self {
        Self {
            // The CLI would give an id that starts with `msg_` to the service, as that of a real reply.
            id: format!("import_{index}"),
            role: Role::Assistant,
            model: model.into(),
            content: message.content.iter().map(|block| with_alias(block, tools)).collect(),
            stop_reason: if message.calls().next().is_some() { "tool_use" } else { "end_turn" },
            usage: NoUsage::default(),
        }
    }
}
