//! `cosched.json`: each boot's times and energy, and where they came from.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wary_cosched::record::Record;

use super::suite::{Case, Suite};
use crate::campaign::{self, Entry, one_a_line};
use crate::experiments::{Guests, suites};
use crate::formats::results::{Setup, System};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub suite_name: String,
    pub suite: Suite,
    #[serde(flatten)]
    pub guests: Guests,
    pub system: Option<System>,
    #[serde(serialize_with = "one_a_line")]
    pub boots: Vec<Entry<Case, Run>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Until all had ended, with the tool's own start and end.
    pub seconds: f64,
    /// Of the CPUs and the memory, as perf read them.
    pub joules: Option<f64>,
    /// Each job's seconds from its own start, in the order of their names.
    pub jobs: Vec<f64>,
    /// The CPU time of them all.
    pub cpu_seconds: f64,
    /// What `wary cosched` wrote, if it ran.
    pub record: Option<Record>,
}

impl campaign::Results for Results {
    type Task = Case;
    type Finding = Run;

    const FILE: &'static str = "cosched.json";

    fn setup(&self) -> &Setup {
        &self.guests.setup
    }

    fn entries(&self) -> &[Entry<Case, Run>] {
        &self.boots
    }

    fn entries_mut(&mut self) -> &mut Vec<Entry<Case, Run>> {
        &mut self.boots
    }

    fn check(&self) -> Result<()> {
        self.suite.check()?;
        suites::check_listed(&self.suite.cases(), &self.boots)
    }

    fn add_system(&mut self, _: &Case, system: System) -> Result<()> {
        self.system.get_or_insert(system);
        Ok(())
    }

    fn adopt(&mut self, earlier: &Self, _: &Case) -> Result<()> {
        self.system.clone_from(&earlier.system);
        Ok(())
    }

    fn join_head(&mut self, other: &Self) -> Result<()> {
        self.system = self.system.take().or(other.system.clone());
        self.guests.check_same(&other.guests)
    }
}
