//! What the print and SDK backends are held to.

use serde::Serialize;
use tether_testkit::suite::simulator::Program;

use super::{Measure, Table};
use crate::contender::{Name, Programs};
use crate::measure::Scale;
use crate::measure::cost::Workload;
use crate::measure::interfaces::{Interface, SHORT_HISTORY};
use crate::measure::memory::BODY_MEGABYTES;

#[derive(Serialize)]
pub(super) struct Verdict {
    pub(super) target: String,
    pub(super) at_most: f64,
    pub(super) print: Option<f64>,
    pub(super) sdk: Option<f64>,
}

/// The targets whose measures are in `tables`.
pub(super) fn judge(tables: &[Table], scale: Scale) -> Vec<Verdict> {
    use Measure::*;
    let of = |row, name: &str| tables.iter().find_map(|table| table.median(row, name));
    let over = |a: Option<f64>, b: Option<f64>| Some(a? / b?);
    let mut verdicts = Vec::new();
    let mut hold = |target: &str, at_most, measure: &dyn Fn(Name) -> Option<f64>| {
        let (print, sdk) = (measure(Name::Print), measure(Name::Sdk));
        verdicts.extend(print.or(sdk).map(|_| Verdict {
            target: target.into(),
            at_most,
            print,
            sdk,
        }));
    };

    for (program, list, plan) in [
        (Program::Pages, 1.2, 1.06),
        (Program::SlidingWindow, 1.2, 1.06),
        (Program::RetrievalInThePrompt, 1.2, 1.06),
        (Program::Template, 0.36, 0.18),
        (Program::DocumentInAShellLoop, 0.36, 0.18),
        (Program::Scratchpad, 0.4, 0.25),
    ] {
        let workload = Workload::Program(program);
        let rows = [
            (List(workload, false), list, "list price"),
            (OnPlan(workload, false), plan, "on a plan"),
        ];
        for (row, at_most, what) in rows {
            hold(&format!("{row}: {what}, over the API's"), at_most, &|name| of(row, name.label()));
        }
    }
    for row in [Turn, LongTurn, Handoff] {
        let ratio = |name: Name| over(of(row, name.label()), of(row, Name::Braked.label()));
        hold(&format!("{row}, over the floor with the brake"), 1.05, &ratio);
    }
    let import = |name: Name| of(Import(1000), name.label());
    hold("Import of 1,000 messages, over the floor", 1.1, &|name| {
        over(import(name), import(Name::Floor))
    });
    // The SDK's own cold start includes Node's, which would flatter it.
    let cold = of(Cold, Name::Print.label());
    for (row, at_most) in [
        (AfterPrewarm, 0.35),
        (AfterCancel, 0.2),
        (Edit, 0.2),
        (Screenshot, 0.25),
        (EmptyResult, 0.25),
        (FailedCommand, 0.25),
        (NextItem, 0.15),
        (Standby, 0.5),
    ] {
        hold(&format!("{row}, over print's cold start"), at_most, &|name| {
            over(of(row, name.label()), cold)
        });
    }
    hold("The batch's time, over claude-wrapper's", 0.2, &|name| {
        over(of(Batch, name.label()), of(Batch, Name::ClaudeWrapper.label()))
    });
    let one_each = scale.sub_agents as f64 + 2.0;
    hold("Launches for a parent and its sub-agents", one_each, &|name| of(FanOut, name.label()));
    hold("Tokens re-cached in the agent run", 0.0, &|name| of(Recached, name.label()));

    let mut hold_print = |target: &str, at_most, measured: Option<f64>| {
        hold(target, at_most, &|name| measured.filter(|_| name == Name::Print));
    };
    let beside_the_release = [
        ("The batch's time", Batch),
        ("Processor time for a long turn", TurnCpu),
        ("Processor time for an event", DeltaCpu),
    ];
    for (what, row) in beside_the_release {
        let ratio = over(of(row, Programs::STDIO), of(row, Programs::RELEASED));
        hold_print(&format!("{what}, over the release's"), 1.1, ratio);
    }
    for row in [SHORT_HISTORY, scale.long_history].map(Through) {
        for format in [Interface::Messages, Interface::ChatCompletions].map(Interface::label) {
            let ratio = over(of(row, format), of(row, Interface::Rust.label()));
            hold_print(&format!("{row}: {format}, over `Tether::stream`"), 1.1, ratio);
        }
    }
    let follow_up = |name: Name| of(FollowUp, name.label());
    let in_pi = over(follow_up(Name::TetherPi), follow_up(Name::PiClaudeBridge));
    hold_print("Follow-up in Pi, over pi-claude-bridge", 0.1, in_pi);
    let memory = |items| of(Items(items), Table::HOST);
    let growth = over(memory(scale.batch_items), memory(scale.batch_items / 10));
    hold_print("Stored batch: memory for ten times the items", 1.5, growth);
    for format in [Interface::Messages, Interface::ChatCompletions].map(Interface::label) {
        let [small, large] = BODY_MEGABYTES.map(|megabytes| of(Body(megabytes), format));
        hold_print(&format!("Memory for ten times the body: {format}"), 10.0, over(large, small));
    }
    let print = |row| of(row, Name::Print.label());
    let both = |row: fn(bool) -> Measure| print(row(false)).zip(print(row(true)));
    let failed = both(|is_long| Failed { is_long });
    hold_print("Crowd: conversations that fail", 0.0, failed.map(|(short, long)| short + long));
    let memory = both(|is_long| HostMemory { is_long });
    hold_print(
        "Crowd: the host's peak memory in MB",
        50.0,
        memory.map(|(short, long)| short.max(long)),
    );
    let seconds = both(|is_long| Seconds { is_long });
    hold_print(
        "Crowd: time for ten times the history",
        10.0,
        seconds.map(|(short, long)| long / short),
    );
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_only_where_it_was_measured() {
        let mut table = Table::timing("", Name::Floor);
        table.add(Measure::Turn, Name::Braked, 10.0);
        table.add(Measure::Turn, Name::Print, 15.0);
        table.add(Measure::LongTurn, Name::Print, 1.0);
        let verdicts = judge(&[table], Scale::SMOKE);
        let verdicts: Vec<_> = verdicts.iter().map(|it| (&*it.target, it.print, it.sdk)).collect();
        assert_eq!(verdicts, [("Turn, over the floor with the brake", Some(1.5), None)]);
    }
}
