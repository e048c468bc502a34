//! `cosched.json`: each boot's times and energy, and where they came from.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wary_cosched::record::Record;

use super::suite::{Case, Suite};
use crate::campaign::{Entry, one_a_line};
use crate::experiments::guests::{Guests, OfOneArm};
use crate::experiments::suites;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub suite_name: String,
    pub suite: Suite,
    #[serde(flatten)]
    pub guests: Guests,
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

impl OfOneArm for Results {
    type Task = Case;
    type Finding = Run;

    const FILE: &'static str = "cosched.json";

    fn parts(&self) -> (&Guests, &[Entry<Case, Run>]) {
        (&self.guests, &self.boots)
    }

    fn parts_mut(&mut self) -> (&mut Guests, &mut Vec<Entry<Case, Run>>) {
        (&mut self.guests, &mut self.boots)
    }

    fn check(&self) -> Result<()> {
        self.suite.check()?;
        suites::check_listed(&self.suite.cases(), &self.boots)
    }
}
