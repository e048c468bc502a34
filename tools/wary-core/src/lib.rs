//! Levels, settings, traces and the detector's rules, and the kernel's files that hold them.
//!
//! It knows nothing of command lines or terminals, and prints nothing. It opens no counters.

#![forbid(clippy::print_stdout, clippy::print_stderr)]

pub mod detector;
pub mod kernel;
pub mod level;
pub mod place;
pub mod settings;
pub mod text;
