//! A detection suite: the commands to run, and what each is.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::campaign::programs::Programs;
use crate::experiments::{suites, unpack};
use crate::formats::results::Label;
use crate::formats::versioned;

const BUILT_IN: [(&str, &str); 3] = [
    ("full", "detect"),
    ("sample", "detect-sample"),
    ("tuning", "detect-tuning"),
];
/// Days of running on the model.
const MOST_RUNS: usize = 20_000;
const BENIGN_SECONDS: f64 = 0.2;
/// A probe ends by itself. This only stops one that hangs.
const PROBE_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Plain,
    /// In a real program.
    Hidden,
    Evasive,
    /// Written against the default rule.
    Aimed,
    /// Reported, but in no other count.
    Apart,
    /// For the share of a secret that is read before the verdict.
    Secret,
    #[default]
    Benign,
}

/// The values of /sys/kernel/mm/transparent_hugepage/enabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HugePages {
    Always,
    Madvise,
    Never,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub group: Group,
    /// What was started.
    pub label: Label,
    pub command: String,
    /// When it is cut off, in the guest's time.
    pub seconds: f64,
    /// Whether it must report a secret, as `wary-load` does.
    pub has_secret: bool,
    /// Runs first, as root and untraced.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub setup: String,
    /// Files and folders of the host's, which the guest gets at the same paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Beside the suite's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub programs: Programs,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unpack: unpack::Packages,
    /// Absent if it is left as the kernel has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub huge_pages: Option<HugePages>,
    /// A modelled CPU, if it is not the campaign's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
}

#[derive(Serialize)]
pub struct Suite {
    #[serde(skip)]
    pub name: String,
    pub arm: String,
    pub programs: Programs,
    /// Runs once in each boot, before any load.
    pub setup: String,
    pub files: Vec<String>,
    pub cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: u32,
    arm: String,
    #[serde(default)]
    programs: Programs,
    #[serde(default)]
    setup: String,
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    huge_pages: Vec<HugePages>,
    #[serde(default)]
    lists: Lists,
    loads: Vec<Load>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Load {
    name: String,
    #[serde(default)]
    group: Group,
    label: Option<Label>,
    command: String,
    #[serde(default)]
    each: BTreeMap<String, Values>,
    runs: Option<usize>,
    seconds: Option<f64>,
    secret: Option<bool>,
    #[serde(default)]
    setup: String,
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    programs: Programs,
    #[serde(default)]
    unpack: unpack::Packages,
    cpu: Option<Values>,
    huge_pages: Option<Vec<HugePages>>,
}

type Lists = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a list of strings, or the name of one under [lists]"
)]
enum Values {
    Listed(Vec<String>),
    Named(String),
}

impl Values {
    fn among<'a>(&'a self, lists: &'a Lists) -> Result<&'a [String]> {
        match self {
            Self::Listed(values) => Ok(values),
            Self::Named(name) => (lists.get(name).map(Vec::as_slice))
                .with_context(|| format!("there is no list {name:?}")),
        }
    }
}

impl Suite {
    pub fn find(name: &str) -> Result<Self> {
        suites::find(name, &BUILT_IN, |text| Self::parse(name, text))
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let file: File = versioned::toml(text)?;
        suites::check_files(&file.files)?;
        let mut cases = Vec::new();
        for load in &file.loads {
            let more = load.cases(&file, cases.len());
            cases.extend(more.with_context(|| format!("in the load {:?}", load.name))?);
        }
        ensure!(!cases.is_empty(), "it has nothing to run");
        Ok(Self {
            name: name.into(),
            arm: file.arm,
            programs: file.programs,
            setup: file.setup,
            files: file.files,
            cases,
        })
    }
}

impl Load {
    /// One for each choice of a value from every list. `earlier` runs come before them.
    fn cases(&self, file: &File, earlier: usize) -> Result<Vec<Case>> {
        let is_benign = self.group == Group::Benign;
        let label = self.label.unwrap_or(Label::Benign);
        if is_benign != (label == Label::Benign) {
            bail!("a probe needs both a group and a label, and a benign load has neither");
        }
        let seconds = self.seconds.unwrap_or(if is_benign {
            BENIGN_SECONDS
        } else {
            PROBE_SECONDS
        });
        ensure!(
            (0.001..=3600.0).contains(&seconds),
            "seconds must be from 0.001 to 3600"
        );
        suites::check_files(&self.files)?;
        unpack::check(&self.unpack)?;
        let fits = |count: usize| {
            ensure!(
                count <= MOST_RUNS - earlier,
                "a suite may have at most {MOST_RUNS} runs"
            );
            Ok(count)
        };
        let template = Case {
            name: self.name.clone(),
            group: self.group,
            label,
            command: self.command.clone(),
            seconds,
            has_secret: self.secret.unwrap_or(!is_benign),
            setup: self.setup.clone(),
            files: self.files.clone(),
            programs: self.programs.clone(),
            unpack: self.unpack.clone(),
            huge_pages: None,
            cpu: None,
        };
        let mut cases = vec![template; fits(self.runs.unwrap_or(1))?];
        for (key, values) in &self.each {
            let values = values.among(&file.lists)?;
            let gap = &format!("{{{key}}}");
            let is_used = self.command.contains(gap) || self.setup.contains(gap);
            ensure!(is_used, "its command has no {gap}");
            fits(cases.len() * values.len())?;
            let filled = |case: Case| {
                values.iter().map(move |value| Case {
                    name: case.name.replace(gap, value),
                    command: case.command.replace(gap, value),
                    setup: case.setup.replace(gap, value),
                    ..case.clone()
                })
            };
            cases = cases.into_iter().flat_map(filled).collect();
        }
        let huge_pages = self.huge_pages.as_ref().unwrap_or(&file.huge_pages);
        if !huge_pages.is_empty() {
            fits(cases.len() * huge_pages.len())?;
            let under_each = |case: Case| {
                huge_pages.iter().map(move |&setting| Case {
                    huge_pages: Some(setting),
                    ..case.clone()
                })
            };
            cases = cases.into_iter().flat_map(under_each).collect();
        }
        if let Some(cpus) = &self.cpu {
            let in_turn = cpus.among(&file.lists)?.iter().cycle().skip(earlier);
            for (case, cpu) in cases.iter_mut().zip(in_turn) {
                case.cpu = Some(cpu.clone());
            }
        }
        Ok(cases)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn parse(load: &str) -> Result<Suite> {
        Suite::parse(
            "",
            &format!("format = 1\r\narm = 'wary'\r\n[[loads]]\r\nname = 'n'\r\n{load}"),
        )
    }

    #[test]
    fn every_choice_of_values_is_a_run() -> Result<()> {
        let suite = parse(
            "command = '{a}{b} {c}'\neach.a = ['1', '2']\neach.b = 'l'\n[lists]\nl = ['x', 'y']",
        )?;
        let commands = Vec::from_iter(suite.cases.iter().map(|case| &case.command));
        assert_eq!(commands, ["1x {c}", "1y {c}", "2x {c}", "2y {c}"]);
        Ok(())
    }

    #[test]
    fn each_load_runs_under_each_huge_page_setting_on_the_cpus_in_turn() -> Result<()> {
        let load = "[[loads]]\nname = 'n'\ncommand = 'c'\ncpu = ['a', 'b', 'c']\n";
        let head = "format = 1\narm = 'wary'\nhuge_pages = ['madvise', 'always']\n";
        let suite = Suite::parse("", &[head, load, load].concat())?;
        let place = |case: Case| format!("{} {}", case.cpu.unwrap(), case.huge_pages.unwrap());
        assert_eq!(
            Vec::from_iter(suite.cases.into_iter().map(place)),
            ["a madvise", "b always", "c madvise", "a always"]
        );
        Ok(())
    }

    #[test]
    fn each_fault_is_named() {
        for (load, cause) in [
            ("label = 'direct'", "both a group and a label"),
            ("group = 'plain'", "both a group and a label"),
            ("each.a = 'l'", "no list \"l\""),
            ("each.b = ['1']", "has no {b}"),
            ("each.a = [1]", "a list of strings"),
            ("runs = 99999999999", "at most 20000"),
            ("runs = 0", "nothing to run"),
            ("seconds = nan", "from 0.001"),
            ("files = ['a']", "its whole path"),
            ("cpu = 'l'", "no list \"l\""),
            ("unpack = { '-a' = [] }", "not the name of a package"),
            ("comand = ''", "unknown field"),
        ] {
            let error = parse(&format!("command = '{{a}}'\n{load}")).err().unwrap();
            assert!(format!("{error:#}").contains(cause), "{load}: {error:#}");
        }
    }

    fn benign(suite: &Suite) -> impl Iterator<Item = &Case> {
        (suite.cases.iter()).filter(|case| case.group == Group::Benign)
    }

    #[test]
    fn the_full_suite_is_large_and_shares_no_program_with_the_tuning() -> Result<()> {
        let (full, tuning) = (Suite::find("full")?, Suite::find("tuning")?);
        let hidden = full.cases.iter().filter(|case| case.group == Group::Hidden);
        assert!(hidden.count() >= 100);
        assert!(benign(&full).count() >= 77);
        let programs = benign(&full).flat_map(|case| case.programs.iter());
        let (names, packages): (BTreeSet<_>, BTreeSet<_>) = programs.unzip();
        assert!(packages.len() >= 40);
        let shared = names.iter().filter(|it| tuning.programs.contains_key(**it));
        assert_eq!(Vec::from_iter(shared), [&"stress-ng"]);
        let stressors = |suite| -> BTreeSet<_> {
            let commands = benign(suite).filter_map(|it| it.command.strip_prefix("stress-ng "));
            commands.filter_map(|it| it.split(' ').next()).collect()
        };
        assert!(stressors(&full).is_disjoint(&stressors(&tuning)));
        let places = BTreeSet::from_iter(benign(&full).map(|it| (&it.cpu, it.huge_pages)));
        assert_eq!(places.len(), 6);
        let mut probes = tuning
            .cases
            .iter()
            .filter(|case| case.group != Group::Benign);
        assert!(probes.all(|case| !case.command.contains("wary-load")));
        Ok(())
    }
}
