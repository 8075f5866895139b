//! Where a host asks for the prompt cache to be written.

use std::collections::BTreeMap;

use super::content::{Block, Media};
use crate::{Error, Json, Result};

pub(crate) const FIELD: &str = "cache_control";

named! {
    /// How long the prompt cache keeps an entry after its last use.
    #[derive(Default)]
    pub enum CacheLifetime {
        /// A write costs 1.25 times plain input.
        #[serde(rename = "5m")]
        #[strum(serialize = "5m")]
        FiveMinutes,
        /// What [`Builder::cache_lifetime`](crate::Builder::cache_lifetime) has set. Otherwise it is an
        /// hour on a plan, and five minutes on a key, on credits and for a one-off call.
        #[default]
        Default,
        /// A write costs twice plain input.
        #[serde(rename = "1h")]
        #[strum(serialize = "1h")]
        OneHour,
    }
}

impl CacheLifetime {
    /// Reads the marker of a block, a tool or a request.
    pub(crate) fn marked_on(holder: &Json) -> Result<Option<Self>> {
        let Some(marker) = holder.get(FIELD) else { return Ok(None) };
        match marker.get("ttl").map(Json::as_str) {
            None => Ok(Some(Self::Default)),
            Some(Some("5m")) => Ok(Some(Self::FiveMinutes)),
            Some(Some("1h")) => Ok(Some(Self::OneHour)),
            Some(_) => Err(Error::invalid("`cache_control.ttl` must be `5m` or `1h`")),
        }
    }
}

/// The `cache_control` of the Messages API.
impl From<CacheLifetime> for Json {
    fn from(lifetime: CacheLifetime) -> Self {
        let ttl = (lifetime != CacheLifetime::Default).then(|| lifetime.as_str());
        Self::NULL.with("type", "ephemeral").with("ttl", ttl)
    }
}

/// The markers of a request that its messages do not carry.
#[derive(Debug, Clone, Default)]
pub(crate) struct Markers {
    pub(crate) tools: Option<CacheLifetime>,
    pub(crate) prompt: Option<CacheLifetime>,
    /// Where each block of the prompt but the last ends, in bytes.
    pub(crate) prompt_seams: Vec<usize>,
    /// Those that a probe repeats of its call, each under the number of blocks up to it.
    pub(crate) blocks: BTreeMap<usize, CacheLifetime>,
    pub(crate) end: Option<CacheLifetime>,
}

impl Block {
    /// Marks the end of a prefix that later calls will share, as `cache_control` does. Thinking takes no
    /// marker.
    ///
    /// ```
    /// use tether_core::{Block, CacheLifetime, Message};
    ///
    /// let contract = Block::text("The parties agree...").cached(CacheLifetime::OneHour);
    /// let question = Message::user(contract).with("Who pays for shipping?");
    /// assert_eq!(question.content[0].cache_marker(), Some(CacheLifetime::OneHour));
    /// ```
    #[must_use]
    pub fn cached(mut self, lifetime: CacheLifetime) -> Self {
        self.set_marker(Some(lifetime));
        self
    }

    /// The lifetime that the block is [marked](Self::cached) with.
    pub fn cache_marker(&self) -> Option<CacheLifetime> {
        match self {
            Self::Text(block) => block.marker,
            Self::Image(media) | Self::Document(media) => media.marker,
            Self::ToolCall(call) => call.marker,
            Self::ToolResult(result) => result.marker,
            Self::Other(whole) => CacheLifetime::marked_on(whole).ok().flatten(),
            Self::Thinking(_) | Self::RedactedThinking(_) => None,
        }
    }

    /// Removes the marker, and those of the blocks within it. Returns the longest lifetime among them.
    pub fn take_cache_marker(&mut self) -> Option<CacheLifetime> {
        let own = self.cache_marker();
        if own.is_some() {
            self.set_marker(None);
        }
        match self {
            Self::ToolResult(result) => {
                result.content.iter_mut().map(Self::take_cache_marker).fold(own, Option::max)
            }
            Self::Document(Media { source: holder, .. }) | Self::Other(holder) => {
                own.max(take_from_content(holder))
            }
            _ => own,
        }
    }

    fn set_marker(&mut self, marker: Option<CacheLifetime>) {
        match self {
            Self::Text(block) => block.marker = marker,
            Self::Image(media) | Self::Document(media) => media.marker = marker,
            Self::ToolCall(call) => call.marker = marker,
            Self::ToolResult(result) => result.marker = marker,
            Self::Other(whole) => *whole = whole.with(FIELD, marker),
            Self::Thinking(_) | Self::RedactedThinking(_) => {}
        }
    }
}

/// Removes the markers of the blocks in the `content` of a search result, a document or the like.
fn take_from_content(holder: &mut Json) -> Option<CacheLifetime> {
    let blocks = holder["content"].as_array()?;
    let marked = blocks.iter().filter(|block| block.get(FIELD).is_some());
    let longest =
        marked.map(|it| CacheLifetime::marked_on(it).ok().flatten().unwrap_or_default()).max()?;
    let bare = blocks
        .iter()
        .map(|it| if it.is_object() { it.with(FIELD, Json::NULL) } else { it.clone() });
    *holder = holder.with("content", Json::array(bare));
    Some(longest)
}
