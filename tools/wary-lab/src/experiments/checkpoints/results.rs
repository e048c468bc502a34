//! `checkpoints.json`: what `wary-checkpoints` and `wary-timewarp` printed in each run.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wary_rig::{Identity, Machine};

use super::suite::{Case, Suite};
use crate::campaign::{self, Entry, one_a_line};
use crate::experiments::suites;
use crate::formats::results::{Setup, System};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub suite_name: String,
    pub suite: Suite,
    pub lab_version: String,
    #[serde(flatten)]
    pub setup: Setup,
    /// Absent on a host.
    pub image_sha256: Option<String>,
    /// Absent too if the user supplied the image.
    pub built_from: Option<Identity>,
    pub programs_sha256: BTreeMap<String, String>,
    pub system: Option<System>,
    #[serde(serialize_with = "one_a_line")]
    pub runs: Vec<Entry<Case, Run>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Run {
    Speed {
        methods: BTreeMap<String, Vec<Point>>,
        /// The methods that this machine lacks, and why.
        absent: BTreeMap<String, String>,
    },
    Simulation(Simulated),
    Tracing {
        /// On and off again.
        switch_us: f64,
        loops: Vec<Loop>,
    },
}

/// The mean times of rounds, with their writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub writes: u64,
    pub checkpoint_us: f64,
    pub restore_us: f64,
}

/// It committed what a sequential run does, or it would have failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Simulated {
    pub seconds: f64,
    pub handled: u64,
    pub committed: u64,
    pub restores: u64,
    pub anti_messages: u64,
    pub event_us: Option<f64>,
    pub checkpoint_us: Option<f64>,
    pub restore_us: Option<f64>,
    pub fallbacks: Option<u64>,
    pub audit: Option<Audit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub stores: u64,
    pub records: u64,
    pub wrong_restores: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub name: String,
    pub stores: u64,
    pub records: u64,
    /// From the CPU's writing it to the caller's having its range.
    pub record_us: f64,
}

impl campaign::Results for Results {
    type Task = Case;
    type Finding = Run;

    const FILE: &'static str = "checkpoints.json";

    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn entries(&self) -> &[Entry<Case, Run>] {
        &self.runs
    }

    fn entries_mut(&mut self) -> &mut Vec<Entry<Case, Run>> {
        &mut self.runs
    }

    fn check(&self) -> Result<()> {
        self.suite.check()?;
        suites::check_listed(&self.suite.cases(), &self.runs)
    }

    fn add_system(&mut self, _: &Case, system: System) -> Result<()> {
        let system = self.system.get_or_insert(system);
        // It has no bearing on these times, and a host's names its disks and its network.
        if self.setup.machine == Machine::Host {
            system.cmdline.clear();
        }
        Ok(())
    }

    fn adopt(&mut self, earlier: &Self, case: &Case) -> Result<()> {
        (earlier.system.clone()).map_or(Ok(()), |system| self.add_system(case, system))
    }

    fn join_head(&mut self, other: &Self) -> Result<()> {
        ensure!(self.suite == other.suite, "they differ in their suite");
        ensure!(
            self.image_sha256 == other.image_sha256,
            "they ran different kernels"
        );
        ensure!(
            self.programs_sha256 == other.programs_sha256,
            "they ran different programs"
        );
        if let Some((ours, theirs)) = self.system.as_ref().zip(other.system.as_ref()) {
            ensure!(ours.cpu == theirs.cpu, "they ran on different CPUs");
        }
        self.system = self.system.take().or(other.system.clone());
        Ok(())
    }
}
