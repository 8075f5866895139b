//! One item of a batch and its result, in the shapes of the Message Batches API.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tether_core::{Error, ErrorKind, Json, Message, Notice, Reply, Request, Result};

use crate::lines::Lines;

/// The most items in a batch, as on the API.
pub const MAX_ITEMS: usize = 100_000;
/// The largest batch, as on the API.
pub const MAX_BYTES: u64 = 256 << 20;
const MAX_ID_CHARS: usize = 64;

/// One call of a batch.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// What its result goes by: 1 to 64 letters, digits, `_` or `-`.
    pub custom_id: String,
    /// A body of the Messages API.
    pub params: Json,
    /// Where it stands in its file, if it has come from one.
    #[serde(skip)]
    pub(crate) line: Option<usize>,
}

impl Item {
    /// The item for what `request` says in a body of the Messages API. That leaves out its account.
    pub fn new(custom_id: impl Into<String>, request: &Request) -> Result<Self> {
        let params = Json::encode(request).map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self { custom_id: custom_id.into(), params, line: None })
    }

    /// What tells it from every other item, in any batch.
    pub(crate) fn digest(&self) -> ItemDigest {
        let mut hasher = blake3::Hasher::new();
        // A hasher takes every write, and `Json` has no key that is not text.
        serde_json::to_writer(&mut hasher, self).ok();
        ItemDigest(hasher.finalize().to_hex()[..32].into())
    }

    pub(crate) fn check_id(&self) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..=MAX_ID_CHARS).contains(&self.custom_id.len())
            || !self.custom_id.chars().all(is_plain)
        {
            let message =
                format!("`custom_id` must have 1 to {MAX_ID_CHARS} letters, digits, `_` or `-`");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// Its request, unless a call would refuse that.
    pub(crate) fn request(&self) -> Result<Request> {
        let request = Request::try_from(self.params.clone())?;
        request.check().map(|()| request)
    }
}

impl TryFrom<&Json> for Item {
    type Error = Error;

    fn try_from(item: &Json) -> Result<Self> {
        let parts = item.str("custom_id").zip(item.get("params"));
        let (custom_id, params) =
            parts.ok_or_else(|| Error::invalid("it needs `custom_id` and `params`"))?;
        Ok(Self { custom_id: custom_id.into(), params: params.clone(), line: None })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ItemDigest(pub(crate) Box<str>);

/// A line of a batch's results. One that 0.3.0 has written has no digest.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredResult {
    /// It comes first, so that a search for it need not parse the line.
    pub(crate) item: Option<ItemDigest>,
    custom_id: String,
    result: Outcome,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notices: Vec<Notice>,
}

impl StoredResult {
    pub(crate) fn new(
        item: ItemDigest,
        ItemResult { custom_id, result, notices }: ItemResult,
    ) -> Self {
        Self { item: Some(item), custom_id, result, notices }
    }

    pub(crate) fn custom_id(&self) -> &str {
        &self.custom_id
    }

    pub(crate) fn outcome(&self) -> &Outcome {
        &self.result
    }

    /// The digest on a `line` that holds one of these.
    pub(crate) fn digest_on(line: &[u8]) -> Option<ItemDigest> {
        let digest = line.strip_prefix(br#"{"item":""#)?.get(..32)?;
        Some(ItemDigest(str::from_utf8(digest).ok()?.into()))
    }

    pub(crate) fn to_line(&self) -> std::io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}

/// The items of a file with one on each line. The file is opened and read as they are taken, which
/// blocks.
pub fn read_items(path: &Path) -> impl Iterator<Item = Result<Item>> + Send + use<> {
    let (path, mut lines) = (path.to_owned(), None);
    let mut next = move || {
        let lines = match &mut lines {
            Some(lines) => lines,
            None if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) => {
                return Err(too_large());
            }
            None => lines.insert(Lines::open(&path)?),
        };
        let Some(value) = lines.next_value()? else { return Ok(None) };
        let item = Item::try_from(&value).map_err(|error| lines.fault(error))?;
        Ok(Some(Item { line: Some(lines.number), ..item }))
    };
    std::iter::from_fn(move || next().transpose())
}

pub(crate) fn too_large() -> Error {
    let size = MAX_BYTES >> 20;
    Error::invalid(format!("a batch takes at most {MAX_ITEMS} items and {size} MiB; split it"))
}

/// What has become of one item.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemResult {
    /// That of the item.
    pub custom_id: String,
    /// How it has ended.
    pub result: Outcome,
    /// What its call was told, such as that an option had no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

impl ItemResult {
    /// The model's reply, if the item has succeeded.
    pub fn message(&self) -> Option<Message> {
        let Outcome::Succeeded { message } = &self.result else { return None };
        message.clone().try_into().ok()
    }
}

/// How an item has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model has answered.
    Succeeded {
        /// The response, as the Messages API gives it.
        message: Json,
    },
    /// The call has failed.
    Errored {
        /// The response, as the Messages API gives it.
        error: Json,
    },
    /// The batch was cancelled before this item was sent.
    Canceled,
    /// The batch has expired before this item was sent.
    Expired,
}

impl Outcome {
    /// Whether the same item would fail again, since the service or tether has refused what it says.
    pub(crate) fn is_refusal(&self) -> bool {
        let Self::Errored { error } = self else { return false };
        matches!(
            error["error"].str("type"),
            Some("invalid_request_error" | "not_found_error" | "request_too_large")
        )
    }

    pub(crate) fn of_reply(reply: &Reply) -> Result<Self> {
        let message =
            Json::encode(reply).map_err(|it| Error::new(ErrorKind::Internal, it.to_string()))?;
        Ok(Self::Succeeded { message: message.with("tether", Json::NULL) })
    }

    pub(crate) fn of_error(error: &Error) -> Self {
        let details = Json::NULL.with("type", error.api_type()).with("message", error.to_string());
        let body = Json::NULL.with("type", "error").with("error", details);
        Self::Errored { error: body.with("request_id", error.request_id()) }
    }
}
