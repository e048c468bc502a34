//! Judges the co-scheduler by finished work, against simpler policies.

mod results;
mod steps;
mod suite;

use std::time::Duration;

use anyhow::{Context, Result};
use wary_rig::Boot;
use wary_rig::steps::Answers;

pub use self::results::{Results, Run};
pub use self::suite::{Case, Mix, Policy, Suite};
use super::{Guests, inputs};
use crate::campaign::programs::Programs;
use crate::campaign::{self, Request};
use crate::formats::versioned::FORMAT;

/// Far more than a boot needs, because the host may be busy.
const DEADLINE: Duration = Duration::from_secs(7200);
const MEMORY_MB: u32 = 2048;

pub struct Cosched<'a> {
    request: &'a Request,
    suite_name: String,
    suite: Suite,
    inputs: [(&'static str, String); 2],
}

impl<'a> Cosched<'a> {
    pub fn new(request: &'a Request, suite_name: &str, suite: Suite) -> Result<Self> {
        Guests::check_machine(request.setup.machine)?;
        Ok(Self {
            request,
            suite_name: suite_name.into(),
            suite,
            inputs: inputs::files(),
        })
    }

    fn programs(&self) -> Programs {
        let ours = [("perf", "linux-perf"), ("wary-counts", "")]
            .map(|(name, package)| (name.into(), package.into()));
        self.suite
            .programs
            .clone()
            .into_iter()
            .chain(ours)
            .collect()
    }

    fn bare(&self) -> Boot {
        let boot = self.request.boot(&self.suite.arm).cpus(self.suite.cpus);
        let boot = boot.memory_mb(MEMORY_MB).deadline(DEADLINE);
        let boot = self.programs().into_keys().fold(boot, Boot::with);
        (self.inputs.iter()).fold(boot, |boot, (name, text)| {
            boot.file(format!("{}/{name}", steps::FOLDER), text)
        })
    }

    fn mix(&self, name: &str) -> Result<&Mix> {
        let mix = self.suite.mixes.iter().find(|it| it.name == name);
        mix.with_context(|| format!("there is no mix {name:?}"))
    }
}

impl campaign::Experiment for Cosched<'_> {
    type Results = Results;

    fn tasks(&self) -> Vec<Case> {
        self.suite.cases()
    }

    fn prepare(&self, _: &[Case]) -> Result<Results> {
        Ok(Results {
            format: FORMAT,
            suite_name: self.suite_name.clone(),
            suite: self.suite.clone(),
            guests: Guests::describe(self.request, &self.bare(), &self.programs(), &self.suite)?,
            boots: Vec::new(),
        })
    }

    fn boot(&self, cases: &[Case]) -> Result<Boot> {
        Ok(self.bare().steps(match &cases[0] {
            Case::Mix { mix, policy, .. } => steps::of_mix(self.mix(mix)?, *policy),
            Case::Survey { workers } => steps::of_survey(
                self.suite.survey.as_ref().context("there is no survey")?,
                *workers,
            ),
        }))
    }

    fn read(&self, _: usize, case: &Case, answers: &Answers) -> Result<(Run, Option<Vec<u8>>)> {
        let jobs = match case {
            Case::Mix { mix, .. } => self.mix(mix)?.jobs.len(),
            Case::Survey { .. } => 0,
        };
        Ok((steps::read(answers, jobs)?, None))
    }
}
