//! `wary selftest`

mod checks;
mod report;
mod subject;
mod trial;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use wary_core::kernel::System;

use self::report::{Finding, Report};
use self::trial::Trial;
use crate::host::machine::Machine;
use crate::output;

/// Check that wary works on this machine
///
/// Run it as root after booting a wary kernel. It checks that levels are inherited
/// and cannot be shed, that trusted system calls are cheaper than isolated ones,
/// that only trusted processes have the twin text, that each counter counts, and
/// that two small probes are caught and four honest loads are not. The probes have
/// no victim, and touch only their own memory.
///
/// It takes under a minute and changes no setting. It skips what the mode, the
/// machine or your privileges do not allow, and says why. The exit status is 0 if
/// wary is on and no check failed, and 1 otherwise.
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON for a hardware report. It has no host name, user or serial number
    #[arg(long)]
    json: bool,
}

/// One process that `wary selftest` experiments on
#[derive(clap::Args)]
pub struct SubjectArgs {}

pub fn run_subject(system: &System) -> Result<()> {
    subject::serve(system)
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let start = Instant::now();
    let machine = Machine::read(system)?;
    let mut report = Report::new(system, &machine)?;
    match Trial::begin(system, &machine) {
        Ok(trial) => {
            report.privileged = trial.is_root;
            let mode = format!("wary is on, in {} mode", trial.mode);
            report.add("enabled", Finding::pass(mode));
            for (name, check) in checks::ALL {
                let finding = check(&trial);
                ensure!(!trial.was_interrupted()?, "interrupted");
                report.add(name, finding.unwrap_or_else(Finding::of_error));
            }
        }
        Err(error) => {
            report.add("enabled", Finding::of_error(error));
            for (name, _) in checks::ALL {
                report.add(name, Finding::skip("it needs wary"));
            }
        }
    }
    report.seconds = report::rounded(start.elapsed().as_secs_f64());
    match args.json {
        true => output::json(out, &report)?,
        false => report.print(out)?,
    }
    Ok(ExitCode::from(u8::from(!report.passed)))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use wary_core::kernel::Support;

    use super::*;
    use crate::commands::testing::Fake;

    #[test]
    fn a_kernel_without_wary_fails_and_is_still_described() -> Result<()> {
        let (fake, mut out) = (Fake::stock(), Vec::new());
        fake.write("/proc/cpuinfo", "processor\t: 0\nmicrocode\t: 0xf0\n");
        fake.write("/proc/sys/kernel/osrelease", "6.1.0");
        let status = run(&fake.system, &Args { json: true }, &mut out)?;
        let report: Value = serde_json::from_slice(&out)?;
        assert_eq!(
            (status, &report["passed"]),
            (ExitCode::FAILURE, &false.into())
        );
        assert_eq!(report["checks"][0]["detail"], Support::Stock.explanation());
        assert_eq!(report["cpu"]["microcode"], "0xf0");
        assert_eq!(report["kernel"]["release"], "6.1.0");
        Ok(())
    }
}
