//! `branches.json`: which chains tripped, and what monitoring did to each load.

use anyhow::Result;
use serde::{Deserialize, Serialize};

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
    pub runs: Vec<Entry<Case, Run>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Run {
    Chain {
        pmu: String,
        trials: u32,
        tripped: u32,
    },
    Load(Watched),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub seconds_without: f64,
    pub seconds: f64,
    pub trips: u64,
    /// Absent where the monitor leaves too few counters. The load then ran without the monitor.
    pub judged: Option<Judged>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    pub highest_score: u32,
    /// Whether the kernel gave one for branches.
    pub has_verdict: bool,
}

impl OfOneArm for Results {
    type Task = Case;
    type Finding = Run;

    const FILE: &'static str = "branches.json";

    fn parts(&self) -> (&Guests, &[Entry<Case, Run>]) {
        (&self.guests, &self.runs)
    }

    fn parts_mut(&mut self) -> (&mut Guests, &mut Vec<Entry<Case, Run>>) {
        (&mut self.guests, &mut self.runs)
    }

    fn check(&self) -> Result<()> {
        self.suite.check()?;
        suites::check_listed(&self.suite.cases(), &self.runs)
    }
}
