//! All that the controller can do to the groups, and see of them.

use std::ops::AddAssign;

use crate::Set;

/// About so many could have run in the time of one trip to memory.
pub(crate) const INSTRUCTIONS_A_MISS: f64 = 200.0;

/// What a group did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub cpu_seconds: f64,
    pub instructions: f64,
    pub misses: f64,
    /// Its CPU time, multiplied by the share of slots that retired.
    pub useful_seconds: f64,
}

impl Work {
    /// Instructions in a second of CPU time.
    #[must_use]
    pub fn speed(&self) -> f64 {
        quotient(self.instructions, self.cpu_seconds)
    }

    /// A rough guess at the CPU time that it spent waiting for memory.
    #[must_use]
    pub fn seconds_missing(&self) -> f64 {
        let waiting = INSTRUCTIONS_A_MISS * self.misses;
        self.cpu_seconds * quotient(waiting, waiting + self.instructions)
    }

    /// Cache misses in a second of CPU time.
    #[must_use]
    pub fn miss_rate(&self) -> f64 {
        quotient(self.misses, self.cpu_seconds)
    }
}

/// Zero if there is nothing to divide by.
pub(crate) fn quotient(above: f64, below: f64) -> f64 {
    if below > 0.0 { above / below } else { 0.0 }
}

/// What happened in a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub seconds: f64,
    pub joules: Option<f64>,
    /// For every group.
    pub work: Vec<Work>,
}

impl Window {
    #[must_use]
    pub fn sum(&self, part: impl Fn(&Work) -> f64) -> f64 {
        self.work.iter().map(part).sum()
    }
}

impl AddAssign for Window {
    fn add_assign(&mut self, more: Self) {
        self.seconds += more.seconds;
        self.joules = more.joules.map(|it| it + self.joules.unwrap_or(0.0));
        self.work.resize(more.work.len(), Work::default());
        for (work, more) in self.work.iter_mut().zip(more.work) {
            work.cpu_seconds += more.cpu_seconds;
            work.instructions += more.instructions;
            work.misses += more.misses;
            work.useful_seconds += more.useful_seconds;
        }
    }
}

pub trait Machine {
    type Error;

    fn cpus(&self) -> usize;

    /// Seconds since the groups started.
    fn now(&self) -> f64;

    /// The groups that have not ended.
    fn alive(&self) -> Set;

    /// Lets only these groups run, for so many seconds, or until any group ends or it is time to
    /// stop. Whatever happens, no group is still frozen at the time `thaw_by`.
    fn run(&mut self, groups: Set, seconds: f64, thaw_by: f64) -> Result<Window, Self::Error>;

    /// Whether the last run found that it is time to stop.
    fn must_stop(&self) -> bool;
}
