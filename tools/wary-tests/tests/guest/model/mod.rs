//! The modelled machine agrees with things written elsewhere.

mod cachegrind;
mod clock;
mod control_registers;
mod parallel;
mod patching;
mod pebs;
pub mod perf;
