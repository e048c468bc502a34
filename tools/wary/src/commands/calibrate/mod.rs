//! `wary calibrate`

mod saved;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use nix::unistd::geteuid;
use wary_core::detector::rule::{Kind, Settings};
use wary_core::detector::thresholds::{self, Method, Sample};
use wary_core::detector::trace::{Counts, Record};
use wary_core::kernel::{Support, System};
use wary_core::settings::{self, Values, file};

use super::apply;
use super::options::choice;
use crate::loads::Load;
use crate::observe::Observer;
use crate::output;

/// Each load works for about this many of the shortest windows.
const WINDOWS: u64 = 48;
const FEWEST_WINDOWS: usize = 5;
/// As another user's, the probes leave no score with the shell that started us.
const NOBODY: u32 = 65534;

/// Set the detector's thresholds and window for this machine, and save them
///
/// It runs two built-in probes, which have no victim and touch only their own
/// memory, and four honest loads. That takes about a second, and is best done on
/// a quiet machine. If no thresholds tell the two classes apart, it changes
/// nothing. It works on a stock kernel too, where it only saves. `wary apply`
/// sets the saved values at boot, except those that /etc/wary.toml sets itself.
#[derive(clap::Args)]
pub struct Args {
    /// Where each threshold goes
    #[arg(long, default_value = "robust", value_parser = choice::<Method>())]
    method: Method,
    /// Save here instead. An earlier file is kept beside it, with a number
    #[arg(short, long, value_name = "FILE", default_value = file::CALIBRATION)]
    output: PathBuf,
    /// Show the result, but neither save nor set it
    #[arg(long)]
    dry_run: bool,
}

/// One load of `wary calibrate`, in a process of its own
#[derive(clap::Args)]
pub struct LoadArgs {
    load: Load,
    /// Of the time-stamp counter
    #[arg(default_value_t = 100 << 20)]
    ticks: u64,
}

pub fn run_load(args: &LoadArgs) -> Result<()> {
    args.load.run(args.ticks)
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    let observer = Observer::open(system, &Values::new())?;
    let values = measure(system, &observer, args.method, out).context("nothing was changed")?;
    let text = saved::text(&values, &observer.header.cpu, args.method);
    write!(out, "\n{text}")?;
    if args.dry_run {
        return Ok(());
    }
    // Before the save, so that a damaged file changes nothing.
    let own = file::read_own(system)?.values;
    let earlier = saved::save(&args.output, &text).context("nothing was changed")?;
    writeln!(out, "\nSaved in {}", args.output.display())?;
    if let Some(earlier) = earlier {
        writeln!(out, "The earlier one is now {}", earlier.display())?;
    }
    let (overruled, values): (Values, Values) =
        (values.into_iter()).partition(|(name, _)| own.iter().any(|(other, _)| name == other));
    for (name, _) in overruled {
        writeln!(
            out,
            "{name} is left as it is, because {} sets it",
            file::PATH
        )?;
    }
    match system.support()? {
        Support::On => apply::set(system, values, out),
        _ => Ok(()),
    }
}

fn measure(
    system: &System,
    observer: &Observer,
    method: Method,
    out: &mut impl Write,
) -> Result<Values> {
    let present = observer.header.settings;
    let ticks = WINDOWS * u64::from(present.window.max(present.window_max / 4));
    let (mut samples, mut speeds) = (Vec::new(), Vec::new());
    for &load in Load::value_variants() {
        let (load, imitates): (&str, _) = (load.into(), load.imitates());
        let counts = observe(system, observer, load, ticks)
            .with_context(|| format!("in the load `{load}`"))?;
        let speed = |pair: &[Counts]| {
            pair[1].window.cycles as f64 * 1e9 / pair[1].time.abs_diff(pair[0].time).max(1) as f64
        };
        speeds.extend(counts.windows(2).map(speed));
        let windows = counts.iter().map(|counts| counts.window).collect();
        samples.push(Sample {
            load,
            imitates,
            windows,
        });
    }
    speeds.sort_by(f64::total_cmp);
    let [shortest, longest] = thresholds::window_bounds(&samples, speeds[speeds.len() / 2])?;
    let chosen = thresholds::choose(method, &samples, observer.header.events, present.min_events)?;
    let chosen = chosen
        .into_iter()
        .chain([("window", shortest), ("window_max", longest)]);
    let values = settings::in_order(chosen.map(|(name, value)| (name, value.to_string())));
    let settings = present.with(values.clone())?;

    let rules = [Kind::Surplus, Kind::Ratios].map(|rule| Settings { rule, ..settings });
    let mut rows =
        vec![["LOAD", "CLASS", "WINDOWS", "SURPLUS FIRES", "RATIOS FIRES"].map(String::from)];
    rows.extend(samples.iter().map(|sample| {
        let class = sample
            .imitates
            .map_or("honest".into(), |it| format!("{it} probe"));
        let [surplus, ratios] =
            rules.map(|rule| format!("{:.0}%", 100.0 * thresholds::firing(&rule, sample)));
        [
            sample.load.to_string(),
            class,
            sample.windows.len().to_string(),
            surplus,
            ratios,
        ]
    }));
    output::table(out, rows)?;
    thresholds::check(&settings, &samples)?;
    Ok(values)
}

/// The load's windows, less the first third, in which it prepares.
fn observe(system: &System, observer: &Observer, load: &str, ticks: u64) -> Result<Vec<Counts>> {
    // This name works for a user who cannot reach the program's folder.
    let mut command = Command::new("/proc/self/exe");
    command.args(["calibration-load", load, &ticks.to_string()]);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let mut counts = Vec::new();
    let status = observer.watch(system, &mut command, &mut |record| {
        if let Record::Window(window) = record {
            counts.push(window);
        }
        Ok(())
    })?;
    let status = status.context("it was interrupted")?;
    ensure!(status.success(), "it ended with {status}");
    counts.drain(..counts.len() / 3);
    ensure!(
        counts.len() >= FEWEST_WINDOWS,
        "it filled too few windows: is the machine busy?"
    );
    Ok(counts)
}
