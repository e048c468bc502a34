//! One CPU's performance counters, behind Intel's registers or AMD's. An Arm CPU has none here.

mod amd;
mod counters;
mod events;
mod intel;
pub mod pebs;
mod slots;

use crate::spec::Vendor;
use crate::{Count, Counts, Fault, Spec};
pub use counters::bits;
use counters::{Counters, Setting};
use events::Events;
use pebs::Pebs;

// Both vendors' event selectors have these.
const SELECT_USER: u64 = 1 << 16;
const SELECT_KERNEL: u64 = 1 << 17;
const SELECT_INTERRUPT: u64 = 1 << 20;
const SELECT_ENABLE: u64 = 1 << 22;

/// What is counted even while memory accesses are not reported.
const WITHOUT_MEMORY: [Count; 6] = [
    Count::RunningCycles,
    Count::SlowCycles,
    Count::Cycles,
    Count::Instructions,
    Count::Branches,
    Count::Interrupts,
];

pub struct Pmu {
    pub counters: Counters,
    pub pebs: Option<Pebs>,
    vendor: Vendor,
    version: u32,
    events: Events,
    /// The core's width, if it counts slots.
    slots: Option<u64>,
    counters_for_any_event: usize,
    selects: Vec<u64>,
    // AMD has neither of these two.
    fixed_control: u64,
    control: u64,
}

fn within(value: u64, allowed: u64) -> Result<u64, Fault> {
    if value & !allowed == 0 {
        Ok(value)
    } else {
        Err(Fault)
    }
}

/// What the general counter `number` does under `select`, if it counts.
fn setting(events: &Events, number: usize, select: u64) -> Option<Setting> {
    let enabled = Some(select).filter(|select| select & SELECT_ENABLE != 0);
    Some(Setting {
        number,
        sum: events.sum(enabled?)?,
        user: select & SELECT_USER != 0,
        kernel: select & SELECT_KERNEL != 0,
        interrupts: select & SELECT_INTERRUPT != 0,
    })
}

impl Pmu {
    pub fn new(cpu: &Spec, smt: bool) -> Self {
        let spec = &cpu.pmu;
        let general = if smt {
            spec.general_counters_with_smt.get()
        } else {
            spec.general_counters.get()
        } as usize;
        let fixed = intel::FIXED_EVENTS.len() + usize::from(spec.slots.is_some());
        Self {
            counters: Counters::new(spec.counter_bits.get() as u32),
            pebs: (spec.pebs.as_ref()).map(|pebs| Pebs::new(pebs, general, fixed)),
            vendor: cpu.vendor,
            version: spec.version.get() as u32,
            events: Events::new(spec),
            slots: spec.slots.as_ref().map(|width| width.get()),
            counters_for_any_event: spec.counters_for_any_event.get() as usize,
            selects: vec![0; general],
            fixed_control: 0,
            control: (1 << general) - 1,
        }
    }

    /// As at power-on, which is also how a CPU leaves suspend to RAM.
    pub fn reset(&mut self) {
        self.counters = Counters::new(self.counters.bits);
        self.selects.fill(0);
        self.fixed_control = 0;
        self.control = (1 << self.selects.len()) - 1;
        self.pebs.iter_mut().for_each(Pebs::reset);
    }

    /// The counters that are to write a PEBS record of what has just run.
    pub fn take_due_records(&mut self, counts: &Counts, is_single_instruction: bool) -> u64 {
        self.counters.settle(counts);
        let (counters, cycle) = (&mut self.counters, counts[Count::Cycles]);
        (self.pebs.as_mut()).map_or(0, |it| it.take_due(counters, cycle, is_single_instruction))
    }

    pub fn signal_threshold(&mut self) {
        self.counters.status |= intel::BUFFER_AT_THRESHOLD;
        self.counters.interrupt_due = true;
    }

    /// By the selectors alone, as drivers turn the global control off and on all the time.
    pub fn counts_kernel_accesses(&self) -> bool {
        const ON: u64 = SELECT_ENABLE | SELECT_KERNEL;
        let of_memory = |count: Count| !WITHOUT_MEMORY.contains(&count);
        let enabled = self.selects.iter().filter(|&select| select & ON == ON);
        let mut sums = enabled.filter_map(|&select| self.events.sum(select));
        sums.any(|sum| sum.counts().any(of_memory))
    }

    /// Leaf 0xA.
    pub fn cpuid(&self) -> [u32; 4] {
        match self.vendor {
            Vendor::Intel => intel::cpuid(self),
            Vendor::Amd | Vendor::Arm => [0; 4],
        }
    }

    /// `None` if the MSR is not the PMU's.
    pub fn read_msr(&mut self, msr: u32, counts: &Counts) -> Option<Result<u64, Fault>> {
        self.counters.settle(counts);
        match self.vendor {
            Vendor::Intel => intel::read_msr(self, msr),
            Vendor::Amd => amd::read_msr(self, msr).map(Ok),
            Vendor::Arm => None,
        }
    }

    /// `None` if the MSR is not the PMU's.
    pub fn write_msr(
        &mut self,
        msr: u32,
        value: u64,
        counts: &Counts,
    ) -> Option<Result<(), Fault>> {
        self.counters.settle(counts);
        let written = match self.vendor {
            Vendor::Intel => intel::write_msr(self, msr, value, counts),
            Vendor::Amd => amd::write_msr(self, msr, value, counts),
            Vendor::Arm => None,
        };
        self.counters.plan_check(counts);
        written
    }

    pub fn rdpmc(&mut self, index: u32, counts: &Counts) -> Result<u64, Fault> {
        self.counters.settle(counts);
        match self.vendor {
            _ if (index as usize) < self.selects.len() => Ok(self.counters.values[index as usize]),
            Vendor::Intel => intel::read_fixed(self, index).ok_or(Fault),
            Vendor::Amd | Vendor::Arm => Err(Fault),
        }
    }
}
