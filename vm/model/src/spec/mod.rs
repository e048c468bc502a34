//! A CPU's data file.

mod checks;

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
    #[error("missing field `{0}`")]
    Missing(String),
    #[error("a CPU of this vendor has no `{0}`")]
    Foreign(String),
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
    #[serde(default)]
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
    #[serde(default)]
    pub pmu: Pmu,
    /// Arm's activity monitors.
    pub amu: Option<Amu>,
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

#[derive(Clone, Debug, Default, Deserialize)]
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
    Arm,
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

#[derive(Clone, Debug, Default, Deserialize)]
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
#[serde(deny_unknown_fields)]
pub struct Amu {
    /// Cycles in a tick of the generic timer, at whose rate the constant counter runs.
    pub cycles_per_tick: Figure,
    pub auxiliary: Vec<Auxiliary>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Auxiliary {
    /// The number in its AMEVTYPER1.
    pub event: u16,
    pub counts: Vec<Count>,
    pub source: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pipeline {
    pub source: String,
    /// By event and umask: what it adds in a cycle of each state.
    #[serde(flatten)]
    pub levels: BTreeMap<EventCode, BTreeMap<State, u8>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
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
