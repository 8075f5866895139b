//! Messages and their blocks.

mod wire;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CacheLifetime, Effort, IntoText, Json, Result, Tool};

/// Who wrote a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The user, or the host with tool results.
    User,
    /// The model.
    Assistant,
    /// The host, with instructions from here on. The first prompt is a part of the
    /// [`Request`](crate::Request).
    System,
}

/// One message of a history. It (de)serialises as in the Messages API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Json")]
#[non_exhaustive]
pub struct Message {
    /// Who wrote it.
    pub role: Role,
    /// What it holds.
    pub content: Vec<Block>,
    /// In a system message, the effort from here on.
    #[serde(rename = "output_config", serialize_with = "wire::effort")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

impl Message {
    /// A message of any blocks.
    pub fn new(role: Role, content: impl IntoIterator<Item = impl Into<Block>>) -> Self {
        Self { role, content: content.into_iter().map(Into::into).collect(), effort: None }
    }

    /// A user message of one block, usually text.
    pub fn user(content: impl Into<Block>) -> Self {
        Self::new(Role::User, [content])
    }

    /// An assistant message of one block, usually text.
    pub fn assistant(content: impl Into<Block>) -> Self {
        Self::new(Role::Assistant, [content])
    }

    /// Instructions or a [change of tools](Block::tool_addition) from here on. Unlike a new prompt or
    /// tool list, this keeps the prompt cache. It belongs after a user message.
    pub fn system(content: impl Into<Block>) -> Self {
        Self::new(Role::System, [content])
    }

    /// A system message that sets the effort from here on.
    pub fn effort(effort: Effort) -> Self {
        Self { role: Role::System, content: Vec::new(), effort: Some(effort) }
    }

    /// The user message that answers a reply's calls, in any order.
    pub fn results(results: impl IntoIterator<Item = ToolResult>) -> Self {
        Self::new(Role::User, results)
    }

    /// Adds a block at the end.
    #[must_use]
    pub fn with(mut self, block: impl Into<Block>) -> Self {
        self.content.push(block.into());
        self
    }

    /// The text blocks, joined.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    /// The tool calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

/// A part of a message. Payloads are shared, so a clone copies no text.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Json")]
#[non_exhaustive]
pub enum Block {
    /// Text.
    Text(Text),
    /// An image.
    Image(Media),
    /// A document, such as a PDF.
    Document(Media),
    /// The model's reasoning.
    Thinking(Thinking),
    /// Reasoning that the service has encrypted.
    RedactedThinking(Arc<str>),
    /// A call of one of the host's tools.
    ToolCall(ToolCall),
    /// The host's answer to a call.
    ToolResult(ToolResult),
    /// A block of any other type, kept whole.
    Other(Json),
}

impl Block {
    /// A text block.
    pub fn text(text: impl IntoText) -> Self {
        Self::Text(Text { text: text.into_text(), extra: Json::default(), marker: None })
    }

    /// An image from its media type, such as `image/png`, and its bytes in base64.
    pub fn image(media_type: &str, base64: impl IntoText) -> Self {
        Self::Image(Media::base64(media_type, base64.into_text()))
    }

    /// A PDF document from its bytes in base64.
    pub fn pdf(base64: impl IntoText) -> Self {
        Self::Document(Media::base64("application/pdf", base64.into_text()))
    }

    /// Reasoning, with the signature that the service gave it.
    pub fn thinking(text: impl IntoText, signature: impl IntoText) -> Self {
        Self::Thinking(Thinking { text: text.into_text(), signature: signature.into_text() })
    }

    /// For a [system message](Message::system): offers `tool` from here on.
    pub fn tool_addition(tool: &Tool) -> Self {
        let tool = [("type", "tool_definition".into()), ("definition", tool.definition())];
        Self::Other(Json::object([("type", "tool_addition".into()), ("tool", Json::object(tool))]))
    }

    /// For a [system message](Message::system): withdraws the tool `name` from here on.
    pub fn tool_removal(name: &str) -> Self {
        let tool = [("type", "tool_reference".into()), ("name", name.into())];
        Self::Other(Json::object([("type", "tool_removal".into()), ("tool", Json::object(tool))]))
    }

    /// The text of a text block.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(block) = self { Some(&block.text) } else { None }
    }

    /// Whether this is reasoning, redacted or not.
    pub fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking(_) | Self::RedactedThinking(_))
    }

    /// Whether this is text that the Messages API would refuse as empty.
    pub fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim_start().is_empty())
    }

    /// The id of a call of a tool that the service runs.
    pub(crate) fn server_call_id(&self) -> Option<&str> {
        let Self::Other(whole) = self else { return None };
        matches!(whole.str("type"), Some("server_tool_use" | "mcp_tool_use"))
            .then(|| whole.str("id"))?
    }

    /// The id of the call that a result of a tool of the service answers.
    pub(crate) fn server_result_id(&self) -> Option<&str> {
        if let Self::Other(whole) = self { whole.str("tool_use_id") } else { None }
    }
}

/// The content of [`Block::Text`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Text {
    /// The text.
    pub text: Arc<str>,
    /// The block's other fields, such as `citations`, or `null`.
    pub extra: Json,
    pub(crate) marker: Option<CacheLifetime>,
}

/// The content of [`Block::Image`] and [`Block::Document`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Media {
    /// The `source` object of the Messages API.
    pub source: Json,
    /// The block's other fields, such as `title`, or `null`.
    pub extra: Json,
    pub(crate) marker: Option<CacheLifetime>,
}

impl Media {
    fn base64(media_type: &str, data: Arc<str>) -> Self {
        let source =
            [("type", "base64".into()), ("media_type", media_type.into()), ("data", data.into())];
        Self { source: Json::object(source), extra: Json::default(), marker: None }
    }
}

/// The content of [`Block::Thinking`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thinking {
    /// The reasoning, or its summary. It may be empty.
    pub text: Arc<str>,
    /// The service's proof that it wrote the block.
    pub signature: Arc<str>,
}

/// The model asks the host to run a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What pairs the call with its result.
    pub id: Arc<str>,
    /// The host's name for the tool.
    pub name: Arc<str>,
    /// The arguments. If the model wrote no valid object, its text is in the field `INVALID_JSON`.
    pub input: Json,
    /// The block's other fields, or `null`.
    pub extra: Json,
    pub(crate) marker: Option<CacheLifetime>,
}

impl ToolCall {
    /// The field that holds arguments which are not a JSON object, so that the history stays valid.
    pub const INVALID_JSON: &str = "INVALID_JSON";

    /// A call, as in a history that was written elsewhere.
    pub fn new(id: impl IntoText, name: impl IntoText, input: impl Into<Json>) -> Self {
        Self {
            id: id.into_text(),
            name: name.into_text(),
            input: input.into(),
            extra: Json::default(),
            marker: None,
        }
    }

    /// Whether the model wrote arguments that are not a JSON object. Answer with an
    /// [`error`](Self::error), and it will try again.
    pub fn is_malformed(&self) -> bool {
        self.input.get(Self::INVALID_JSON).is_some()
    }

    /// The result of a successful run.
    pub fn result(&self, content: impl Into<Block>) -> ToolResult {
        ToolResult::new(self.id.clone(), [content])
    }

    /// The result of a run that may have failed.
    pub fn outcome(&self, outcome: Result<impl Into<Block>, impl ToString>) -> ToolResult {
        outcome.map_or_else(|error| self.error(error.to_string()), |content| self.result(content))
    }

    /// The result of a failed run.
    pub fn error(&self, message: impl IntoText) -> ToolResult {
        self.result(Block::text(message)).failed()
    }
}

/// What a tool gave back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub call_id: Arc<str>,
    /// The output. That of a failed run can only be text.
    pub content: Vec<Block>,
    /// Whether the run failed.
    pub is_error: bool,
    pub(crate) marker: Option<CacheLifetime>,
}

impl ToolResult {
    /// The result of a successful run.
    pub fn new(
        call_id: impl IntoText,
        content: impl IntoIterator<Item = impl Into<Block>>,
    ) -> Self {
        let content = content.into_iter().map(Into::into).collect();
        Self { call_id: call_id.into_text(), content, is_error: false, marker: None }
    }

    /// Marks the run as failed.
    #[must_use]
    pub fn failed(self) -> Self {
        Self { is_error: true, ..self }
    }
}

impl<T: IntoText> From<T> for Block {
    fn from(text: T) -> Self {
        Self::text(text)
    }
}

impl From<ToolCall> for Block {
    fn from(call: ToolCall) -> Self {
        Self::ToolCall(call)
    }
}

impl From<ToolResult> for Block {
    fn from(result: ToolResult) -> Self {
        Self::ToolResult(result)
    }
}
