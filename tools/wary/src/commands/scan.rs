//! `wary scan`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use wary_core::detector::summary::Summary;
use wary_core::detector::trace::{Record, Source};
use wary_core::kernel::System;

use super::options::Overrides;
use crate::host::child::{command_of, passed_on};
use crate::observe::running::Running;
use crate::observe::{Observer, Sink};
use crate::output::{self, NewFile, note};

/// Above the statuses of the tool's own failures, and of a usage error.
const SUSPECTED: u8 = 3;

/// Say whether the detector would suspect a command or a running service, on any kernel
///
/// Use it to look for false alarms before you patch anything. It counts through
/// perf events and changes no level. It refuses to start if one of the detector's
/// events does not count. Where wary's monitor is running, it reads that monitor's
/// windows instead, which needs root. Elsewhere it cannot see timed accesses, so it
/// scores by the surplus rule. `--set rule=timers` shows the default rule's guards.
///
/// It follows a command's threads and children with ptrace, so the command cannot
/// be a debugger, be stopped, or gain privileges by setuid. The exit status is the
/// command's. With --pid or --cgroup it uses no ptrace, and watches until those
/// processes end or it is interrupted.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Args {
    /// Watch this running process and its descendants
    #[arg(long, group = "subject")]
    pid: Option<u32>,
    /// Watch the processes of this cgroup and of those below it
    #[arg(long, value_name = "PATH", group = "subject")]
    cgroup: Option<PathBuf>,
    /// With --pid or --cgroup, stop after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(conflicts_with = "command")]
    duration: Option<Duration>,
    /// Exit with status 3 if there is a verdict
    #[arg(long)]
    fail_on_verdict: bool,
    #[command(flatten)]
    overrides: Overrides,
    /// Also keep the windows in this new file, for `wary replay`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON, and send the command's output to standard error
    #[arg(long)]
    json: bool,
    #[arg(group = "subject", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let overrides = args.overrides.values()?;
    let running = Running::named(system, args.pid, args.cgroup.as_deref())?;
    let observer = Observer::open(system, &overrides)?;
    let mut summary = Summary::new(&observer.header, overrides)?;
    let file = args.output.as_deref().map(NewFile::create).transpose()?;
    let watch = |sink: Sink| {
        if let Some(running) = &running {
            observer.watch_running(system, running, args.duration, sink)?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut command = command_of(&args.command).context("name a command")?;
        if args.json {
            command.stdout(io::stderr());
        }
        let status = observer.watch(system, &mut command, sink)?;
        anyhow::Ok(status.map_or(ExitCode::FAILURE, passed_on))
    };
    let mut status = None;
    let mut scan = |write: &mut dyn FnMut(&Record) -> Result<()>| {
        // A full disk ends the file, but not the scan.
        let mut written = Ok(());
        status = Some(watch(&mut |record| {
            if written.is_ok() {
                written = write(&record);
            }
            Ok(summary.take(record)?)
        })?);
        written
    };
    let result = match file {
        Some(file) => file.write_trace(&observer.header, scan),
        None => scan(&mut |_| Ok(())),
    };
    let printed = status.map_or(Ok(()), |_| output::summary::print(out, &summary, args.json));
    result.and(printed)?;
    if observer.header.source == Source::Scan && !summary.verdicts.is_empty() && !args.json {
        note("the default rule only guards a process for its misses: see --set rule=timers");
    }
    if args.fail_on_verdict && !summary.verdicts.is_empty() {
        return Ok(SUSPECTED.into());
    }
    Ok(status.unwrap_or(ExitCode::FAILURE))
}
