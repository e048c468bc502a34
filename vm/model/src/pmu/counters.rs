//! The counters behind the registers, and when they ask for an interrupt.
//!
//! They are brought up to date lazily from the CPU's running [`Counts`]: when they are read or
//! changed, when the privilege level changes, and when one may overflow.

use super::events::Sum;
use crate::{Count, Counts};

/// A counter's number is its bit in Intel's global registers.
const NUMBERS: usize = 64;
/// Fixed counters start here.
pub const FIRST_FIXED: usize = 32;

/// The numbers of the counters in a mask.
pub fn bits(mask: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    (rests.take_while(|&rest| rest != 0)).map(|rest| rest.trailing_zeros() as usize)
}

/// What an enabled counter is set to do.
pub struct Setting {
    pub number: usize,
    pub sum: Sum,
    pub user: bool,
    pub kernel: bool,
    pub interrupts: bool,
}

/// A counter that is enabled.
struct Running {
    setting: Setting,
    /// The sum's value when the counter was last brought up to date.
    seen: u64,
}

impl Setting {
    fn counts_in(&self, user: bool) -> bool {
        if user { self.user } else { self.kernel }
    }
}

pub struct Counters {
    pub bits: u32,
    pub values: [u64; NUMBERS],
    /// A bit for each counter that has overflowed.
    pub status: u64,
    running: Vec<Running>,
    user: bool,
    /// No counter that interrupts overflows before this cycle.
    next_check: u64,
    pub interrupt_due: bool,
    /// The counters that have moved since `take_activity`, and those that have overflowed.
    counted: u64,
    wrapped: u64,
}

impl Counters {
    pub fn new(bits: u32) -> Self {
        Self {
            bits,
            values: [0; _],
            status: 0,
            running: Vec::new(),
            user: false,
            next_check: u64::MAX,
            interrupt_due: false,
            counted: 0,
            wrapped: 0,
        }
    }

    /// Only these count from now on. The others must have been settled.
    pub fn run(&mut self, settings: impl Iterator<Item = Setting>, counts: &Counts) {
        let start = |setting: Setting| Running {
            seen: setting.sum.value(counts),
            setting,
        };
        self.running = settings.map(start).collect();
    }

    /// A bit for each counter that is enabled.
    pub fn running(&self) -> u64 {
        self.running.iter().map(|it| 1 << it.setting.number).sum()
    }

    /// A bit for each of those that adds up `count`.
    pub fn counting(&self, count: Count) -> u64 {
        let settings = self.running.iter().map(|running| &running.setting);
        let matching = settings.filter(|setting| setting.sum.counts().any(|it| it == count));
        matching.map(|setting| 1 << setting.number).sum()
    }

    /// The counters that have moved since the last call, and those that have overflowed.
    pub fn take_activity(&mut self) -> (u64, u64) {
        (
            std::mem::take(&mut self.counted),
            std::mem::take(&mut self.wrapped),
        )
    }

    pub fn forget_activity(&mut self, counters: u64) {
        self.counted &= !counters;
        self.wrapped &= !counters;
    }

    /// Ends an overflow, as a PEBS record does. What was counted since is lost.
    pub fn reload(&mut self, number: usize, value: Option<u64>, counts: &Counts) {
        self.settle(counts);
        self.values[number] = value.unwrap_or(0) & self.largest();
        self.status &= !(1 << number);
        self.plan_check(counts);
    }

    #[inline]
    pub fn in_user_mode(&self) -> bool {
        self.user
    }

    #[inline]
    pub fn set_user_mode(&mut self, user: bool, counts: &Counts) {
        if user != self.user {
            self.settle(counts);
            self.user = user;
            self.plan_check(counts);
        }
    }

    #[inline]
    pub fn take_interrupt(&mut self, counts: &Counts) -> bool {
        if counts[Count::Cycles] >= self.next_check {
            self.settle(counts);
            self.plan_check(counts);
        }
        std::mem::take(&mut self.interrupt_due)
    }

    pub fn largest(&self) -> u64 {
        (1 << self.bits) - 1
    }

    pub fn settle(&mut self, counts: &Counts) {
        let largest = self.largest();
        for Running {
            setting: counter,
            seen,
        } in &mut self.running
        {
            let now = counter.sum.value(counts);
            let new = now - std::mem::replace(seen, now);
            if counter.counts_in(self.user) {
                let value = self.values[counter.number] + new;
                self.values[counter.number] = value & largest;
                self.counted |= u64::from(new != 0) << counter.number;
                if value > largest {
                    self.wrapped |= 1 << counter.number;
                    self.status |= 1 << counter.number;
                    self.interrupt_due |= counter.interrupts;
                }
            }
        }
    }

    pub fn plan_check(&mut self, counts: &Counts) {
        let cycles_left = |counter: &Setting| {
            (self.largest() - self.values[counter.number] + 1) / counter.sum.most_per_cycle()
        };
        self.next_check = self
            .running
            .iter()
            .map(|running| &running.setting)
            .filter(|counter| counter.interrupts && counter.counts_in(self.user))
            .map(|counter| counts[Count::Cycles] + cycles_left(counter))
            .min()
            .unwrap_or(u64::MAX);
    }
}
