//! `sampling.json`: raw times and counts, and where they came from.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::suite::{Case, Group, Suite};
use crate::campaign::{Entry, one_a_line};
use crate::experiments::guests::{Guests, OfOneArm};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub suite_name: String,
    pub suite: Suite,
    pub cpus: u32,
    #[serde(flatten)]
    pub guests: Guests,
    #[serde(serialize_with = "one_a_line")]
    pub boots: Vec<BootRecord>,
}

pub type BootRecord = Entry<Group, Vec<Run>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub case: Case,
    pub seconds: f64,
    pub samples: u64,
    pub lost: u64,
    pub throttles: u64,
}

impl OfOneArm for Results {
    type Task = Group;
    type Finding = Vec<Run>;

    const FILE: &'static str = "sampling.json";

    fn parts(&self) -> (&Guests, &[BootRecord]) {
        (&self.guests, &self.boots)
    }

    fn parts_mut(&mut self) -> (&mut Guests, &mut Vec<BootRecord>) {
        (&mut self.guests, &mut self.boots)
    }

    fn check(&self) -> Result<()> {
        ensure!(self.cpus > 0, "it needs at least one CPU");
        self.suite.check()
    }
}
