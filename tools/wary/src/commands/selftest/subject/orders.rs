//! The subject's own side: it takes orders and answers them, each as a line of JSON.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl::set_name;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::time::ClockId;
use nix::unistd::{ForkResult, Pid, fork, getppid};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::VariantArray;
use wary_core::kernel::{NEXT_EXEC, OWN_LEVEL, System, process};
use wary_pmu::liveness::{self, Event};

use crate::loads::{Load, ticks};

/// Short, so that some of the batches meet no interrupt.
const CALLS: u32 = 100;
const BATCHES: usize = 5;
/// Between two looks at its level, in ticks of the time-stamp counter.
const STRETCH: u64 = 1 << 21;

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Answers with its level.
    Level,
    /// Writes this to its level's file, and answers whether the kernel took it.
    AskFor(String),
    /// Gives up every capability, asks for trust at its next exec, and answers likewise.
    AskForGrant,
    /// Its child answers with the child's level.
    Fork,
    /// Answers as at its start, with its pid.
    Exec,
    /// Answers with the nanoseconds of a system call on this CPU.
    TimeCalls { cpu: usize },
    /// Answers with a piece of the kernel's text, unless that is hidden.
    ReadText,
    /// Makes the first so many of the counters' events happen.
    Cause { events: usize },
    /// Runs a load until its level changes, or for so many cycles of its own. Answers [`Worked`].
    Work { load: Load, cycles: u64 },
}

#[derive(Serialize, Deserialize)]
pub struct Worked {
    pub cycles: u64,
    pub rose: bool,
    pub level: String,
    pub reason: String,
    pub score: Option<u64>,
}

pub fn serve(system: &System) -> Result<()> {
    // The kernel's log and `wary watch` then say whose verdicts these are.
    set_name(c"wary-selftest")?;
    answer(Ok(json!(std::process::id())))?;
    for line in io::stdin().lines() {
        match serde_json::from_str(&line?)? {
            Order::Fork => answer_from_child(system)?,
            order => answer(obey(system, order))?,
        }
    }
    Ok(())
}

fn answer(result: Result<Value>) -> Result<()> {
    let result = result.map_err(|error| format!("{error:#}"));
    Ok(writeln!(io::stdout(), "{}", json!(result))?)
}

fn answer_from_child(system: &System) -> Result<()> {
    // SAFETY: this process has one thread.
    match unsafe { fork() } {
        Ok(ForkResult::Child) => {
            let answered = answer(obey(system, Order::Level));
            std::process::exit(answered.is_err().into())
        }
        Ok(ForkResult::Parent { child }) => {
            let status = waitpid(child, None)?;
            ensure!(status == WaitStatus::Exited(child, 0), "a fork failed");
            Ok(())
        }
        Err(errno) => answer(Err(errno).context("cannot fork")),
    }
}

fn obey(system: &System, order: Order) -> Result<Value> {
    Ok(match order {
        Order::Level | Order::Fork => json!(system.read(OWN_LEVEL)?),
        Order::AskFor(level) => json!(is_taken(system, OWN_LEVEL, &level)?),
        Order::AskForGrant => {
            drop_capabilities().context("cannot drop capabilities")?;
            json!(is_taken(system, NEXT_EXEC, "trusted")?)
        }
        Order::Exec => return Err(super::command().exec()).context("cannot exec"),
        Order::TimeCalls { cpu } => json!(time_calls(cpu)?),
        Order::ReadText => json!(super::kernel_text::read()?),
        Order::Cause { events } => {
            let events = Event::VARIANTS.get(..events).context("too many events")?;
            json!(liveness::cause(events)?)
        }
        Order::Work { load, cycles } => json!(work(system, load, cycles)?),
    })
}

fn is_taken(system: &System, path: &str, text: &str) -> Result<bool> {
    match system.write(path, text) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot write {path}")),
    }
}

/// It keeps its user, so that what refuses it is wary's own check and not a file's mode.
fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: these have the layouts of capset(2), for the calling thread.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) };
    Errno::result(result).map(drop)
}

fn time_calls(cpu: usize) -> Result<f64> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &only).context("cannot choose a CPU")?;
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| _ = getppid());
        start.elapsed()
    };
    let fastest = (0..BATCHES).map(batch).min().unwrap_or_default();
    Ok(fastest.as_nanos() as f64 / f64::from(CALLS))
}

fn work(system: &System, load: Load, most: u64) -> Result<Worked> {
    let level = system.read(OWN_LEVEL)?;
    let mut step = load.prepare()?;
    let own_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (first_tick, start, own_start) = (ticks(), Instant::now(), own_time()?);
    let (mut cycles, mut rose) = (0, false);
    while cycles < most && !rose {
        let end = ticks() + STRETCH;
        while ticks() < end {
            step();
        }
        ensure!(!is_abandoned()?, "nobody is waiting");
        rose = system.read(OWN_LEVEL)? != level;
        // Windows pass only while it runs, which on a busy machine is not all the time.
        let share = (own_time()? - own_start).div_duration_f64(start.elapsed());
        cycles = ((ticks() - first_tick) as f64 * share.min(1.0)) as u64;
    }
    let seen = process::one(system, std::process::id())?;
    Ok(Worked {
        cycles,
        rose,
        level: seen.level.to_string(),
        reason: seen.reason,
        score: seen.score,
    })
}

/// No order comes before the last one's answer, so all that can arrive is the end of the input.
fn is_abandoned() -> nix::Result<bool> {
    let stdin = io::stdin();
    let input = PollFd::new(stdin.as_fd(), PollFlags::POLLIN);
    Ok(poll(&mut [input], PollTimeout::ZERO)? > 0)
}
