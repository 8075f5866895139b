//! Bounds on what programs pay, by the simulator.
#![cfg(unix)]

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tether_core::backend::Reuse;
use tether_testkit::suite::simulator::{Call, Cost, Program, interleave, simulate, simulate_on};

const SONNET: &str = "claude-sonnet-5-5";
/// They differ in the shortest prefix that they cache, and in the price of a read.
const MODELS: [&str; 4] = [SONNET, "claude-haiku-4-5", "claude-opus-4-7", "claude-fable-5-2"];
const CALLS: usize = 20;

/// The most that 20 calls may cost, as a share of the API's price: at list prices, and on a plan.
fn bound(program: Program) -> (f64, f64) {
    match program {
        Program::Template | Program::DocumentInAShellLoop | Program::Agent | Program::SlowChat => {
            (0.36, 0.18)
        }
        Program::Scratchpad | Program::ItemsUnderALongPrompt => (0.4, 0.25),
        // The API keeps such a marker for five minutes, and tether for an hour.
        Program::MarkedDocument => (1.5, 1.01),
        // A second call has the benefit of the doubt for longer than a first.
        Program::TwoStepJobs => (1.45, 1.01),
        _ => (1.2, 1.01),
    }
}

#[test]
fn each_program_keeps_its_bound_on_each_model() {
    for (seed, model) in (0..).zip(MODELS) {
        // The TUI places breakpoints only at a launch.
        let reuse = if seed % 2 == 0 { Reuse::Standby } else { Reuse::Append };
        for program in Program::ALL {
            let prices = simulate_on(reuse, &program.calls(model, seed, CALLS));
            let (Cost { list, plan, .. }, (most_list, most_plan)) =
                (prices.tether / prices.api, bound(program));
            assert!(
                list <= most_list && plan <= most_plan,
                "{program:?} on {model}: {list:.2}, {plan:.2}"
            );
            let over_the_best = prices.tether / prices.hindsight;
            assert!(
                over_the_best.list >= 1.0 && over_the_best.plan >= 1.0,
                "{program:?}: {over_the_best:?}"
            );
        }
    }
}

#[test]
fn no_size_of_page_is_written_for_ever() {
    for size in [500, 1500, 2100, 3000, 5000, 12_000, 17_000] {
        for program in [Program::Pages, Program::RetrievalInThePrompt, Program::TwoStepJobs] {
            let prices = simulate(&program.calls_of_size(SONNET, 1, CALLS, size));
            let written: u64 = prices.usages[CALLS / 2..].iter().map(|it| it.cache_write()).sum();
            assert_eq!(written, 0, "{program:?} with {size} bytes");
        }
    }
}

#[test]
fn the_default_hour_pays_off_at_the_first_pause() {
    let mut calls = Program::MarkedDocument.calls(SONNET, 1, CALLS);
    calls[CALLS / 2].pause = Duration::from_mins(10);
    let prices = simulate(&calls);
    assert!(
        prices.tether.list < prices.api.list && prices.tether.plan < 0.6 * prices.api.plan,
        "{prices:?}"
    );
}

fn program() -> impl Strategy<Value = Program> {
    prop::sample::select(&Program::ALL[..])
}

/// Small enough to run fast, and large enough for the models that cache from 2,048 tokens on.
fn calls(program: Program, model: &str, seed: u64, count: usize) -> Vec<Call> {
    program.calls_of_size(model, seed, count, 10_000 + seed as usize % 8000)
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    /// Each change costs a few wrong bets, and never more.
    #[test]
    fn a_program_that_changes_its_habits_is_not_trapped(
        phases in prop::collection::vec((program(), any::<u64>()), 2..4),
        model in prop::sample::select(&MODELS[..]),
    ) {
        let phases: Vec<_> = phases.into_iter().map(|(program, seed)| calls(program, model, seed, 16)).collect();
        let together = simulate(&phases.concat());
        let mut apart = Cost::default();
        phases.iter().for_each(|phase| apart += simulate(phase).tether);
        let (of_apart, of_the_api) = (together.tether / apart, together.tether / together.api);
        prop_assert!(of_apart.list <= 1.4 && of_apart.plan <= 1.4, "{of_apart:?}");
        prop_assert!(of_the_api.list <= 1.5 && of_the_api.plan <= 1.01, "{of_the_api:?}");
    }

    #[test]
    fn a_conversation_is_cached_whatever_runs_beside_it(other in program(), seed in any::<u64>()) {
        prop_assume!(!matches!(other, Program::SlowChat | Program::RareChat));
        let agent = calls(Program::Agent, SONNET, seed, 12);
        let mixed = interleave(agent, calls(other, SONNET, seed ^ 1, 24), seed);
        let (is_the_agents, all): (Vec<_>, Vec<_>) = mixed.into_iter().unzip();
        let usages = simulate(&all).usages.into_iter().zip(is_the_agents);
        let usages: Vec<_> = usages.filter_map(|(usage, is_own)| is_own.then_some(usage)).collect();
        // Its second call writes, unless many jobs just like it have ended there.
        let first = if other == Program::TwoStepJobs { 2 } else { 1 };
        for pair in usages[first..].windows(2) {
            prop_assert_eq!(pair[1].cache_read, pair[0].total(), "{:?}", usages);
        }
    }

    #[test]
    fn two_programs_side_by_side_pay_little_more_than_the_api(programs in [program(), program()], seed in any::<u64>()) {
        let [first, second] = [0, 1].map(|at| calls(programs[at], SONNET, seed ^ at as u64, CALLS));
        let prices = simulate(&Vec::from_iter(interleave(first, second, seed).into_iter().map(|(_, call)| call)));
        let ratio = prices.tether / prices.api;
        prop_assert!(ratio.list <= 1.5 && ratio.plan <= 1.01, "{ratio:?}");
    }
}
