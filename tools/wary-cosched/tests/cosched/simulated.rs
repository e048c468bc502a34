//! A machine with four CPUs and one cache, on which jobs slow down if their data does not fit.

use std::convert::Infallible;

use wary_cosched::Set;
use wary_cosched::control::{self, Score, Settings};
use wary_cosched::machine::{Machine, Window, Work};
use wary_cosched::plan::Rules;
use wary_cosched::record::Record;

const CPUS: f64 = 4.0;
const CACHE: f64 = 8.0;

pub const SETTINGS: Settings = Settings {
    rules: Rules {
        alpha: 0.75,
        gamma: 0.2,
        longest_pause: 1.0,
    },
    tau: 0.01,
    score: Score::Progress,
    trials: 3,
    margin: 0.05,
    explores: false,
};

#[derive(Clone, Copy)]
pub struct Job {
    pub threads: f64,
    pub megabytes: f64,
    /// In seconds of CPU time, at full speed.
    pub left: f64,
    /// It has no data until this time.
    pub grows_at: f64,
}

pub fn job(threads: f64, megabytes: f64, left: f64) -> Job {
    Job {
        threads,
        megabytes,
        left,
        grows_at: 0.0,
    }
}

pub struct Simulated {
    jobs: Vec<Job>,
    now: f64,
    pub stops_at: f64,
    pub watts: Option<f64>,
    /// Until this time, something else takes a fifth of the CPUs.
    pub shared_until: f64,
}

impl Simulated {
    pub fn new(jobs: &[Job]) -> Self {
        Self {
            jobs: jobs.into(),
            now: 0.0,
            stops_at: f64::INFINITY,
            watts: Some(10.0),
            shared_until: 0.0,
        }
    }

    pub fn schedule(mut self, settings: Settings) -> Record {
        let names = Vec::from_iter((0..self.jobs.len()).map(|it| it.to_string()));
        control::schedule(&mut self, &names, settings, &mut |_, _| {}).0
    }

    pub fn plain_seconds(mut self) -> f64 {
        while !self.alive().is_empty() {
            let Ok(_) = self.run(self.alive(), 0.1, f64::INFINITY);
        }
        self.now
    }
}

impl Machine for Simulated {
    type Error = Infallible;

    fn cpus(&self) -> usize {
        CPUS as usize
    }

    fn now(&self) -> f64 {
        self.now
    }

    fn alive(&self) -> Set {
        (0..self.jobs.len())
            .filter(|&it| self.jobs[it].left > 1e-9)
            .collect()
    }

    fn run(&mut self, groups: Set, most: f64, thaw_by: f64) -> Result<Window, Infallible> {
        assert!(
            self.now + most <= thaw_by,
            "the guard would have to step in"
        );
        let now = self.now;
        let data = |job: &Job| {
            if now < job.grows_at {
                0.0
            } else {
                job.megabytes
            }
        };
        let running = || (groups & self.alive()).iter().map(|it| (it, self.jobs[it]));
        let cpus = if now < self.shared_until {
            0.8 * CPUS
        } else {
            CPUS
        };
        let share = (cpus / running().map(|(_, it)| it.threads).sum::<f64>()).min(1.0);
        let missing = (1.0 - CACHE / running().map(|(_, it)| data(&it)).sum::<f64>()).max(0.0);
        let missing = |job: &Job| if data(job) > 0.0 { missing } else { 0.0 };
        let speed = |job: &Job| 1.0 / (1.0 + 4.0 * missing(job));
        let ends = running().map(|(_, it)| it.left / (it.threads * share * speed(&it)));
        let seconds = ends.fold(most.min(self.stops_at - now), f64::min);
        let mut work = vec![Work::default(); self.jobs.len()];
        for (number, job) in Vec::from_iter(running()) {
            let cpu_seconds = job.threads * share * seconds;
            let done = cpu_seconds * speed(&job);
            self.jobs[number].left -= done;
            work[number] = Work {
                cpu_seconds,
                instructions: 1e9 * done,
                misses: 1e7 * missing(&job) * done,
                useful_seconds: done / 4.0,
            };
        }
        self.now += seconds;
        Ok(Window {
            seconds,
            joules: self.watts.map(|it| it * seconds),
            work,
        })
    }

    fn must_stop(&self) -> bool {
        self.now >= self.stops_at - 1e-9
    }
}
