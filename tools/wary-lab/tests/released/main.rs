//! What scripts and stored files rely on in `wary-lab` 0.1.0.
//!
//! The lists come from that release, and the stored results are its own, cut down to a few runs.
//! Add to them, but change nothing in them. These tests know only the built program.

mod commands;
mod inputs;
mod results;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;
use wary_tests::json;
use wary_tests::released::printed;

/// A copy of the stored files, in which the lab runs.
struct Stored(TempDir);

impl Stored {
    fn copy() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/stored/.");
        printed(Command::new("cp").args(["-R", stored]).arg(folder.path()))?;
        Ok(Self(folder))
    }

    fn lab(&self, line: &str) -> Command {
        let mut command = lab(line);
        command.current_dir(&self.0);
        command
    }

    fn run(&self, line: &str) -> Result<String> {
        printed(&mut self.lab(line))
    }

    fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.0.path().join(name)).context(name.to_owned())
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.0.path().join(name), text)?)
    }

    fn has(&self, folder: &str, names: &str) {
        for name in names.split_whitespace() {
            let path = self.0.path().join(folder).join(name);
            assert!(path.is_file(), "there is no {folder}/{name}");
        }
    }
}

fn lab(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wary-lab"));
    command.args(line.split_whitespace());
    command.env_remove("WARY_PHORONIX");
    command
}

/// However the columns are spaced.
#[track_caller]
fn shows(text: &str, parts: &[&str]) {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text:.3000}");
    }
}
