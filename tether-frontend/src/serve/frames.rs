//! What the frames of every dialect share: an id, `cancel`, and one JSON object on each line.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tether_core::{Error, Json, parse};
use tokio::sync::mpsc;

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

impl<Op: for<'a> TryFrom<&'a Json, Error = Error>> Inbound<Op> {
    /// Reads a line. A blank one asks for nothing.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        (!line.is_empty()).then(|| match parse::document(line) {
            Ok(frame) => Self::from_frame(&frame),
            Err(why) => {
                let message = format!("cannot read the line ({why}); send one JSON object a line");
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

/// Skipping a value has no depth limit, so a frame that is nested too deeply still gives its id.
fn salvage_id(line: &[u8]) -> Option<Id> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Id,
    }
    serde_json::from_slice(line).ok().map(|Envelope { id }| id).filter(Id::is_short)
}

/// One line. Without an id it is an error that belongs to no op.
#[derive(Debug, Serialize)]
pub(super) struct Addressed<Body> {
    pub(super) id: Option<Id>,
    #[serde(flatten)]
    pub(super) body: Body,
}

/// Writes frames until the queue closes, and flushes whenever it runs dry. This blocks.
pub(super) fn write_all(
    mut queue: mpsc::Receiver<Addressed<impl Serialize>>,
    output: impl Write,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(frame) = queue.blocking_recv() {
        serde_json::to_writer(&mut output, &frame)?;
        output.write_all(b"\n")?;
        if queue.is_empty() {
            output.flush()?;
        }
    }
    output.flush()
}
