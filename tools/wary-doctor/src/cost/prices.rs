//! What each mitigation and the monitor cost, as ranges of core cycles. A price is measured where
//! user mode can time it, and otherwise assumed. docs/results/forecast.md lists the assumptions.

use std::collections::BTreeSet;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use serde::Serialize;
use wary_core::detector::rule::BASIC_EVENTS;

use super::Measured;
use crate::judge::{Mitigation, Sheddable, State};
use crate::machine::Machine;

/// Two writes of CR3. Behrens, Belay and Kaashoek measured 191 cycles for one on a Skylake.
const PTI: Span = Span::new(300.0, 600.0);
/// Two writes of SPEC_CTRL.
const IBRS: Span = Span::new(150.0, 1500.0);
/// They measured 518 on a Skylake, where it clears the most.
const VERW: Span = Span::new(100.0, 600.0);
const BHB_LOOP: Span = Span::new(100.0, 300.0);
const RSB_FILL: Span = Span::new(50.0, 200.0);
const LFENCE: Span = Span::new(10.0, 40.0);
/// They measured 808 on a Zen 3. Its microcode for SRSO has more to flush.
const IBPB: Span = Span::new(800.0, 8000.0);
/// Each is a misprediction.
const SAFE_RET: Span = Span::new(13.0, 20.0);
const RETPOLINE: Span = Span::new(13.0, 50.0);
const PLAIN_THUNK: Span = Span::new(0.0, 2.0);
/// For each cycle of a kernel that has no thunks.
const RETURNS: Span = Span::new(0.005, 0.03);
const INDIRECT_CALLS: Span = Span::new(0.0005, 0.004);
/// The emptiest system call, with only the mitigations that stay.
const BARE_SYSCALL: Span = Span::new(100.0, 400.0);
const RDPMC: Span = Span::new(25.0, 50.0);
/// An exit to the hypervisor, and back.
const EXIT: Span = Span::new(1000.0, 2000.0);
/// The monitor's instructions at a switch, apart from its reads.
const SWITCH_HOOK: Span = Span::new(100.0, 300.0);
/// The NMI and the interrupt that end a window, and how often a guest exits for them.
const WINDOW_END: Span = Span::new(2000.0, 6000.0);
const WINDOW_END_EXITS: Span = Span::new(4.0, 10.0);
/// How far a sequence in the kernel may be from the same in a loop.
const IN_PLACE: Span = Span::new(0.75, 1.25);
/// The clock, and the default rule's events.
const READS: usize = 1 + BASIC_EVENTS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    pub const fn exactly(value: f64) -> Self {
        Self::new(value, value)
    }

    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(change(self.low), change(self.high))
    }
}

impl Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.high + other.high)
    }
}

impl Sub for Span {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::new(self.low - other.high, self.high - other.low)
    }
}

/// The second factor must not be negative.
impl Mul for Span {
    type Output = Self;
    fn mul(self, by: Self) -> Self {
        let low = (self.low * by.low).min(self.low * by.high);
        Self::new(low, (self.high * by.low).max(self.high * by.high))
    }
}

impl Mul<f64> for Span {
    type Output = Self;
    fn mul(self, by: f64) -> Self {
        self * Self::exactly(by)
    }
}

impl Sum for Span {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        spans.fold(Self::default(), Add::add)
    }
}

/// Cycles at each of three occasions.
#[derive(Clone, Copy, Default)]
pub struct Toll {
    pub syscall: Span,
    pub fault: Span,
    pub switch: Span,
    /// And for each cycle of the kernel's own work.
    pub kernel: Span,
}

pub struct Prices {
    thunks: Span,
    untraining: Span,
    verw: Span,
    bhb_loop: Span,
    rsb_fill: Span,
    lfence: Span,
    has_bhb_at_faults: bool,
    /// Only the kernel can run PTI and IBRS. Where it does, they are what is left of a timed
    /// system call once all else is taken off.
    privileged: Option<(Vec<Mitigation>, Span)>,
    /// What the default monitor takes at a switch that it reads at, and at the end of each window.
    pub monitor_switch: Span,
    pub monitor_window: Span,
}

impl Prices {
    /// `runs` is all that Linux would run.
    pub fn new(
        machine: &Machine,
        all: &[Sheddable],
        runs: &BTreeSet<Mitigation>,
        measured: Option<&Measured>,
    ) -> Self {
        let price = |assumed, timed: fn(&Measured) -> Option<f64>| {
            measured.and_then(timed).map_or(assumed, |it| IN_PLACE * it)
        };
        // CPUID exits too, and the hypervisor has as little to do for it.
        let exit = machine.is_virtual().then(|| price(EXIT, |it| it.cpuid));
        let read = match measured.and_then(|it| it.rdpmc) {
            Some(cycles) => IN_PLACE * cycles,
            None => exit.unwrap_or(RDPMC),
        };
        let monitor_switch = read * READS as f64 + SWITCH_HOOK;
        let safe_ret = price(SAFE_RET, |it| it.safe_ret);
        let thunk = |kind: &Mitigation| match kind {
            Mitigation::Retpolines => price(RETPOLINE, |it| it.retpoline) * INDIRECT_CALLS,
            Mitigation::SafeRet => safe_ret * RETURNS,
            Mitigation::ReturnThunks | Mitigation::ItsThunks => PLAIN_THUNK * RETURNS,
            _ => Span::default(),
        };
        Self {
            thunks: runs.iter().map(thunk).sum(),
            untraining: safe_ret + price(LFENCE, |it| it.lfence),
            verw: price(VERW, |it| it.verw),
            bhb_loop: price(BHB_LOOP, |it| it.bhb_loop),
            rsb_fill: price(RSB_FILL, |it| it.rsb_fill),
            // Arm changes its vectors, and so needs no fence after a skip.
            lfence: price(LFENCE, |it| it.lfence) * f64::from(!machine.is_arm()),
            has_bhb_at_faults: machine.is_arm(),
            // On a wary kernel, the call that was timed may have skipped them.
            privileged: (measured.filter(|_| machine.wary.is_none())).map(|it| remainder(all, it)),
            monitor_switch,
            monitor_window: monitor_switch
                + WINDOW_END
                + WINDOW_END_EXITS * exit.unwrap_or_default(),
        }
    }

    pub fn of(&self, mitigations: &[Mitigation]) -> Toll {
        let price = |name, span| match mitigations.contains(&name) {
            true => span,
            false => Span::default(),
        };
        let assumed = price(Mitigation::Pti, PTI) + price(Mitigation::Ibrs, IBRS);
        let privileged = match &self.privileged {
            // More than they could take is something else's, such as a seccomp filter's.
            Some((timed, left))
                if *timed == only_privileged(mitigations) && left.low < assumed.high =>
            {
                left.map(|it| it.min(assumed.high))
            }
            _ => assumed,
        };
        let fault = privileged
            + price(Mitigation::Verw, self.verw)
            + price(Mitigation::Untrain, self.untraining)
            + price(Mitigation::Ibpb, IBPB);
        let bhb = price(Mitigation::Bhb, self.bhb_loop);
        Toll {
            syscall: fault + bhb,
            fault: fault + bhb * f64::from(self.has_bhb_at_faults),
            switch: price(Mitigation::Rsb, self.rsb_fill),
            kernel: price(Mitigation::Thunks, self.thunks),
        }
    }

    /// Less the fences that follow each skip at an entry or a switch. The twin text has none.
    pub fn of_skipping(&self, mitigations: &[Mitigation]) -> Toll {
        let toll = self.of(mitigations);
        let is_fenced = mitigations.iter().any(|it| *it != Mitigation::Verw)
            && !mitigations.contains(&Mitigation::Thunks);
        let fence = self.lfence * f64::from(is_fenced);
        Toll {
            syscall: toll.syscall - fence,
            fault: toll.fault - fence * 2.0,
            switch: toll.switch - fence,
            ..toll
        }
    }
}

fn only_privileged(mitigations: &[Mitigation]) -> Vec<Mitigation> {
    let is_privileged = |it: &Mitigation| matches!(it, Mitigation::Pti | Mitigation::Ibrs);
    mitigations.iter().copied().filter(is_privileged).collect()
}

fn remainder(all: &[Sheddable], measured: &Measured) -> (Vec<Mitigation>, Span) {
    let paid = all.iter().filter(|it| it.state == State::On);
    let paid = Vec::from_iter(paid.map(|it| it.name));
    let timed = paid.iter().filter_map(|name| match name {
        Mitigation::Verw => measured.verw,
        Mitigation::Bhb => measured.bhb_loop,
        _ => None,
    });
    let left = Span::exactly(measured.syscall - timed.sum::<f64>()) - BARE_SYSCALL;
    (only_privileged(&paid), left.map(|it| it.max(0.0)))
}

/// The default monitor against what it makes safe to shed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MonitorCost {
    /// Counters read at a context switch, unless both threads are calm.
    pub reads: usize,
    /// Cycles that each switch then takes.
    pub switch: Span,
    /// Cycles that each system call sheds.
    pub shed: Span,
    /// System calls for each switch at which detect mode is as fast as stock.
    pub break_even: f64,
}

impl MonitorCost {
    pub fn of(prices: &Prices, shed: &[Mitigation]) -> Self {
        let (switch, toll) = (prices.monitor_switch, prices.of_skipping(shed));
        let shed = toll.syscall + toll.kernel * BARE_SYSCALL;
        Self {
            reads: READS,
            switch: switch.map(f64::round),
            shed: shed.map(f64::round),
            break_even: (10.0 * switch.middle() / shed.middle().max(1.0)).round() / 10.0,
        }
    }

    /// A switch comes with at least one entry to the kernel.
    pub fn can_outweigh(self) -> bool {
        self.break_even > 1.0
    }
}
