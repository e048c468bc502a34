//! Times each sequence on this CPU, in user mode.
//!
//! Other work can only make a batch slower. So batches are far shorter than a time slice, they
//! take turns for a second or two, and the fastest of each kind is kept. Time becomes core cycles
//! through a chain of additions that is timed in the same way, since the TSC does not follow the
//! core's frequency.

use std::collections::BTreeMap;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use serde::Serialize;

use super::crossings::{self, Echo};
use super::sequences::{self, CHAIN};
use super::syscalls;
use crate::arm_cores::Core;
use crate::machine::Machine;
use crate::{Error, Result};

const LONGEST: Duration = Duration::from_secs(2);
/// A batch grows until it takes this long.
const BATCH: Duration = Duration::from_micros(20);
/// The first round after a pause finds the caches cold.
const ROUNDS_IN_BURST: u32 = 4;
/// It lets a busy sibling or a low frequency pass, and earns a whole time slice.
const PAUSE: Duration = Duration::from_millis(20);
/// It ends early after this many bursts in which nothing got faster by `PROGRESS`.
const PATIENCE: u32 = 25;
const PROGRESS: f64 = 0.01;

/// Core cycles over the plain form. Arm has none of x86's sequences, and a loop only on some cores.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    /// The core's frequency, by which times became cycles.
    pub core_ghz: f64,
    pub safe_ret: Option<f64>,
    pub retpoline: Option<f64>,
    pub lfence: Option<f64>,
    pub verw: Option<f64>,
    pub bhb_loop: Option<f64>,
    pub rsb_fill: Option<f64>,
    pub mfence: Option<f64>,
    pub rdtsc: Option<f64>,
    pub cpuid: Option<f64>,
    /// None where user mode may not read a counter.
    pub rdpmc: Option<f64>,
    pub syscall: f64,
    pub fault: f64,
    pub switch: f64,
    /// What counting adds to a system call. None unless it was asked for, and is allowed.
    #[serde(skip)]
    pub counting: Option<f64>,
}

struct Trial<'a> {
    run: Box<dyn FnMut(u64) -> io::Result<Duration> + 'a>,
    turns: u64,
    /// Nanoseconds for a turn.
    best: f64,
}

impl<'a> Trial<'a> {
    fn new(run: impl FnMut(u64) -> io::Result<Duration> + 'a) -> Self {
        Self {
            run: Box::new(run),
            turns: 1,
            best: f64::INFINITY,
        }
    }

    fn of(sequence: impl Fn(u64) + 'a) -> Self {
        Self::new(move |turns| Ok(time(|| sequence(turns))))
    }

    /// Says whether it got faster. An interrupted batch cannot keep later ones short.
    fn round(&mut self, clock: f64) -> io::Result<bool> {
        let before = self.best;
        loop {
            let took = (self.run)(self.turns)?.as_nanos() as f64;
            let each = (took - clock) / self.turns as f64;
            if took >= BATCH.as_nanos() as f64 {
                self.best = self.best.min(each);
                return Ok(self.best < before * (1.0 - PROGRESS));
            }
            self.turns += self.turns.div_ceil(2);
        }
    }
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

impl Measured {
    /// `counting` also times a counted system call, which slows all of this machine's meanwhile.
    pub fn here(machine: &Machine, counting: bool) -> Result<Self> {
        let rounds = Core::of(machine).map(|core| core.rounds);
        // A thread of its own, so that the caller's children may still use every CPU.
        let measured = thread::spawn(move || Self::on_one_cpu(rounds, counting)).join();
        let measured = measured.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        measured.map_err(Error::Timing)
    }

    fn on_one_cpu(rounds: Option<u64>, counting: bool) -> io::Result<Self> {
        let deadline = Instant::now() + LONGEST;
        let mut cpu = CpuSet::new();
        cpu.set(sched_getcpu()?)?;
        sched_setaffinity(Pid::from_raw(0), &cpu)?;

        let (mut child, mut own) = (Echo::of_child()?, Echo::of_own_pipe()?);
        let mut trials = BTreeMap::from([
            ("syscall", Trial::of(crossings::syscall)),
            ("fault", Trial::new(crossings::faults)),
            ("own_pipe", Trial::new(|turns| own.round_trips(turns))),
            ("round_trip", Trial::new(|turns| child.round_trips(turns))),
        ]);
        for (name, sequence) in sequences::all(rounds) {
            trials.insert(name, Trial::of(sequence));
        }
        settle(&mut trials, deadline)?;
        // These come later, because an open counter slows every switch or every call.
        #[cfg(target_arch = "x86_64")]
        if let Some(_leave) = leave_to_read_counters() {
            trials.insert("rdpmc", briefly(sequences::rdpmc)?);
        }
        let counter = counting.then(|| syscalls::counter()?.enabled(true).build());
        if let Some(Ok(_counter)) = counter {
            trials.insert("counted", briefly(crossings::syscall)?);
        }

        // The loop's own instructions run beside the chain, and take no time.
        let core_ghz = CHAIN as f64 / trials["chain"].best;
        let cycles = |name: &str| trials[name].best * core_ghz;
        let round = |value: f64| (value.max(0.0) * 10.0).round() / 10.0;
        let over = |name: &str, plain: &str| round(cycles(name) - cycles(plain));
        let if_tried = |name, plain| trials.contains_key(name).then(|| over(name, plain));
        Ok(Self {
            core_ghz: (core_ghz * 1000.0).round() / 1000.0,
            safe_ret: if_tried("safe_ret", "plain_ret"),
            retpoline: if_tried("retpoline", "plain_call"),
            lfence: if_tried("lfence", "nothing"),
            verw: if_tried("verw", "nothing"),
            bhb_loop: if_tried("bhb_loop", "nothing"),
            rsb_fill: if_tried("rsb_fill", "nothing"),
            mfence: if_tried("mfence", "nothing"),
            rdtsc: if_tried("rdtsc", "nothing"),
            cpuid: if_tried("cpuid", "clear"),
            rdpmc: if_tried("rdpmc", "clear"),
            syscall: over("syscall", "nothing"),
            fault: over("fault", "nothing"),
            switch: round(cycles("round_trip") / 2.0 - cycles("own_pipe")),
            counting: if_tried("counted", "syscall"),
        })
    }
}

/// Nanoseconds that reading the clock adds to a batch.
fn clock_cost() -> f64 {
    let fastest = (0..100).map(|_| time(|| ())).min();
    fastest.unwrap_or_default().as_nanos() as f64
}

fn settle(trials: &mut BTreeMap<&str, Trial>, deadline: Instant) -> io::Result<()> {
    let (clock, mut quiet) = (clock_cost(), 0);
    while quiet < PATIENCE {
        quiet += 1;
        for _ in 0..ROUNDS_IN_BURST {
            for trial in trials.values_mut() {
                if trial.round(clock)? {
                    quiet = 0;
                }
            }
            if Instant::now() >= deadline {
                return Ok(());
            }
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn briefly(sequence: fn(u64)) -> io::Result<Trial<'static>> {
    let (mut trial, clock) = (Trial::of(sequence), clock_cost());
    (0..100).try_for_each(|_| trial.round(clock).map(drop))?;
    Ok(trial)
}

/// While a process has a counter mapped, the kernel may let it use RDPMC.
#[cfg(target_arch = "x86_64")]
fn leave_to_read_counters() -> Option<perf_event::Sampler> {
    use perf_event::{Builder, events::Hardware};
    let counter = Builder::new(Hardware::INSTRUCTIONS).enabled(true).build();
    let mapped = counter.ok()?.sampled(0).ok()?;
    mapped.read_user().count().map(|_| mapped)
}
