//! The real machine: cgroups that freeze, and perf events that count them.

pub mod freezer;
pub mod guard;
mod meters;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use wary_pmu::energy::Energy;
use wary_pmu::meter;

use self::freezer::Freezer;
use self::guard::Guard;
pub use self::meters::Gauges;
use self::meters::Meters;
use crate::Set;
use crate::machine::{Machine, Window, Work};

/// The most seconds for which a group is frozen while its threads get their counters.
const ATTACHING: f64 = 0.04;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Counters(#[from] meter::Error),
    #[error("the performance counters do not count, as when a hypervisor filters their events")]
    DeadCounters,
    #[error("cannot use {}", .0.display())]
    Cgroup(PathBuf, #[source] io::Error),
    #[error("{} is frozen already, or another `wary cosched` has it", .0.display())]
    Taken(PathBuf),
    #[error("the process that thaws the groups after a crash has gone")]
    NoGuard(#[source] io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Host<'a> {
    groups: Vec<(&'a Freezer, Meters)>,
    gauges: &'a Gauges,
    guard: &'a mut Guard,
    energy: Option<&'a mut Energy>,
    /// It is time to stop once this can be read, or after so many seconds.
    stop: (BorrowedFd<'a>, f64),
    must_stop: bool,
    cpus: usize,
    alive: Set,
    start: Instant,
    /// The time and the joules at the end of the last window.
    last: (f64, f64),
}

impl<'a> Host<'a> {
    pub fn new(
        freezers: &'a [Freezer],
        gauges: &'a Gauges,
        guard: &'a mut Guard,
        energy: Option<&'a mut Energy>,
        stop: (BorrowedFd<'a>, f64),
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let mut groups = Vec::new();
        for (group, freezer) in freezers.iter().enumerate() {
            guard
                .thaw_in(ATTACHING, Set::only(group))
                .map_err(Error::NoGuard)?;
            groups.push((freezer, gauges.open(freezer)?));
        }
        let allowed =
            nix::sched::sched_getaffinity(nix::unistd::getpid()).map_err(io::Error::from)?;
        let cpus = (0..nix::sched::CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        Ok(Self {
            groups,
            gauges,
            guard,
            energy,
            stop,
            must_stop: false,
            cpus: cpus.count(),
            alive: (0..freezers.len()).collect(),
            start,
            last: (0.0, 0.0),
        })
    }

    /// Until the time `end`, or until a group ends. False if it is time to stop.
    fn wait(&mut self, end: f64) -> Result<bool, Error> {
        let before = self.alive;
        loop {
            self.alive = self
                .alive
                .filter(|group| self.groups[group].0.is_populated());
            for group in (before - self.alive).iter() {
                self.groups[group].0.set_frozen(false)?;
            }
            let left = end.min(self.stop.1) - self.now();
            if self.alive != before || left <= 0.0 {
                return Ok(self.now() < self.stop.1);
            }
            let changes = self
                .alive
                .iter()
                .map(|group| PollFd::new(self.groups[group].0.changes(), PollFlags::POLLPRI));
            let mut files =
                Vec::from_iter(changes.chain([PollFd::new(self.stop.0, PollFlags::POLLIN)]));
            match ppoll(&mut files, Some(Duration::from_secs_f64(left).into()), None) {
                Ok(_) if files.last().and_then(PollFd::any) == Some(true) => return Ok(false),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(io::Error::from(errno).into()),
            }
        }
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        if self
            .groups
            .iter()
            .all(|(it, _)| it.set_frozen(false).is_ok())
        {
            let _ = self.guard.thaw_in(f64::INFINITY, Set::default());
        }
    }
}

impl Machine for Host<'_> {
    type Error = Error;

    fn cpus(&self) -> usize {
        self.cpus
    }

    fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    fn alive(&self) -> Set {
        self.alive
    }

    fn run(&mut self, running: Set, seconds: f64, thaw_by: f64) -> Result<Window, Error> {
        let start = self.now();
        let freezer = |group: usize| self.groups[group].0;
        // Thawing first leaves no CPU idle, and no group frozen that the guard does not know of.
        running
            .iter()
            .try_for_each(|it| freezer(it).set_frozen(false))?;
        let frozen = (self.alive - running).filter(|it| !freezer(it).is_frozen_by_another());
        self.guard
            .thaw_in(thaw_by - self.now(), frozen)
            .map_err(Error::NoGuard)?;
        // Each is written every time, because the guard may have thawed it.
        frozen
            .iter()
            .try_for_each(|it| freezer(it).set_frozen(true))?;
        self.must_stop = !self.wait(start + seconds)?;
        let now = self.now();
        let mut work = vec![Work::default(); self.groups.len()];
        for group in running.iter() {
            work[group] = self.gauges.read(&mut self.groups[group].1)?;
        }
        let joules = self
            .energy
            .as_mut()
            .map(|it| it.read())
            .transpose()?
            .map(|it| it.total());
        let (then, joules_then) = std::mem::replace(&mut self.last, (now, joules.unwrap_or(0.0)));
        Ok(Window {
            seconds: now - then,
            joules: joules.map(|it| it - joules_then),
            work,
        })
    }

    fn must_stop(&self) -> bool {
        self.must_stop
    }
}
