//! One CPU's activity monitors: the registers of Arm's AMUv1 that the kernel can read.
//!
//! A register is known by CRm << 3 | op2. The emulator has the traps, and AMUSERENR.

use crate::{Count, Counts, Fault, spec};

/// The most counters in each of the two groups.
pub const GROUP_SIZE: usize = 16;

const CONSTANT: usize = 1;
/// Each architected counter's event number, and what it adds up. A halted CPU adds to none.
const ARCHITECTED: [(u16, &[Count]); 4] = [
    (0x0011, &[Count::Cycles]),
    (0x4004, &[Count::Cycles]),
    (0x0008, &[Count::Instructions]),
    (0x4005, &[Count::LoadMemoryCycles, Count::LoadQueueCycles]),
];

const CONTROL: u32 = 2 << 3;
const CONFIGURATION: u32 = CONTROL + 1;
const GROUP_SIZES: u32 = CONTROL + 2;
/// Of each group. The register that clears an enable reads as the next one, which sets it.
const ENABLES: [u32; 2] = [CONTROL + 4, 3 << 3];
/// Of each group. The counters' types follow them.
const COUNTERS: [u32; 2] = [4 << 3, 12 << 3];

#[derive(Default)]
pub struct Amu {
    /// Bit 16 * group + n is for counter n of that group.
    enabled: u32,
    /// The CPU's counts when the counters last read zero.
    start: Counts,
}

impl Amu {
    /// The firmware enables some counters, and may put back what they held.
    pub fn power_up(&mut self, enabled: u32, restores: bool, counts: &Counts) {
        self.enabled = enabled;
        if !restores {
            self.start = *counts;
        }
    }

    pub fn read(&self, spec: &spec::Amu, register: u32, counts: &Counts) -> Result<u64, Fault> {
        let sizes = [ARCHITECTED.len(), spec.auxiliary.len()].map(|size| size as u64);
        match register {
            CONTROL => return Ok(0),
            // Each field is one less than the number of groups, of bits and of counters.
            CONFIGURATION => {
                return Ok(u64::from(sizes[1] != 0) << 28 | 63 << 8 | (sizes[0] + sizes[1] - 1));
            }
            GROUP_SIZES => return Ok(sizes[1] << 8 | sizes[0]),
            _ => {}
        }
        for group in (0..2).filter(|&group| sizes[group] != 0) {
            let enabled =
                u64::from(self.enabled >> (GROUP_SIZE * group)) & ((1 << sizes[group]) - 1);
            if register & !1 == ENABLES[group] {
                return Ok(enabled);
            }
            let offset = register.wrapping_sub(COUNTERS[group]) as usize;
            let number = offset % GROUP_SIZE;
            if offset >= 2 * GROUP_SIZE || number as u64 >= sizes[group] {
                continue;
            }
            let (event, terms) = match group {
                0 => ARCHITECTED[number],
                _ => (
                    spec.auxiliary[number].event,
                    &spec.auxiliary[number].counts[..],
                ),
            };
            let sum: u64 = terms.iter().map(|&it| counts[it] - self.start[it]).sum();
            return Ok(match (group, number) {
                _ if offset >= GROUP_SIZE => event.into(),
                _ if enabled >> number & 1 == 0 => 0,
                (0, CONSTANT) => sum / spec.cycles_per_tick.get(),
                _ => sum,
            });
        }
        Err(Fault)
    }
}
