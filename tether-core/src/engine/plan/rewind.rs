//! Which process a call takes when none holds its history up to the last reply.

use super::{Reach, Slot, SlotState, Wanted};
use crate::Block;

/// Of the `slots` that the call may take, the one that has to be fed the fewest messages. On equal cost
/// the call's own process beats a spare. Another conversation's is the last choice, whatever it costs.
pub(super) fn cheapest<'a>(
    slots: impl Iterator<Item = &'a Slot>,
    wanted: Wanted<'_>,
) -> Option<&'a Slot> {
    let fitting = slots.filter(|slot| wanted.may_rewind && slot.signature == *wanted.signature);
    let claimed = fitting.filter_map(|slot| Some((slot, claim(slot, wanted)?)));
    let priced =
        claimed.filter_map(|(slot, claim)| Some((slot, claim, cost(slot, claim, wanted)?)));
    let best = priced.min_by_key(|(_, claim, cost)| (*claim == Claim::Evictee, *cost, *claim));
    best.map(|(slot, ..)| slot)
}

/// Why a call may take a process, from the best reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Own,
    Spare,
    /// It is another conversation's, which would lose it to this call's launch anyway.
    Evictee,
}

fn claim(slot: &Slot, wanted: Wanted<'_>) -> Option<Claim> {
    let repeats = slot.conversation.as_deref() == wanted.conversation
        && slot.marks.first() == Some(&wanted.history.end());
    match slot.state {
        _ if slot.hides_thinking && !repeats && !wanted.is_related(slot) => None,
        // The standby serves imports, which can give it another prompt and other tools.
        SlotState::Spare(_, Reach::AnySetup) => None,
        SlotState::Spare(_, Reach::AnyHistory) => Some(Claim::Spare),
        SlotState::Spare(..) if slot.end.blocks == 0 => Some(Claim::Spare),
        _ if wanted.one_off => None,
        _ if repeats || wanted.shares_key(slot) => Some(Claim::Own),
        // A call that only opens as this one did may be its sub-agent, and the parent still needs the process.
        SlotState::AwaitingResults => None,
        _ if wanted.is_related(slot) => Some(Claim::Own),
        _ => (wanted.evictee == Some(slot.id)).then_some(Claim::Evictee),
    }
}

/// How many messages `slot` lacks, if they are few enough and can be fed.
fn cost(slot: &Slot, claim: Claim, Wanted { history, .. }: Wanted<'_>) -> Option<usize> {
    let mut places = slot.marks.iter().enumerate();
    let (back, (first, _)) =
        places.find_map(|(back, mark)| Some((back, history.place_of(*mark)?)))?;
    let lacking = history.messages().get(first..)?;
    // A rewind replaces a tail, or takes another branch. Rewriting results that were answered is neither.
    let rewrites_results = back > 0
        && lacking.len() > 1
        && matches!(lacking[0].content.first(), Some(Block::ToolResult(_)));
    (!rewrites_results || claim != Claim::Own).then_some(lacking.len())
}
