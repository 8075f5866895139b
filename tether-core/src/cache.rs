//! The prompt cache: what it holds, what later calls will read, and so where breakpoints go.
//!
//! The service writes an entry only at a breakpoint, and finds one only shortly before another. A write
//! costs more than plain input, so each is a bet that a later call will send the same prefix.
//!
//! | Module | Its job |
//! |---|---|
//! | [`facts`], [`journal`] | Small records under digests, and the files in which hosts share them |
//! | [`evidence`] | The tables of facts that one [`Tether`](crate::Tether) keeps |
//! | [`cuts`] | Cuts a text where it stops being shared, so that a breakpoint can stand there |
//! | [`scope`] | The settings that an entry depends on, beside its prefix |
//! | [`outline`] | A request as the list of places at which an entry could end |
//! | [`bets`] | How likely each place is to be sent again |
//! | [`placement`] | The cheapest breakpoints, as a pure function of the outline |
//! | [`visit`] | Takes one call through those three, and records what it has written |
//! | [`advice`], [`loss`] | Notices: of a prefix that cannot be cached, and of a cache that was lost |

mod advice;
pub(crate) mod bets;
pub(crate) mod cuts;
pub(crate) mod evidence;
mod facts;
mod journal;
pub(crate) mod loss;
pub(crate) mod outline;
pub(crate) mod placement;
pub(crate) mod scope;
pub(crate) mod visit;

use std::collections::BTreeMap;

use self::outline::Site;
use crate::CacheLifetime;

named! {
    /// How far tether may go to use the prompt cache.
    #[derive(Default)]
    pub enum CachePolicy {
        /// It caches what later calls are likely to read. Where they share only the start of a text, it
        /// cuts that text into blocks at a line break.
        #[default]
        Auto,
        /// The same, but it cuts no new text.
        Uncut,
        /// Nothing is written to the cache or read from it, whatever is marked.
        Off,
    }
}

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

    /// The breakpoint at `site`, unless that is the end.
    fn at(&self, site: Site) -> Option<CacheLifetime> {
        match site {
            Site::Tools | Site::Prompt => self.prompt,
            Site::Block { number, .. } => self.blocks.get(&number).copied(),
            Site::Seam(_) => None,
        }
    }
}

impl Default for Breakpoints {
    fn default() -> Self {
        Self::plain(CacheLifetime::Default)
    }
}
