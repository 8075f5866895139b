//! Counts over time, in a fixed number of steps.

use serde::Serialize;

const MAX_STEPS: u64 = 60;
const MINUTE_MS: u64 = 60_000;

/// Each divides the next, so that counts merge exactly. Beyond a day, steps double.
const STEP_MINUTES: [u64; 7] = [1, 5, 15, 60, 3 * 60, 6 * 60, 24 * 60];

/// How many requests fell into each of at most 60 equal steps, from the first to the last.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// When the first step begins, in milliseconds since 1970.
    pub start_ms: u64,
    /// The length of a step.
    pub step_ms: u64,
    /// The count of each step. Without a request there are none.
    pub counts: Vec<u64>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start_ms: 0, step_ms: MINUTE_MS, counts: Vec::new() }
    }
}

impl Timeline {
    /// One bar for each step, as high as its count. A step without a request is `·`.
    pub fn sparkline(&self) -> String {
        const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let peak = self.counts.iter().copied().max().unwrap_or(0).max(1);
        let bar = |count: &u64| BARS[count.saturating_mul(8).div_ceil(peak) as usize];
        self.counts.iter().map(bar).collect()
    }

    /// Times may come in any order: writers interleave, and clocks are set back.
    pub(crate) fn add(&mut self, time_ms: u64) {
        if self.counts.is_empty() {
            (self.start_ms, self.counts) = (time_ms - time_ms % self.step_ms, vec![0]);
        }
        if time_ms < self.start_ms || self.index(time_ms) >= self.counts.len() as u64 {
            *self = self.reaching(time_ms);
        }
        let index = self.index(time_ms);
        self.counts[index as usize] += 1;
    }

    fn index(&self, time_ms: u64) -> u64 {
        (time_ms - self.start_ms) / self.step_ms
    }

    fn reaching(&self, time_ms: u64) -> Self {
        let starts = (0..self.counts.len() as u64).map(|step| self.start_ms + step * self.step_ms);
        let (first, last) = (self.start_ms.min(time_ms), starts.clone().fold(time_ms, u64::max));
        let steps = |step_ms| last / step_ms - first / step_ms + 1;
        let mut step_ms = self.step_ms;
        while steps(step_ms) > MAX_STEPS {
            let mut longer = STEP_MINUTES.into_iter().map(|minutes| minutes * MINUTE_MS);
            step_ms = longer.find(|longer| *longer > step_ms).unwrap_or(step_ms * 2);
        }
        let counts = vec![0; steps(step_ms) as usize];
        let mut wider = Self { start_ms: first - first % step_ms, step_ms, counts };
        for (start_ms, count) in starts.zip(&self.counts) {
            let index = wider.index(start_ms);
            wider.counts[index as usize] += count;
        }
        wider
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(times: impl IntoIterator<Item = u64>) -> Timeline {
        let mut timeline = Timeline::default();
        times.into_iter().for_each(|time| timeline.add(time));
        timeline
    }

    #[test]
    fn the_order_of_the_times_does_not_matter() {
        let times = || (0..2000).map(|n| 1_798_156_800_000 + n * n * 1000);
        let timeline = of(times());
        assert_eq!(timeline, of(times().rev()));
        assert_eq!((timeline.step_ms, timeline.counts.len()), (24 * 60 * MINUTE_MS, 47));
        assert_eq!((timeline.counts[0], timeline.counts.iter().sum()), (294, 2000));
    }

    #[test]
    fn the_wildest_times_fit() {
        let timeline = of([u64::MAX, 0, u64::MAX - 1]);
        assert!(timeline.counts.len() <= 60);
        assert_eq!((timeline.counts.first(), timeline.counts.last()), (Some(&1), Some(&2)));
    }

    #[test]
    fn a_single_request_shows_beside_many() {
        let minutes = [0; 100].into_iter().chain([2]).chain([3; 50]);
        assert_eq!(of(minutes.map(|minute| minute * MINUTE_MS)).sparkline(), "█·▁▄");
        assert_eq!(of([]).sparkline(), "");
    }
}
