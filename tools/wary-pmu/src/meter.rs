//! One event's total over a command, some threads or a cgroup, through perf events.

use std::fs::File;
use std::io;
use std::ops::{AddAssign, Sub};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::gettid;
use perf_event::events::{Hardware, Raw, Software};
use perf_event::{Builder, Counter, ReadFormat};
use walkdir::WalkDir;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there are no performance counters (a virtual machine gets them only from its hypervisor)"
    )]
    NoCounters,
    #[error("this user may not count that: run as root, or with CAP_PERFMON")]
    Forbidden,
    #[error(
        "the performance counters are taken: `wary pmu` says by whom, and `wary lend` borrows the monitor's"
    )]
    Taken,
    #[error("cannot count events")]
    Other(#[source] io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match errno(&error) {
            Errno::ENOENT | Errno::EOPNOTSUPP | Errno::ENODEV | Errno::ENOSYS => Self::NoCounters,
            Errno::EACCES | Errno::EPERM => Self::Forbidden,
            Errno::EBUSY => Self::Taken,
            _ => Self::Other(error),
        }
    }
}

pub(crate) fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The bits of an event selector.
    Raw(u64),
    Cycles,
    Instructions,
    CacheMisses,
    /// Nanoseconds on a CPU. It needs no counter.
    CpuTime,
    /// One of Arm's activity monitors, which always count the kernel too.
    Activity {
        pmu: u32,
        counter: u8,
    },
}

/// Threads and processes that start later are counted with their parents.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The programs that the calling thread starts. That thread must then sleep until they end.
    Started,
    Threads(&'a [i32]),
    /// Its open folder.
    Cgroup(&'a File),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    /// The nanoseconds for which the event was wanted, and for which it had a counter.
    pub enabled: u64,
    pub running: u64,
}

impl Reading {
    /// As if it had had a counter throughout. `None` if it never had one.
    #[must_use]
    pub fn estimate(self) -> Option<f64> {
        (self.running != 0 || self.enabled == 0).then(|| self.count as f64 / self.counted_share())
    }

    #[must_use]
    pub fn counted_share(self) -> f64 {
        match self.running < self.enabled {
            true => self.running as f64 / self.enabled as f64,
            false => 1.0,
        }
    }
}

impl Sub for Reading {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, more: Self) {
        self.count += more.count;
        self.enabled += more.enabled;
        self.running += more.running;
    }
}

pub struct Meter {
    counters: Vec<Counter>,
    is_on: bool,
    seen: Reading,
}

/// Whether the caller may count the kernel's work too. It fails if nothing can be counted.
pub fn may_count_kernel() -> Result<bool, Error> {
    let own = [gettid().as_raw()];
    let open = |kernel| Meter::open(Subject::Threads(&own), Event::Instructions, kernel, false);
    match open(true) {
        Err(Error::Forbidden) => open(false).map(|_| false),
        opened => opened.map(|_| true),
    }
}

/// Whether perf can follow the cgroup itself. That needs privilege and CONFIG_CGROUP_PERF, and Linux
/// offers it only once a controller has been enabled at the root.
#[must_use]
pub fn follows_cgroup(folder: &File) -> bool {
    Meter::open(Subject::Cgroup(folder), Event::CpuTime, false, false).is_ok()
}

/// Those in the cgroup and below it.
#[must_use]
pub fn threads_of_cgroup(folder: &Path) -> Vec<i32> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    let lists = entries.filter(|it| it.file_name() == "cgroup.threads");
    let text = String::from_iter(lists.flat_map(|it| std::fs::read_to_string(it.path())));
    // Zero stands for a thread of another pid namespace.
    text.lines()
        .flat_map(str::parse)
        .filter(|&tid| tid != 0)
        .collect()
}

pub(crate) fn builder(event: Event, kernel: bool) -> Builder<'static> {
    let mut builder = match event {
        Event::Raw(select) => Builder::new(Raw::new(select)),
        Event::Cycles => Builder::new(Hardware::CPU_CYCLES),
        Event::Instructions => Builder::new(Hardware::INSTRUCTIONS),
        Event::CacheMisses => Builder::new(Hardware::CACHE_MISSES),
        Event::CpuTime => Builder::new(Software::CPU_CLOCK),
        Event::Activity { pmu, counter } => {
            let mut builder = Builder::new(Raw::new(counter.into()));
            builder.attrs_mut().type_ = pmu;
            builder
        }
    };
    let kernel = kernel || matches!(event, Event::Activity { .. });
    builder
        .exclude_kernel(!kernel)
        .exclude_hv(!kernel)
        .read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    builder
}

impl<'a> Subject<'a> {
    /// Calls `open` with the builder aimed at each thread or CPU that makes up the subject.
    pub(crate) fn open_each<T>(
        self,
        event: Event,
        mut builder: Builder<'a>,
        is_on: bool,
        open: impl Fn(&Builder) -> io::Result<T>,
    ) -> Result<Vec<T>, Error> {
        builder.enabled(is_on);
        let (opened, excused) = match self {
            Self::Started => (
                vec![open(
                    builder.inherit(true).enabled(false).enable_on_exec(is_on),
                )],
                None,
            ),
            // A thread may have ended.
            Self::Threads(tids) => {
                let opened = tids
                    .iter()
                    .map(|&tid| open(builder.inherit(true).observe_pid(tid)));
                (opened.collect(), Some(Errno::ESRCH))
            }
            // Not every CPU need have each activity monitor.
            Self::Cgroup(folder) => {
                let cpus = counted_cpus(event)?.into_iter();
                let opened = cpus.map(|cpu| open(builder.observe_cgroup(folder).one_cpu(cpu)));
                let is_activity = matches!(event, Event::Activity { .. });
                (opened.collect(), is_activity.then_some(Errno::EOPNOTSUPP))
            }
        };
        let is_excused =
            |it: &io::Result<T>| it.as_ref().is_err_and(|it| Some(errno(it)) == excused);
        Ok(opened
            .into_iter()
            .filter(|it| !is_excused(it))
            .collect::<io::Result<_>>()?)
    }
}

impl Meter {
    /// It counts user mode, and with `kernel` the kernel too.
    pub fn open(subject: Subject, event: Event, kernel: bool, is_on: bool) -> Result<Self, Error> {
        Ok(Self {
            counters: subject.open_each(event, builder(event, kernel), is_on, |it| it.build())?,
            is_on,
            seen: Reading::default(),
        })
    }

    pub fn switch(&mut self, on: bool) -> Result<(), Error> {
        if on != std::mem::replace(&mut self.is_on, on) {
            let switch = if on {
                Counter::enable
            } else {
                Counter::disable
            };
            self.counters.iter_mut().try_for_each(switch)?;
        }
        Ok(())
    }

    /// What it has counted since the last call.
    pub fn gain(&mut self) -> Result<Reading, Error> {
        let mut total = Reading::default();
        for counter in &mut self.counters {
            let data = counter.read_full()?;
            let [enabled, running] = [data.time_enabled(), data.time_running()]
                .map(|time| time.unwrap_or_default().as_nanos() as u64);
            total += Reading {
                count: data.count(),
                enabled,
                running,
            };
        }
        Ok(total - std::mem::replace(&mut self.seen, total))
    }
}

/// A hybrid CPU's raw events are those of its performance cores, which this file lists.
pub const PERFORMANCE_CORES: &str = "/sys/bus/event_source/devices/cpu_core/cpus";

fn counted_cpus(event: Event) -> Result<Vec<usize>, Error> {
    let of_one_kind = cpu_list(PERFORMANCE_CORES)
        .ok()
        .filter(|_| event != Event::CpuTime);
    let online = || cpu_list("/sys/devices/system/cpu/online").map_err(Error::Other);
    of_one_kind.map_or_else(online, Ok)
}

/// Reads a file with a list such as `0-3,8`.
pub(crate) fn cpu_list(path: &str) -> io::Result<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in std::fs::read_to_string(path)?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last] = [first, last].map(|it| it.parse::<usize>().map_err(io::Error::other));
        cpus.extend(first?..=last?);
    }
    Ok(cpus)
}
