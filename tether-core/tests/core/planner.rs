//! The planner, over arbitrary pools.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use tether_core::backend::{History, Identity};
use tether_core::plan::{Reach, Signature, Slot, SlotState, Wanted, plan};
use tether_core::{Account, Block, Cause, Message, ProcessId, Request, Route};
use tokio::time::Instant;

use crate::arbitrary::{self, seeded};

fn signature(model: &str) -> Signature {
    let request = Request::new(model, []);
    Signature::new(request.setup(), &Account::default(), &Identity::new("test", "1"))
}

/// A slot, described by how it relates to the call.
#[derive(Debug, Clone)]
struct Sketch {
    state: SlotState,
    model: &'static str,
    key: Option<&'static str>,
    /// How many of the call's messages it lacks.
    behind: usize,
    edited: bool,
    seconds_left: Option<u64>,
}

impl Sketch {
    fn slot(&self, id: usize, history: &[Message], now: Instant) -> Slot {
        let mut held = history[..history.len() - self.behind].to_vec();
        if self.edited {
            held.insert(0, Message::user("edited"));
        }
        let (id, held) = (ProcessId(id as u64), History::new(held).unwrap());
        let mut slot = Slot::new(id, self.state, signature(self.model), &held);
        slot.conversation = self.key.map(Into::into);
        slot.expires_at = self.seconds_left.map(|left| now + Duration::from_secs(left));
        slot
    }

    fn is_live(&self) -> bool {
        !matches!(self.state, SlotState::Gone(_)) && self.seconds_left != Some(0)
    }

    fn can_serve(&self) -> bool {
        self.is_live() && self.model == "sonnet" && self.behind == 1 && !self.edited
    }
}

fn key() -> impl Strategy<Value = Option<&'static str>> {
    select(&[None, Some("a"), Some("b")])
}

fn sketch() -> impl Strategy<Value = Sketch> {
    let (spare, gone) =
        (SlotState::Spare(Cause::Prewarm, Reach::Conversation), SlotState::Gone(Cause::Evicted));
    let state = select(vec![SlotState::Idle, SlotState::AwaitingResults, spare, gone]);
    let (model, behind) = (select(&["sonnet", "sonnet", "opus"]), select(&[1, 1, 1, 2, 3]));
    let left = select(&[None, Some(0), Some(1)]);
    (state, model, key(), behind, proptest::bool::weighted(0.2), left).prop_map(
        |(state, model, key, behind, edited, seconds_left)| Sketch {
            state,
            model,
            key,
            behind,
            edited,
            seconds_left,
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_latest_process_that_can_serve_is_taken_and_only_the_keys_others_go(
        messages in arbitrary::history(),
        pool in proptest::collection::vec(sketch(), 0..7),
        key in key(),
    ) {
        let now = Instant::now();
        let slots: Vec<_> = (0..).zip(&pool).map(|(id, s)| s.slot(id, &messages, now)).collect();
        let (signature, history) = (signature("sonnet"), History::new(messages).unwrap());
        let mut wanted = Wanted::new(&signature, &history);
        wanted.conversation = key;
        let plan = plan(&slots, wanted, now);

        let taken = pool.iter().rposition(Sketch::can_serve);
        prop_assert_eq!(plan.process, taken.map(|id| ProcessId(id as u64)));
        let route = match (taken.map(|id| pool[id].state), history.unanswered()) {
            (None | Some(SlotState::Spare(..)), _) => Route::Import,
            (_, [Block::ToolResult(_), ..]) => Route::Handoff,
            _ => Route::Append,
        };
        prop_assert_eq!(plan.route, route);
        prop_assert_eq!(plan.cause.is_some(), route == Route::Import);

        let is_left = |id: &usize| {
            key.is_some() && pool[*id].key == key && pool[*id].is_live() && Some(*id) != taken
        };
        let left: Vec<_> = (0..pool.len()).rev().filter(is_left).collect();
        let superseded: Vec<_> = plan.superseded.iter().map(|(id, _)| id.0 as usize).collect();
        prop_assert_eq!(superseded, left);
    }
}

#[test]
fn a_lost_spare_with_no_history_explains_no_other_conversation() {
    let (signature, empty) = (signature("sonnet"), History::new(Vec::new()).unwrap());
    let slot = Slot::new(ProcessId(1), SlotState::Gone(Cause::Expired), signature.clone(), &empty);
    let history = History::new(vec![Message::user("hello")]).unwrap();
    let plan = plan(&[slot], Wanted::new(&signature, &history), Instant::now());
    assert_eq!(plan.cause, Some(Cause::NewConversation));
}
