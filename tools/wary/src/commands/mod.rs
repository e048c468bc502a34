//! A module for each command, with its arguments and its output.

mod apply;
mod calibrate;
mod cgroup;
mod cosched;
mod doctor;
mod lend;
mod manual;
mod mark;
mod metrics;
mod options;
mod pardon;
mod pmu;
mod record;
mod replay;
pub mod run;
mod scan;
mod selftest;
mod status;
#[cfg(test)]
mod testing;
mod topdown;
mod trace;
mod unit;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use wary_core::kernel::System;

/// Show and set the mitigation levels of a wary kernel's processes
///
/// A trusted process skips page-table isolation and the other mitigations that
/// can be made per-process. An isolated one gets what a stock kernel gives
/// everyone, and a suspected one gets more. Boot with wary=detect, and processes
/// start trusted; with wary=strict, they start isolated.
///
/// Detection can be evaded, and it comes after the first leaked bits. Strict mode
/// does not depend on it.
#[derive(Parser)]
#[command(name = "wary", version)]
pub enum Command {
    Doctor(doctor::Args),
    Selftest(selftest::Args),
    Status(status::Args),
    Run(run::Args),
    Mark(mark::Args),
    Pardon(pardon::Args),
    Unit(unit::Args),
    Cgroup(cgroup::Args),
    Watch(watch::Args),
    Metrics(metrics::Args),
    Apply(apply::Args),
    Lend(lend::Args),
    Calibrate(calibrate::Args),
    Trace(trace::Args),
    Replay(replay::Args),
    Scan(scan::Args),
    Record(record::Args),
    Topdown(topdown::Args),
    Cosched(cosched::Args),
    Pmu(pmu::Args),
    #[command(hide = true)]
    Thaw,
    #[command(hide = true)]
    CalibrationLoad(calibrate::LoadArgs),
    #[command(hide = true)]
    SelftestSubject(selftest::SubjectArgs),
    #[command(hide = true)]
    UnitStart(unit::StartArgs),
    Completions(manual::CompletionsArgs),
    ManPages(manual::PagesArgs),
}

impl Command {
    pub fn run(self, system: &System, out: &mut impl Write) -> Result<ExitCode> {
        let result = match self {
            Self::Doctor(args) => return doctor::run(system, &args, out),
            Self::Selftest(args) => return selftest::run(system, &args, out),
            Self::Status(args) => status::run(system, &args, out),
            Self::Run(args) => return Ok(run::run(system, &args)),
            Self::Mark(args) => mark::run(system, &args),
            Self::Pardon(args) => pardon::run(system, &args, out),
            Self::Unit(args) => unit::run(system, &args, out),
            Self::UnitStart(args) => return Ok(unit::start(system, &args)),
            Self::Cgroup(args) => cgroup::run(system, &args, out),
            Self::Watch(args) => watch::run(system, &args, out),
            Self::Metrics(_) => metrics::run(system, out),
            Self::Apply(args) => apply::run(system, &args, out),
            Self::Lend(args) => return lend::run(system, &args),
            Self::Calibrate(args) => calibrate::run(system, &args, out),
            Self::Trace(args) => return trace::run(system, &args),
            Self::Replay(args) => replay::run(&args, out),
            Self::Scan(args) => return scan::run(system, &args, out),
            Self::Record(args) => return record::run(&args),
            Self::Topdown(args) => return topdown::run(system, &args, out),
            Self::Cosched(args) => return cosched::run(system, &args, out),
            Self::Thaw => cosched::thaw(),
            Self::Pmu(args) => pmu::run(system, &args, out),
            Self::CalibrationLoad(args) => calibrate::run_load(&args),
            Self::SelftestSubject(_) => selftest::run_subject(system),
            Self::Completions(args) => manual::completions(Self::command(), &args, out),
            Self::ManPages(args) => manual::pages(Self::command(), &args),
        };
        result.map(|()| ExitCode::SUCCESS)
    }
}
