//! Prints the modelled machine's counts, as one JSON object.
//!
//! It runs in a guest and asks the model. It must not know of wary or its levels,
//! so that one program measures stock and patched kernels alike.

mod model;
mod operations;
mod run;

use anyhow::Result;
use clap::{Parser, Subcommand};
use nix::{
    sched::{CpuSet, sched_getcpu, sched_setaffinity},
    unistd::Pid,
};
use operations::{Operation, Step};
use serde_json::{Map, Value};
use std::{ffi::OsString, path::PathBuf, process::ExitCode};
use wary_model::{Count, Counts};

const WARM_UP: usize = 16;
/// How many operations are counted one by one.
const SINGLES: usize = 21;

/// Prints the modelled machine's exact counts for one operation, as JSON
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[arg(required = true)]
    operation: Option<Operation>,
    /// How many to time
    #[arg(default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=50_000))]
    times: u32,
    /// For `pipe`: a command that copies its input to its output [default: a fork]
    #[arg(last = true)]
    partner: Vec<OsString>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the totals since boot, over all online CPUs
    Total,
    /// Print the counts that another program latched on this CPU
    Latched,
    /// Time a command on any machine, and on the model count this CPU's cycles by their cause
    Run {
        /// Gets the JSON
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(Command::Run { output, command }) = &arguments.command {
        return run::run(command, output);
    }
    model::check_present()?;
    let spec_ctrl = model::spec_ctrl();
    let mut report = match (arguments.operation, arguments.command) {
        (Some(operation), _) => measure(operation, arguments.times as usize, &arguments.partner)?,
        (None, Some(Command::Latched)) => {
            let counts = model::latched();
            report(|count| counts[count].into())
        }
        (None, _) => total(),
    };
    report.insert("spec_ctrl".into(), spec_ctrl.into());
    println!("{}", Value::Object(report));
    Ok(ExitCode::SUCCESS)
}

fn pin(cpu: usize) -> nix::Result<()> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &cpus)
}

fn report(value: impl Fn(Count) -> Value) -> Map<String, Value> {
    Count::ALL
        .iter()
        .map(|&count| (count.name().into(), value(count)))
        .collect()
}

fn total() -> Map<String, Value> {
    // Only a CPU that is online accepts a process.
    let online = (0..CpuSet::count()).filter(|&cpu| pin(cpu).is_ok());
    let cpus: Vec<Counts> = online.map(|_| model::counts()).collect();
    report(|count| cpus.iter().map(|cpu| cpu[count]).sum::<u64>().into())
}

/// Each count is a median over single operations, which leaves out timer ticks. So is
/// `busy_cycles`, the cycles without the stalls. Cycles and stalls are means over one
/// unbroken run, which leaves nothing out. An empty step is subtracted.
fn measure(operation: Operation, times: usize, partner: &[OsString]) -> Result<Map<String, Value>> {
    pin(sched_getcpu()?)?;
    let mut step = operation.prepare((WARM_UP + SINGLES + times).try_into()?, partner)?;
    let real = Sample::take(&mut step, times)?;
    let empty = Sample::take(&mut (Box::new(|| Ok(())) as Step), times)?;
    let median = |value: &dyn Fn(&Counts) -> u64| {
        Value::from(real.median(value).saturating_sub(empty.median(value)))
    };
    let mut report = report(|count| match count {
        Count::Cycles | Count::StallCycles => {
            ((real.run[count] as f64 - empty.run[count] as f64) / times as f64).into()
        }
        _ => median(&|counts| counts[count]),
    });
    let busy = median(&|counts| counts[Count::Cycles] - counts[Count::StallCycles]);
    report.insert("busy_cycles".into(), busy);
    Ok(report)
}

struct Sample {
    singles: Vec<Counts>,
    run: Counts,
}

impl Sample {
    fn take(step: &mut Step, times: usize) -> Result<Self> {
        repeat(step, WARM_UP)?;
        let singles: Result<_> = (0..SINGLES).map(|_| repeat(step, 1)).collect();
        Ok(Self {
            singles: singles?,
            run: repeat(step, times)?,
        })
    }

    fn median(&self, value: &dyn Fn(&Counts) -> u64) -> u64 {
        let mut values: Vec<_> = self.singles.iter().map(value).collect();
        *values.select_nth_unstable(SINGLES / 2).1
    }
}

#[inline(never)]
fn repeat(step: &mut Step, times: usize) -> Result<Counts> {
    let step = std::hint::black_box(step);
    let before = model::counts();
    for _ in 0..std::hint::black_box(times) {
        step()?;
    }
    Ok(model::counts() - before)
}
