//! When each group runs alone, and for how long.

use super::{CHANGE, Controller, News, Outcome, Score};
use crate::Set;
use crate::machine::{Machine, Window, Work};
use crate::plan::Profile;
use crate::record::Phase;

/// A group alone is sampled until its speed changes by less than this, while the caches warm.
const STEADY: f64 = 0.03;
const MOST_SAMPLES: usize = 8;
/// With fewer misses than this in a second of CPU time, one sample will do.
const FEW_MISSES: f64 = 2e5;
/// The share of the time that may go to running groups alone, without a fight to show for it.
const PROFILING: f64 = 0.01;

impl<M: Machine> Controller<'_, M> {
    fn may_profile(&self) -> bool {
        self.seconds_profiling <= PROFILING * self.now()
    }

    /// To run a group alone idles the machine. So they go one at a time, from the one that misses
    /// most, until one shows that there is a fight or all are known.
    pub(super) fn search_is_due(&mut self, crowded: &Window) -> Outcome<bool, M> {
        let missing = |group: &usize| crowded.work[*group].seconds_missing();
        let unknown = self.alive().filter(|it| self.alone[it].is_none());
        let may_wait = !self.settings.explores
            && self.settings.score != Score::Misses
            && self.alive().iter().count() > 1;
        let next = unknown
            .iter()
            .max_by(|a, b| missing(a).total_cmp(&missing(b)));
        let Some(group) = next.filter(|_| may_wait) else {
            return Ok(true);
        };
        if !self.may_profile() {
            return Ok(false);
        }
        let start = self.now();
        let profile = self.profile(group, crowded)?;
        self.seconds_profiling += self.now() - start;
        Ok(profile.instructions_alone > CHANGE * profile.instructions_crowded)
    }

    pub(super) fn profile(&mut self, group: usize, crowded: &Window) -> Outcome<Profile, M> {
        let may_repeat = self.stale.has(group) && self.may_profile();
        let known = self.alone[group].filter(|_| !may_repeat);
        let (alone, seconds) = match known {
            Some(sample) => sample,
            None => self.run_alone(group)?,
        };
        let profile = Profile {
            group,
            usage: self.usage(alone.cpu_seconds, seconds).min(1.0),
            instructions_alone: alone.speed(),
            misses_alone: alone.miss_rate(),
            instructions_crowded: crowded.work[group].speed(),
            misses_crowded: crowded.work[group].miss_rate(),
        };
        if known.is_none() {
            self.tell(News::Profiled(&profile));
        }
        Ok(profile)
    }

    fn run_alone(&mut self, group: usize) -> Outcome<(Work, f64), M> {
        let (start, mut sample) = (self.now(), (Work::default(), 0.0));
        for _ in 0..MOST_SAMPLES {
            let window = self
                .pacer
                .run(Phase::Alone, Set::only(group), self.settings.tau)?;
            let (before, _) = std::mem::replace(&mut sample, (window.work[group], window.seconds));
            let (work, _) = sample;
            if work.miss_rate() < FEW_MISSES
                || (work.speed() - before.speed()).abs() < STEADY * work.speed()
            {
                break;
            }
        }
        if self.alone[group].replace(sample).is_some() {
            self.seconds_profiling += self.now() - start;
        }
        self.stale = self.stale - Set::only(group);
        Ok(sample)
    }
}
