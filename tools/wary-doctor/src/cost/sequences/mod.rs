//! The kernel's mitigating sequences and their plain forms, as loops that user mode can run.
//! Each takes a number of turns, which must not be zero.

#[cfg(target_arch = "aarch64")]
mod arm64;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use self::arm64::all;
#[cfg(target_arch = "x86_64")]
pub use self::x86::{all, rdpmc};

/// The additions in one turn of `chain`.
pub const CHAIN: u64 = 1000;

type Named = Vec<(&'static str, Box<dyn Fn(u64)>)>;
