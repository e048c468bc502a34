//! A checkpoint suite, and the runs that it asks for.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wary_rig::Machine;

use crate::campaign::Task;
use crate::experiments::suites;
use crate::formats::versioned;

const BUILT_IN: [(&str, &str); 2] = [("speed", "checkpoints"), ("pebs", "checkpoints-pebs")];
const TRACKERS: [&str; 6] = ["default", "full", "compare", "pages", "marked", "pebs"];
/// It stands in a tracker's place, for a run that counts what PEBS alone would get wrong.
pub const AUDIT: &str = "audit";
const LINES_IN_A_KB: u64 = 16;
const MOST: u32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    format: u32,
    /// Unless the command names another.
    pub machine: Machine,
    pub speed: Option<Speed>,
    pub simulation: Option<Simulation>,
    /// Whether to time the tracer itself.
    #[serde(default)]
    pub tracing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speed {
    pub sizes: Vec<Size>,
    #[serde(default)]
    writes: Vec<u64>,
    #[serde(default)]
    one_line_in: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub kb: u32,
    pub runs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Simulation {
    pub threads: u32,
    pub runs: u32,
    pub trackers: Vec<String>,
    #[serde(default)]
    pub audit: bool,
    pub phold: Option<Phold>,
    pub pcs: Option<Pcs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phold {
    pub until: u32,
    pub written_kb: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pcs {
    pub until: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// With the KB that an event writes.
    Phold(u32),
    Pcs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Case {
    Speed {
        kb: u32,
        run: u32,
    },
    Simulation {
        model: Model,
        tracker: String,
        run: u32,
    },
    Tracing,
}

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Phold(kb) => write!(formatter, "PHOLD {kb} KB"),
            Self::Pcs => write!(formatter, "PCS"),
        }
    }
}

impl Task for Case {
    fn test(&self) -> String {
        match self {
            Self::Speed { kb, .. } => format!("speed {kb}"),
            Self::Simulation {
                model: Model::Phold(kb),
                tracker,
                ..
            } => format!("phold {kb} {tracker}"),
            Self::Simulation { tracker, .. } => format!("pcs {tracker}"),
            Self::Tracing => "tracing".into(),
        }
    }

    fn turn(&self) -> u32 {
        match self {
            Self::Speed { run, .. } | Self::Simulation { run, .. } => *run,
            Self::Tracing => 0,
        }
    }

    /// Each run has a seed of its own among its arguments.
    fn work(&self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}, run {}",
            self.test(),
            u64::from(self.turn()) + 1
        )
    }
}

impl Speed {
    /// The writes in each kind of round on a region of this size, from the fewest.
    #[must_use]
    pub fn writes_at(&self, kb: u32) -> BTreeSet<u64> {
        let lines = u64::from(kb) * LINES_IN_A_KB;
        let shares = self
            .one_line_in
            .iter()
            .filter_map(|&it| lines.checked_div(it));
        let all = self.writes.iter().copied().chain(shares);
        all.filter(|writes| (1..=lines).contains(writes)).collect()
    }
}

impl Simulation {
    #[must_use]
    pub fn models(&self) -> Vec<Model> {
        let sizes = self.phold.iter().flat_map(|it| &it.written_kb);
        let phold = sizes.map(|&kb| Model::Phold(kb));
        phold
            .chain(self.pcs.as_ref().and(Some(Model::Pcs)))
            .collect()
    }

    fn check(&self) -> Result<()> {
        ensure!(
            (1..=16).contains(&self.threads),
            "threads must be from 1 to 16"
        );
        ensure!(
            (1..=MOST).contains(&self.runs),
            "runs must be from 1 to {MOST}"
        );
        for tracker in &self.trackers {
            ensure!(
                TRACKERS.contains(&tracker.as_str()),
                "{tracker:?} is none of {}",
                TRACKERS.join(", ")
            );
        }
        let sizes = Vec::from_iter(self.phold.iter().flat_map(|it| &it.written_kb));
        ensure!(
            sizes.iter().all(|kb| (1..=15).contains(*kb)),
            "written_kb must be from 1 to 15"
        );
        ensure!(
            sizes.len() <= 15 && self.trackers.len() <= TRACKERS.len(),
            "it lists something twice"
        );
        Ok(())
    }
}

impl Suite {
    pub fn find(name: &str) -> Result<Self> {
        suites::find(name, &BUILT_IN, Self::parse)
    }

    fn parse(text: &str) -> Result<Self> {
        let suite: Self = versioned::toml(text)?;
        suite.check().map(|()| suite)
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some(speed) = &self.speed {
            let longest = speed
                .sizes
                .len()
                .max(speed.writes.len() + speed.one_line_in.len());
            ensure!(
                longest <= MOST as usize,
                "there can be at most {MOST} sizes, and as many densities"
            );
            for &Size { kb, runs } in &speed.sizes {
                ensure!(
                    (4..=1 << 24).contains(&kb),
                    "kb must be from 4 to {}",
                    1 << 24
                );
                ensure!((1..=MOST).contains(&runs), "runs must be from 1 to {MOST}");
                ensure!(
                    !speed.writes_at(kb).is_empty(),
                    "no number of writes fits {kb} KB"
                );
            }
        }
        self.simulation.iter().try_for_each(Simulation::check)?;
        suites::check_cases(&self.cases())
    }

    #[must_use]
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for &Size { kb, runs } in self.speed.iter().flat_map(|it| &it.sizes) {
            cases.extend((0..runs).map(|run| Case::Speed { kb, run }));
        }
        if let Some(simulation) = &self.simulation {
            let audit = simulation.audit.then(|| AUDIT.to_owned());
            for model in simulation.models() {
                for tracker in simulation.trackers.iter().chain(&audit) {
                    cases.extend((0..simulation.runs).map(|run| Case::Simulation {
                        model,
                        tracker: tracker.clone(),
                        run,
                    }));
                }
            }
        }
        cases.extend(self.tracing.then_some(Case::Tracing));
        cases
    }
}

#[cfg(test)]
mod tests {
    use super::Suite;

    #[test]
    fn a_bad_suite_says_why() {
        let good = "format = 1\nmachine = 'host'\n\
            speed = { sizes = [{ kb = 16, runs = 2 }], writes = [1, 999], one_line_in = [0, 8, 256] }\n\
            [simulation]\nthreads = 2\nruns = 3\ntrackers = ['full']\npcs = { until = 1 }";
        let suite = Suite::parse(good).unwrap();
        assert_eq!(suite.cases().len(), 5);
        assert_eq!(suite.speed.unwrap().writes_at(16), [1, 32].into());
        for (old, new, cause) in [
            ("kb = 16", "kb = 0", "kb must be"),
            ("threads = 2", "threads = 17", "threads must be"),
            ("'full'", "'audit'", "is none of"),
            ("'full'", "'full', 'full'", "twice"),
            (
                "[1, 999], one_line_in = [0, 8, 256]",
                "[999]",
                "no number of writes fits",
            ),
        ] {
            let error = format!("{:#}", Suite::parse(&good.replace(old, new)).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
