//! A request as the list of places at which a cache entry could end.

use std::fmt;
use std::mem::discriminant;

use super::evidence::{Evidence, Stored};
use super::facts::Name;
use super::scope::{Level, Scope};
use crate::backend::{Digest, History};
use crate::history::prefix::PrefixHasher;
use crate::message::marker::Markers;
use crate::model::Model;
use crate::{Block, CacheLifetime, Role, Setup};

/// The service counts an image by its pixels, and scales it to some 1,500 tokens at most.
const IMAGE_BYTES: usize = 6000;
/// What frames a block takes a few tokens too.
const FRAME_BYTES: usize = 32;

/// The size of the shortest prefix that `model` may cache. A token seldom has under three bytes.
pub(crate) fn shortest_entry(model: &str) -> usize {
    3 * Model::of(model).cache_minimum as usize
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Site {
    Tools,
    /// The end of the prompt's block with this index, which no breakpoint can be put at.
    Seam(usize),
    Prompt,
    /// The block with this number, in the message with this index.
    Block {
        number: usize,
        message: usize,
    },
}

impl Site {
    /// Whether both are in one message.
    pub(crate) fn is_beside(self, other: Self) -> bool {
        matches!((self, other), (Self::Block { message: a, .. }, Self::Block { message: b, .. }) if a == b)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tools => f.write_str("the tools"),
            Self::Seam(index) => write!(f, "`system[{index}]`"),
            Self::Prompt => f.write_str("the system prompt"),
            Self::Block { message, .. } => write!(f, "message {message}"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub(crate) site: Site,
    /// The size of the prefix that ends here. Four bytes are about a token.
    pub(crate) bytes: usize,
    /// As the service counts when it looks back: a run of calls, or of results, is one position.
    pub(crate) position: usize,
    /// The host's marker.
    pub(crate) marker: Option<CacheLifetime>,
    /// Whether Claude Code would drop a breakpoint here, as it does on the calls of a reply.
    pub(crate) is_unmarkable: bool,
    /// Whether a process that goes on from what it holds can be given a breakpoint here.
    pub(crate) is_live: bool,
    /// The name of its prefix and scope. `None` if the prefix was not hashed, since it is far back in a
    /// warm conversation.
    pub(crate) name: Option<Name>,
    /// How many earlier calls have lately sent its prefix, as far as that was noted.
    pub(crate) sightings: u8,
    /// What the cache holds here, or is about to.
    pub(crate) stored: Option<Stored>,
    /// How likely a later call is to send its prefix, where tether has a guess.
    pub(crate) chance: f64,
}

impl Place {
    pub(super) fn new(site: Site, bytes: usize, position: usize, name: Option<Name>) -> Self {
        Self {
            site,
            bytes,
            position,
            marker: None,
            is_unmarkable: false,
            is_live: true,
            name,
            sightings: 0,
            stored: None,
            chance: 0.0,
        }
    }
}

/// The places of a request, from the first. `held` is how many blocks a warm process has of it.
pub(crate) fn outline(
    (evidence, scope): (&Evidence, &Scope),
    (setup, markers): (&Setup, &Markers),
    history: &History,
    held: Option<usize>,
) -> Vec<Place> {
    let mut places = Vec::with_capacity(history.end().blocks + 2);
    let name =
        |scope: Digest, prefix: Digest| evidence.name(&[scope.as_bytes(), prefix.as_bytes()]);
    let key = |level, prefix| Some(name(scope.digest(level), prefix));
    let tools: usize = setup.tools.iter().map(|tool| tool.size()).sum();
    let place = Place::new(Site::Tools, tools, 0, key(Level::Tools, Digest::of([])));
    places.push(Place { marker: markers.tools, ..place });
    let (mut hasher, mut start) = (PrefixHasher::default(), 0);
    for (index, &end) in markers.prompt_seams.iter().enumerate() {
        hasher.bytes(setup.system.as_bytes().get(start..end).unwrap_or_default());
        let key = key(Level::PartOfThePrompt, hasher.digest());
        let seam = Place::new(Site::Seam(index), tools + end, 0, key);
        places.push(Place { is_live: false, is_unmarkable: true, ..seam });
        start = end;
    }
    let mut bytes = tools + setup.system.len();
    let place = Place::new(Site::Prompt, bytes, 1, key(Level::Prompt, Digest::of([])));
    places.push(Place { marker: markers.prompt, ..place });

    let (scope, last) = (scope.digest(Level::History), history.end().blocks);
    let digests = (held.is_none() && history.mark_at(1).is_none()).then(|| history.all_digests());
    let (mut number, mut position, mut previous) = (0, 1, None);
    for (index, message) in history.messages().iter().enumerate() {
        for block in &message.content {
            let is_in_a_run = matches!(block, Block::ToolCall(_) | Block::ToolResult(_))
                && previous == Some(discriminant(block));
            (position, previous) =
                (position + usize::from(!is_in_a_run), Some(discriminant(block)));
            bytes += FRAME_BYTES + size(block);
            if block.is_thinking() {
                continue;
            }
            number += 1;
            let digest = match &digests {
                Some(digests) => digests.get(number - 1).copied(),
                None => history.mark_at(number).map(|mark| mark.digest),
            };
            let marker = history.markers.get(&number).or(markers.blocks.get(&number)).copied();
            let marker = marker.max(markers.end.filter(|_| number == last));
            let takes_one_live = matches!(block, Block::Text(_) | Block::Document(_));
            let is_live = held.is_none_or(|held| number > held && takes_one_live);
            let key = digest.map(|digest| name(scope, digest));
            let site = Site::Block { number, message: index };
            let mut place = Place { marker, is_live, ..Place::new(site, bytes, position, key) };
            if message.role == Role::Assistant && block.as_text().is_none() {
                (place.is_unmarkable, place.is_live) = (true, false);
                // What comes before a marker is shared too, so the marker can move there.
                if let Some(before) = places.iter_mut().rfind(|it| !it.is_unmarkable) {
                    before.marker = before.marker.max(place.marker.take());
                }
            }
            places.push(place);
        }
        position += history.system_after(index).len();
    }
    places
}

pub(super) fn size(block: &Block) -> usize {
    match block {
        Block::Text(block) => block.text.len(),
        Block::Image(_) => IMAGE_BYTES,
        Block::Document(media) => media.source.size(),
        Block::Thinking(thinking) => thinking.text.len().max(thinking.signature.len()),
        Block::RedactedThinking(data) => data.len(),
        Block::ToolCall(call) => call.input.size(),
        Block::ToolResult(result) => result.content.iter().map(size).sum(),
        Block::Other(whole) => whole.size(),
    }
}
