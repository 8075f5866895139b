//! Moving a conversation to another account, and keeping it there.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::backend::Digest;
use crate::{Account, Error, ErrorKind, Selection, clock};

const REMEMBERED_MOVES: usize = 256;

/// The conversations that have left their account. Going back would lose the prompt cache again.
#[derive(Debug, Default)]
pub(crate) struct Moves(Mutex<VecDeque<Move>>);

#[derive(Debug)]
struct Move {
    conversation: Digest,
    from: Arc<str>,
    to: Arc<str>,
}

impl Moves {
    /// The accounts in the order in which to try them.
    pub(crate) fn order(&self, conversation: Digest, selection: &Selection) -> Vec<Account> {
        let moves = self.0.lock();
        let from = &selection.account.name;
        let moved = moves.iter().find(|m| m.conversation == conversation && m.from == *from);
        let mut accounts = selection.fallbacks.clone();
        accounts.insert(0, selection.account.clone());
        accounts.sort_by_key(|account| moved.is_none_or(|moved| moved.to != account.name));
        accounts
    }

    pub(crate) fn forget(&self, conversation: Digest) {
        self.0.lock().retain(|moved| moved.conversation != conversation);
    }

    pub(crate) fn settle(&self, conversation: Digest, from: &Arc<str>, to: &Arc<str>) {
        let mut moves = self.0.lock();
        moves.retain(|moved| moved.conversation != conversation);
        if from != to {
            moves.push_front(Move { conversation, from: from.clone(), to: to.clone() });
            moves.truncate(REMEMBERED_MOVES);
        }
    }
}

/// The error for a call that every account has refused. It lifts with the earliest of them.
pub(crate) fn none_left(refusals: &[(Arc<str>, Error)], now: SystemTime) -> Error {
    let describe = |(name, error): &(Arc<str>, Error)| match error.resets_at() {
        Some(reset) => format!("{name:?} resets {}", clock::in_words(reset, now)),
        None => format!("{name:?}: {error}"),
    };
    let each: Vec<_> = refusals.iter().map(describe).collect();
    let only_overage = refusals.iter().all(|(_, error)| error.kind() == ErrorKind::Overage);
    let kind = if only_overage { ErrorKind::Overage } else { ErrorKind::UsageLimit };
    let earliest = refusals.iter().filter_map(|(_, error)| error.resets_at()).min();
    Error::new(kind, format!("no account has allowance left: {}", each.join("; ")))
        .with_reset(earliest)
        .with_remedy(refusals.iter().find_map(|(_, error)| error.remedy().cloned()))
}
