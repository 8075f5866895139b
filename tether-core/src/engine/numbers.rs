//! A number for each conversation, by which a record can name it with no digest of its text.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::backend::Digest;

/// A conversation that has been silent for so many others gets a new number.
const REMEMBERED: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Numbers(Mutex<Given>);

#[derive(Debug, Default)]
struct Given {
    /// From the one that was used last.
    recent: VecDeque<(Digest, u64)>,
    highest: u64,
}

impl Numbers {
    pub(crate) fn of(&self, conversation: Digest) -> u64 {
        let Given { recent, highest } = &mut *self.0.lock();
        let known =
            recent.iter().position(|(it, _)| *it == conversation).and_then(|at| recent.remove(at));
        let number = known.map_or(*highest + 1, |(_, number)| number);
        *highest = number.max(*highest);
        recent.truncate(REMEMBERED - 1);
        recent.push_front((conversation, number));
        number
    }
}
