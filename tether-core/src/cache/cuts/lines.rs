//! How much of a text an earlier call has sent, as far as the digests of some of its lines show.

use super::HOUR;
use crate::Setup;
use crate::backend::History;
use crate::cache::evidence::Evidence;
use crate::cache::facts::{Moment, Name};
use crate::cache::outline::shortest_entry;
use crate::history::long_text::{LONG_TEXT, LongText};

/// The tags of a line's facts: that a call has sent the text up to its end, and that one was cut there.
/// The value of the second is the offset of the cut before it.
const SENT: u8 = 0;
const CUT: u8 = 1;

/// A shorter line counts with the next, which bounds the work for a text of empty lines.
const SHORTEST_LINE: usize = 16;
/// A further cut has to add so many bytes to the shared start.
const WORTH_A_CUT: usize = 2 << 10;
/// A text that grows gets a cut for each call. With this many it starts again from one.
const MOST_CUTS: usize = 100;

/// Where to cut `text`, which is in the last message of a call. This also notes its lines for later calls.
pub(super) fn cut(
    evidence: &Evidence,
    (setup, history): (&Setup, &History),
    text: &LongText,
    now: Moment,
) -> Vec<usize> {
    let Some(before) = history.mark_at(text.number - 1) else { return Vec::new() };
    // A start that follows another prompt or history is in no entry, however equal it is.
    let mut context = evidence.hasher();
    let tools = setup.tools.iter().map(|tool| tool.name.as_bytes());
    for part in [before.digest.as_bytes(), setup.model.as_bytes()].into_iter().chain(tools) {
        context.update(part);
    }
    let context = context.update(setup.system.as_bytes()).finalize();
    let lines = lines(&text.text, context);

    let (table, earliest) = (&mut evidence.tables().lines, now.before(HOUR));
    let fact = |at: usize, tag| table.get_since(lines[at].1.tagged(tag), earliest);
    // An entry is found only through the same blocks, so the earlier cuts before it are made again.
    let mut cuts = Vec::new();
    let mut next = (0..lines.len()).rfind(|at| fact(*at, CUT).is_some());
    while let Some((at, earlier)) = next.and_then(|at| Some((at, fact(at, CUT)?))) {
        cuts.insert(0, at);
        let earlier = u64::from_le_bytes(earlier);
        next = lines[..at].binary_search_by_key(&earlier, |(end, _)| *end as u64).ok();
    }

    let first = LONG_TEXT.max(shortest_entry(&setup.model).saturating_sub(setup.system.len()));
    let least = cuts.last().map_or(first, |at| lines[*at].0 + WORTH_A_CUT);
    let mut far_enough = (0..lines.len()).rev().take_while(|at| lines[*at].0 >= least);
    if let Some(shared) = far_enough.find(|at| fact(*at, SENT).is_some()) {
        if cuts.len() >= MOST_CUTS {
            cuts.clear();
        }
        cuts.push(shared);
    }

    let mut earlier = 0;
    for (end, name) in cuts.iter().map(|at| lines[*at]) {
        table.renew(
            name.tagged(CUT),
            now,
            std::mem::replace(&mut earlier, end as u64).to_le_bytes(),
        );
    }
    let uncut = cuts.last().map_or(0, |at| at + 1);
    for name in sample(&lines[uncut..], earlier as usize, text.text.len()) {
        table.renew(name.tagged(SENT), now, [0; 8]);
    }
    cuts.into_iter().map(|at| lines[at].0).collect()
}

/// The end of each line at which `text` can be cut, with the name of all that comes before.
fn lines(text: &str, mut chain: blake3::Hash) -> Vec<(usize, Name)> {
    let (mut lines, mut start) = (Vec::new(), 0);
    // The service refuses a block of only white space, so the last line that has more is left whole.
    for (at, _) in text.trim_end().match_indices('\n') {
        let line = &text[start..=at];
        if line.len() >= SHORTEST_LINE {
            chain = blake3::keyed_hash(chain.as_bytes(), line.as_bytes());
            start = at + 1;
            lines.push((start, Name::of(chain)));
        }
    }
    lines
}

/// Some 40 lines of a text's part from `start` to `end`. They lie closest at both ends, since calls mostly
/// share either a heading, or all but a question. A cut thus misses a quarter of the shorter side at most.
fn sample(lines: &[(usize, Name)], start: usize, end: usize) -> impl Iterator<Item = Name> {
    let mut next = usize::MAX;
    lines.iter().rev().filter_map(move |&(offset, name)| {
        let is_taken = offset <= next && offset >= start + WORTH_A_CUT;
        is_taken.then(|| {
            next = offset - (offset - start).min(end - offset) / 4;
            name
        })
    })
}
