//! What the print backend is held to.

use serde::Serialize;

use super::{Measure, Table};
use crate::contender::Name;
use crate::measure::micro;

#[derive(Serialize)]
pub(super) struct Verdict {
    pub(super) target: String,
    pub(super) at_most: f64,
    pub(super) measured: f64,
    pub(super) met: bool,
}

/// The targets whose measures are in `tables`.
pub(super) fn judge(tables: &[Table]) -> Vec<Verdict> {
    use Measure::*;
    let of = |row, name: &str| tables.iter().find_map(|table| table.median(row, name));
    let print = |row| of(row, Name::Print.label());
    let over = |a: Option<f64>, b: Option<f64>| Some(a? / b?);
    let over_floor = |row| over(print(row), of(row, Name::Floor.label()));
    let both = |row: fn(bool) -> Measure| print(row(false)).zip(print(row(true)));

    let mut verdicts = Vec::new();
    let mut hold = |target: &str, at_most, measured: Option<f64>| {
        verdicts.extend(measured.map(|measured| Verdict {
            target: target.to_owned(),
            at_most,
            measured,
            met: measured <= at_most,
        }));
    };
    hold("Warm turn, over the floor", 1.1, over_floor(Turn));
    hold("Warm turn after the long history, over the floor", 1.1, over_floor(LongTurn));
    hold("Handoff, over the floor", 1.1, over_floor(Handoff));
    hold("Import of 1,000 messages, over the floor", 1.1, over_floor(Import(1000)));
    hold("Turn after a cancel, over a cold start", 0.35, over(print(AfterCancel), print(Cold)));
    hold("Turn after a prewarm, over a cold start", 0.35, over(print(AfterPrewarm), print(Cold)));
    let follow_up = |name: Name| of(FollowUp, name.label());
    let in_pi = over(follow_up(Name::TetherPi), follow_up(Name::PiClaudeBridge));
    hold("Follow-up in Pi, over pi-claude-bridge", 0.1, in_pi);
    hold("Tokens re-cached in the agent run", 0.0, print(Recached));
    for row in micro::TEXT_BYTES.map(Find) {
        let ratio = over(of(row, micro::OURS), of(row, micro::LEAST));
        hold(&format!("{row}, over one blake3 pass"), 1.5, ratio);
    }
    let failed = both(|is_long| Failed { is_long });
    hold("Crowd: conversations that fail", 0.0, failed.map(|(short, long)| short + long));
    let memory = both(|is_long| HostMemory { is_long });
    hold("Crowd: the host's peak memory in MB", 50.0, memory.map(|(short, long)| short.max(long)));
    let seconds = both(|is_long| Seconds { is_long });
    hold("Crowd: time for ten times the history", 10.0, seconds.map(|(short, long)| long / short));
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_only_where_it_was_measured() {
        let mut table = Table::timing("", Name::Floor);
        for (row, ours) in [(Measure::Turn, 10.9), (Measure::Handoff, 11.1)] {
            table.add(row, Name::Floor, 10.0);
            table.add(row, Name::Print, ours);
        }
        table.add(Measure::LongTurn, Name::Print, 1.0);
        let verdicts = judge(&[table]);
        let verdicts: Vec<_> = verdicts.iter().map(|each| (&*each.target, each.met)).collect();
        assert_eq!(
            verdicts,
            [("Warm turn, over the floor", true), ("Handoff, over the floor", false)]
        );
    }
}
