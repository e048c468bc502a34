//! The kernel's detector again, for windows that were recorded.

pub mod guard;
pub mod rule;
pub mod scorer;
pub mod summary;
pub mod thresholds;
pub mod trace;
mod tuning;
