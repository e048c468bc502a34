//! Times the checkpoint library: alone, beside other methods, and under a Time Warp simulator.

mod results;
mod suite;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wary_rig::steps::{Answers, Command, Step};
use wary_rig::{Boot, Machine};

pub use self::results::{Audit, Point, Results, Run, Simulated};
pub use self::suite::{AUDIT, Case, Model, Simulation, Suite};
use crate::campaign::programs::{self, Programs};
use crate::campaign::{self, Request};
use crate::formats::versioned::FORMAT;

/// The library needs nothing of wary's.
pub const ARM: &str = "stock";
const PROGRAMS: [&str; 2] = ["wary-checkpoints", "wary-timewarp"];
/// Far more than a boot needs, because the host may be busy.
const DEADLINE: Duration = Duration::from_secs(7200);
/// A region, its shadow and two full logs, with room to spare.
const IMAGES: u32 = 5;

pub struct Checkpoints<'a> {
    request: &'a Request,
    suite_name: String,
    suite: Suite,
}

impl<'a> Checkpoints<'a> {
    pub fn new(request: &'a Request, suite_name: &str, suite: Suite) -> Result<Self> {
        ensure!(
            request.setup.machine != Machine::Tcg,
            "times on the machine tcg mean nothing: choose model, kvm or host"
        );
        Ok(Self {
            request,
            suite_name: suite_name.into(),
            suite,
        })
    }

    fn command(&self, case: &Case) -> Option<String> {
        Some(match case {
            Case::Speed { kb, .. } => {
                let writes = self.suite.speed.as_ref()?.writes_at(*kb);
                let writes = Vec::from_iter(writes.iter().map(u64::to_string)).join(",");
                format!("wary-checkpoints speed --kb {kb} --writes {writes}")
            }
            Case::Simulation {
                model,
                tracker,
                run,
            } => {
                let Simulation {
                    threads,
                    phold,
                    pcs,
                    ..
                } = self.suite.simulation.as_ref()?;
                let model = match model {
                    Model::Phold(kb) => {
                        format!("phold --written-kb {kb} --until {}", phold.as_ref()?.until)
                    }
                    Model::Pcs => format!("pcs --until {}", pcs.as_ref()?.until),
                };
                let tracker = match tracker.as_str() {
                    AUDIT => "--audit".into(),
                    tracker => format!("--tracker {tracker}"),
                };
                let seed = u64::from(self.request.setup.seed) << 8 | u64::from(*run);
                format!("wary-timewarp {model} --threads {threads} --seed {seed} {tracker}")
            }
            Case::Tracing => "wary-checkpoints tracing".into(),
        })
    }
}

impl campaign::Experiment for Checkpoints<'_> {
    type Results = Results;

    const TASKS: &'static str = "runs";
    const TASKS_IN_A_BOOT: usize = 8;

    fn tasks(&self) -> Vec<Case> {
        self.suite.cases()
    }

    fn can_share_a_boot(&self, case: &Case) -> bool {
        matches!(case, Case::Simulation { .. })
    }

    fn prepare(&self, _: &[Case]) -> Result<Results> {
        let programs = Programs::from(PROGRAMS.map(|name| (name.into(), String::new())));
        let Request { lab, setup, .. } = self.request;
        let image = (setup.machine != Machine::Host).then(|| lab.image(&self.request.boot(ARM)));
        let image = image.transpose()?;
        Ok(Results {
            format: FORMAT,
            suite_name: self.suite_name.clone(),
            suite: self.suite.clone(),
            lab_version: env!("CARGO_PKG_VERSION").into(),
            setup: setup.clone(),
            image_sha256: image.as_ref().map(|image| image.sha256.clone()),
            built_from: image.and_then(|image| image.built_from),
            programs_sha256: programs::hashes(lab, &programs)?,
            system: None,
            runs: Vec::new(),
        })
    }

    fn boot(&self, cases: &[Case]) -> Result<Boot> {
        let boot = PROGRAMS
            .into_iter()
            .fold(self.request.boot(ARM), Boot::with);
        let boot = match (&cases[0], &self.suite.simulation) {
            (Case::Speed { kb, .. }, _) => boot.memory_mb(512 + IMAGES * kb.div_ceil(1024)),
            (Case::Simulation { .. }, Some(simulation)) => boot.cpus(simulation.threads),
            _ => boot,
        };
        let step = |(index, case): (usize, &Case)| {
            let command = self.command(case).context("the suite does not list it")?;
            Ok(Step::Run(Command::new(
                index.to_string(),
                command.split(' '),
            )))
        };
        let steps = cases
            .iter()
            .enumerate()
            .map(step)
            .collect::<Result<Vec<_>>>()?;
        Ok(boot.deadline(DEADLINE).steps(steps))
    }

    fn read(&self, index: usize, _: &Case, answers: &Answers) -> Result<(Run, Option<Vec<u8>>)> {
        Ok((
            serde_json::from_str(answers.output(&index.to_string())?)?,
            None,
        ))
    }
}
