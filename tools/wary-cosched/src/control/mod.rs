//! The controller. It profiles the groups, tries plans, and keeps the best until something changes.

mod alone;
mod settings;

use std::convert::Infallible;

pub use self::settings::{Score, Settings};
use crate::machine::{Machine, Window, Work, quotient};
use crate::pacer::{Break, Pacer};
use crate::plan::{Plan, Planner, Profile, Slot};
use crate::record::{Group, Phase, Record, Search, Trial};
use crate::{MOST_GROUPS, Set};

/// With less of the CPUs in use, freezing a group could only waste them.
const FULL: f64 = 0.85;
/// Foretold gains nearer than this are taken for the same plan, with like groups swapped.
const ALIKE: f64 = 0.005;
/// A group has changed if its usage or its speed moves by this factor, in so many rounds running.
const CHANGE: f64 = 1.5;
const ROUNDS: u32 = 2;
/// Less of a CPU than this is too little to judge.
const IDLE: f64 = 0.05;
const MOST_SEARCHES: usize = 200;

/// For whoever watches.
pub enum News<'a> {
    Profiled(&'a Profile),
    Tried(&'a Trial),
    Chose(&'a Plan),
    Changed(Set),
    Ended(Set),
}

type Outcome<T, M> = Result<T, Break<<M as Machine>::Error>>;

struct Controller<'a, M> {
    pacer: Pacer<'a, M>,
    settings: Settings,
    tell: &'a mut dyn FnMut(f64, News),
    /// Each group's last sample alone, and its seconds.
    alone: [Option<(Work, f64)>; MOST_GROUPS],
    /// The groups that have changed since then.
    stale: Set,
    seconds_profiling: f64,
    searches: Vec<Search>,
}

/// Returns when all groups have ended, or the machine says to stop or fails. Some may still be frozen.
/// The record lacks the groups' statuses, and the energy.
pub fn schedule<M: Machine>(
    machine: &mut M,
    names: &[String],
    settings: Settings,
    tell: &mut dyn FnMut(f64, News),
) -> (Record, Result<(), M::Error>) {
    let mut controller = Controller {
        pacer: Pacer::new(machine, settings.rules.longest_pause),
        settings,
        tell,
        alone: [None; _],
        stale: Set::default(),
        seconds_profiling: 0.0,
        searches: Vec::new(),
    };
    let (mut ends, mut result) = ([None; MOST_GROUPS], Ok(()));
    while !controller.alive().is_empty() {
        let Err(reason) = controller.govern();
        match reason {
            Break::GroupsEnded(groups) => {
                groups
                    .iter()
                    .for_each(|group| ends[group] = Some(controller.now()));
                controller.tell(News::Ended(groups));
            }
            Break::Stopped => break,
            Break::Failed(error) => {
                result = Err(error);
                break;
            }
        }
    }
    let Controller {
        pacer, searches, ..
    } = controller;
    let group = |(number, name): (usize, &String)| Group {
        name: name.clone(),
        status: None,
        ended: ends[number],
        cpu_seconds: pacer.cpu_seconds[number],
        longest_pause: pacer.longest_pauses[number],
    };
    let record = Record {
        settings,
        cpus: pacer.machine.cpus(),
        seconds: pacer.machine.now(),
        joules: None,
        groups: names.iter().enumerate().map(group).collect(),
        searches,
        timeline: pacer.timeline.into(),
    };
    (record, result)
}

impl<M: Machine> Controller<'_, M> {
    fn alive(&self) -> Set {
        self.pacer.machine.alive()
    }

    fn now(&self) -> f64 {
        self.pacer.machine.now()
    }

    fn tell(&mut self, news: News) {
        let now = self.now();
        (self.tell)(now, news);
    }

    /// The share of all the CPUs that so much CPU time is, in so many seconds.
    fn usage(&self, cpu_seconds: f64, seconds: f64) -> f64 {
        quotient(cpu_seconds, seconds * self.pacer.machine.cpus() as f64)
    }

    fn is_full(&self, window: &Window) -> bool {
        self.usage(window.sum(|it| it.cpu_seconds), window.seconds) >= FULL
    }

    fn govern(&mut self) -> Outcome<Infallible, M> {
        loop {
            let (groups, seconds) = (self.alive(), self.settings.rules.gamma);
            // The first moments are a program's start, or the caches' recovery from a plan.
            self.pacer.run(Phase::Plain, groups, seconds / 2.0)?;
            let mut crowded = self.pacer.run(Phase::Plain, groups, seconds)?;
            while self.is_full(&crowded) && !self.search_is_due(&crowded)? {
                crowded = self.pacer.run(Phase::Plain, groups, seconds)?;
            }
            let plain = vec![Slot {
                groups,
                usage: 1.0,
                seconds,
            }];
            let (plan, usual) = match self.is_full(&crowded) && groups.iter().count() > 1 {
                true => self.search(plain, crowded)?,
                false => (plain, crowded),
            };
            self.tell(News::Chose(&plan));
            let changed = self.keep(&plan, &usual)?;
            self.stale = self.stale | changed;
            if !changed.is_empty() {
                self.tell(News::Changed(changed));
            }
        }
    }

    /// Returns the chosen plan, and a round of it.
    fn search(&mut self, mut plain: Plan, crowded: Window) -> Outcome<(Plan, Window), M> {
        let start = self.now();
        let profiles: Vec<_> = (self
            .alive()
            .iter()
            .map(|group| self.profile(group, &crowded)))
        .collect::<Result<_, _>>()?;
        plain[0].usage = profiles.iter().map(|it| it.usage).sum();
        // All run while it plans, and that time is in no trial.
        self.pacer.run(Phase::Plain, self.alive(), 0.0)?;
        let candidates = self.candidates(&profiles);
        self.pacer.run(Phase::Plain, self.alive(), 0.0)?;
        if self.searches.len() == MOST_SEARCHES {
            self.searches.remove(0);
        }
        let place = self.searches.len();
        self.searches.push(Search {
            start,
            profiles,
            ..Search::default()
        });

        let Settings { score, margin, .. } = self.settings;
        let value = |trial: &Trial| match score {
            Score::Progress | Score::Misses => trial.progress,
            Score::Thesis => trial.thesis,
        };
        let mut to_beat = value(&self.judge(&plain, &crowded)) * (1.0 + margin);
        let mut best = (0, plain, crowded);
        for (number, plan) in (1..).zip(candidates) {
            let window = self.round(Phase::Trial, &plan)?;
            let value = value(&self.judge(&plan, &window));
            if value > to_beat || score == Score::Misses {
                (to_beat, best) = (value, (number, plan, window));
            }
        }
        self.searches[place].chosen = Some(best.0);
        Ok((best.1, best.2))
    }

    fn candidates(&self, profiles: &[Profile]) -> Vec<Plan> {
        let Settings {
            rules,
            trials,
            margin,
            explores,
            ..
        } = self.settings;
        let planner = Planner::new(rules, self.pacer.machine.cpus(), profiles);
        if self.settings.score == Score::Misses {
            return planner.missers_apart().into_iter().collect();
        }
        let mut found = planner.partitions();
        if explores {
            // From the best that the search kept to the worst.
            let step = found.len().div_ceil(trials).max(1);
            return found.into_iter().step_by(step).map(|it| it.0).collect();
        }
        found.retain(|(_, gain)| *gain > 1.0 + margin);
        found.dedup_by(|next, kept| kept.1 - next.1 < ALIKE);
        found.into_iter().take(trials).map(|it| it.0).collect()
    }

    fn round(&mut self, phase: Phase, plan: &Plan) -> Outcome<Window, M> {
        let mut window = Window::default();
        for slot in plan {
            window += self.pacer.run(phase, slot.groups, slot.seconds)?;
        }
        Ok(window)
    }

    /// Scores a round, and adds it to the last search.
    fn judge(&mut self, plan: &Plan, window: &Window) -> Trial {
        let cpu_seconds = window.sum(|it| it.cpu_seconds);
        let usage = self.usage(cpu_seconds, window.seconds);
        let useful_work = quotient(window.sum(|it| it.useful_seconds), cpu_seconds);
        let watts = window.joules.map(|it| quotient(it, window.seconds));
        let as_if_alone = window.work.iter().zip(&self.alone).map(|(work, alone)| {
            let speed = alone.map_or(0.0, |(alone, _)| alone.speed());
            // A group that was in a slower phase when it ran alone must not outweigh the rest.
            quotient(work.instructions, speed).min(CHANGE * work.cpu_seconds)
        });
        let trial = Trial {
            slots: plan.clone(),
            usage,
            useful_work,
            watts,
            thesis: quotient(usage * useful_work, watts.unwrap_or(1.0)),
            progress: self.usage(as_if_alone.sum(), window.seconds),
        };
        self.tell(News::Tried(&trial));
        if let Some(search) = self.searches.last_mut() {
            search.trials.push(trial.clone());
        }
        trial
    }

    /// Runs the plan until groups behave otherwise than in the `usual` round, and names them.
    /// It also returns when a machine that had room fills up.
    fn keep(&mut self, plan: &Plan, usual: &Window) -> Outcome<Set, M> {
        let phase = if plan.len() == 1 {
            Phase::Plain
        } else {
            Phase::Plan
        };
        let mut odd_rounds = [0; MOST_GROUPS];
        loop {
            let round = self.round(phase, plan)?;
            // Under a plan, a group that goes quiet leaves CPUs idle, which cannot wait.
            let is_urgent = phase == Phase::Plan && self.is_full(usual) && !self.is_full(&round);
            for group in self.alive().iter() {
                odd_rounds[group] = if differs(group, usual, &round) {
                    odd_rounds[group] + 1
                } else {
                    0
                };
            }
            let changed = self
                .alive()
                .filter(|group| odd_rounds[group] >= if is_urgent { 1 } else { ROUNDS });
            let has_filled = phase == Phase::Plain && !self.is_full(usual) && self.is_full(&round);
            if !changed.is_empty() || has_filled {
                return Ok(changed);
            }
        }
    }
}

fn differs(group: usize, a: &Window, b: &Window) -> bool {
    let cpus = [a, b].map(|it| quotient(it.work[group].cpu_seconds, it.seconds));
    let speeds = [a, b].map(|it| it.work[group].speed());
    let far = |[a, b]: [f64; 2]| a.max(b) > CHANGE * a.min(b);
    cpus.iter().any(|&it| it >= IDLE) && (far(cpus) || far(speeds))
}
