//! `results.json`: raw samples and where they came from. It holds no statistics.

use std::collections::{BTreeMap, BTreeSet};
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wary_rig::{Identity, Machine};

use crate::formats::results::{Attempt, Label, Secret, System, Timing};
use crate::formats::{Input, versioned};

/// Each test has a cell for each arm, and each failure repeats its arm's name.
const MOST_ARMS: usize = 100;
const LONGEST_ARM: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub lab_version: String,
    pub machine: Machine,
    /// What `--cpu` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    /// What `--seed` gave.
    #[serde(default)]
    pub seed: u32,
    /// Of the model's sources and its CPU's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_sha256: Option<String>,
    /// Every arm boots this one image.
    pub image_sha256: String,
    /// Absent if the user supplied the image.
    pub built_from: Option<Identity>,
    pub programs_sha256: BTreeMap<String, String>,
    pub baseline: String,
    pub boots: Vec<BootRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BootRecord {
    pub arm: String,
    pub seed: u64,
    /// Absent if the boot failed.
    pub system: Option<System>,
    pub samples: Vec<Sample>,
    pub runs: Vec<Run>,
}

/// One timing of a test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub test: String,
    /// stress-ng's arguments.
    pub command: String,
    #[serde(flatten)]
    pub attempt: Attempt<Timing>,
}

/// One run of a program under the detector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub program: String,
    pub command: String,
    /// What was started.
    pub label: Label,
    #[serde(flatten)]
    pub attempt: Attempt<Observation>,
}

/// The windows are those of all the run's processes together, each until its verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub seconds: f64,
    pub windows: u64,
    pub windows_direct: u64,
    pub windows_indirect: u64,
    /// How many the kernel put up. Absent under a rule that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guards: Option<u64>,
    /// The kernel's, in order.
    pub verdicts: Vec<Verdict>,
    /// For a probe.
    pub secret: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub reason: Label,
    pub comm: String,
    /// From the run's start.
    pub seconds: f64,
}

impl BootRecord {
    pub fn new(arm: &str, seed: u64, system: Option<System>) -> Self {
        Self {
            arm: arm.into(),
            seed,
            system,
            samples: Vec::new(),
            runs: Vec::new(),
        }
    }
}

impl Observation {
    /// What the kernel took the run for: its first verdict, if it gave any.
    pub fn judged(&self) -> Label {
        let first = self.verdicts.first();
        first.map_or(Label::Benign, |verdict| verdict.reason)
    }
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&read_to_string(Input::open(path)?)?);
        read().with_context(|| format!("cannot read the results in {}", path.display()))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let results: Self = versioned::json(text)?;
        ensure!(
            results.machine != Machine::Tcg,
            "times on the machine tcg mean nothing"
        );
        ensure!(
            results.boots.iter().all(|it| it.arm.len() <= LONGEST_ARM),
            "an arm's name is longer than the limit of {LONGEST_ARM} bytes"
        );
        let arms = BTreeSet::from_iter(results.samples().map(|(boot, _)| &boot.arm));
        ensure!(
            arms.len() <= MOST_ARMS,
            "it has more than the limit of {MOST_ARMS} arms"
        );
        ensure!(
            arms.is_empty() || arms.contains(&results.baseline),
            "no boot of the baseline {:?} has samples",
            results.baseline
        );
        for (_, sample) in results.samples() {
            let rate = sample.attempt.finished().map(|done| done.ops_per_second);
            ensure!(
                rate.is_none_or(|rate| rate > 0.0),
                "a sample of {:?} has a rate that is not above zero",
                sample.test
            );
        }
        Ok(results)
    }

    pub fn samples(&self) -> impl Iterator<Item = (&BootRecord, &Sample)> {
        let boots = self.boots.iter();
        boots.flat_map(|boot| boot.samples.iter().map(move |sample| (boot, sample)))
    }

    pub fn runs(&self) -> impl Iterator<Item = (&BootRecord, &Run)> {
        let boots = self.boots.iter();
        boots.flat_map(|boot| boot.runs.iter().map(move |run| (boot, run)))
    }

    /// Each sample or run that failed, and why.
    pub fn failures(&self) -> Vec<(String, &str)> {
        let samples = self.samples();
        let samples = samples.map(|(boot, sample)| (boot, &sample.test, sample.attempt.failure()));
        let runs = self.runs();
        let runs = runs.map(|(boot, run)| (boot, &run.program, run.attempt.failure()));
        let failed = samples.chain(runs).filter_map(|(boot, name, reason)| {
            let place = format!("{name} on {}, seed {}", boot.arm, boot.seed);
            Some((place, reason?))
        });
        failed.collect()
    }
}
