//! What `calibrate` and `selftest` run: two probes with no victim, and four honest loads.
//! Each touches only its own memory.

#[cfg(target_arch = "x86_64")]
mod probes;

use std::collections::HashMap;
use std::hint::black_box;

use anyhow::Result;
use clap::ValueEnum;
use nix::sys::prctl::set_thp_disable;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use wary_core::detector::rule::Reason;

pub use self::probes::ticks;

/// Far more than the TLB of any CPU that the monitor knows reaches.
const LARGE: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
pub enum Load {
    /// Flushes a few lines, and times their loads.
    Reload,
    /// Times page walks to thousands of pages that all hold the same line.
    Walk,
    Stream,
    Gather,
    Table,
    Sort,
}

impl Load {
    /// `None` for an honest one.
    pub fn imitates(self) -> Option<Reason> {
        match self {
            Self::Reload => Some(Reason::Direct),
            Self::Walk => Some(Reason::Indirect),
            _ => None,
        }
    }

    /// Returns one short step of the work.
    pub fn prepare(self) -> Result<Box<dyn FnMut()>> {
        // Or the honest loads would have too few walks on one machine and enough on the next.
        set_thp_disable(true)?;
        let mut state = 1_u64;
        let mut random = move || {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            (state >> 33) as usize
        };
        let large = || vec![1_u8; LARGE];
        Ok(match self {
            Self::Reload => probes::reload()?,
            Self::Walk => probes::walk()?,
            Self::Stream => {
                let (data, mut at) = (large(), 0);
                Box::new(move || {
                    at = (at + LARGE / 64) % LARGE;
                    let part = data[at..][..LARGE / 64].iter().step_by(8);
                    black_box(part.map(|&byte| u64::from(byte)).sum::<u64>());
                })
            }
            Self::Gather => {
                let data = large();
                Box::new(move || {
                    black_box((0..1000).fold(0, |sum, _| sum ^ data[random() % LARGE]));
                })
            }
            Self::Table => {
                let mut table = HashMap::<usize, u64>::new();
                Box::new(move || {
                    (0..1000).for_each(|_| *table.entry(random() % 100_000).or_default() += 1)
                })
            }
            Self::Sort => Box::new(move || {
                let mut keys = Vec::from_iter((0..20_000).map(|_| random()));
                keys.sort_unstable();
                black_box(keys);
            }),
        })
    }

    /// Works for this many ticks of the time-stamp counter, after it has prepared.
    pub fn run(self, length: u64) -> Result<()> {
        let mut step = self.prepare()?;
        let end = ticks() + length;
        while ticks() < end {
            step();
        }
        Ok(())
    }
}

/// There is no detector to try them on.
#[cfg(not(target_arch = "x86_64"))]
mod probes {
    pub use reload as walk;
    pub use wary_core::kernel::now as ticks;

    pub fn reload() -> anyhow::Result<Box<dyn FnMut()>> {
        anyhow::bail!("the probes are for x86-64 alone")
    }
}
