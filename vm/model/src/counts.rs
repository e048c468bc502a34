//! What the model counts.

use serde::Deserialize;
use std::ops::{Index, IndexMut, Sub};

use crate::pipeline::State;

macro_rules! counts {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
        pub enum Count {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Count {
            pub const ALL: &[Count] = &[$(Count::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Count::$variant => $name),*
                }
            }
        }
    };
}

counts! {
    Cycles "cycles",
    /// Those of the cycles that were spent waiting for caches, TLBs and devices.
    StallCycles "stall_cycles",
    Instructions "instructions",
    UserInstructions "user_instructions",
    KernelInstructions "kernel_instructions",
    Branches "branches",
    /// SYSCALL, SYSENTER and SVC.
    Syscalls "syscalls",
    /// From the APIC, NMIs included.
    Interrupts "interrupts",
    /// Faults, traps and INT n.
    Exceptions "exceptions",
    Cr3Writes "cr3_writes",
    Cr3Reads "cr3_reads",
    Verw "verw",
    Lfence "lfence",
    Wbinvd "wbinvd",
    Clflush "clflush",
    /// On Arm, every TLBI.
    Invlpg "invlpg",
    Invpcid "invpcid",
    /// All of them, the next three included.
    MsrWrites "msr_writes",
    SpecCtrlWrites "spec_ctrl_writes",
    Ibpb "ibpb",
    L1dFlushes "l1d_flushes",
    /// Uses of a translation that the page tables no longer give.
    StaleTlbHits "stale_tlb_hits",
    /// Instructions that load.
    Loads "loads",
    /// Instructions that store.
    Stores "stores",
    /// Reads are loads, and the steps of page walks.
    L1ReadMisses "l1_read_misses",
    L1WriteMisses "l1_write_misses",
    L1FetchMisses "l1_fetch_misses",
    L2ReadMisses "l2_read_misses",
    L2WriteMisses "l2_write_misses",
    L2FetchMisses "l2_fetch_misses",
    /// Dirty lines that L2 evicted.
    L2Writebacks "l2_writebacks",
    /// Lines that the prefetcher brought into L2.
    Prefetches "prefetches",
    LlcReadMisses "llc_read_misses",
    /// For writes, fetches and prefetches.
    LlcOtherMisses "llc_other_misses",
    LoadWalks "load_walks",
    StoreWalks "store_walks",
    FetchWalks "fetch_walks",
    /// Those of the other misses that are for writes.
    LlcWriteMisses "llc_write_misses",
    /// Mispredicted conditional branches.
    DirectionMisses "direction_misses",
    /// Mispredicted indirect jumps and calls.
    TargetMisses "target_misses",
    Returns "returns",
    ReturnMisses "return_misses",
    /// To the hypervisor, for the counters.
    Exits "exits",
    /// Lines read from memory or written back to it.
    MemoryLines "memory_lines",
    /// The clock's cycles in which the CPU was halted. They are not among `cycles`.
    HaltedCycles "halted_cycles",
    /// This and the next ten share out `cycles`: see pipeline.rs.
    RunningCycles "running_cycles",
    SlowCycles "slow_cycles",
    RecoveringCycles "recovering_cycles",
    FetchCycles "fetch_cycles",
    StoreTlbCycles "store_tlb_cycles",
    StoreCycles "store_cycles",
    LoadTlbCycles "load_tlb_cycles",
    LoadL2Cycles "load_l2_cycles",
    LoadLlcCycles "load_llc_cycles",
    LoadMemoryCycles "load_memory_cycles",
    LoadQueueCycles "load_queue_cycles",
    PebsRecords "pebs_records",
    /// Records that were due while the buffer was full or not mapped.
    PebsDropped "pebs_dropped",
    Calls "calls",
    /// Jumps and calls, but not returns.
    IndirectBranches "indirect_branches",
    FarBranches "far_branches",
}

/// A value for each [`Count`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts([u64; Count::ALL.len()]);

impl Counts {
    #[inline]
    pub(crate) fn spend(&mut self, state: State, cycles: u64) {
        self[Count::Cycles] += cycles;
        self[state.cycles()] += cycles;
    }

    #[inline]
    pub(crate) fn stall(&mut self, state: State, cycles: u64) {
        self.spend(state, cycles);
        self[Count::StallCycles] += cycles;
    }

    /// The clock, as this CPU has it.
    pub(crate) fn now(&self) -> u64 {
        self[Count::Cycles] + self[Count::HaltedCycles]
    }
}

impl Default for Counts {
    fn default() -> Self {
        Self([0; Count::ALL.len()])
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Counts {
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.0[count as usize]
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|n| {
            self.0[n].wrapping_sub(earlier.0[n])
        }))
    }
}
