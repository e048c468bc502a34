//! Why a recording could not start or go on, and what would let it.

use std::fs;
use std::io::{self, ErrorKind};

use nix::errno::Errno;

use super::device::PATH;
use super::{Config, Invalid, Pmi, Target};
use crate::counters::{OWNER, Owner, Pmu};

const MONITOR: &str = "/sys/kernel/wary/monitor";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("this kernel has no {PATH}: boot a wary kernel on x86-64, or use --pmi perf")]
    NoRecorder,
    #[error("this user may not open {PATH}, which is root's while wary is off")]
    RecorderClosed,
    #[error("the recorder drives Intel's PMU versions 2 to 5 alone: use --pmi perf")]
    OtherPmu,
    #[error("there are no performance counters that it can use: `wary pmu` says more")]
    NoCounters,
    #[error(
        "the counters are taken by wary's monitor, through perf: use --pmi perf, or write off to \
         {MONITOR}"
    )]
    TakenByPerfMonitor,
    #[error(
        "the counters are taken by wary's monitor: write off to {MONITOR}, or write perf there \
         and use --pmi perf"
    )]
    TakenByDirectMonitor,
    #[error("the counters are taken{}", by_whom(*.0))]
    Taken(Owner),
    #[error("this user may not record {}", what_it_takes(*target, *kernel))]
    Forbidden { target: Target, kernel: bool },
    #[error("there is no such process, or it has ended")]
    NoProcess,
    #[error("this CPU has too few counters for {events} events")]
    TooFewCounters { events: usize },
    #[error(
        "perf has too few counters left for {events} events: wary's monitor or the NMI watchdog \
         may have the others"
    )]
    TooFewLeft { events: usize },
    #[error("on this CPU, events 0xD0 to 0xD3 corrupt the SMT sibling's counts: use --pmi perf")]
    CorruptsSibling,
    #[error(
        "the buffers are larger than 1 GiB, or than this user may lock (ulimit -l): use fewer \
         --slots or --threads"
    )]
    BuffersTooLarge,
    #[error(
        "perf refused the events: there are too many for this CPU, or Linux is older than 6.12"
    )]
    RefusedByPerf,
    #[error("cannot start the recording")]
    Start(#[source] io::Error),
    #[error("cannot follow the threads' names through perf")]
    Names(#[source] io::Error),
    #[error("cannot go on with the recording")]
    Running(#[source] io::Error),
}

impl Error {
    pub(super) fn at_start(error: io::Error, config: &Config, target: Target) -> Self {
        let (by_perf, events, kernel) =
            (config.pmi == Pmi::Perf, config.events.len(), config.kernel);
        match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
            Errno::ENOENT if !by_perf => Self::NoRecorder,
            Errno::ENODEV if !by_perf && Pmu::of_this_cpu().is_some() => Self::OtherPmu,
            Errno::ENOENT | Errno::ENODEV | Errno::EOPNOTSUPP => Self::NoCounters,
            Errno::EBUSY => Self::taken(by_perf),
            Errno::EACCES | Errno::EPERM if !by_perf && fs::File::open(PATH).is_err() => {
                Self::RecorderClosed
            }
            Errno::EACCES | Errno::EPERM => Self::Forbidden { target, kernel },
            Errno::ESRCH => Self::NoProcess,
            Errno::ENOSPC => Self::TooFewCounters { events },
            Errno::EXDEV => Self::CorruptsSibling,
            Errno::E2BIG => Self::BuffersTooLarge,
            Errno::EINVAL if by_perf => Self::RefusedByPerf,
            _ if error.kind() == ErrorKind::UnexpectedEof => Self::TooFewLeft { events },
            _ => Self::Start(error),
        }
    }

    fn taken(by_perf: bool) -> Self {
        let owner = fs::read_to_string(OWNER).ok();
        let monitor_is_on = fs::read_to_string(MONITOR).is_ok_and(|name| name.trim() != "off");
        match owner.as_deref().and_then(Owner::parse) {
            Some(Owner::Perf) if monitor_is_on && !by_perf => Self::TakenByPerfMonitor,
            Some(Owner::Monitor | Owner::None) if monitor_is_on => Self::TakenByDirectMonitor,
            owner => Self::Taken(owner.unwrap_or(Owner::None)),
        }
    }
}

fn by_whom(owner: Owner) -> String {
    match owner {
        Owner::None => ", perhaps by the firmware".into(),
        Owner::Perf => format!(
            " by {owner}: use --pmi perf, which shares them, or end that program and run \
             `sysctl kernel.nmi_watchdog=0`"
        ),
        _ => format!(" by {owner}"),
    }
}

fn what_it_takes(target: Target, kernel: bool) -> String {
    let (what, level) = match (target, kernel) {
        (Target::All, _) => ("all CPUs", 0),
        (_, true) => ("the kernel", 1),
        (Target::Programs, _) => ("programs", 2),
        (Target::Process(_), _) => ("that process", 2),
    };
    let own = match target {
        Target::Process(_) => ", and a process of the user's own",
        Target::Programs | Target::All => "",
    };
    format!("{what}: it takes root, or kernel.perf_event_paranoid at {level} or less{own}")
}
