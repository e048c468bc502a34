//! `wary cosched`

mod groups;
mod text;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wary_core::kernel::System;
use wary_cosched::control::{self, Score, Settings};
use wary_cosched::host::{Gauges, Host, guard};
use wary_cosched::plan::Rules;
use wary_cosched::timeline;
use wary_pmu::energy::Energy;

use self::groups::{Groups, Named};
use super::options::choice;
use crate::host::child::allow_most_files;
use crate::host::stop::Stop;
use crate::output::{self, NewFile, note};

/// Make jobs that fight over the cache take turns, on any kernel
///
/// It is for a batch or CI host with more work than CPUs. It runs each group alone
/// for a moment, and tries the likeliest ways of splitting them into sets that each
/// fill the machine. If one is clearly better than the plain scheduler, it gives
/// those sets turns, with the cgroup v2 freezer. It looks again when a group ends
/// or changes. If it is killed, a second process thaws every group.
///
/// It needs performance counters, and a cgroup that it may write. It ends when all groups have, with the
/// status of the first command that failed. If it is interrupted or its time is up,
/// it sends SIGTERM to the commands, and leaves existing cgroups running.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("groups").required(true).multiple(true))]
pub struct Args {
    /// A shell command, with all that it forks
    #[arg(short, long, value_name = "NAME=COMMAND", group = "groups", value_parser = Named::parse)]
    group: Vec<Named>,
    /// An existing cgroup, with those below it
    #[arg(long, value_name = "NAME=PATH", group = "groups", value_parser = Named::parse)]
    cgroup: Vec<Named>,
    /// No group is frozen for longer than this at a time, from 50ms to 1h
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = |text: &str| seconds(text, 50))]
    max_pause: f64,
    /// How plans are chosen
    #[arg(long, default_value = "progress", ignore_case = true, value_parser = choice::<Score>())]
    score: Score,
    /// The most plans that a search tries
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    trials: u8,
    /// Try plans of every kind, even where the profiles foretell no gain
    #[arg(long)]
    explore: bool,
    /// By how many percent a plan must beat the plain scheduler
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=100))]
    margin: u8,
    /// A set uses from this percentage of the CPUs to twice as much
    #[arg(long, value_name = "PERCENT", default_value_t = 75, value_parser = clap::value_parser!(u8).range(50..=100))]
    alpha: u8,
    /// The turn of a set that uses just that percentage
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = |text: &str| seconds(text, 10))]
    slot: f64,
    /// A group runs alone for one to eight samples of this length
    #[arg(long, value_name = "TIME", default_value = "10ms", value_parser = |text: &str| seconds(text, 1))]
    sample: f64,
    /// Stop after this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// The folder for record.json and timeline.svg [default: a new temporary one]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print the record, and send the commands' output to standard error
    #[arg(long)]
    json: bool,
}

fn seconds(text: &str, least_milliseconds: u64) -> Result<f64> {
    let time = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(least_milliseconds)..=Duration::from_secs(3600);
    ensure!(
        allowed.contains(&time),
        "it must be from {least_milliseconds}ms to 1h"
    );
    Ok(time.as_secs_f64())
}

impl Args {
    fn settings(&self) -> Settings {
        Settings {
            rules: Rules {
                alpha: f64::from(self.alpha) / 100.0,
                gamma: self.slot,
                longest_pause: self.max_pause,
            },
            tau: self.sample,
            score: self.score,
            trials: self.trials.into(),
            margin: f64::from(self.margin) / 100.0,
            explores: self.explore,
        }
    }
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let names = groups::names(&args.group, &args.cgroup)?;
    let gauges = Gauges::find().context("cannot co-schedule")?;
    let stop = Stop::on_signals()?;
    let mut groups = Groups::prepare(system, &args.group, &args.cgroup)?;
    let folder = match &args.output {
        Some(folder) => std::fs::create_dir_all(folder).map(|()| folder.clone()),
        None => tempfile::Builder::new()
            .prefix("wary-cosched-")
            .tempdir()
            .map(|it| it.keep()),
    };
    let folder = folder.context("cannot make the folder for the record")?;
    let [json, plot] =
        ["record.json", "timeline.svg"].map(|name| NewFile::create(&folder.join(name)));
    let (mut json, mut plot) = (json?, plot?);
    let energy =
        Energy::open().inspect_err(|missing| note(format!("energy is left out: {missing}")));
    let mut energy = energy.ok();
    if gauges.uses_activity_monitors() {
        note("planning from the activity monitors: instructions a cycle, and stalls for misses");
    } else if !gauges.has_topdown() {
        note("top-down cannot be counted here, so instructions a cycle stand for useful work");
    }

    let Groups {
        freezers,
        guard,
        commands,
    } = &mut groups;
    commands.start(freezers, args.json)?;
    allow_most_files()?;
    let started = Instant::now();
    let last = args.duration.map_or(f64::INFINITY, |it| it.as_secs_f64());
    let host = Host::new(
        freezers,
        &gauges,
        guard,
        energy.as_mut(),
        (stop.as_fd(), last),
    );
    let tell = &mut |time, news: control::News| note(text::news(&names, time, &news));
    let scheduled =
        host.map(|mut host| control::schedule(&mut host, &names, args.settings(), tell));
    let (mut record, result) = match scheduled {
        Ok(scheduled) => scheduled,
        Err(error) => return groups.finish(&stop, Duration::ZERO).and(Err(error.into())),
    };
    record.joules = energy.and_then(|mut it| it.read().ok());
    // After a failure of the tool's own, the commands have the rest of their time under the plain scheduler.
    let time_left = match &result {
        Ok(()) => Duration::ZERO,
        Err(error) => {
            note(format!("{error}, so the groups now run freely"));
            let allowed = args.duration.unwrap_or(Duration::MAX);
            allowed.saturating_sub(started.elapsed())
        }
    };
    for (group, status) in record
        .groups
        .iter_mut()
        .zip(groups.finish(&stop, time_left)?)
    {
        group.status = status;
    }

    let printed = match args.json {
        true => output::json(out, &record),
        false => text::summary(out, &record),
    };
    let written = output::json(&mut json.output, &record);
    json.conclude(written)?;
    let drawn = plot
        .output
        .write_all(timeline::svg(&record, &text::machine(&record)).as_bytes());
    plot.conclude(drawn.map_err(Into::into))?;
    note(format!(
        "the record and the timeline are in {}",
        folder.display()
    ));
    printed.and(result.map_err(Into::into))?;
    let statuses = record.groups[..args.group.len()]
        .iter()
        .map(|it| it.status.unwrap_or(1));
    Ok(statuses
        .into_iter()
        .find(|&status| status != 0)
        .unwrap_or(0)
        .into())
}

/// The hidden command that is the guard.
pub fn thaw() -> Result<()> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    Ok(guard::serve(input, io::stdout())?)
}
