//! The names of the rows.

use std::fmt;

use serde::{Serialize, Serializer};
use tether_testkit::suite::simulator::Program;

use crate::measure::cost::{self, Workload};

/// A row of a table. Rows are shown in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    Turn,
    TurnAtOnce,
    LongTurn,
    Handoff,
    LongHandoff,
    Memory,
    LongMemory,
    SharedMemory,
    /// Of so many messages.
    Import(usize),
    Cold,
    AfterPrewarm,
    AfterCancel,
    Edit,
    Screenshot,
    EmptyResult,
    FailedCommand,
    NextItem,
    Standby,
    TurnCpu,
    DeltaCpu,
    Batch,
    FanOut,
    /// In a stored batch.
    Items(usize),
    /// Of so many megabytes.
    Body(usize),
    FollowUp,
    /// Each of these two with the host's markers, or with none.
    List(Workload, bool),
    OnPlan(Workload, bool),
    Simulated(Program),
    /// A warm turn through an interface, after so many messages.
    Through(usize),
    Recached,
    Written,
    Requests,
    Launches,
    Failed {
        is_long: bool,
    },
    HostMemory {
        is_long: bool,
    },
    Seconds {
        is_long: bool,
    },
    /// In a history whose texts have so many bytes.
    Find(usize),
    Plan,
    Transcript,
    Decode,
    /// Among so many records.
    Notes(usize),
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let history =
            |is_long| if is_long { "long history" } else { "a tenth of the long history" };
        match *self {
            Self::Turn => write!(f, "Turn"),
            Self::TurnAtOnce => write!(f, "Turn, no pause"),
            Self::LongTurn => write!(f, "Turn, long history"),
            Self::Handoff => write!(f, "Handoff"),
            Self::LongHandoff => write!(f, "Handoff, long history"),
            Self::Memory => write!(f, "Short history"),
            Self::LongMemory => write!(f, "Long history"),
            Self::Import(messages) => write!(f, "{} messages", grouped(messages as u64)),
            Self::Cold => write!(f, "Cold start"),
            Self::AfterPrewarm => write!(f, "After a prewarm"),
            Self::AfterCancel => write!(f, "Straight after a cancel"),
            Self::SharedMemory => write!(f, "Shared by all"),
            Self::Edit => write!(f, "An edit of the last message"),
            Self::Screenshot => write!(f, "A screenshot"),
            Self::EmptyResult => write!(f, "An empty result"),
            Self::FailedCommand => write!(f, "A failed command"),
            Self::NextItem => write!(f, "The next item of a batch"),
            Self::Standby => write!(f, "An import on a standby"),
            Self::TurnCpu => write!(f, "A warm turn after twice the long history"),
            Self::DeltaCpu => write!(f, "Each event of a reply"),
            Self::Batch => write!(f, "Seconds for the batch"),
            Self::FanOut => write!(f, "Launches for the sub-agents"),
            Self::Items(items) => write!(f, "{} items", grouped(items as u64)),
            Self::Body(megabytes) => write!(f, "A body of {megabytes} MB"),
            Self::FollowUp => write!(f, "Follow-up"),
            Self::List(workload, is_marked) | Self::OnPlan(workload, is_marked) => {
                write!(f, "{}{}", workload.label(), if is_marked { ", marked" } else { "" })
            }
            Self::Simulated(program) => write!(f, "{}", cost::label(program)),
            Self::Through(messages) => write!(f, "After {} messages", grouped(messages as u64)),
            Self::Recached => write!(f, "Tokens re-cached"),
            Self::Written => write!(f, "Tokens cached in all"),
            Self::Requests => write!(f, "Requests"),
            Self::Launches => write!(f, "Launches"),
            Self::Failed { is_long } => write!(f, "Failures, {}", history(is_long)),
            Self::HostMemory { is_long } => write!(f, "Host's peak MB, {}", history(is_long)),
            Self::Seconds { is_long } => write!(f, "Seconds, {}", history(is_long)),
            Self::Find(bytes) => {
                write!(f, "Find the process, texts of {} bytes", grouped(bytes as u64))
            }
            Self::Plan => write!(f, "Plan alone"),
            Self::Transcript => write!(f, "Write the long history's transcript"),
            Self::Decode => write!(f, "Decode 1,000 deltas"),
            Self::Notes(records) => {
                write!(f, "An import's notes, among {} records", grouped(records as u64))
            }
        }
    }
}

impl Serialize for Measure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Three significant digits, or all of a whole or large number.
pub(super) fn figure(value: f64) -> String {
    if value < 0.0 {
        return format!("-{}", figure(-value));
    }
    if value >= 100.0 || value.fract() == 0.0 {
        return grouped(value.round() as u64);
    }
    format!("{value:.*}", (2.0 - value.log10().floor()) as usize)
}

pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.0, 0.01234, 7.0, 7.126, 42.24, 1_204_005.6].map(super::figure);
        assert_eq!(shown, ["0", "0.0123", "7", "7.13", "42.2", "1,204,006"]);
    }
}
