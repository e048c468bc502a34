//! A folder in which the lab runs a user's suite.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::Result;
use tempfile::TempDir;
use wary_lab::campaign::Results;
use wary_rig::payload;

pub struct Project(TempDir);

impl Project {
    /// The suite is in the file `suite`.
    pub fn with(suite: &str) -> Result<Self> {
        let project = Self(tempfile::Builder::new().prefix("wary bench ").tempdir()?);
        let suite = suite.replace("HERE", &project.0.path().to_string_lossy());
        project.write("suite", &format!("format = 1\n{suite}"))?;
        Ok(project)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.path(name), text)?)
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let text = fs::read_to_string(self.path(name))?;
        assert!(text.contains(old), "{old:?} is not in {name}");
        self.write(name, &text.replace(old, new))
    }

    /// Writes `mine.toml`, a Skylake on which RDPMC has this cost.
    pub fn write_cpu(&self, rdpmc: u32) -> Result<()> {
        self.write_repriced_cpu("rdpmc", 40, rdpmc)
    }

    /// Writes `mine.toml`, a Skylake on which one cost differs from its usual value.
    pub fn write_repriced_cpu(&self, name: &str, usual: u32, cycles: u32) -> Result<()> {
        self.write("mine.toml", payload::text("vm/cpus/skylake.toml")?)?;
        let cost = |value| format!("{name} = {{ value = {value},");
        self.edit("mine.toml", &cost(usual), &cost(cycles))
    }

    /// Writes `arms`, in which the running system is the arm `here`.
    pub fn describe_host(&self) -> Result<()> {
        let cmdline = fs::read_to_string("/proc/cmdline")?;
        let words = cmdline.split_whitespace().take_while(|word| *word != "--");
        let own = words.filter(|word| word.starts_with("wary") || word.starts_with("mitigations"));
        let own = Vec::from_iter(own).join(" ");
        let arms = format!(
            "format = 1\n[arms.here]\nkernel = 'guest'\ncmdline = '{own}'\n\
             [arms.other]\nkernel = 'guest'\ncmdline = 'no-such-option'"
        );
        self.write("arms", &arms)
    }

    /// `$0` is the lab.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, env!("CARGO_BIN_EXE_wary-lab")]);
        shell.current_dir(&self.0);
        shell
    }

    /// Returns what it says of its progress.
    #[track_caller]
    pub fn succeeds(&self, script: &str) -> Result<String> {
        let output = self.shell(script).output()?;
        assert!(output.status.success(), "{}", stderr(&output));
        Ok(stderr(&output))
    }

    #[track_caller]
    pub fn fails(&self, script: &str) -> Result<String> {
        let output = self.shell(script).output()?;
        assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
        Ok(stderr(&output))
    }

    pub fn results<R: Results>(&self, folder: &str) -> Result<R> {
        R::read(&self.path(folder))
    }
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[track_caller]
pub fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
