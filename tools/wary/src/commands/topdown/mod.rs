//! `wary topdown`

mod activity;
mod measure;
mod report;
mod slots;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wary_core::kernel::System;
use wary_pmu::amu::Amu;
use wary_pmu::meter;
use wary_pmu::topdown::{Explorer, Formulas};

use self::activity::Activity;
use self::measure::{Measure, Measured, Method};
use self::report::Report;
use self::slots::Slots;
use crate::host::child::{allow_most_files, command_of, passed_on};
use crate::observe::running::Running;
use crate::output::{self, NewFile};

const LARGEST_FORMULAS: u64 = 1 << 20;

/// Show where a command's, a process's or a cgroup's CPU time goes, on any kernel
///
/// Level 1 shares out the core's issue slots: those that retired an operation,
/// those lost to bad speculation, and those left empty by the front end or the
/// back end. Deeper levels split only the shares that matter, down to level 4 for
/// memory. It knows Intel's cores from Skylake on, and AMD's from Zen 4 on.
///
/// With Arm's activity monitors, which need a wary kernel and CAP_PERFMON, it shows
/// the true frequency, instructions a cycle, and the share stalled for memory.
///
/// The energy is that of the whole machine, and needs root. The exit status is the
/// command's. With --pid or --cgroup it counts until those processes end or it is
/// interrupted.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Args {
    /// How deep to go
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=4))]
    level: u8,
    /// Open every branch, which makes the events take more turns on the counters
    #[arg(long)]
    all: bool,
    /// Count this running process and its descendants
    #[arg(short, long, group = "subject")]
    pid: Option<u32>,
    /// Count the processes of this cgroup and of those below it
    #[arg(long, value_name = "PATH", group = "subject")]
    cgroup: Option<PathBuf>,
    /// With --pid or --cgroup, stop after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(conflicts_with = "command")]
    duration: Option<Duration>,
    /// Take the events and formulas from this file, in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    formulas: Option<PathBuf>,
    /// Write the result to this new file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give JSON. Without --output, the command's output goes to standard error
    #[arg(long)]
    json: bool,
    #[arg(group = "subject", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn read_formulas(path: &Path) -> Result<Formulas> {
    let text = io::read_to_string(File::open(path)?.take(LARGEST_FORMULAS + 1))?;
    ensure!(
        text.len() as u64 <= LARGEST_FORMULAS,
        "it is larger than 1 MiB"
    );
    Ok(Formulas::parse(&text, Formulas::smt_is_on())?)
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let own = args
        .formulas
        .as_deref()
        .map(|path| read_formulas(path).with_context(|| format!("cannot use {}", path.display())));
    let own = own.transpose()?;
    let running = Running::named(system, args.pid, args.cgroup.as_deref())?;
    let file = || args.output.as_deref().map(NewFile::create).transpose();
    if let Some(amu) = Amu::find().filter(|_| own.is_none()) {
        let (method, file) = (Activity::new(&amu)?, file()?);
        let (measured, status) = measure(system, args, running.as_ref(), method)?;
        let report = activity::Report::new(measured, args.level)?;
        show(args, file, out, &report, |mut out| report.write(&mut out))?;
        return Ok(status);
    }
    let kernel = meter::may_count_kernel()?;
    let formulas = own.map_or_else(Formulas::of_this_cpu, Ok)?;
    let file = file()?;
    let method = Slots {
        formulas: &formulas,
        explorer: Explorer::new(&formulas, args.level, args.all),
        kernel,
    };
    let (measured, status) = measure(system, args, running.as_ref(), method)?;
    let report = Report::new(&formulas, args.level, kernel, measured);
    show(args, file, out, &report, |mut out| report.write(&mut out))?;
    Ok(status)
}

fn measure<M: Method>(
    system: &System,
    args: &Args,
    running: Option<&Running>,
    method: M,
) -> Result<(Measured<M::Found>, ExitCode)> {
    if let Some(running) = running {
        allow_most_files()?;
        let measured = Measure(method).running(system, running, args.duration)?;
        return Ok((measured, ExitCode::SUCCESS));
    }
    let mut command = command_of(&args.command).context("name a command")?;
    if args.json && args.output.as_ref().is_none_or(|it| it == "-") {
        command.stdout(io::stderr());
    }
    let (measured, status) = Measure(method).command(command)?;
    Ok((measured, passed_on(status)))
}

fn show(
    args: &Args,
    file: Option<NewFile>,
    out: &mut impl Write,
    report: &impl Serialize,
    as_text: impl Fn(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let write = |mut out: &mut dyn Write| match args.json {
        true => output::json(&mut out, report),
        false => as_text(out),
    };
    match file {
        Some(mut file) => {
            let written = write(&mut file.output);
            file.conclude(written)
        }
        None => write(out),
    }
}
