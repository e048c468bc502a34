//! Cannon Lake's branch monitoring: two small counters of user-mode branches, and one window.
//!
//! Intel does not say what ends a run of consecutive mispredictions. Here it is a correctly
//! predicted branch of the kinds that the counter looks at.

use crate::{BranchKind, Fault};

const CONTROL: u32 = 0x350;
const STATUS: u32 = 0x351;
const FIRST_CONFIG: u32 = 0x354;
const LAST_CONFIG: u32 = 0x355;

const ENABLE: u64 = 1;
const INTERRUPT: u64 = 1 << 1;
const AND_MODE: u64 = 1 << 26;
/// The model has neither LBRs to freeze nor guests to leave out, so bits 2 and 3 do nothing.
const CONTROL_BITS: u64 = 0xF | 0x3FF << 8 | 7 << 24;
const CONSECUTIVE: u64 = 1 << 15;
const SIGNALLED: u64 = 1;
const FLAGS: u64 = 3 | 3 << 8;
const STATUS_BITS: u64 = FLAGS | 0x3FF << 16 | 0xFFFF << 32;
const RETURNS_LESS_CALLS: u64 = 1;

#[derive(Default)]
pub struct BranchMonitor {
    control: u64,
    configs: [u64; 2],
    /// The bits of the status that are not counts.
    flags: u64,
    window: u64,
    counts: [u8; 2],
    pub interrupt_due: bool,
}

fn event(config: u64) -> u64 {
    config >> 1 & 0x7F
}

fn threshold(config: u64) -> i64 {
    (config >> 8 & 0x7F) as i64
}

fn is_indirect(kind: BranchKind) -> bool {
    matches!(kind, BranchKind::IndirectJump | BranchKind::IndirectCall)
}

fn counted(config: u64, count: u8, kind: BranchKind, was_missed: bool) -> u8 {
    use BranchKind::*;
    let if_missed = || match (was_missed, config & CONSECUTIVE) {
        (true, _) => count.saturating_add(1),
        (false, 0) => count,
        (false, _) => 0,
    };
    match (event(config), kind) {
        (0, Return) | (5, Far) => count.saturating_add(1),
        (RETURNS_LESS_CALLS, Return) => (count as i8).saturating_add(1) as u8,
        (RETURNS_LESS_CALLS, Call | IndirectCall) => (count as i8).saturating_sub(1) as u8,
        (2, Return) | (3, _) | (4, IndirectJump | IndirectCall) => if_missed(),
        _ => count,
    }
}

impl BranchMonitor {
    /// A trip freezes the counts until the status is cleared.
    #[inline]
    pub fn is_counting(&self) -> bool {
        self.control & ENABLE != 0 && self.flags & SIGNALLED == 0
    }

    /// At a threshold of 0, every instruction trips.
    pub fn needs_each_instruction(&self) -> bool {
        let is_zero = |&config: &u64| config & ENABLE != 0 && threshold(config) == 0;
        self.control & ENABLE != 0 && self.configs.iter().any(is_zero)
    }

    fn unit(&self) -> u64 {
        self.control >> 24 & 3
    }

    /// The unit that fills a window still belongs to it, so the next one clears the counts.
    fn advance(&mut self, units: u64) {
        let size = (self.control >> 8 & 0x3FF).max(1);
        self.window += units;
        if self.window > size {
            (self.window, self.counts) = ((self.window - 1) % size + 1, [0; 2]);
        }
    }

    pub fn retire(&mut self, instructions: u64) {
        if instructions != 0 {
            self.advance(if self.unit() == 0 { instructions } else { 0 });
            self.check();
        }
    }

    /// It has been retired as an instruction already.
    pub fn branch(&mut self, kind: BranchKind, was_missed: bool) {
        let is_a_unit = [false, true, kind == BranchKind::Return, is_indirect(kind)];
        self.advance(is_a_unit[self.unit() as usize].into());
        for (count, config) in self.counts.iter_mut().zip(self.configs) {
            if config & ENABLE != 0 {
                *count = counted(config, *count, kind, was_missed);
            }
        }
        self.check();
    }

    fn check(&mut self) {
        let (mut enabled, mut hits) = (0, 0);
        for (index, (count, config)) in self.counts.into_iter().zip(self.configs).enumerate() {
            let count = match event(config) {
                RETURNS_LESS_CALLS => i64::from(count as i8),
                _ => i64::from(count),
            };
            enabled |= (config & ENABLE) << index;
            hits |= (config & ENABLE & u64::from(count >= threshold(config))) << index;
        }
        if hits != 0 && (self.control & AND_MODE == 0 || hits == enabled) {
            self.flags |= SIGNALLED | hits << 8;
            self.interrupt_due |= self.control & INTERRUPT != 0;
        }
    }

    /// `None` if the MSR is not one of these.
    pub fn read_msr(&self, msr: u32) -> Option<u64> {
        let counts = u64::from(u16::from_le_bytes(self.counts));
        Some(match msr {
            CONTROL => self.control,
            STATUS => self.flags | self.window << 16 | counts << 32,
            FIRST_CONFIG | LAST_CONFIG => self.configs[(msr - FIRST_CONFIG) as usize],
            _ => return None,
        })
    }

    pub fn write_msr(&mut self, msr: u32, value: u64) -> Option<Result<(), Fault>> {
        match msr {
            CONTROL if value & !CONTROL_BITS == 0 => self.control = value,
            STATUS if value & !STATUS_BITS == 0 => {
                (self.flags, self.window) = (value & FLAGS, value >> 16 & 0x3FF);
                self.counts = ((value >> 32) as u16).to_le_bytes();
            }
            FIRST_CONFIG | LAST_CONFIG if value >> 16 == 0 => {
                self.configs[(msr - FIRST_CONFIG) as usize] = value;
            }
            _ => return self.read_msr(msr).and(Some(Err(Fault))),
        }
        Some(Ok(()))
    }
}
