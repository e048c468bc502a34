//! The model, driven as an emulator drives it.

mod amd;
mod arm;
mod bandwidth;
mod branch_monitor;
mod caches;
mod costs;
mod energy;
mod files;
mod pebs;
mod pipeline;
mod pmu;
mod predictor;
mod rig;
mod tlbs;
