//! Telling the host of a prefix that its calls share, and that cannot be cached as it is.

use super::Breakpoints;
use super::outline::{Place, Site};
use crate::{Notice, NoticeKind};

/// A smaller loss is not worth the host's attention.
const WORTH_A_NOTICE: usize = 4 << 10;

/// The notice for a call that was given the breakpoints `chosen`. In a conversation that `goes_on`, the
/// end covers every marker.
pub(super) fn advise(places: &[Place], chosen: &Breakpoints, goes_on: bool) -> Option<Notice> {
    let cached = places.iter().rfind(|it| it.stored.is_some()).map_or(0, |it| it.bytes);
    let message = changing_prompt(places, cached);
    let message = message.or_else(|| left_out(places, chosen, cached).filter(|_| !goes_on))?;
    Some(Notice::new(NoticeKind::CacheLimited, message))
}

fn changing_prompt(places: &[Place], cached: usize) -> Option<String> {
    let shared = places.iter().rfind(|it| it.sightings > 0)?;
    (matches!(shared.site, Site::Seam(_)) && shared.bytes >= cached + WORTH_A_NOTICE).then(|| {
        format!(
            "The system prompt changes after {}, and Claude Code can cache it only as a whole. \
             Move the changing part into the first user message.",
            shared.site
        )
    })
}

/// Names the marker without a breakpoint that adds most to the one before it.
fn left_out(places: &[Place], chosen: &Breakpoints, cached: usize) -> Option<String> {
    let (_, inner) = places.split_last()?;
    let mut before = 0;
    let marked = inner.iter().filter(|place| place.marker.is_some());
    let added =
        marked.map(|place| (place, place.bytes - std::mem::replace(&mut before, place.bytes)));
    let is_lacking = |(place, added): &(&Place, usize)| {
        *added >= WORTH_A_NOTICE && place.bytes > cached && chosen.at(place.site).is_none()
    };
    let (Place { site, .. }, _) = added.filter(is_lacking).max_by_key(|(_, added)| *added)?;
    let remedy = match (site, chosen.end) {
        (Site::Tools | Site::Prompt, None) => {
            "Claude Code would write the long message after it too. Put what calls share into a marked \
             first block of that message"
        }
        _ => {
            "Claude Code leaves too few of the four breakpoints. Mark only the prefixes that calls really share"
        }
    };
    Some(format!("A cache marker on {site} was left out: {remedy}."))
}
