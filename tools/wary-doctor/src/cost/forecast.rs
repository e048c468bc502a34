//! The share of some work's CPU time that running it trusted would save, against Linux with
//! its default mitigations.

use serde::Serialize;
use wary_core::detector::rule::Settings;

use super::prices::{Prices, Span, Toll};
use super::{Measured, Work};
use crate::judge::{Mitigation, Report, Sheddable, State};

/// Where system calls are not counted, they are assumed to take no more cycles, on average.
const LONG_SYSCALL: f64 = 20_000.0;
/// The least that one spends where a timer tick would find it in the kernel.
const SHORT_SYSCALL: f64 = 50.0;

/// In percent. A loss is negative.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Forecast {
    /// With no monitor.
    pub strict: Span,
    /// With the default monitor, if it can watch this CPU.
    pub detect: Option<Span>,
}

impl Forecast {
    /// In the better mode.
    pub fn at_most(self) -> f64 {
        self.detect
            .unwrap_or(self.strict)
            .high
            .max(self.strict.high)
    }

    /// None if the work took no time.
    pub(crate) fn of(
        report: &Report,
        prices: &Prices,
        measured: &Measured,
        work: &Work,
        can_watch: bool,
    ) -> Option<Self> {
        let those = |wanted: &dyn Fn(&Sheddable) -> bool| -> Vec<Mitigation> {
            let wanted = report.mitigations.iter().filter(|it| wanted(it));
            wanted.map(|it| it.name).collect()
        };
        let is_paid = |it: &Sheddable| it.state == State::On && !(work.trusted && it.skipped);
        let hertz = measured.core_ghz * 1e9;
        let counting = work.syscalls.unwrap_or(0) as f64 * measured.counting.unwrap_or(0.0);
        let now = (work.user_seconds + work.kernel_seconds) * hertz - counting;
        if now <= 0.0 {
            return None;
        }
        let syscalls = match work.syscalls {
            Some(count) => Span::exactly(count as f64),
            None => bound_syscalls(work, measured, prices.of(&those(&is_paid))),
        };
        let (faults, switches) = (work.faults as f64, work.switches as f64);
        let (kernel, in_thunks) = (
            work.kernel_seconds * hertz,
            prices.of(&those(&is_paid)).kernel,
        );
        let charge = |toll: Toll| {
            // The kernel's time includes any thunks that it pays for now.
            let thunks = Span::new(
                toll.kernel.low / (1.0 + in_thunks.low),
                toll.kernel.high / (1.0 + in_thunks.high),
            );
            toll.syscall * syscalls + toll.fault * faults + toll.switch * switches + thunks * kernel
        };
        let unpaid = charge(prices.of(&those(&|it| it.runs && !is_paid(it))));
        // Whatever makes the saving large makes the unpaid part large too.
        let percent = |saved: Span| {
            let share = Span::new(
                saved.low / (now + unpaid.low),
                saved.high / (now + unpaid.high),
            );
            let share = Span::new(share.low.min(share.high), share.high.max(share.low));
            share.map(|it| (it.min(1.0) * 1000.0).round() / 10.0)
        };
        let saving = |shed: Vec<Mitigation>| charge(prices.of_skipping(&shed));

        let windows = work.user_seconds * hertz / f64::from(Settings::default().window);
        // Calm threads switch unread, and nothing here shows which threads are calm.
        let read_at = Span::new(0.0, switches);
        let monitor = prices.monitor_switch * read_at + prices.monitor_window * windows;
        let in_strict = those(&|it| it.runs && !report.strict_keeps.contains(&it.name));
        Some(Self {
            strict: percent(saving(in_strict)),
            detect: can_watch.then(|| percent(saving(those(&|it| it.runs)) - monitor)),
        })
    }
}

/// From the kernel's time that faults and switches leave unexplained. Mitigations run with
/// interrupts off, so a kernel that samples at ticks charges much of their time to user mode.
fn bound_syscalls(work: &Work, measured: &Measured, paid: Toll) -> Span {
    let hertz = measured.core_ghz * 1e9;
    let (user, kernel) = (work.user_seconds * hertz, work.kernel_seconds * hertz);
    let others = work.faults as f64 * measured.fault + work.switches as f64 * measured.switch;
    let in_kernel = (measured.syscall - paid.syscall.high).max(SHORT_SYSCALL);
    let most = ((user + kernel - others).max(0.0) / measured.syscall).min(kernel / in_kernel);
    Span::new(((kernel - others).max(0.0) / LONG_SYSCALL).min(most), most)
}
