//! A CPU's events, its performance counters, samples of them for each thread, top-down shares and energy.
//!
//! It knows nothing of levels, the detector, command lines or terminals, and prints nothing.

#![forbid(clippy::print_stdout, clippy::print_stderr)]

pub mod amu;
pub mod branches;
pub mod counters;
pub mod cpu_events;
pub mod energy;
pub mod events;
pub mod group;
pub mod liveness;
pub mod meter;
pub mod sampling;
pub mod topdown;
