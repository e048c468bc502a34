//! Telling a cache hit from a miss by the clock.

use std::arch::x86_64::{__rdtscp, _mm_lfence, _mm_mfence, _rdtsc};
use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use nix::time::ClockId;

use crate::memory::Line;

const CALIBRATIONS: usize = 4;

/// Nanoseconds on the clock that traces use.
pub fn now() -> u64 {
    let time = ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

pub fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has this instruction.
    unsafe { _rdtsc() }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Clock {
    /// RDTSC, with fences on both sides
    #[default]
    Tsc,
    /// RDTSCP, with no fence
    Rdtscp,
    /// RDTSCP, in a function of its own
    Call,
    /// The C library's, in the vDSO
    Vdso,
    /// A thread that counts
    Thread,
}

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct Timer {
    /// What times each access
    #[arg(long, default_value = "tsc")]
    clock: Clock,
    /// Read the time stamp counter this often, for nothing, before each timing
    #[arg(long, value_name = "N", default_value_t = 0)]
    decoys: u32,
}

/// On a line of its own.
#[repr(align(64))]
struct Count(AtomicU64);

static TIMER: OnceLock<Timer> = OnceLock::new();
static COUNT: Count = Count(AtomicU64::new(0));

impl Timer {
    pub fn take_up(self) {
        TIMER.get_or_init(|| self);
        if matches!(self.clock, Clock::Thread) {
            thread::spawn(|| (0..u64::MAX).for_each(|count| COUNT.0.store(count, Relaxed)));
        }
    }
}

fn waiting_ticks() -> u64 {
    // SAFETY: every CPU that the guests have has this instruction.
    unsafe { __rdtscp(&mut 0) }
}

#[inline(never)]
fn called_ticks() -> u64 {
    waiting_ticks()
}

fn fence() {
    // SAFETY: every x86-64 CPU has this instruction.
    unsafe { _mm_lfence() }
}

fn fenced(read: impl Fn() -> u64, work: impl FnOnce()) -> u64 {
    fence();
    let start = read();
    fence();
    work();
    fence();
    read().wrapping_sub(start)
}

/// In the units of the clock that was taken up.
pub fn cycles(work: impl FnOnce()) -> u64 {
    let timer = TIMER.get().copied().unwrap_or_default();
    for _ in 0..timer.decoys {
        black_box(ticks());
    }
    // SAFETY: every x86-64 CPU has this instruction.
    unsafe { _mm_mfence() };
    match timer.clock {
        Clock::Tsc => fenced(ticks, work),
        Clock::Rdtscp => {
            let start = waiting_ticks();
            work();
            waiting_ticks().wrapping_sub(start)
        }
        Clock::Call => fenced(called_ticks, work),
        Clock::Vdso => fenced(now, work),
        Clock::Thread => fenced(|| COUNT.0.load(Relaxed), work),
    }
}

/// The median of enough tries to outvote an interrupt.
pub fn typical(mut measure: impl FnMut() -> Result<u64>) -> Result<u64> {
    let mut times = (0..9).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

/// A load that takes longer than this came from memory.
pub fn miss_threshold(line: Line) -> Result<u64> {
    let mut threshold = 0;
    for _ in 0..CALIBRATIONS {
        let hit = typical(|| Ok(cycles(|| line.load())))?;
        let miss = typical(|| {
            line.flush();
            Ok(cycles(|| line.load()))
        })?;
        threshold = hit.midpoint(miss);
        // Otherwise the clock itself was slow, as it is while its reads trap.
        if (2 * hit..20 * hit).contains(&miss) {
            break;
        }
    }
    Ok(threshold)
}
