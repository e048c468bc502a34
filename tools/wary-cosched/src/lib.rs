//! The co-scheduler: which groups of processes should share the machine at the same time.
//!
//! [`control`] decides, and sees only a [`Machine`](machine::Machine). [`host`] is the real one.
//! Nothing here needs a wary kernel, or knows of command lines or terminals.

#![forbid(clippy::print_stdout, clippy::print_stderr)]

pub mod control;
pub mod host;
pub mod machine;
mod pacer;
pub mod plan;
pub mod record;
mod set;
pub mod timeline;

pub use set::{MOST_GROUPS, Set};
