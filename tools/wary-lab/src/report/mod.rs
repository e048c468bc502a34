//! Shows figures: tables for the terminal, plots and pages. It computes no statistics.
//!
//! Each kind of result has a module, which builds on `parts` and `plot`.

pub mod bench;
pub mod branches;
pub mod checkpoints;
pub mod comparison;
pub mod cosched;
mod demo;
pub mod detection;
mod parts;
mod plot;
pub mod recording;
pub mod sampling;

pub use crate::formats::plain;
pub use demo::{render, table};
pub use plot::png;

pub const PAGE: &str = "report.html";
pub const RESULTS: &str = "results.json";
pub const OVERHEAD_PLOT: &str = "overhead.svg";
pub const CONFUSION_PLOT: &str = "confusion.svg";
