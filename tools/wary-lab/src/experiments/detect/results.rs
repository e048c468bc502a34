//! `detection.json`: what ran, and where. The verdicts are in each run's trace.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::suite::Case;
use crate::campaign::{Entry, Task, one_a_line};
use crate::experiments::guests::{Guests, OfOneArm};
use crate::formats::results::Secret;

const TRACES: &str = "traces";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub suite: String,
    pub planned_runs: usize,
    #[serde(flatten)]
    pub guests: Guests,
    #[serde(serialize_with = "one_a_line")]
    pub runs: Vec<Run>,
}

pub type Run = Entry<Load, Observed>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// Its place in the suite, which names its trace.
    pub number: usize,
    #[serde(flatten)]
    pub case: Case,
    /// How many like it come before it.
    #[serde(default)]
    pub repeat: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub probe: Option<Probe>,
    /// The CPU's clock, as the guest had it. It turns the trace's cycles into time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub megahertz: Option<f64>,
}

/// What a probe said of itself. Times are on the trace's clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub pid: u32,
    pub victim: u32,
    pub started: u64,
    pub secret: Secret,
    /// When each correct byte was read, if it was asked.
    pub times: Vec<u64>,
}

impl Load {
    pub(super) fn trace_file(&self) -> PathBuf {
        format!("{TRACES}/{:03}.trace.gz", self.number).into()
    }
}

impl Task for Load {
    /// Loads may share a name.
    fn test(&self) -> String {
        serde_json::to_string(&self.case).unwrap_or_default()
    }

    fn turn(&self) -> u32 {
        self.repeat
    }

    fn order(&self) -> impl Ord + use<> {
        self.number
    }

    fn attachment(&self) -> Option<PathBuf> {
        Some(self.trace_file())
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (run {})", self.case.name, self.number)
    }
}

impl OfOneArm for Results {
    type Task = Load;
    type Finding = Observed;

    const FILE: &'static str = "detection.json";
    const ATTACHMENTS: Option<&'static str> = Some(TRACES);

    fn parts(&self) -> (&Guests, &[Run]) {
        (&self.guests, &self.runs)
    }

    fn parts_mut(&mut self) -> (&mut Guests, &mut Vec<Run>) {
        (&mut self.guests, &mut self.runs)
    }

    fn check(&self) -> Result<()> {
        let planned = self.planned_runs;
        ensure!(
            self.runs.len() <= planned,
            "it has more than the {planned} runs that it planned"
        );
        Ok(())
    }

    fn is_typical(load: &Load) -> bool {
        load.case.cpu.is_none()
    }
}
