//! A benchmark suite: the tests, the arms, and how often.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use wary_rig::target::Architecture;

use crate::campaign::programs::Programs;
use crate::experiments::{suites, unpack};
use crate::formats::readings::Kind;
use crate::formats::versioned;

const BUILT_IN: [(&str, &str); 6] = [
    ("quick", "quick"),
    ("full", "full"),
    ("targets", "targets"),
    ("mixed", "mixed"),
    ("services", "services"),
    (Architecture::ARM64.name, Architecture::ARM64.name),
];
const MOST_ARMS: usize = 30;
const MOST_TESTS: usize = 300;
const MOST_BOOTS: u32 = 100;
const LARGEST_SIZE: u64 = 1 << 40;
/// The kernel, busybox and the test's programs do not fit in less.
const LEAST_MEMORY: u32 = 128;
const MOST_MEMORY: u32 = 1 << 20;
const MOST_CPUS: u32 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    format: u32,
    /// The first is the baseline.
    pub arms: Vec<String>,
    /// Of each test on each arm.
    #[serde(default = "usual::<3>")]
    pub boots: u32,
    /// Multiplies each size off the model.
    #[serde(default = "usual::<300>")]
    pub hardware_scale: u32,
    /// For the tests that do not give their own. [`Suite::parse`] hands it down to them.
    #[serde(skip_serializing)]
    memory: Option<u32>,
    #[serde(skip_serializing)]
    cpus: Option<u32>,
    pub tests: Vec<Case>,
}

fn usual<const VALUE: u32>() -> u32 {
    VALUE
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stressor: Option<String>,
    /// For stress-ng, as a shell would take them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub options: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Without it, a command's figure is its time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figure: Option<Pattern>,
    /// A profile, or `pts/*` for all that are installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phoronix: Option<String>,
    /// Why the test is listed but never run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
    /// A stressor's operations, or `$SIZE` in a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Fills the work's folder before the setup. The model's boots share one run of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub data: String,
    /// Whether the setup and the command are granted trust, where the kernel has wary.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
    /// Runs once, untimed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub setup: String,
    /// Commands that run all the while.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<String>,
    /// Whether a guest runs it on a file system with a block device.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disk: bool,
    /// Each with its Debian package, if it has one.
    #[serde(skip_serializing_if = "Programs::is_empty")]
    pub programs: Programs,
    /// Files and folders of the host's, which a guest gets at the same paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Paths to take from packages without installing those, which would start a server. They are
    /// under `$LAB/unpacked`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unpack: unpack::Packages,
    /// The guest's, in MiB, beside what its files take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// In the host's seconds, for a whole boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u32>,
}

/// Finds a figure in a command's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    /// A regular expression, whose first group is the number.
    pub pattern: String,
    #[serde(default)]
    pub unit: String,
    pub better: Kind,
}

impl Suite {
    pub fn find(name: &str) -> Result<Self> {
        suites::find(name, &BUILT_IN, Self::parse)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut suite: Self = versioned::toml(text)?;
        for case in &mut suite.tests {
            case.memory = case.memory.or(suite.memory);
            case.cpus = case.cpus.or(suite.cpus);
        }
        for case in suite.tests.iter_mut().filter(|case| case.name.is_empty()) {
            let kinds = [&case.stressor, &case.phoronix, &case.command];
            case.name = kinds.into_iter().find_map(Clone::clone).unwrap_or_default();
        }
        suite.check().map(|()| suite)
    }

    /// The test that stands for all of the user's Phoronix tests.
    pub(super) fn all_installed(&self) -> Option<&Case> {
        self.tests
            .iter()
            .find(|it| it.phoronix.as_deref() == Some("pts/*"))
    }

    pub(super) fn without_timeouts(&self) -> Self {
        Self {
            tests: self.tests.iter().map(Case::without_timeout).collect(),
            ..self.clone()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        for (what, count, most) in [
            ("arms", self.arms.len(), MOST_ARMS),
            ("tests", self.tests.len(), MOST_TESTS),
            ("boots", self.boots as usize, MOST_BOOTS as usize),
            (
                "as its hardware_scale",
                self.hardware_scale as usize,
                1_000_000,
            ),
        ] {
            ensure!(
                (1..=most).contains(&count),
                "it needs from 1 to {most} {what}"
            );
        }
        let mut seen = HashSet::new();
        for arm in &self.arms {
            ensure!(
                seen.insert(arm),
                "it has the arm {arm:?} twice: for an A/A control, use a second name such as off-again"
            );
        }
        seen.clear();
        for case in &self.tests {
            let name = &case.name;
            ensure!(seen.insert(name), "two tests are named {name:?}");
            case.check()
                .with_context(|| format!("in the test {name:?}"))?;
        }
        Ok(())
    }
}

impl Case {
    fn check(&self) -> Result<()> {
        let kinds = [
            &self.stressor,
            &self.command,
            &self.phoronix,
            &self.left_out,
        ];
        ensure!(
            kinds.into_iter().flatten().count() == 1,
            "it needs exactly one of stressor, command, phoronix and left_out"
        );
        ensure!(!self.name.trim().is_empty(), "it needs a name");
        ensure!(
            self.size
                .map_or(self.stressor.is_none(), |size| (1..=LARGEST_SIZE)
                    .contains(&size)),
            "it needs a size from 1 to {LARGEST_SIZE}"
        );
        ensure!(
            self.options.is_empty() || self.stressor.is_some(),
            "options are for a stressor"
        );
        let matches = |text: &Option<String>, pattern| {
            let pattern = Regex::new(pattern)?;
            anyhow::Ok(text.as_ref().is_none_or(|text| pattern.is_match(text)))
        };
        ensure!(
            matches(&self.stressor, r"^\w[\w-]*$")?,
            "stressor takes a name alone, such as switch"
        );
        ensure!(
            matches(&self.phoronix, r"^(pts/\*|[\w-]+/[\w.-]+-\d+\.\d+\.\d+)$")?,
            "phoronix takes a profile with its version, such as local/hackbench-1.0.0, or pts/*"
        );
        unpack::check(&self.unpack)?;
        if let Some(figure) = &self.figure {
            ensure!(self.command.is_some(), "a figure is for a command");
            ensure!(
                Regex::new(&figure.pattern)?.captures_len() > 1,
                "its pattern needs brackets around the number"
            );
            ensure!(
                matches!(figure.better, Kind::Higher | Kind::Lower),
                "better is either higher or lower"
            );
        }
        ensure!(
            self.memory
                .is_none_or(|it| (LEAST_MEMORY..=MOST_MEMORY).contains(&it)),
            "memory must be from {LEAST_MEMORY} to {MOST_MEMORY} MiB"
        );
        ensure!(
            self.cpus.is_none_or(|it| (1..=MOST_CPUS).contains(&it)),
            "cpus must be from 1 to {MOST_CPUS}"
        );
        suites::check_files(&self.files)
    }

    /// Those that it names, and those that its kind needs.
    pub(super) fn all_programs(&self) -> Programs {
        let stress_ng = self.stressor.as_ref().map(|_| ("stress-ng", "stress-ng"));
        let php = self.phoronix.as_ref().map(|_| ("php", "php-cli"));
        let implied = stress_ng.into_iter().chain(php);
        let implied = implied.map(|(name, package)| (name.into(), package.into()));
        self.programs.clone().into_iter().chain(implied).collect()
    }

    /// A test that finished would have done the same under any limit.
    pub(super) fn without_timeout(&self) -> Self {
        Self {
            timeout: None,
            ..self.clone()
        }
    }

    pub(super) fn has_several_cpus(&self) -> bool {
        self.cpus > Some(1)
    }

    pub fn uses_probes(&self) -> bool {
        self.programs.contains_key("wary-load")
    }
}

#[cfg(test)]
mod tests {
    use wary_rig::payload;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        for (test, cause) in [
            ("name = 'n'", "exactly one of"),
            ("command = 'a'\nstressor = 'b'", "exactly one of"),
            ("stressor = 'cpu'", "needs a size"),
            ("command = 'a'\nsize = 0", "needs a size"),
            ("stressor = 'cpu; ls'\nsize = 1", "a name alone"),
            ("phoronix = 'pts/c-ray'", "with its version"),
            ("phoronix = '../x-1.0.0'", "with its version"),
            ("command = 'a'\noptions = 'b'", "for a stressor"),
            ("command = 'a'\nfiles = ['b']", "its whole path"),
            (
                "command = 'a'\nfigure = { pattern = 'x', better = 'lower' }",
                "brackets",
            ),
            ("command = 'a'\nfigure = { pattern = '(x)' }", "better"),
            (
                "command = 'a'\n[[tests]]\ncommand = 'a'",
                "two tests are named \"a\"",
            ),
            ("command = 'a'\nmemory = 64", "memory must be from 128"),
            ("command = 'a'\ncpus = 0", "cpus must be from 1"),
            ("comand = 'a'", "unknown field"),
        ] {
            let text = format!("format = 1\r\narms = ['off']\r\n[[tests]]\r\n{test}");
            let error = format!("{:#}", Suite::parse(&text).unwrap_err());
            assert!(error.contains(cause), "{test}: {error}");
        }
    }

    #[test]
    fn a_test_takes_the_suites_memory_and_cpus_unless_it_has_its_own() -> Result<()> {
        let tests = "[{ command = 'a' }, { command = 'b', memory = 256 }]";
        let text = format!("format = 1\narms = ['off']\nmemory = 2048\ncpus = 2\ntests = {tests}");
        let sizes = Suite::parse(&text)?
            .tests
            .into_iter()
            .map(|it| [it.memory, it.cpus]);
        assert!(sizes.eq([[2048, 2].map(Some), [256, 2].map(Some)]));
        Ok(())
    }

    #[test]
    fn the_built_in_suites_name_arms_that_exist_and_run_them_all() -> Result<()> {
        for (name, _) in BUILT_IN {
            for arm in Suite::find(name)?.arms {
                wary_rig::arms::find(&arm, None)?;
            }
        }
        let arms: toml::Table = payload::text("bench/arms.toml")?.parse()?;
        let mut run = Vec::new();
        for name in ["full", "services", "targets"] {
            run.extend(Suite::find(name)?.arms);
        }
        for arm in arms["arms"].as_table().unwrap().keys() {
            // With no suspect, the cache measures do nothing.
            assert!(run.contains(arm) || arm == "wary-flush", "{arm}");
        }
        Ok(())
    }
}
