//! What the oldest and the newest CLI have written, in order and in any disorder.
//!
//! `record_frames`, among the print backend's tests, makes the recordings.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::wire::Frame;
use crate::process::lines::parse_as;

pub(super) fn lines(name: &str) -> String {
    let path = format!("{}/tests/fixtures/stream/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

pub(super) fn frames(lines: &str) -> Vec<Frame> {
    lines.lines().map(|line| parse_as(line.as_bytes()).unwrap_or(Frame::Unknown)).collect()
}

pub(super) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Debug, Clone)]
pub(super) enum Mishap {
    Swap(Index, Index),
    Drop(Index),
    Repeat(Index, Index),
    Deadline(Index),
    Retire(Index),
    Interrupt(Index),
    Exit(Index),
}

pub(super) fn mishaps() -> impl Strategy<Value = Vec<Mishap>> {
    let at = any::<Index>;
    let mishap = prop_oneof![
        4 => (at(), at()).prop_map(|(a, b)| Mishap::Swap(a, b)),
        4 => at().prop_map(Mishap::Drop),
        8 => (at(), at()).prop_map(|(from, to)| Mishap::Repeat(from, to)),
        1 => at().prop_map(Mishap::Deadline),
        1 => at().prop_map(Mishap::Retire),
        2 => at().prop_map(Mishap::Interrupt),
        1 => at().prop_map(Mishap::Exit),
    ];
    prop::collection::vec(mishap, 1..5)
}

#[derive(Clone)]
pub(super) enum Happening {
    Frame(Frame),
    Deadline,
    Retire,
    Interrupt,
    Exit,
}

pub(super) fn disorder(frames: &[Frame], mishaps: Vec<Mishap>) -> Vec<Happening> {
    let mut steps: Vec<_> = frames.iter().cloned().map(Happening::Frame).collect();
    for mishap in mishaps {
        let count = steps.len();
        match mishap {
            Mishap::Swap(a, b) => steps.swap(a.index(count), b.index(count)),
            Mishap::Drop(at) => drop(steps.remove(at.index(count))),
            Mishap::Repeat(from, to) => steps.insert(to.index(count), from.get(&steps).clone()),
            Mishap::Deadline(at) => steps.insert(at.index(count), Happening::Deadline),
            Mishap::Retire(at) => steps.insert(at.index(count), Happening::Retire),
            Mishap::Interrupt(at) => steps.insert(at.index(count), Happening::Interrupt),
            Mishap::Exit(at) => steps.insert(at.index(count), Happening::Exit),
        }
    }
    steps
}
