//! Content as the Messages API spells it.

use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Block, Media, Message, Role, Text, ToolCall, ToolResult};
use crate::message::marker::FIELD as CACHE_MARKER;
use crate::{CacheLifetime, Effort, Error, Json, Result};

impl TryFrom<Json> for Message {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        let role = match json.str("role") {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => {
                let message = "a message's `role` must be `user`, `assistant` or `system`";
                return Err(Error::invalid(message));
            }
        };
        let effort = json["output_config"].get("effort").filter(|_| role == Role::System);
        let effort =
            effort.map(|effort| effort.as_str().unwrap_or_default().parse()).transpose()?;
        Ok(Self { role, content: Block::list(json.get("content"))?, effort })
    }
}

pub(super) fn effort<S: Serializer>(effort: &Option<Effort>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map([("effort", effort)])
}

impl Block {
    /// Reads a `content` field: a string, a list of blocks, or nothing.
    pub(crate) fn list(content: Option<&Json>) -> Result<Vec<Self>> {
        let Some(content) = content else { return Ok(Vec::new()) };
        if let Some(text) = content.as_shared_str() {
            return Ok(vec![Self::text(text.clone())]);
        }
        let blocks = content.as_array();
        let blocks = blocks.ok_or_else(|| Error::invalid("content must be text or a list"))?;
        blocks.iter().cloned().map(Self::try_from).collect()
    }
}

impl TryFrom<Json> for Block {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        let kind = json.str("type").ok_or_else(|| Error::invalid("a block has no `type`"))?;
        let missing = |key| Error::invalid(format!("a `{kind}` block has no valid `{key}`"));
        let string = |key| -> Result<Arc<str>> {
            json.get(key).and_then(Json::as_shared_str).cloned().ok_or_else(|| missing(key))
        };
        let marker = CacheLifetime::marked_on(&json)?;
        let media = || -> Result<Media> {
            let source = json.get("source").ok_or_else(|| missing("source"))?.clone();
            Ok(Media { source, extra: json.without(&["type", "source", CACHE_MARKER]), marker })
        };
        Ok(match kind {
            "text" => {
                let extra = json.without(&["type", "text", CACHE_MARKER]);
                Self::Text(Text { text: string("text")?, extra, marker })
            }
            "image" => Self::Image(media()?),
            "document" => Self::Document(media()?),
            "thinking" => {
                Self::thinking(string("thinking")?, string("signature").unwrap_or_default())
            }
            "redacted_thinking" => Self::RedactedThinking(string("data")?),
            "tool_use" => Self::ToolCall(ToolCall {
                id: string("id")?,
                name: string("name")?,
                input: json.get("input").ok_or_else(|| missing("input"))?.clone(),
                extra: json.without(&["type", "id", "name", "input", CACHE_MARKER]),
                marker,
            }),
            "tool_result" => Self::ToolResult(ToolResult {
                call_id: string("tool_use_id")?,
                content: Self::list(json.get("content"))?,
                is_error: match json.get("is_error") {
                    Some(flag) => flag.as_bool().ok_or_else(|| missing("is_error"))?,
                    None => false,
                },
                marker,
            }),
            _ => {
                let kept =
                    json.fields().filter(|(key, _)| *key != CACHE_MARKER || marker.is_some());
                Self::Other(Json::object(kept.map(|(key, value)| (key, value.clone()))))
            }
        })
    }
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let rest = match self {
            Self::Text(Text { text, extra, .. }) => {
                map.serialize_entry("type", "text")?;
                map.serialize_entry("text", text)?;
                Some(extra)
            }
            Self::Image(media) | Self::Document(media) => {
                let kind = if matches!(self, Self::Image(_)) { "image" } else { "document" };
                map.serialize_entry("type", kind)?;
                map.serialize_entry("source", &media.source)?;
                Some(&media.extra)
            }
            Self::Thinking(thinking) => {
                map.serialize_entry("type", "thinking")?;
                map.serialize_entry("thinking", &thinking.text)?;
                map.serialize_entry("signature", &thinking.signature)?;
                None
            }
            Self::RedactedThinking(data) => {
                map.serialize_entry("type", "redacted_thinking")?;
                map.serialize_entry("data", data)?;
                None
            }
            Self::ToolCall(ToolCall { id, name, input, extra, .. }) => {
                map.serialize_entry("type", "tool_use")?;
                map.serialize_entry("id", id)?;
                map.serialize_entry("name", name)?;
                map.serialize_entry("input", input)?;
                Some(extra)
            }
            Self::ToolResult(ToolResult { call_id, content, is_error, .. }) => {
                map.serialize_entry("type", "tool_result")?;
                map.serialize_entry("tool_use_id", call_id)?;
                match content.as_slice() {
                    // Claude Code sends an error as a string, and only a string may be blank.
                    [only @ Self::Text(block)] if *is_error || only.is_blank() => {
                        map.serialize_entry("content", &block.text)?;
                    }
                    _ => map.serialize_entry("content", content)?,
                }
                if *is_error {
                    map.serialize_entry("is_error", &true)?;
                }
                None
            }
            Self::Other(whole) => Some(whole),
        };
        for (key, value) in rest.into_iter().flat_map(Json::fields) {
            map.serialize_entry(key, value)?;
        }
        if let Some(marker) = self.cache_marker().filter(|_| !matches!(self, Self::Other(_))) {
            map.serialize_entry(CACHE_MARKER, &Json::from(marker))?;
        }
        map.end()
    }
}
