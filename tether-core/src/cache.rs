//! Where a request's cache breakpoints go.
//!
//! The service writes an entry only at a breakpoint, and finds one only shortly before another. So an
//! equal prefix is not enough, and each call goes through these:
//!
//! | Module | Its job |
//! |---|---|
//! | [`scope`] | The settings that an entry depends on, beside its prefix |
//! | [`outline`] | A request as the list of places at which an entry could end |
//! | [`memory`] | Which of those places earlier calls have sent, written or are writing |
//! | [`placement`] | The one decision, a pure function of the outline |

pub(crate) mod memory;
pub(crate) mod outline;
pub(crate) mod placement;
pub(crate) mod scope;

use std::collections::BTreeMap;

use crate::CacheLifetime;

/// The breakpoints of one request, which a backend only has to carry out.
///
/// No lifetime is longer than one before it, whatever [`CacheLifetime::Default`] stands for. There are
/// at most four, of which the prompt's counts twice.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breakpoints {
    /// One after the tools, and one after the system prompt. These come only with one at the end.
    pub prompt: Option<CacheLifetime>,
    /// Those within the history, each under the number of blocks up to it as a
    /// [`Mark`](crate::backend::Mark) counts them. None is on the last block.
    pub blocks: BTreeMap<usize, CacheLifetime>,
    /// One at the end of the request.
    pub end: Option<CacheLifetime>,
}

impl Breakpoints {
    /// The prompt and the end, as Claude Code marks them by itself.
    pub(crate) fn plain(lifetime: CacheLifetime) -> Self {
        Self { prompt: Some(lifetime), blocks: BTreeMap::new(), end: Some(lifetime) }
    }

    pub(crate) fn none() -> Self {
        Self { prompt: None, blocks: BTreeMap::new(), end: None }
    }

    /// How many of the four they take.
    pub(crate) fn count(&self) -> usize {
        2 * self.prompt.iter().len() + self.blocks.len() + self.end.iter().len()
    }
}

impl Default for Breakpoints {
    fn default() -> Self {
        Self::plain(CacheLifetime::Default)
    }
}
