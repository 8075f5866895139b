//! Samples by measure and contender, and their statistics.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Measure;

#[derive(Serialize)]
pub(crate) struct Table {
    pub(super) title: &'static str,
    pub(super) unit: &'static str,
    /// The contender that ratios refer to.
    pub(super) base: Option<&'static str>,
    /// The machine's load before and after.
    pub(super) load: [f64; 2],
    /// In the order of their first appearance.
    #[serde(skip)]
    pub(super) contenders: Vec<&'static str>,
    pub(super) rows: BTreeMap<Measure, BTreeMap<&'static str, Cell>>,
}

pub(super) enum Cell {
    /// Sorted, and never empty.
    Samples(Vec<f64>),
    Cannot(&'static str),
}

impl Table {
    pub(crate) const WARM: &str = "Calls on a live process";
    pub(crate) const IMPORT: &str = "Imports";
    pub(crate) const START: &str = "Starts";
    pub(crate) const REUSE: &str = "Calls that need no launch";
    pub(crate) const CPU: &str = "The program's own processor time";
    pub(crate) const BATCH: &str = "Many calls at once";
    pub(crate) const PI: &str = "Turns in Pi";
    pub(crate) const AGENT: &str = "The disturbed agent run, by the stand-in's model of the cache";
    pub(crate) const LIST: &str = "Price";
    pub(crate) const PLAN: &str = "Price on a plan";
    pub(crate) const SIMULATED: &str = "Price in the simulator";
    pub(crate) const INTERFACES: &str = "A warm turn through each interface";
    pub(crate) const CROWD: &str = "The crowd";
    pub(crate) const STORED_BATCH: &str = "Peak memory of a host that runs a stored batch";
    pub(crate) const SERVICE_MEMORY: &str = "What a body adds to the peak memory of a host";
    /// The contender where no backend of the CLI's takes part.
    pub(crate) const HOST: &str = "tether";
    pub(crate) const MICRO: &str = "Micro-benchmarks";

    pub(crate) fn new(title: &'static str, unit: &'static str) -> Self {
        let (load, contenders, rows) = Default::default();
        Self { title, unit, base: None, load, contenders, rows }
    }

    pub(crate) fn timing(title: &'static str, base: impl Into<&'static str>) -> Self {
        Self { base: Some(base.into()), ..Self::new(title, "ms") }
    }

    pub(super) fn at_load(self, load: [f64; 2]) -> Self {
        Self { load, ..self }
    }

    pub(crate) fn add(&mut self, row: Measure, contender: impl Into<&'static str>, sample: f64) {
        if let Cell::Samples(samples) = self.cell(row, contender.into()) {
            samples.insert(samples.partition_point(|other| *other < sample), sample);
        }
    }

    pub(crate) fn cannot(
        &mut self,
        row: Measure,
        contender: impl Into<&'static str>,
        reason: &'static str,
    ) {
        *self.cell(row, contender.into()) = Cell::Cannot(reason);
    }

    fn cell(&mut self, row: Measure, contender: &'static str) -> &mut Cell {
        if !self.contenders.contains(&contender) {
            self.contenders.push(contender);
        }
        self.rows.entry(row).or_default().entry(contender).or_insert(Cell::Samples(Vec::new()))
    }

    pub(super) fn median(&self, row: Measure, contender: &str) -> Option<f64> {
        Some(self.rows.get(&row)?.get(contender)?.quartiles()?[1])
    }

    /// The median of `contender` over that of the base.
    pub(super) fn ratio(&self, row: Measure, contender: &str) -> Option<f64> {
        let base = self.base.filter(|base| *base != contender)?;
        Some(self.median(row, contender)? / self.median(row, base)?)
    }
}

impl Cell {
    pub(super) fn quartiles(&self) -> Option<[f64; 3]> {
        let Self::Samples(samples) = self else { return None };
        Some([0.25, 0.5, 0.75].map(|share| {
            let place = share * (samples.len() - 1) as f64;
            let (below, above) = (samples[place as usize], samples[place.ceil() as usize]);
            below + (above - below) * place.fract()
        }))
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self {
            Self::Cannot(reason) => map.serialize_entry("cannot", reason)?,
            Self::Samples(samples) => {
                map.serialize_entry("samples", &samples.len())?;
                let quartiles = self.quartiles().into_iter().flatten();
                let values = samples.first().copied().into_iter().chain(quartiles);
                let names = ["least", "lower_quartile", "median", "upper_quartile", "most"];
                for (name, value) in names.into_iter().zip(values.chain(samples.last().copied())) {
                    map.serialize_entry(name, &((value * 1e4).round() / 1e4))?;
                }
            }
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_and_ratios_come_from_unordered_samples() {
        let mut table = Table::timing("", "base");
        [8.0, 2.0, 6.0, 4.0].into_iter().for_each(|time| table.add(Measure::Turn, "ours", time));
        table.add(Measure::Turn, "base", 2.0);
        table.cannot(Measure::Turn, "peer", "no");
        assert_eq!(table.rows[&Measure::Turn]["ours"].quartiles(), Some([3.5, 5.0, 6.5]));
        let ratios = ["ours", "base", "peer"].map(|name| table.ratio(Measure::Turn, name));
        assert_eq!(ratios, [Some(2.5), None, None]);
    }
}
