//! Reads a CPU's file, and refuses one that the model could not run.

use super::{Caches, Error, FORMAT, Latency, PageSize, Spec, Vendor};
use crate::Cost;
use crate::amu::GROUP_SIZE;

impl Spec {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let table: toml::Table = text.parse()?;
        if table.get("format") != Some(&FORMAT.into()) {
            return Err(Error::Format);
        }
        let spec: Self = toml::from_str(text)?;
        spec.check_keys(&table)?;
        spec.check_sources(&table.into())?;
        spec.check_numbers()?;
        Ok(spec)
    }

    /// Each architecture has tables and costs of its own.
    fn check_keys(&self, table: &toml::Table) -> Result<(), Error> {
        let is_arm = self.vendor == Vendor::Arm;
        let check = |name: String, is_given: bool, is_own: bool, is_optional: bool| match is_given {
            false if is_own && !is_optional => Err(Error::Missing(name)),
            true if !is_own => Err(Error::Foreign(name)),
            _ => Ok(()),
        };
        for (name, is_own, is_optional) in [
            ("speculation", !is_arm, false),
            ("pmu", !is_arm, false),
            ("energy", !is_arm, true),
            ("cpuid", !is_arm, true),
            ("first_efficiency_core", !is_arm, true),
            ("amu", is_arm, false),
        ] {
            check(name.into(), table.contains_key(name), is_own, is_optional)?;
        }
        Cost::ALL.iter().try_for_each(|&cost| {
            let is_given = table["costs"].get(cost.name()).is_some();
            let is_own = Cost::all_of(is_arm).any(|own| own == cost);
            check(cost.name().into(), is_given, is_own, cost.is_optional())
        })
    }

    fn check_sources(&self, value: &toml::Value) -> Result<(), Error> {
        if let Some(source) = value.get("source").and_then(toml::Value::as_str)
            && source != "assumed"
            && !self.sources.contains_key(source)
        {
            return Err(Error::UnknownSource(source.into()));
        }
        match value {
            toml::Value::Table(table) => table.values().try_for_each(|v| self.check_sources(v)),
            toml::Value::Array(array) => array.iter().try_for_each(|v| self.check_sources(v)),
            _ => Ok(()),
        }
    }

    fn check_numbers(&self) -> Result<(), Error> {
        let Caches { l1i, l1d, l2, llc } = &self.caches;
        for (name, cache) in [
            ("caches.l1i", l1i),
            ("caches.l1d", l1d),
            ("caches.l2", l2),
            ("caches.llc", llc),
        ] {
            check_geometry(name, cache.lines(), cache.ways, 1 << 23)?;
        }
        for (name, arrays) in [
            ("tlbs.instruction", &self.tlbs.instruction),
            ("tlbs.data", &self.tlbs.data),
            ("tlbs.second_level", &self.tlbs.second_level),
        ] {
            for array in arrays {
                check_geometry(name, array.entries, array.ways, 1 << 16)?;
            }
            let holders = |size| arrays.iter().filter(|a| a.pages.contains(&size)).count();
            if PageSize::ALL.map(holders) != [1; 3] {
                return Err(Error::PageSizes { name });
            }
        }
        let Latency {
            l1,
            l2,
            llc,
            memory,
            memory_jitter,
            device,
            ..
        } = &self.latency;
        let any = u64::from(u32::MAX);
        let (versions, counters, widths) = match self.vendor {
            Vendor::Intel => (2..=4, 1..=8, 32..=63),
            Vendor::Amd => (1..=1, 6..=6, 32..=63),
            Vendor::Arm => (0..=0, 0..=0, 0..=0),
        };
        let predictor = self.predictor.iter().flat_map(|predictor| {
            [
                ("predictor.returns", &predictor.returns, 1..=1 << 10),
                ("predictor.targets", &predictor.targets, 4..=1 << 20),
                ("predictor.directions", &predictor.directions, 4..=1 << 20),
            ]
        });
        let (energy, amu) = (self.energy.as_ref(), self.amu.as_ref());
        if amu.is_some_and(|amu| amu.auxiliary.len() > GROUP_SIZE) {
            let (name, limit) = ("amu.auxiliary", GROUP_SIZE);
            return Err(Error::TooLarge { name, limit });
        }
        let optional = [
            (
                "amu.cycles_per_tick",
                amu.map(|it| &it.cycles_per_tick),
                1..=1000,
            ),
            (
                "memory_bandwidth",
                self.memory_bandwidth.as_ref(),
                100..=1_000_000,
            ),
            ("energy.unit", energy.map(|it| &it.unit), 0..=31),
            (
                "energy.memory_unit",
                energy.map(|it| &it.memory_unit),
                0..=31,
            ),
            ("pmu.slots", self.pmu.slots.as_ref(), 1..=16),
            (
                "pmu.pebs.format",
                self.pmu.pebs.as_ref().map(|it| &it.format),
                3..=4,
            ),
        ];
        let optional = optional
            .into_iter()
            .filter_map(|(name, figure, range)| Some((name, figure?, range)));
        for (name, figure, range) in predictor.chain(optional).chain([
            ("pmu.version", &self.pmu.version, versions),
            (
                "pmu.general_counters",
                &self.pmu.general_counters,
                counters.clone(),
            ),
            (
                "pmu.general_counters_with_smt",
                &self.pmu.general_counters_with_smt,
                counters,
            ),
            ("pmu.counter_bits", &self.pmu.counter_bits, widths),
            ("prefetcher.streams", &self.prefetcher.streams, 1..=256),
            ("latency.l2", l2, l1.get()..=any),
            ("latency.llc", llc, l2.get()..=any),
            (
                "latency.memory",
                memory,
                llc.get() + memory_jitter.get()..=any,
            ),
            ("latency.device", device, l1.get()..=any),
        ]) {
            if !range.contains(&figure.get()) {
                return Err(Error::Range { name, range });
            }
        }
        Ok(())
    }
}

fn check_geometry(
    name: &'static str,
    entries: usize,
    ways: usize,
    limit: usize,
) -> Result<(), Error> {
    if entries > limit {
        Err(Error::TooLarge { name, limit })
    } else if ways == 0 || !entries.is_multiple_of(ways) || !(entries / ways).is_power_of_two() {
        Err(Error::Sets { name })
    } else {
        Ok(())
    }
}
