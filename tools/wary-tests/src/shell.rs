//! A guest's shell, one command at a time, so that many checks can share a boot.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wary_rig::{Boot, Lab, Running};

use crate::lab;

const END: &str = "-- the status was ";

pub struct Shell(Running);

impl Shell {
    pub fn start(boot: Boot) -> Result<Self> {
        Self::start_in(lab(), boot)
    }

    pub fn start_in(lab: &Lab, boot: Boot) -> Result<Self> {
        Ok(Self(lab.start(&boot.interactive().command(["sh"]))?))
    }

    /// The exit status, and both outputs less the last line break.
    pub fn run(&mut self, command: &str) -> Result<(i32, String)> {
        self.0.send_line(&format!(
            "{{ {command}\n}} </dev/null 2>&1; echo \"{END}$?\""
        ))?;
        let mut output = String::new();
        loop {
            let line = self.0.read_line()?;
            if let Some((last, status)) = line.split_once(END) {
                return Ok((status.parse()?, (output + last).trim_end().into()));
            }
            output += &(line + "\n");
        }
    }

    pub fn succeeds(&mut self, command: &str) -> Result<String> {
        let (status, output) = self.run(command)?;
        ensure!(status == 0, "`{command}` gave {status}:\n{output}");
        Ok(output)
    }

    pub fn json(&mut self, command: &str) -> Result<Value> {
        let text = self.succeeds(command)?;
        text.parse().with_context(|| format!("not JSON: {text}"))
    }

    pub fn prints(&mut self, command: &str, expected: &str) -> Result<()> {
        let output = self.succeeds(command)?;
        ensure!(
            output == expected,
            "`{command}` printed:\n{output}\n-- and not:\n{expected}"
        );
        Ok(())
    }

    pub fn fails(&mut self, command: &str, expected: i32, cause: &str) -> Result<()> {
        let (status, output) = self.run(command)?;
        ensure!(
            status == expected && output.contains(cause),
            "`{command}` should give {expected} and say {cause:?}. It gave {status}:\n{output}"
        );
        Ok(())
    }

    /// Only the boot's deadline limits this.
    pub fn wait_until(&mut self, condition: &str) -> Result<()> {
        self.prints(&format!("until {condition}; do sleep 0.05; done"), "")
    }

    /// Fails if the kernel has warned.
    pub fn finish(self) -> Result<()> {
        Ok(self.0.wait()?.text().map(drop)?)
    }
}
