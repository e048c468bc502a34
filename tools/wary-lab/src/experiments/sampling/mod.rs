//! Measures the recorder and its alternatives.

mod reading;
mod results;
mod steps;
mod suite;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wary_rig::steps::Answers;
use wary_rig::{Boot, Machine};

pub use self::results::{BootRecord, Results, Run};
pub use self::suite::{BASELINE, Case, Experiment, Group, Suite};
use super::Guests;
use crate::campaign::{self, Request};
use crate::formats::versioned::FORMAT;

/// Far more than a boot needs, because the host may be busy.
const DEADLINE: Duration = Duration::from_secs(3600);

pub struct Sampling<'a> {
    request: &'a Request,
    suite_name: String,
    suite: Suite,
    cpus: u32,
}

impl<'a> Sampling<'a> {
    pub fn new(request: &'a Request, suite_name: &str, suite: Suite, cpus: u32) -> Result<Self> {
        Guests::check_machine(request.setup.machine)?;
        ensure!(
            cpus == 1 || request.setup.machine == Machine::Kvm,
            "the model prices no contention between CPUs for a line, so give it one"
        );
        Ok(Self {
            request,
            suite_name: suite_name.into(),
            suite,
            cpus,
        })
    }

    fn bare(&self) -> Boot {
        let boot = self.request.boot(&self.suite.arm).cpus(self.cpus);
        let programs = ["stress-ng", "wary-counts", "wary-readers"];
        programs
            .into_iter()
            .fold(boot.deadline(DEADLINE), Boot::with)
    }
}

impl campaign::Experiment for Sampling<'_> {
    type Results = Results;

    fn tasks(&self) -> Vec<Group> {
        self.suite.groups()
    }

    fn prepare(&self, _: &[Group]) -> Result<Results> {
        let programs = [("stress-ng".into(), "stress-ng".into())].into();
        Ok(Results {
            format: FORMAT,
            suite_name: self.suite_name.clone(),
            suite: self.suite.clone(),
            cpus: self.cpus,
            guests: Guests::describe(self.request, &self.bare(), &programs, &self.suite)?,
            boots: Vec::new(),
        })
    }

    fn boot(&self, groups: &[Group]) -> Result<Boot> {
        let (group, mut boot) = (&groups[0], self.bare());
        if matches!(group.experiment, Experiment::Hooks | Experiment::Lookups) {
            boot = boot.copy(
                self.request.lab.bench_module_for(&self.suite.arm)?,
                steps::MODULE,
            );
        }
        Ok(boot.steps(steps::of_group(&self.suite, group, self.cpus)))
    }

    fn read(
        &self,
        _: usize,
        group: &Group,
        answers: &Answers,
    ) -> Result<(Vec<Run>, Option<Vec<u8>>)> {
        let read = |(index, case): (usize, Case)| {
            let place = format!("{} at {}", case.variant, case.setting);
            reading::read(answers, index, group.experiment, case).context(place)
        };
        let runs = self.suite.cases(group).into_iter().enumerate().map(read);
        Ok((runs.collect::<Result<_>>()?, None))
    }
}
