//! What a wary kernel would shed on a machine, and what that is worth there.
//!
//! A [`machine`] holds the facts, [`judge`] applies Linux's rules to them with the help of the
//! table of [`cpus`], and [`cost`] turns the answer into cycles. It knows nothing of command
//! lines, terminals or the lab, and prints nothing.

#![forbid(clippy::print_stdout, clippy::print_stderr)]

pub mod arm_cores;
pub mod cost;
pub mod cpuid;
pub mod cpus;
mod files;
pub mod judge;
pub mod machine;

use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{} {fault}", path.display())]
    Garbled { path: PathBuf, fault: String },
    #[error("cannot time this CPU")]
    Timing(#[source] io::Error),
    #[error("cannot make the events happen")]
    Events(#[source] io::Error),
    #[error("process {0} ended while it was watched")]
    Ended(u32),
    #[error("it is not a CPU file of the model's: {0}")]
    CpuFile(String),
    #[error(transparent)]
    Kernel(#[from] wary_core::kernel::Error),
    #[error(transparent)]
    Proc(#[from] procfs::ProcError),
    #[error(transparent)]
    System(#[from] nix::Error),
}
