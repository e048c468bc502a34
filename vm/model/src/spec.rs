//! A CPU's data file.

use crate::{Count, LINE_BITS, costs::Costs, pipeline::State};
use serde::Deserialize;
use std::{collections::BTreeMap, ops::RangeInclusive};

const FORMAT: i64 = 1;

/// What is wrong with a CPU's file. A `name` is the key at fault.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    #[error("expected `format = {FORMAT}`")]
    Format,
    #[error("source `{0}` is not under [sources]")]
    UnknownSource(String),
    #[error("{name}: more than {limit} entries")]
    TooLarge { name: &'static str, limit: usize },
    #[error("{name}: the number of sets must be a power of two")]
    Sets { name: &'static str },
    #[error("{name}: each page size needs exactly one array")]
    PageSizes { name: &'static str },
    #[error("{name} must be from {} to {}", range.start(), range.end())]
    Range {
        name: &'static str,
        range: RangeInclusive<u64>,
    },
    #[error("`{0}` is not an event and umask in hex, like 24/E1")]
    EventCode(String),
}

/// A number, and where it comes from.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure<T = u32> {
    pub(crate) value: T,
    pub source: String,
}

impl<T: Copy + Into<u64>> Figure<T> {
    pub fn get(&self) -> u64 {
        self.value.into()
    }
}

macro_rules! figures {
    ($name:ident { $($field:ident),* $(,)? }) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $(pub $field: Figure),*
        }
    };
}

figures!(Prefetcher {
    streams,
    lines_per_request,
    lines_ahead
});
figures!(Pebs {
    format,
    arming_cycles
});
figures!(Latency {
    l1,
    l2,
    llc,
    memory,
    memory_jitter,
    device,
    second_level_tlb
});

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub format: i64,
    /// For whoever starts the emulator. The model does not read it.
    pub qemu_cpu: String,
    #[serde(default)]
    pub vendor: Vendor,
    pub sources: BTreeMap<String, String>,
    pub speculation: Speculation,
    pub caches: Caches,
    pub prefetcher: Prefetcher,
    /// Without one, no branch is mispredicted.
    pub predictor: Option<Predictor>,
    pub tlbs: Tlbs,
    pub latency: Latency,
    /// Bytes in a thousand cycles, for all cores together. Without it, there is no limit.
    pub memory_bandwidth: Option<Figure>,
    /// Without it, there is no RAPL.
    pub energy: Option<Energy>,
    pub costs: Costs,
    pub pmu: Pmu,
    /// Makes CPUID call this CPU and those after it efficiency cores. They work as the others do.
    pub first_efficiency_core: Option<Figure>,
    #[serde(default)]
    pub cpuid: Vec<Announcement>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Energy {
    /// A counter steps every 2^-unit joules.
    pub unit: Figure,
    pub memory_unit: Figure,
    pub cores: Part,
    pub uncore: Part,
    pub memory: Part,
}

/// What a part of the machine uses, in picojoules.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// In each cycle of the clock, busy or not.
    pub always: u32,
    pub each: BTreeMap<Count, u32>,
    pub source: String,
}

/// Bits that CPUID reports, with nothing behind them: a hypervisor's name, or a feature.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Announcement {
    pub leaf: u32,
    /// Every subleaf, if there is none.
    pub subleaf: Option<u32>,
    /// EAX, EBX, ECX and EDX.
    pub bits: [u32; 4],
    /// The bits take the place of the leaf, and do not only add to it.
    #[serde(default)]
    pub alone: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speculation {
    pub arch_capabilities: Figure<u64>,
    pub l1d_flush: bool,
    /// AMD's microcode for SRSO, by which Linux tells that IBPB clears the types of branches.
    #[serde(default)]
    pub sbpb: bool,
}

/// How many entries each part has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Predictor {
    pub returns: Figure,
    pub targets: Figure,
    pub directions: Figure,
    pub ibpb_clears: Figure<Vec<Prediction>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prediction {
    Returns,
    Targets,
    Directions,
}

/// Whose registers the counters have, and whose CPUID leaves describe the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    #[default]
    Intel,
    Amd,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caches {
    pub l1i: Cache,
    pub l1d: Cache,
    pub l2: Cache,
    pub llc: Cache,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub kib: u32,
    pub ways: usize,
    pub source: String,
}

impl Cache {
    pub fn lines(&self) -> usize {
        (self.kib as usize * 1024) >> LINE_BITS
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tlbs {
    pub instruction: Vec<TlbArray>,
    pub data: Vec<TlbArray>,
    pub second_level: Vec<TlbArray>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlbArray {
    pub pages: Vec<PageSize>,
    pub entries: usize,
    pub ways: usize,
    pub source: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PageSize {
    #[default]
    #[serde(rename = "4K")]
    Small,
    #[serde(rename = "2M")]
    Large,
    #[serde(rename = "1G")]
    Huge,
}

impl PageSize {
    pub const ALL: [Self; 3] = [Self::Small, Self::Large, Self::Huge];

    pub fn bits(self) -> u32 {
        crate::PAGE_BITS + 9 * self as u32
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pmu {
    pub version: Figure,
    pub general_counters: Figure,
    /// Of each thread, when cores have more than one.
    pub general_counters_with_smt: Figure,
    /// Events that are not architectural, the pipeline's or of branches count only on this many, from counter 0.
    pub counters_for_any_event: Figure,
    pub counter_bits: Figure,
    /// The core's width, if it has the fixed counter of slots and PERF_METRICS.
    pub slots: Option<Figure>,
    pub events: Events,
    pub pipeline: Option<Pipeline>,
    pub pebs: Option<Pebs>,
    /// Whether it has Cannon Lake's registers for that.
    #[serde(default)]
    pub branch_monitoring: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pipeline {
    pub source: String,
    /// By event and umask: what it adds in a cycle of each state.
    #[serde(flatten)]
    pub levels: BTreeMap<EventCode, BTreeMap<State, u8>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Events {
    pub source: String,
    /// By event and umask, written like `24/E1`.
    #[serde(flatten)]
    pub counts: BTreeMap<EventCode, Vec<Count>>,
}

/// The low 16 bits of an event select register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct EventCode(pub u16);

impl TryFrom<String> for EventCode {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let byte = |hex| u8::from_str_radix(hex, 16).ok();
        text.split_once('/')
            .and_then(|(event, umask)| Some([byte(event)?, byte(umask)?]))
            .map(|bytes| Self(u16::from_le_bytes(bytes)))
            .ok_or(Error::EventCode(text))
    }
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let table: toml::Table = text.parse()?;
        if table.get("format") != Some(&FORMAT.into()) {
            return Err(Error::Format);
        }
        let spec: Self = toml::from_str(text)?;
        spec.check_sources(&table.into())?;
        spec.check_numbers()?;
        Ok(spec)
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
        let (versions, counters) = match self.vendor {
            Vendor::Intel => (2..=4, 1..=8),
            Vendor::Amd => (1..=1, 6..=6),
        };
        let predictor = self.predictor.iter().flat_map(|predictor| {
            [
                ("predictor.returns", &predictor.returns, 1..=1 << 10),
                ("predictor.targets", &predictor.targets, 4..=1 << 20),
                ("predictor.directions", &predictor.directions, 4..=1 << 20),
            ]
        });
        let energy = self.energy.as_ref();
        let optional = [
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
            ("pmu.counter_bits", &self.pmu.counter_bits, 32..=63),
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
