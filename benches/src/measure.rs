//! The measures. Each runs its contenders in turn, in an order that changes from round to round,
//! so that a drift of the machine falls on all alike.

pub(crate) mod agent;
pub(crate) mod batch;
pub(crate) mod cost;
pub(crate) mod cpu;
pub(crate) mod crowd;
pub(crate) mod interfaces;
pub(crate) mod launch;
pub(crate) mod memory;
pub(crate) mod micro;
pub(crate) mod reuse;
pub(crate) mod warm;

use std::time::Duration;

use serde::Serialize;

use crate::Result;
use crate::chat::Chat;
use crate::contender::Contender;
use crate::workload::{new_words, text_reply};

/// How much is measured.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Scale {
    /// The rest before each timed call, in which any process can finish its last turn's work.
    pub(crate) pause_ms: u64,
    /// The rest after a prewarm, and before a standby is used: the user is typing.
    pub(crate) typing_ms: u64,
    /// Processes per contender for the warm measures, since no two are equally fast.
    pub(crate) processes: usize,
    /// Timed turns of each kind on each of them.
    pub(crate) turns: usize,
    pub(crate) long_history: usize,
    /// Messages to import, and how often.
    pub(crate) imports: &'static [(usize, usize)],
    pub(crate) starts: usize,
    pub(crate) agent_turns: usize,
    /// Of the crowd, and the calls of a batch.
    pub(crate) conversations: usize,
    pub(crate) batch_items: usize,
    pub(crate) sub_agents: usize,
    pub(crate) calls_of_a_workload: usize,
    pub(crate) micro_bytes: usize,
    pub(crate) micro_rounds: usize,
    pub(crate) stored_notes: usize,
}

impl Scale {
    pub(crate) const FULL: Self = Self {
        pause_ms: 50,
        typing_ms: 1500,
        processes: 8,
        turns: 6,
        long_history: 1000,
        imports: &[(10, 3), (100, 3), (1000, 21), (10_000, 3)],
        starts: 9,
        agent_turns: 100,
        conversations: 200,
        batch_items: 10_000,
        sub_agents: 8,
        calls_of_a_workload: 10,
        micro_bytes: 10_000_000,
        micro_rounds: 41,
        stored_notes: 100_000,
    };

    pub(crate) const SMOKE: Self = Self {
        pause_ms: 0,
        typing_ms: 0,
        processes: 1,
        turns: 1,
        long_history: 10,
        imports: &[(10, 1)],
        starts: 1,
        agent_turns: 5,
        conversations: 1,
        batch_items: 10,
        sub_agents: 1,
        calls_of_a_workload: 2,
        micro_bytes: 100_000,
        micro_rounds: 1,
        stored_notes: 1000,
    };

    async fn typing(self) {
        tokio::time::sleep(Duration::from_millis(self.typing_ms)).await;
    }

    async fn pause(self) {
        tokio::time::sleep(Duration::from_millis(self.pause_ms)).await;
    }
}

/// The indices below `count`, each round from another start and every other round backwards.
fn order(count: usize, round: usize) -> impl Iterator<Item = usize> {
    let place = move |step| if round.is_multiple_of(2) { step } else { count - 1 - step };
    (0..count).map(move |step| (place(step) + round / 2) % count)
}

/// Times a turn that gets a text reply.
async fn turn(contender: &Contender, chat: &mut dyn Chat) -> Result<f64> {
    let words = new_words();
    blame(contender, contender.site.time(text_reply(), &words, chat.say(&words)).await)
}

fn blame<T>(contender: &Contender, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| format!("{}: {error}", contender.name.label()).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn everyone_runs_once_a_round_and_comes_first_equally_often() {
        let rounds: Vec<Vec<_>> = (0..6).map(|round| super::order(3, round).collect()).collect();
        assert_eq!(rounds, [[0, 1, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1], [2, 0, 1], [1, 0, 2]]);
    }
}
