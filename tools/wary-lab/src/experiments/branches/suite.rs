//! A branch monitoring suite, and the runs that it asks for.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::campaign::Task;
use crate::campaign::programs::Programs;
use crate::experiments::suites;
use crate::formats::versioned;

const BUILT_IN: [(&str, &str); 1] = [("full", "branches")];
const MOST: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    format: u32,
    /// New chains of each shape.
    pub trials: u16,
    #[serde(default)]
    pub chains: Vec<Chains>,
    #[serde(default)]
    pub programs: Programs,
    /// Names for bench/branches/dispatch.c, with gcc's options.
    #[serde(default)]
    pub builds: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub loads: Vec<Load>,
}

/// Every length with every padding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chains {
    pub kind: String,
    pub stubs: Vec<u16>,
    pub padding: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub name: String,
    #[serde(default)]
    pub group: Group,
    pub command: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    #[default]
    Benign,
    Retpolines,
    Chains,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Case {
    Chain {
        kind: String,
        stubs: u16,
        padding: u16,
    },
    Load {
        load: String,
    },
}

impl Task for Case {
    fn test(&self) -> String {
        match self {
            Self::Chain {
                kind,
                stubs,
                padding,
            } => format!("{kind} {stubs} {padding}"),
            Self::Load { load } => load.clone(),
        }
    }

    fn turn(&self) -> u32 {
        0
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.test())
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
        ensure!(
            (1..=1000).contains(&self.trials),
            "trials must be from 1 to 1000"
        );
        let shapes = self
            .chains
            .iter()
            .map(|it| it.stubs.len() * it.padding.len());
        let mut lists = shapes.chain([self.chains.len(), self.loads.len(), self.builds.len()]);
        ensure!(
            lists.all(|length| length <= MOST),
            "a list has at most {MOST} chains, loads or builds"
        );
        for name in self.builds.keys() {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '-';
            ensure!(
                !name.is_empty() && name.chars().all(is_plain),
                "{name:?} cannot be a program's name"
            );
        }
        suites::check_cases(&self.cases())
    }

    #[must_use]
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for Chains {
            kind,
            stubs,
            padding,
        } in &self.chains
        {
            for &padding in padding {
                cases.extend(stubs.iter().map(|&stubs| Case::Chain {
                    kind: kind.clone(),
                    stubs,
                    padding,
                }));
            }
        }
        cases.extend(self.loads.iter().map(|it| Case::Load {
            load: it.name.clone(),
        }));
        cases
    }
}

#[cfg(test)]
mod tests {
    use super::Suite;

    #[test]
    fn a_bad_suite_says_why() {
        let good = "format = 1\ntrials = 2\nbuilds = { plain = [] }\n\
                    chains = [{ kind = 'jumps', stubs = [4, 8], padding = [0, 1] }]";
        assert_eq!(Suite::parse(good).unwrap().cases().len(), 4);
        for (old, new, cause) in [
            ("trials = 2", "trials = 0", "trials must be"),
            ("plain", "'../sh'", "a program's name"),
            ("[4, 8]", "[4, 4]", "twice"),
            ("[4, 8]", "[]", "nothing to run"),
        ] {
            let error = format!("{:#}", Suite::parse(&good.replace(old, new)).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
