//! The frames that a host writes.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tether_claude::lines;
use tether_core::{Error, Json, Request, Result};

use crate::options::set;

/// Every frame of an op repeats its id.
const MAX_ID_BYTES: usize = 256;

/// The host's name for an op.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Id {
    Text(Arc<str>),
    Number(i64),
}

impl Id {
    fn is_short(&self) -> bool {
        !matches!(self, Self::Text(text) if text.len() > MAX_ID_BYTES)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// What a line asks for.
#[derive(Debug)]
pub(super) enum Inbound<Op> {
    Start(Id, Box<Op>),
    Cancel(Id),
    Invalid(Option<Id>, Error),
}

/// Work that ends in one `done` or `error`.
#[derive(Debug)]
pub(super) enum Op {
    Turn(Call),
    Prewarm(Call),
    Allowance { account: Option<String> },
    Warm { conversation: String },
    Warming,
}

/// A request, and the account that its frame names.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) request: Request,
    pub(super) account: Option<String>,
}

impl<Op: for<'a> TryFrom<&'a Json, Error = Error>> Inbound<Op> {
    /// Reads a line. A blank one asks for nothing.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        (!line.is_empty()).then(|| match lines::parse(line) {
            Ok(frame) => Self::from_frame(&frame),
            Err(error) => {
                let message =
                    format!("cannot read the line ({error}); send one JSON object a line");
                Self::Invalid(salvage_id(line), Error::invalid(message))
            }
        })
    }

    fn from_frame(frame: &Json) -> Self {
        let Some(id) = frame.get("id").and_then(|id| id.decode().ok()).filter(Id::is_short) else {
            let message = format!(
                "a frame needs an `id`: a whole number, or a string of up to {MAX_ID_BYTES} bytes"
            );
            return Self::Invalid(None, Error::invalid(message));
        };
        if frame.str("op") == Some("cancel") {
            return Self::Cancel(id);
        }
        match Op::try_from(frame) {
            Ok(op) => Self::Start(id, Box::new(op)),
            Err(error) => Self::Invalid(Some(id), error),
        }
    }
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        match frame.str("op") {
            Some("turn") => Call::from_frame(frame).map(Self::Turn),
            Some("prewarm") => Call::from_frame(frame).map(Self::Prewarm),
            Some("allowance") => Ok(Self::Allowance { account: text(frame, "account")? }),
            Some("warm") => match text(frame, "conversation")? {
                Some(conversation) => Ok(Self::Warm { conversation }),
                None => Err(Error::invalid("`warm` needs the `conversation` of an earlier turn")),
            },
            Some("warming") => Ok(Self::Warming),
            _ => Err(Error::invalid(
                "`op` must be one of: turn, cancel, prewarm, allowance, warm, warming",
            )),
        }
    }
}

impl Call {
    fn from_frame(frame: &Json) -> Result<Self> {
        let body = frame.get("request").filter(|body| body.is_object());
        let body = body.ok_or_else(|| Error::invalid("`request` must be a Messages API body"))?;
        let request = Request::try_from(body.clone())?;
        let request = set(request, text(frame, "conversation")?, Request::conversation);
        let request = if flag(frame, "one_off")? { request.one_off() } else { request };
        Ok(Self { request, account: text(frame, "account")? })
    }
}

fn text(frame: &Json, key: &str) -> Result<Option<String>> {
    Ok(field(frame, key, "a string", Json::as_str)?.map(str::to_owned))
}

fn flag(frame: &Json, key: &str) -> Result<bool> {
    Ok(field(frame, key, "true or false", Json::as_bool)?.unwrap_or_default())
}

fn field<'a, T>(
    frame: &'a Json,
    key: &str,
    expected: &str,
    read: impl FnOnce(&'a Json) -> Option<T>,
) -> Result<Option<T>> {
    let wrong = || Error::invalid(format!("`{key}` must be {expected}"));
    frame.get(key).map(|value| read(value).ok_or_else(wrong)).transpose()
}

/// Skipping a value has no depth limit, so a frame that is nested too deeply still gives its id.
fn salvage_id(line: &[u8]) -> Option<Id> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Id,
    }
    serde_json::from_slice(line).ok().map(|Envelope { id }| id).filter(Id::is_short)
}
