//! The least that a workload could cost. Each line is priced by itself, from the times at which it is sent
//! behind the same prefix.

use std::collections::HashMap;
use std::time::Duration;

use super::{Call, Cost};
use crate::upstream::Usage;

/// The sizes of a line and the times at which it is sent, by a digest of all up to its end.
type Lines = HashMap<blake3::Hash, (usize, Vec<Duration>)>;

pub(super) fn cost(calls: &[Call]) -> Cost {
    let (mut by_model, mut now) = (HashMap::<&str, Lines>::new(), Duration::ZERO);
    for Call { body, pause, .. } in calls {
        now += *pause;
        let lines = by_model.entry(body["model"].as_str().unwrap_or_default()).or_default();
        let messages = body["messages"].as_array().into_iter().flatten();
        let blocks =
            messages.flat_map(|message| message["content"].as_array().into_iter().flatten());
        let outputs = blocks.map(|block| block.get("text").unwrap_or(&block["content"]));
        let texts = [&body["system"]].into_iter().chain(outputs).filter_map(|it| it.as_str());
        let mut prefix = blake3::hash(&[]);
        for line in texts.flat_map(|text| text.split_inclusive('\n')) {
            prefix = blake3::keyed_hash(prefix.as_bytes(), line.as_bytes());
            lines.entry(prefix).or_insert((line.len(), Vec::new())).1.push(now);
        }
    }
    let mut total = Cost::default();
    for (model, lines) in by_model {
        let price = |usage| Cost::of(model, usage);
        let prices = [
            price(Usage { cache_read: 1, ..Usage::default() }),
            price(Usage { cache_write_5m: 1, ..Usage::default() }),
            price(Usage { cache_write_1h: 1, ..Usage::default() }),
        ];
        for (bytes, times) in lines.values() {
            let on =
                |list: fn(Cost) -> f64| cheapest(times, prices.map(list)) * *bytes as f64 / 4.0;
            total += Cost { list: on(|it| it.list), plan: on(|it| it.plan) };
        }
    }
    total
}

/// The least that a token costs which is sent at these `times`.
fn cheapest(times: &[Duration], [read, brief, long]: [f64; 3]) -> f64 {
    // The least so far that leaves it in no entry, in one of five minutes, and in one of an hour.
    let (mut least, mut before) = ([0.0, f64::INFINITY, f64::INFINITY], Duration::ZERO);
    for &time in times {
        let (any, gap) = (least.into_iter().fold(f64::INFINITY, f64::min), time - before);
        let kept = |cost: f64, minutes| {
            if gap < Duration::from_mins(minutes) { cost + read } else { f64::INFINITY }
        };
        least = [any + 1.0, kept(least[1], 5).min(any + brief), kept(least[2], 60).min(any + long)];
        before = time;
    }
    least.into_iter().fold(f64::INFINITY, f64::min)
}
