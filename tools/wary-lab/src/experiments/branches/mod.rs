//! Scores branch monitoring: the chains that trip it, and its cost and verdicts on honest programs.

mod results;
mod steps;
mod suite;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use wary_rig::steps::Answers;
use wary_rig::{Boot, Lab, files, payload, process};

pub use self::results::{Results, Run, Watched};
pub use self::suite::{Case, Group, Suite};
use super::Guests;
use crate::campaign::programs::Programs;
use crate::campaign::{self, Request};
use crate::formats::versioned::FORMAT;

/// The default monitor, which shares the counters.
pub const ARM: &str = "wary-perf";
/// Far more than a boot needs, because the host may be busy.
const DEADLINE: Duration = Duration::from_secs(7200);

pub struct Branches<'a> {
    request: &'a Request,
    suite_name: String,
    suite: Suite,
    /// Each build's name and bytes.
    builds: Vec<(String, Vec<u8>)>,
}

fn compile(lab: &Lab, options: &[String]) -> Result<Vec<u8>> {
    lab.require(&["build-essential"])?;
    let folder = lab.cache().scratch()?;
    files::write_atomic(
        folder.path().join("dispatch.c"),
        payload::text("bench/branches/dispatch.c")?,
    )?;
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-static", "-s", "dispatch.c"])
        .args(options);
    process::capture(gcc.current_dir(folder.path()))?;
    Ok(files::read(&folder.path().join("a.out"))?)
}

impl<'a> Branches<'a> {
    pub fn new(request: &'a Request, suite_name: &str, suite: Suite) -> Result<Self> {
        Guests::check_machine(request.setup.machine)?;
        let build = |(name, options): (&String, &Vec<String>)| {
            Ok((name.clone(), compile(&request.lab, options)?))
        };
        Ok(Self {
            request,
            suite_name: suite_name.into(),
            builds: suite.builds.iter().map(build).collect::<Result<_>>()?,
            suite,
        })
    }

    fn programs(&self) -> Programs {
        let ours = ["wary-branches", "wary-counts"].map(|name| (name.into(), String::new()));
        self.suite
            .programs
            .clone()
            .into_iter()
            .chain(ours)
            .collect()
    }

    fn bare(&self) -> Boot {
        let boot = self.request.boot(ARM).deadline(DEADLINE);
        let boot = self.programs().into_keys().fold(boot, Boot::with);
        (self.builds.iter()).fold(boot, |boot, (name, bytes)| {
            boot.file(format!("/bin/{name}"), bytes)
        })
    }
}

impl campaign::Experiment for Branches<'_> {
    type Results = Results;

    const TASKS: &'static str = "runs";
    const TASKS_IN_A_BOOT: usize = 16;

    fn tasks(&self) -> Vec<Case> {
        self.suite.cases()
    }

    fn prepare(&self, _: &[Case]) -> Result<Results> {
        Ok(Results {
            format: FORMAT,
            suite_name: self.suite_name.clone(),
            suite: self.suite.clone(),
            guests: Guests::describe(self.request, &self.bare(), &self.programs(), &self.suite)?,
            runs: Vec::new(),
        })
    }

    fn boot(&self, cases: &[Case]) -> Result<Boot> {
        let step = |(index, case): (usize, &Case)| {
            Ok(match case {
                Case::Chain {
                    kind,
                    stubs,
                    padding,
                } => {
                    let shape = [kind.clone(), stubs.to_string(), padding.to_string()];
                    steps::of_chain(index.to_string(), shape, self.suite.trials)
                }
                Case::Load { load } => {
                    let load = self.suite.loads.iter().find(|it| it.name == *load);
                    steps::of_load(
                        index.to_string(),
                        &load.context("the suite does not list it")?.command,
                    )
                }
            })
        };
        Ok(self.bare().steps(
            cases
                .iter()
                .enumerate()
                .map(step)
                .collect::<Result<Vec<_>>>()?,
        ))
    }

    fn read(&self, index: usize, case: &Case, answers: &Answers) -> Result<(Run, Option<Vec<u8>>)> {
        let read = match case {
            Case::Chain { .. } => steps::read_chain,
            Case::Load { .. } => steps::read_load,
        };
        Ok((read(answers, &index.to_string())?, None))
    }
}
