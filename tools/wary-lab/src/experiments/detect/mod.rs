//! Runs probes and benign programs under the detector, and keeps a trace of each.

mod reading;
mod results;
mod steps;
mod suite;
mod trace;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use wary_rig::steps::Answers;
use wary_rig::{Boot, Machine};

pub use self::results::{Load, Observed, Probe, Results, Run};
pub use self::suite::{Case, Group, HugePages, Suite};
pub use self::trace::Trace;
use super::{Guests, inputs};
use crate::campaign::{Experiment, Request, Task, programs};
use crate::formats::versioned::FORMAT;

/// Far more than a boot needs, because the host may be busy.
const DEADLINE: Duration = Duration::from_secs(3600);

pub struct Detect<'a> {
    request: &'a Request,
    suite: Suite,
    /// With no load in it yet.
    bare: Boot,
}

impl<'a> Detect<'a> {
    pub fn new(request: &'a Request, mut suite: Suite) -> Result<Self> {
        Guests::check_machine(request.setup.machine)?;
        if request.setup.cpu.is_some() || request.setup.machine != Machine::Model {
            suite.cases.iter_mut().for_each(|case| case.cpu = None);
        }
        // A program's package may bring the files that go with it.
        programs::install(&request.lab, &suite.programs)?;
        let bare = steps::bare(request.boot(&suite.arm).deadline(DEADLINE), &suite)?;
        Ok(Self {
            request,
            suite,
            bare,
        })
    }
}

impl Experiment for Detect<'_> {
    type Results = Results;

    const TASKS: &'static str = "runs";
    const TASKS_IN_A_BOOT: usize = 10;
    const NEEDS_MONITOR: bool = true;

    fn tasks(&self) -> Vec<Load> {
        let mut repeats = HashMap::new();
        let load = |(number, case): (usize, &Case)| {
            let load = Load {
                number,
                case: case.clone(),
                repeat: 0,
            };
            let repeat = *repeats
                .entry(load.test())
                .and_modify(|it| *it += 1)
                .or_default();
            Load { repeat, ..load }
        };
        self.suite.cases.iter().enumerate().map(load).collect()
    }

    /// A load's own setup may change the kernel's settings, or leave a server running.
    fn can_share_a_boot(&self, load: &Load) -> bool {
        let case = &load.case;
        let is_bare = case.files.is_empty() && case.programs.is_empty() && case.unpack.is_empty();
        is_bare && case.setup.is_empty() && case.cpu.is_none()
    }

    fn prepare(&self, _: &[Load]) -> Result<Results> {
        let Self {
            request,
            suite,
            bare,
        } = self;
        let own = suite.cases.iter().flat_map(|case| case.programs.clone());
        let programs = own.chain(suite.programs.clone()).collect();
        Ok(Results {
            format: FORMAT,
            suite: suite.name.clone(),
            planned_runs: suite.cases.len(),
            guests: Guests::describe(request, bare, &programs, suite)?,
            runs: Vec::new(),
        })
    }

    fn boot(&self, loads: &[Load]) -> Result<Boot> {
        let add = |boot, (index, load): (usize, &Load)| {
            steps::add(&self.request.lab, boot, index, &load.case)
        };
        loads.iter().enumerate().try_fold(self.bare.clone(), add)
    }

    fn read(
        &self,
        index: usize,
        load: &Load,
        answers: &Answers,
    ) -> Result<(Observed, Option<Vec<u8>>)> {
        let (observed, trace) = reading::read(answers, index, &load.case)?;
        Ok((observed, Some(trace::pack(trace)?)))
    }
}
