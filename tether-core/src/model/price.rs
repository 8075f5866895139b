//! What tokens cost at the API's list prices. A plan is not billed these.

use crate::Usage;

/// In cents for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Price {
    input: u32,
    output: u32,
    cache_read: u32,
    /// A request with more input than this costs so many times as much.
    surcharge: Option<(u64, u32)>,
}

impl Price {
    pub(super) const fn of(input: u32, output: u32, cache_read: u32) -> Option<Self> {
        Some(Self { input, output, cache_read, surcharge: None })
    }

    pub(super) const HAIKU_5_5: Option<Self> =
        Some(Self { input: 10, output: 50, cache_read: 1, surcharge: Some((100_000, 5)) });

    /// What a read from the cache costs, as a share of plain input.
    pub fn read_share(self) -> f64 {
        f64::from(self.cache_read) / f64::from(self.input)
    }

    /// What the tokens of one request cost, in dollars.
    pub fn of_request(self, usage: Usage) -> f64 {
        let input = usage.input as f64
            + usage.cache_write_5m() as f64 * 1.25
            + usage.cache_write_1h as f64 * 2.0;
        let cents = input * f64::from(self.input)
            + usage.cache_read as f64 * f64::from(self.cache_read)
            + usage.output as f64 * f64::from(self.output);
        let factor = self
            .surcharge
            .filter(|(above, _)| usage.total_input() > *above)
            .map_or(1, |(_, it)| it);
        cents * f64::from(factor) / 1e8
    }
}
