//! The host's tools, as Claude Code has to be given them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use semver::Version;
use serde_json::json;
use tether_core::backend::Digest;
use tether_core::{
    Block, Error, ErrorKind, Event, Json, Message, Notice, NoticeKind, Remedy, Result, Stop, Tool,
    ToolResult,
};

use crate::{Mode, fidelity};

/// The MCP server under which the tools are served.
pub const SERVER: &str = "host";

/// The most that a tool can ask the CLI to leave in place; a longer result becomes a file path.
const MAX_RESULT_CHARS: usize = 500_000;

/// An older CLI cuts a tool's description at [`OLD_DESCRIPTION_CHARS`], and has no setting for it.
const LONG_DESCRIPTIONS: Version = Version::new(2, 1, 280);
const OLD_DESCRIPTION_CHARS: usize = 2048;
const MAX_NAME_CHARS: usize = 64;

/// The CLI drops a tool of this name without a word.
const RESERVED: [&str; 1] = ["ToolSearch"];

/// The name that the model knows a tool by. It depends on nothing else, so it is the same in
/// every process, also for a tool that is only in the history.
pub fn alias(name: &str, mode: Mode) -> Cow<'_, str> {
    let prefix = mode.tool_prefix();
    let room = MAX_NAME_CHARS - prefix.len();
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=room).contains(&name.len()) && name.chars().all(plain) && !RESERVED.contains(&name) {
        return if prefix.is_empty() { name.into() } else { format!("{prefix}{name}").into() };
    }
    let stem: String =
        name.chars().take(room - 16).map(|c| if plain(c) { c } else { '_' }).collect();
    format!("{prefix}{stem}_{:.8}", Digest::of([name.as_bytes()])).into()
}

/// Refuses, by name, a tool whose description a CLI of this version would cut.
pub(crate) fn check_descriptions(tools: &[Tool], version: &Version) -> Result<()> {
    let is_long = |tool: &&Tool| tool.description.encode_utf16().count() > OLD_DESCRIPTION_CHARS;
    match tools.iter().find(is_long).filter(|_| *version < LONG_DESCRIPTIONS) {
        Some(Tool { name, .. }) => Err(Error::new(
            ErrorKind::UnsupportedVersion,
            format!(
                "Claude Code {version} would cut the description of tool {name:?} at \
                 {OLD_DESCRIPTION_CHARS} characters; shorten it, or get {LONG_DESCRIPTIONS} \
                 or later"
            ),
        )
        .with_remedy(Remedy::InstallCli)),
        None => Ok(()),
    }
}

/// The tools of one process.
#[derive(Debug, Clone)]
pub struct Toolset {
    tools: Vec<Tool>,
    mode: Mode,
    host_names: HashMap<String, Arc<str>>,
}

impl Toolset {
    /// Fails if one tool's alias is another's name.
    pub fn new(tools: &[Tool], mode: Mode) -> Result<Self> {
        let mut host_names = HashMap::new();
        for Tool { name, .. } in tools {
            if let Some(other) = host_names.insert(alias(name, mode).into_owned(), name.clone()) {
                let message = format!("tools {name:?} and {other:?} get one alias; rename either");
                return Err(Error::invalid(message));
            }
        }
        Ok(Self { tools: tools.to_vec(), mode, host_names })
    }

    /// The host's name for the tool that the model calls `alias`.
    pub fn host_name(&self, alias: &str) -> Option<&Arc<str>> {
        self.host_names.get(alias)
    }

    /// The result of MCP's `tools/list`.
    pub fn listing(&self) -> Json {
        let meta = Json::from(json!({ "anthropic/maxResultSizeChars": MAX_RESULT_CHARS }));
        let entry = |tool: &Tool| {
            Json::object([
                ("name", alias(&tool.name, self.mode)[self.mode.tool_prefix().len()..].into()),
                ("description", tool.description.clone().into()),
                ("inputSchema", tool.input_schema.clone()),
                ("_meta", meta.clone()),
            ])
        };
        Json::object([("tools", Json::array(self.tools.iter().map(entry)))])
    }

    /// Refuses, by name, the tools that the CLI has not taken. It renames a few in its own list, so
    /// the count decides.
    pub fn check_taken(&self, taken: &[&str]) -> Result<()> {
        if taken.len() >= self.tools.len() {
            return Ok(());
        }
        let missing: Vec<_> = self
            .tools
            .iter()
            .filter(|tool| !taken.contains(&&*alias(&tool.name, self.mode)))
            .collect();
        let cause = match missing.iter().find_map(|tool| odd_property(&tool.input_schema)) {
            Some(name) => format!(
                "it refuses the property {name:?}, since a name can only have up to {MAX_NAME_CHARS} \
                 letters, digits, `_`, `.` and `-`"
            ),
            None => "check that each schema is valid JSON Schema (draft 2020-12)".into(),
        };
        let names: Vec<_> = missing.iter().map(|tool| &tool.name).collect();
        Err(Error::invalid(format!("Claude Code would leave out the tools {names:?}; {cause}")))
    }

    /// Gives the call that `event` starts, if any, the host's name for its tool.
    pub fn restore_name(&self, event: &mut Event) {
        if let Event::BlockStart { block: Block::ToolCall(call), .. } = event
            && let Some(name) = self.host_name(&call.name)
        {
            call.name = name.clone();
        }
    }

    /// Whether the CLI will wait after this reply, holding what an import of it would hold. The
    /// reply's calls are named as the model wrote them.
    pub fn is_harmless(&self, reply: &Message, stop: &Stop) -> bool {
        let is_kept = |block: &Block| match block {
            Block::ToolCall(call) => self.host_name(&call.name).is_some(),
            Block::Thinking(thinking) => !thinking.signature.is_empty(),
            block => !block.is_blank(),
        };
        let has_text = reply.content.iter().any(|block| block.as_text().is_some());
        let waits = match reply.calls().next() {
            Some(_) => *stop == Stop::ToolUse,
            None => *stop == Stop::EndTurn && has_text,
        };
        waits && reply.content.iter().all(is_kept)
    }

    /// A notice for each way in which the CLI will alter the tools.
    pub(crate) fn notices(&self) -> impl Iterator<Item = Notice> {
        let rounded = self.tools.iter().filter(|tool| fidelity::is_rounded(&tool.input_schema));
        let names: Vec<_> = rounded.map(|tool| &tool.name).collect();
        let message = format!(
            "Claude Code rounds whole numbers above 2^53 in the schemas of {names:?}; use strings."
        );
        let rounding = (!names.is_empty()).then(|| Notice::new(NoticeKind::InputAdjusted, message));
        self.notice().into_iter().chain(rounding)
    }

    /// A notice if the CLI will normalise the text of any tool.
    pub fn notice(&self) -> Option<Notice> {
        let is_altered = |tool: &&Tool| {
            is_normalised_away(&tool.description)
                || is_normalised_away(&tool.input_schema.to_string())
        };
        let names: Vec<_> = self.tools.iter().filter(is_altered).map(|tool| &tool.name).collect();
        let message = format!(
            "Claude Code applies Unicode NFKC to the tools {names:?}, and drops invisible characters."
        );
        (!names.is_empty()).then(|| Notice::new(NoticeKind::InputAdjusted, message))
    }
}

/// The start of a property's name at the root of `schema` that the CLI refuses.
fn odd_property(schema: &Json) -> Option<String> {
    let is_plain = |name: &&str| {
        (1..=MAX_NAME_CHARS).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let mut names = schema.get("properties")?.fields().map(|(name, _)| name);
    names.find(|name| !is_plain(name)).map(|name| name.chars().take(2 * MAX_NAME_CHARS).collect())
}

fn is_normalised_away(text: &str) -> bool {
    let is_invisible = |c| {
        matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{e000}'..='\u{f8ff}' | '\u{feff}' | '\u{e0000}'..)
    };
    !text.is_ascii() && (!unicode_normalization::is_nfkc(text) || text.contains(is_invisible))
}

/// The results at the start of a user message in normal form, and the words after them.
pub fn split_results(blocks: &[Block]) -> (&[Block], &[Block]) {
    blocks.split_at(blocks.partition_point(|block| matches!(block, Block::ToolResult(_))))
}

/// The result of MCP's `tools/call`, for a result that [`survives_live`].
pub fn call_result(result: &ToolResult) -> Json {
    let texts = result.content.iter().filter_map(Block::as_text);
    let content = texts.map(|text| Json::object([("type", "text".into()), ("text", text.into())]));
    Json::object([("content", Json::array(content)), ("isError", json!(result.is_error).into())])
}

/// Whether a live CLI can be expected to pass this input on as it is. What it would alter has to
/// be imported, since it leaves a transcript alone.
///
/// It also saves images and long results to disk, so they must not even be tried.
pub fn survives_live(block: &Block) -> bool {
    let Block::ToolResult(result) = block else { return !matches!(block, Block::Image(_)) };
    let texts: Option<Vec<_>> = result.content.iter().map(Block::as_text).collect();
    let Some(texts) = texts else { return false };
    let length: usize = texts.iter().map(|text| text.encode_utf16().count()).sum();
    match texts.as_slice() {
        _ if length > MAX_RESULT_CHARS || result.content.iter().all(Block::is_blank) => false,
        // Elsewhere the CLI would keep its text in a log in the user's cache folder.
        [text] if result.is_error => cfg!(target_os = "linux") && text.trim() == *text,
        _ => !result.is_error,
    }
}
