//! The events that say what a group did.

use std::time::{Duration, Instant};

use wary_pmu::amu::{self, Amu};
use wary_pmu::meter::{self, Event, Meter, Subject};
use wary_pmu::topdown::Formulas;

use super::Error;
use super::freezer::Freezer;
use crate::machine::{INSTRUCTIONS_A_MISS, Work, quotient};

const RETIRING: &str = "retiring";
/// Longer than perf takes to give each event a turn on the counters.
const PATIENCE: Duration = Duration::from_millis(100);
/// For a cgroup's processes to stop. One that waits for a disk takes longer, but does not fork.
const FREEZING: Duration = Duration::from_millis(10);
const USUAL: [Event; 3] = [Event::CpuTime, Event::Instructions, Event::CacheMisses];

/// What to count on this machine.
pub struct Gauges {
    kernel: bool,
    /// For CPU time, instructions and misses.
    always: [Event; 3],
    formulas: Option<Formulas>,
    /// Those of the formula for retiring, or else only cycles.
    useful: Vec<(String, Event)>,
}

pub(super) struct Meters(Vec<Meter>);

impl Gauges {
    /// Fails unless instructions can be counted.
    pub fn find() -> Result<Self, Error> {
        if let Some(gauges) = Amu::find().and_then(|amu| Self::of_activity(&amu)) {
            return Ok(gauges);
        }
        let kernel = meter::may_count_kernel()?;
        if count_own(Event::Instructions)? == 0.0 {
            return Err(Error::DeadCounters);
        }
        let of_formulas = Formulas::of_this_cpu().ok().and_then(|formulas| {
            let names = formulas.events_of(RETIRING);
            let events = formulas.events().filter(|(name, _)| names.contains(*name));
            let useful = Vec::from_iter(events.map(|(name, event)| (name.to_owned(), event)));
            let count = |name: &str| count_own(useful.iter().find(|it| it.0 == name)?.1).ok();
            let works = formulas.share(RETIRING, &count)? > 0.0;
            works.then_some(Self {
                kernel,
                always: USUAL,
                formulas: Some(formulas),
                useful,
            })
        });
        Ok(of_formulas.unwrap_or_else(|| Self {
            kernel,
            always: USUAL,
            formulas: None,
            useful: vec![(String::new(), Event::Cycles)],
        }))
    }

    fn of_activity(amu: &Amu) -> Option<Self> {
        let [cycles, instructions, stalls] =
            [amu::CORE_CYCLES, amu::INSTRUCTIONS, amu::MEMORY_STALLS]
                .map(|name| amu.usable(name).ok()?);
        Some(Self {
            kernel: true,
            always: [Event::CpuTime, instructions?, stalls?],
            formulas: None,
            useful: vec![(String::new(), cycles?)],
        })
    }

    /// If so, misses are worked out from the cycles that they stall.
    #[must_use]
    pub fn uses_activity_monitors(&self) -> bool {
        self.always != USUAL
    }

    /// If not, instructions a cycle stand for the share of slots that retire.
    #[must_use]
    pub fn has_topdown(&self) -> bool {
        self.formulas.is_some()
    }

    pub(super) fn open(&self, cgroup: &Freezer) -> Result<Meters, Error> {
        let open = |subject| {
            let events = self
                .always
                .into_iter()
                .chain(self.useful.iter().map(|it| it.1));
            let meters = events.map(|event| Meter::open(subject, event, self.kernel, true));
            Ok(Meters(meters.collect::<Result<_, _>>()?))
        };
        if meter::follows_cgroup(cgroup.folder()) {
            return open(Subject::Cgroup(cgroup.folder()));
        }
        // Each thread's counters pass to its children, so none may fork before it has them.
        cgroup.set_frozen(true)?;
        let start = Instant::now();
        while !cgroup.is_frozen() && start.elapsed() < FREEZING {
            std::thread::sleep(FREEZING / 50);
        }
        let threads = meter::threads_of_cgroup(cgroup.path());
        let meters = open(Subject::Threads(&threads));
        cgroup.set_frozen(false).and(meters)
    }

    pub(super) fn read(&self, meters: &mut Meters) -> Result<Work, meter::Error> {
        let counts = meters
            .0
            .iter_mut()
            .map(|it| Ok(it.gain()?.estimate().unwrap_or(0.0)));
        let counts: Vec<f64> = counts.collect::<Result<_, meter::Error>>()?;
        let (cpu_seconds, instructions) = (counts[0] / 1e9, counts[1]);
        let misses = match self.uses_activity_monitors() {
            true => counts[2] / INSTRUCTIONS_A_MISS,
            false => counts[2],
        };
        let useful = &counts[self.always.len()..];
        let count = |name: &str| Some(useful[self.useful.iter().position(|it| it.0 == name)?]);
        let share = match &self.formulas {
            Some(formulas) => formulas.share(RETIRING, &count).unwrap_or(0.0),
            None => quotient(instructions, useful[0]),
        };
        Ok(Work {
            cpu_seconds,
            instructions,
            misses,
            useful_seconds: share * cpu_seconds,
        })
    }
}

/// Counts a moment of this thread's work.
fn count_own(event: Event) -> Result<f64, meter::Error> {
    let own = [nix::unistd::gettid().as_raw()];
    let (mut meter, start) = (
        Meter::open(Subject::Threads(&own), event, false, true)?,
        Instant::now(),
    );
    while start.elapsed() < PATIENCE {
        let reading = meter.gain()?;
        if reading.running > 0 {
            return Ok(reading.count as f64);
        }
    }
    Err(meter::Error::Taken)
}
