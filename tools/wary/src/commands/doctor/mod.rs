//! `wary doctor`

mod text;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use nix::sys::signal::{SigSet, Signal};
use wary_core::kernel::System;
use wary_doctor::cost::cpu_file::CpuFile;
use wary_doctor::cost::{Children, Measured, Work};
use wary_doctor::cpuid::Cpuid;
use wary_doctor::judge::{Events, Report, Trials};
use wary_doctor::machine::Machine;

use crate::host::child::{self, command_of, passed_on};
use crate::output::{self, NewFile};

const LARGEST_CPU_FILE: u64 = 1 << 20;

/// Say what wary would do for this machine, and how much that is worth
///
/// It works on any kernel, and needs no privilege. It judges from the CPU, and from
/// what a wary kernel would do on it. Given a command or a process, it also forecasts
/// what that work would gain. Root gets a much narrower forecast, because it can
/// count system calls. The exit status is 0 whatever the verdict, or the command's.
#[derive(clap::Args)]
#[command(group(ArgGroup::new("here").multiple(true).conflicts_with("root")))]
pub struct Args {
    /// Print JSON, and send a command's output to standard error
    #[arg(long)]
    json: bool,
    /// Judge the machine whose proc and sys were copied here, and read nothing of this one
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Time the mitigations on this CPU, which takes about two seconds
    #[arg(long, group = "here")]
    measure: bool,
    /// Measure, and forecast the gain of this process and its descendants
    #[arg(long, group = "here", conflicts_with = "command")]
    pid: Option<u32>,
    /// How long to watch the process
    #[arg(long, requires = "pid", default_value = "2s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Measure, and put the costs into a copy of this CPU file of the lab's model
    #[arg(long, value_name = "FILE", group = "here", requires = "output")]
    cpu_file: Option<PathBuf>,
    /// The new CPU file
    #[arg(short, long, value_name = "FILE", requires = "cpu_file")]
    output: Option<PathBuf>,
    /// Measure, run this, and forecast its gain
    #[arg(last = true, group = "here")]
    command: Vec<OsString>,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let (report, status) = match &args.root {
        Some(folder) => {
            let report = Report::of(&Machine::copied(folder)?, Trials::default());
            (report, ExitCode::SUCCESS)
        }
        None => examine(system, args)?,
    };
    match args.json {
        true => output::json(out, &report)?,
        false => text::print(out, &report)?,
    }
    Ok(status)
}

fn examine(system: &System, args: &Args) -> Result<(Report, ExitCode)> {
    let mut machine = Machine::read(system)?;
    machine.cpuid = Cpuid::of_this_cpu();
    let mut trials = Trials {
        support: Some(system.support()?),
        events: Events::try_here(&machine)?,
        ..Trials::default()
    };
    ensure!(
        args.cpu_file.is_none() || !machine.is_arm(),
        "nothing that is timed on Arm is a cost in a CPU file"
    );
    // A bad file is refused before anything runs.
    let base = args.cpu_file.as_deref().map(read_cpu_file).transpose()?;
    let copy = args.output.as_deref().map(NewFile::create).transpose()?;

    let mut status = ExitCode::SUCCESS;
    if let Some(pid) = args.pid {
        child::allow_most_files()?;
        trials.work = Some(Work::of_process(pid, args.duration)?);
    } else if let Some(mut command) = command_of(&args.command) {
        if args.json {
            command.stdout(io::stderr());
        }
        let children = Children::watch()?;
        status = run_to_its_end(&mut command)?;
        trials.work = Some(children.finish()?);
    }
    if args.measure || trials.work.is_some() || base.is_some() {
        let counted = trials.work.is_some_and(|work| work.syscalls.is_some());
        let measured = trials.measured.insert(Measured::here(&machine, counted)?);
        if let Some((base, mut copy)) = base.zip(copy) {
            let text = base.with(measured, &describe(&machine))?;
            let written = copy.output.write_all(text.as_bytes());
            copy.conclude(written.map_err(Into::into))?;
        }
    }
    Ok((Report::of(&machine, trials), status))
}

/// As with time(1), the terminal's keys end the command and leave us to report on it.
fn run_to_its_end(command: &mut Command) -> Result<ExitCode> {
    SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT]).thread_block()?;
    Ok(passed_on(child::spawn(command)?.wait()?))
}

fn read_cpu_file(path: &Path) -> Result<CpuFile> {
    let read = || {
        let mut text = String::new();
        (File::open(path)?.take(LARGEST_CPU_FILE + 1)).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= LARGEST_CPU_FILE, "it is over 1 MiB");
        Ok(CpuFile::parse(&text)?)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

fn describe(machine: &Machine) -> String {
    let [name, family, model, stepping, microcode] =
        ["model name", "cpu family", "model", "stepping", "microcode"].map(|it| machine.field(it));
    let place = match machine.is_virtual() {
        true => "in a virtual machine",
        false => "on bare metal",
    };
    format!(
        "{name} (family {family}, model {model}, stepping {stepping}, microcode {microcode}), \
         {place}"
    )
}
