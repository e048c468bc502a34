//! A co-scheduling suite, and the boots that it asks for.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};
use wary_cosched::MOST_GROUPS;

use crate::campaign::Task;
use crate::campaign::programs::Programs;
use crate::experiments::suites;
use crate::formats::versioned;

const BUILT_IN: [(&str, &str); 1] = [("full", "cosched")];
const MOST: u32 = 100;

/// Shell commands, by name.
pub type Jobs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    format: u32,
    pub arm: String,
    pub cpus: u32,
    pub boots: u32,
    #[serde(default)]
    pub programs: Programs,
    #[serde(default)]
    pub mixes: Vec<Mix>,
    pub survey: Option<Survey>,
}

/// Jobs that start together, and are timed to their end under every policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mix {
    pub name: String,
    #[serde(default)]
    pub setup: String,
    pub jobs: Jobs,
}

/// Jobs that never end, on which partitions of every kind are scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Survey {
    /// Each is `$WORKERS` in one boot.
    pub workers: Vec<u32>,
    /// For `wary cosched`, as a shell would take them.
    pub options: String,
    pub jobs: Jobs,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
    /// All at once, with no tool.
    Plain,
    /// One after another.
    Serial,
    /// The rest are scores of `wary cosched`.
    Misses,
    Thesis,
    Progress,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Case {
    Mix {
        mix: String,
        policy: Policy,
        boot: u32,
    },
    Survey {
        workers: u32,
    },
}

impl Task for Case {
    fn test(&self) -> String {
        match self {
            Self::Mix { mix, policy, .. } => format!("{mix} {policy}"),
            Self::Survey { workers } => format!("survey {workers}"),
        }
    }

    fn turn(&self) -> u32 {
        match self {
            Self::Mix { boot, .. } => *boot,
            Self::Survey { .. } => 0,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}, boot {}",
            self.test(),
            u64::from(self.turn()) + 1
        )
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
        let workers = self.survey.iter().flat_map(|it| &it.workers);
        let counts = [("boots", &self.boots), ("cpus", &self.cpus)].into_iter();
        for (what, count) in counts.chain(workers.clone().map(|it| ("workers", it))) {
            ensure!(
                (1..=MOST).contains(count),
                "{what} must be from 1 to {MOST}"
            );
        }
        ensure!(
            self.mixes.len() <= MOST as usize,
            "there can be at most {MOST} mixes"
        );
        let lists = self.mixes.iter().map(|it| &it.jobs);
        for jobs in lists.chain(self.survey.iter().map(|it| &it.jobs)) {
            ensure!(
                (2..=MOST_GROUPS).contains(&jobs.len()),
                "a list has from 2 to {MOST_GROUPS} jobs"
            );
            for name in jobs.keys() {
                ensure!(
                    !name.trim().is_empty() && !name.contains('='),
                    "{name:?} cannot be a job's name"
                );
            }
        }
        suites::check_cases(&self.cases())
    }

    #[must_use]
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for mix in &self.mixes {
            for &policy in Policy::VARIANTS {
                cases.extend((0..self.boots).map(|boot| Case::Mix {
                    mix: mix.name.clone(),
                    policy,
                    boot,
                }));
            }
        }
        let workers = self.survey.iter().flat_map(|it| &it.workers);
        cases.extend(workers.map(|&workers| Case::Survey { workers }));
        cases
    }
}

#[cfg(test)]
mod tests {
    use super::Suite;

    #[test]
    fn a_bad_suite_says_why() {
        let mix = "[[mixes]]\nname = 'm'\njobs = { a = 'true', b = 'true' }\n";
        let good = format!("format = 1\narm = 'stock'\ncpus = 2\nboots = 3\n{mix}");
        assert_eq!(Suite::parse(&good).unwrap().cases().len(), 15);
        for (text, cause) in [
            (good.replace("cpus = 2", "cpus = 0"), "cpus must be"),
            (good.replace(", b = 'true'", ""), "from 2 to 64 jobs"),
            (good.replace("a = ", "'a=' = "), "a job's name"),
            (good.replace(mix, ""), "nothing to run"),
            (good.clone() + mix, "twice"),
        ] {
            let error = format!("{:#}", Suite::parse(&text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
