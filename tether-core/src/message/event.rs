//! What a call streams.

use std::sync::Arc;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::{Block, Error, ErrorKind, Json, Notice, Result, Stop, Usage};

/// The fields of a message that have a place of their own in an event or a reply.
pub(super) const KNOWN_FIELDS: [&str; 9] = [
    "id",
    "type",
    "role",
    "model",
    "content",
    "stop_reason",
    "stop_sequence",
    "stop_details",
    "usage",
];

const BESIDE_THE_DELTA: &str = "context_management";

/// A step of a reply in progress. Apart from [`Event::Notice`], these are the stream events of
/// the Messages API, and (de)serialise as they do.
///
/// Only [`Turn::finish`](crate::Turn::finish) says whether the call succeeded.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The reply begins.
    #[non_exhaustive]
    MessageStart {
        /// The service's id for the message.
        id: Arc<str>,
        /// The model that answers.
        model: Arc<str>,
        /// The tokens so far.
        usage: Usage,
        /// The usage's other fields, or `null`.
        usage_extra: Json,
        /// The message's other fields, such as `container`, or `null`.
        extra: Json,
    },
    /// A block begins, usually empty.
    BlockStart {
        /// Its place in the message.
        index: usize,
        /// Its type, and for a call its id and name.
        block: Block,
    },
    /// A block grows.
    BlockDelta {
        /// Its place in the message.
        index: usize,
        /// What is added.
        delta: Delta,
    },
    /// A block is complete.
    BlockStop {
        /// Its place in the message.
        index: usize,
    },
    /// The model has stopped.
    #[non_exhaustive]
    MessageDelta {
        /// Why.
        stop: Option<Stop>,
        /// The service's `stop_details`, as for a refusal, or `null`.
        details: Json,
        /// The stop sequence that has ended the reply.
        sequence: Option<Arc<str>>,
        /// What else the service now says of the message, such as its `container`, or `null`.
        extra: Json,
        /// The tokens so far.
        usage: Usage,
        /// The usage's other fields, such as `iterations`, or `null`.
        usage_extra: Json,
    },
    /// The reply is complete.
    MessageStop,
    /// The model is still at work, though it shows nothing.
    Ping,
    /// A remark by tether.
    Notice(Notice),
}

/// What an [`Event::BlockDelta`] adds to its block.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Delta {
    /// Text.
    Text(Arc<str>),
    /// Reasoning.
    Thinking(Arc<str>),
    /// The signature of the reasoning.
    Signature(Arc<str>),
    /// A piece of the JSON text of a call's arguments.
    Arguments(Arc<str>),
    /// A delta of any other type, kept whole.
    Other(Json),
}

impl Event {
    /// An [`Event::MessageStart`].
    pub fn message_start(
        id: impl Into<Arc<str>>,
        model: impl Into<Arc<str>>,
        usage: Usage,
    ) -> Self {
        Self::MessageStart {
            id: id.into(),
            model: model.into(),
            usage,
            usage_extra: Json::NULL,
            extra: Json::NULL,
        }
    }

    /// The [`Event::MessageDelta`] that says why the model has stopped.
    pub fn message_delta(stop: Stop, usage: Usage) -> Self {
        Self::MessageDelta {
            stop: Some(stop),
            details: Json::NULL,
            sequence: None,
            extra: Json::NULL,
            usage,
            usage_extra: Json::NULL,
        }
    }

    /// The text that this event adds to the reply, if any.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::BlockDelta { delta: Delta::Text(text), .. } => Some(text),
            Self::BlockStart { block, .. } => block.as_text().filter(|text| !text.is_empty()),
            _ => None,
        }
    }

    /// Reads a stream event of the Messages API. A type that is unknown is `None`.
    pub fn from_json(json: &Json) -> Result<Option<Self>> {
        let kind = json.str("type").unwrap_or_default();
        let broken =
            |key| Error::new(ErrorKind::Protocol, format!("`{kind}` has no valid `{key}`"));
        let field = |key| json.get(key).ok_or_else(|| broken(key));
        let index = || {
            let index = field("index")?.as_u64().and_then(|index| index.try_into().ok());
            index.ok_or_else(|| broken("index"))
        };
        let usage =
            |holder: &Json| holder.get("usage").cloned().map(Usage::from).unwrap_or_default();
        Ok(Some(match kind {
            "message_start" => {
                let message = field("message")?;
                let name = |key| message.str(key).unwrap_or_default().into();
                let (usage, extra) = (usage(message), message.without(&KNOWN_FIELDS));
                let usage_extra = Usage::extra_of(&message["usage"]);
                Self::MessageStart {
                    id: name("id"),
                    model: name("model"),
                    usage,
                    usage_extra,
                    extra,
                }
            }
            "content_block_start" => {
                let block = Block::try_from(field("content_block")?.clone());
                let block = block.map_err(|error| broken("content_block").with_source(error))?;
                Self::BlockStart { index: index()?, block }
            }
            "content_block_delta" => {
                Self::BlockDelta { index: index()?, delta: Delta::from_json(field("delta")?) }
            }
            "content_block_stop" => Self::BlockStop { index: index()? },
            "message_delta" => {
                let delta = field("delta")?;
                let beside = json[BESIDE_THE_DELTA].clone();
                Self::MessageDelta {
                    stop: delta.str("stop_reason").map(Stop::from),
                    details: delta["stop_details"].clone(),
                    sequence: delta["stop_sequence"].as_shared_str().cloned(),
                    extra: delta.with(BESIDE_THE_DELTA, beside).without(&KNOWN_FIELDS),
                    usage: usage(json),
                    usage_extra: Usage::extra_of(&json["usage"]),
                }
            }
            "message_stop" => Self::MessageStop,
            "ping" => Self::Ping,
            _ => return Ok(None),
        }))
    }
}

impl Delta {
    fn from_json(json: &Json) -> Self {
        let text = |key| json.get(key).and_then(Json::as_shared_str).cloned();
        let known = match json.str("type") {
            Some("text_delta") => text("text").map(Self::Text),
            Some("thinking_delta") => text("thinking").map(Self::Thinking),
            Some("signature_delta") => text("signature").map(Self::Signature),
            Some("input_json_delta") => text("partial_json").map(Self::Arguments),
            _ => None,
        };
        known.unwrap_or_else(|| Self::Other(json.clone()))
    }
}

impl Serialize for Delta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, key, text) = match self {
            Self::Text(text) => ("text_delta", "text", text),
            Self::Thinking(text) => ("thinking_delta", "thinking", text),
            Self::Signature(text) => ("signature_delta", "signature", text),
            Self::Arguments(text) => ("input_json_delta", "partial_json", text),
            Self::Other(whole) => return whole.serialize(serializer),
        };
        serializer.collect_map([("type", kind), (key, text)])
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self {
            Self::MessageStart { id, model, usage, usage_extra, extra } => {
                let message = Json::from(json!({
                    "id": id, "type": "message", "role": "assistant", "model": model,
                    "content": [], "stop_reason": null, "stop_sequence": null,
                }));
                let message = message.with("usage", usage.with_extra(usage_extra));
                map.serialize_entry("type", "message_start")?;
                map.serialize_entry("message", &message.merged(extra))?;
            }
            Self::BlockStart { index, block } => {
                map.serialize_entry("type", "content_block_start")?;
                map.serialize_entry("index", index)?;
                map.serialize_entry("content_block", block)?;
            }
            Self::BlockDelta { index, delta } => {
                map.serialize_entry("type", "content_block_delta")?;
                map.serialize_entry("index", index)?;
                map.serialize_entry("delta", delta)?;
            }
            Self::BlockStop { index } => {
                map.serialize_entry("type", "content_block_stop")?;
                map.serialize_entry("index", index)?;
            }
            Self::MessageDelta { stop, details, sequence, extra, usage, usage_extra } => {
                map.serialize_entry("type", "message_delta")?;
                let delta = Json::from(json!({"stop_reason": stop, "stop_sequence": sequence}));
                let delta = delta.with("stop_details", details.clone()).merged(extra);
                map.serialize_entry("delta", &delta.with(BESIDE_THE_DELTA, Json::NULL))?;
                if let Some(beside) = extra.get(BESIDE_THE_DELTA) {
                    map.serialize_entry(BESIDE_THE_DELTA, beside)?;
                }
                map.serialize_entry("usage", &usage.with_extra(usage_extra))?;
            }
            Self::MessageStop => map.serialize_entry("type", "message_stop")?,
            Self::Ping => map.serialize_entry("type", "ping")?,
            Self::Notice(notice) => {
                map.serialize_entry("type", "notice")?;
                map.serialize_entry("notice", notice)?;
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        if json.str("type") == Some("notice") {
            return json["notice"].decode().map(Self::Notice).map_err(D::Error::custom);
        }
        let event = Self::from_json(&json).map_err(D::Error::custom)?;
        event.ok_or_else(|| D::Error::custom(format!("{} is no type of event", json["type"])))
    }
}
