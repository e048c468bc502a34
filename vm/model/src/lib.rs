//! A model of a CPU's caches, TLBs, branch predictors, counters, costs and energy, for x86 and Arm.
//!
//! It executes nothing. An emulator tells a [`Machine`] what ran, and gets back
//! the cycles that were lost and the interrupts that are due.
//! It must not know QEMU's interfaces or wary, and it opens no file and reads no clock:
//! its answers depend only on the CPU's description, the seed and what ran.

mod amu;
mod branch_monitor;
mod cache;
mod channel;
mod costs;
mod counts;
mod cpuid;
mod energy;
mod hierarchy;
mod machine;
mod mmu;
mod paging;
mod pipeline;
mod pmu;
mod predictor;
mod prefetch;
pub mod query;
mod sets;
pub mod spec;
mod speculation;
mod tlb;

pub use costs::Cost;
pub use counts::{Count, Counts};
pub use machine::{ArmOperation, Machine, Operation, Topology};
pub use paging::{Access, Kind, Memory};
pub use pmu::pebs::Registers;
pub use predictor::{Branch, BranchKind};
pub use spec::Spec;

/// The instruction raises #GP, or on Arm is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

const LINE_BITS: u32 = 6;
const PAGE_BITS: u32 = 12;
