//! The model's exact counts, as `wary-counts` prints them in a guest.

use std::collections::BTreeMap;
use std::ops::Index;

use anyhow::{Result, ensure};
use wary_rig::Boot;

use crate::{assembly, lab};

/// `count OPERATION` prints a line of counts. `compat` is a 32-bit program's getppid.
/// A context switch is longer for some address-space IDs, so a pipe is counted several times.
const COUNT: &str = r#"#!/bin/sh -e
case $1 in
compat)
    until echo "$counts" | grep '"interrupts":0,'; do
        compat_getppid
        counts=$(wary-counts latched)
    done ;;
pipe) for _ in 1 2 3 4 5 6; do $PIPE_POLICY wary-counts pipe 1; done | tr -d '\n'; echo ;;
*) exec wary-counts "$1" 1 ;;
esac
"#;

/// Linux 7.3's fair scheduler keeps some pairs of processes on a path that is a fifth shorter,
/// at any level. That would hide what wary adds, and real-time processes have only one path.
fn pipe_policy() -> &'static str {
    match crate::on_linux_6_12() {
        true => "",
        false => "/usr/bin/chrt -f 1",
    }
}

/// Numbers by name.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Counts(BTreeMap<String, f64>);

impl Counts {
    pub fn busy_cycles(&self) -> f64 {
        let derived = || self["cycles"] - self["stall_cycles"];
        self.0.get("busy_cycles").copied().unwrap_or_else(derived)
    }

    /// For those that are whole numbers.
    pub fn of<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        names.map(|name| self[name] as u64)
    }
}

impl Index<&str> for Counts {
    type Output = f64;

    fn index(&self, name: &str) -> &f64 {
        &self.0[name]
    }
}

/// What one boot printed, by label.
#[derive(Debug)]
pub struct Survey(BTreeMap<String, String>);

impl Survey {
    /// Runs each labelled piece of shell script in turn. Each prints one line.
    pub fn take(boot: Boot, steps: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self> {
        let lines: Vec<_> = steps.iter().map(|(_, script)| script.as_ref()).collect();
        let boot = boot
            .with("wary-counts")
            .with("/usr/bin/chrt")
            .file("/bin/count", COUNT.replace("$PIPE_POLICY", pipe_policy()))
            .file("/bin/compat_getppid", assembly::compat_getppid()?)
            .script(lines.join("\n"));
        let text = lab().run(&boot)?.text()?;
        ensure!(text.lines().count() == steps.len(), "unexpected:\n{text}");
        let labels = steps.iter().map(|(label, _)| label.as_ref().to_owned());
        Ok(Self(labels.zip(text.lines().map(str::to_owned)).collect()))
    }

    /// Labels each command with itself.
    pub fn of_commands(boot: Boot, commands: &[String]) -> Result<Self> {
        Self::take(boot, &Vec::from_iter(commands.iter().zip(commands)))
    }

    pub fn text(&self, label: &str) -> &str {
        &self.0[label]
    }

    /// All the sets of counts on a line.
    pub fn samples(&self, label: &str) -> Vec<Counts> {
        let sets = serde_json::Deserializer::from_str(self.text(label)).into_iter();
        sets.collect::<Result<_, _>>().expect(label)
    }

    /// Their mean.
    pub fn counts(&self, label: &str) -> Counts {
        let samples = self.samples(label);
        let mean = |name: &String| {
            let sum: f64 = samples.iter().map(|sample| sample[name]).sum();
            (name.clone(), sum / samples.len() as f64)
        };
        Counts(samples[0].0.keys().map(mean).collect())
    }
}

/// One operation's counts in a trusted process and in an isolated one.
pub fn trusted_and_isolated(boot: Boot, operation: &str) -> Result<[Counts; 2]> {
    let commands = ["trusted", "isolated"]
        .map(|level| format!("wary run --level {level} -- count {operation}"));
    let survey = Survey::of_commands(boot, &commands)?;
    Ok(commands.map(|command| survey.counts(&command)))
}
