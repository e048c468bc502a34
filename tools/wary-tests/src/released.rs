//! Checks a program's command line against a release's lists.

use std::process::Command;

use anyhow::{Result, bail, ensure};

/// Makes the command that gives the program a line of arguments.
type Program = fn(&str) -> Command;

pub fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn all_parse(program: Program, list: &str) -> Result<()> {
    // A wrong word is refused before `--help` is reached, and nothing runs.
    for line in list.lines() {
        let help = printed(program(line).arg("--help"))?;
        assert!(help.contains("Usage:"), "{line}");
    }
    Ok(())
}

pub fn defaults_stay(program: Program, list: &str) -> Result<()> {
    for line in list.lines() {
        let [command, argument, value] = Vec::from_iter(line.split(' '))[..] else {
            bail!("{line:?} is not a command, an argument and a value");
        };
        let help = printed(program(command).arg("-h"))?;
        let entry = help.split_once(&format!(" {argument} "));
        let default = entry.and_then(|(_, rest)| rest.split_once("[default: ")?.1.split_once(']'));
        assert_eq!(default.map(|(it, _)| it), Some(value), "{line}");
    }
    Ok(())
}
