//! Precise event-based sampling: its registers, when a record is due, and what is in one
//! (Intel SDM, volume 3, "Processor Event Based Sampling").
//!
//! An overflow only arms a counter. The record is of a later event, so no period records them all.

use super::counters::{Counters, FIRST_FIXED, bits};
use crate::spec;

/// Offsets in the DS area.
pub const INDEX: u64 = 0x28;
pub const MAXIMUM: u64 = 0x30;
pub const THRESHOLD: u64 = 0x38;
const RELOADS: u64 = 0x40;
const FIXED_RELOADS: u64 = 0x80;

/// The groups of an adaptive record.
const MEMORY: u64 = 1;
const GENERAL: u64 = 2;
const XMM: u64 = 4;
pub const GROUPS: u64 = MEMORY | GENERAL | XMM;

const TRAP_LIKE_WITH_REGISTERS: u64 = 3 << 6;
const FORMAT_SHIFT: u32 = 8;
const ADAPTIVE: u64 = 1 << 14;
const FAST_STRINGS: u64 = 1;
/// The most events that one of the emulator's blocks has, cycles aside.
const BLOCK_EVENTS: u64 = 1024;

/// A CPU's registers between two instructions.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub flags: u64,
    /// In the order of their encoding.
    pub general: [u64; 16],
    pub xmm: [[u64; 2]; 16],
}

/// The instruction that a record is of, and the state that it left.
pub struct Sample {
    pub counters: u64,
    pub eventing_ip: u64,
    pub next_ip: u64,
    pub address: u64,
    pub store_hit_l1: bool,
    pub tsc: u64,
    pub registers: Registers,
}

pub struct Pebs {
    format: u64,
    /// The counters that can be precise.
    pub capable: u64,
    arming_cycles: u64,
    pub area: u64,
    pub enable: u64,
    pub groups: u64,
    /// The counters whose records have `groups`.
    pub adaptive: u64,
    pub misc_enable: u64,
    armed: u64,
    /// For an armed counter, the cycle from which it records.
    ready: [u64; 64],
}

impl Pebs {
    pub fn new(spec: &spec::Pebs, general: usize, fixed: usize) -> Self {
        let format = spec.format.get();
        Self {
            format,
            capable: match format {
                3 => (1 << general.min(4)) - 1,
                _ => ((1 << general) - 1) | ((1 << fixed) - 1) << FIRST_FIXED,
            },
            arming_cycles: spec.arming_cycles.get(),
            area: 0,
            enable: 0,
            groups: 0,
            adaptive: 0,
            misc_enable: FAST_STRINGS,
            armed: 0,
            ready: [0; _],
        }
    }

    pub fn reset(&mut self) {
        (self.area, self.enable, self.groups, self.adaptive) = (0, 0, 0, 0);
        (self.armed, self.misc_enable) = (0, FAST_STRINGS);
    }

    pub fn is_adaptive(&self) -> bool {
        self.format >= 4
    }

    /// Its bits of IA32_PERF_CAPABILITIES.
    pub fn capabilities(&self) -> u64 {
        let adaptive = u64::from(self.is_adaptive()) * ADAPTIVE;
        TRAP_LIKE_WITH_REGISTERS | self.format << FORMAT_SHIFT | adaptive
    }

    #[inline]
    pub fn precise(&self) -> u64 {
        self.enable & self.capable
    }

    pub fn disarm(&mut self, counters: u64) {
        self.armed &= !counters;
    }

    /// Whether a record may be due in the emulator's next block.
    pub fn is_near(&self, counters: &Counters) -> bool {
        let running = self.precise() & counters.running();
        let is_near = |number: usize| counters.largest() - counters.values[number] < BLOCK_EVENTS;
        running & self.armed != 0 || bits(running).any(is_near)
    }

    /// The counters that record what has just run, which must be settled. Only a single
    /// instruction can be recorded.
    pub fn take_due(&mut self, counters: &mut Counters, cycle: u64, is_single: bool) -> u64 {
        let (counted, wrapped) = counters.take_activity();
        let ready = bits(self.armed & counted).filter(|&n| is_single && self.ready[n] <= cycle);
        let due = ready.map(|number| 1 << number).sum::<u64>();
        for number in bits(wrapped & self.precise() & !self.armed) {
            self.armed |= 1 << number;
            self.ready[number] = cycle + self.arming_cycles;
        }
        self.disarm(due);
        due
    }

    pub fn record(&self, sample: &Sample) -> Vec<u64> {
        let Registers {
            flags,
            general,
            xmm,
        } = sample.registers;
        let (address, source) = (sample.address, u64::from(sample.store_hit_l1));
        if !self.is_adaptive() {
            let [ax, cx, dx, bx, sp, bp, si, di, ..] = general;
            return [
                &[flags, sample.next_ip, ax, bx, cx, dx, si, di, bp, sp][..],
                &general[8..],
                &[sample.counters, address, source, 0],
                &[sample.eventing_ip, 0, sample.tsc],
            ]
            .concat();
        }

        let groups = self.groups * u64::from(sample.counters & self.adaptive != 0);
        let mut record = vec![groups, sample.eventing_ip, sample.counters, sample.tsc];
        if groups & MEMORY != 0 {
            record.extend([address, source, 0, 0]);
        }
        if groups & GENERAL != 0 {
            record.extend([flags, sample.next_ip].into_iter().chain(general));
        }
        if groups & XMM != 0 {
            record.extend(xmm.as_flattened());
        }
        record[0] |= (8 * record.len() as u64) << 48;
        record
    }
}

/// Where the DS area has the value that a counter takes after a record.
pub fn reload_offset(number: usize) -> u64 {
    match number.checked_sub(FIRST_FIXED) {
        Some(fixed) => FIXED_RELOADS + 8 * fixed as u64,
        None => RELOADS + 8 * number as u64,
    }
}
