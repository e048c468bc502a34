//! Loads for branch monitoring, and the counting of their trips.

mod chain;
mod honest;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use perf_event::Counter;
use serde_json::json;
use wary_pmu::branches::ChainEvents;

use chain::{Chain, Kind};

/// Long enough for wary_bm to have its whole budget again.
const REST: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
struct Shape {
    kind: Kind,
    #[arg(value_parser = value_parser!(u16).range(..=4096))]
    stubs: u16,
    /// Idle instructions in each stub
    #[arg(value_parser = value_parser!(u16).range(..=1024))]
    padding: u16,
}

#[derive(Parser)]
enum Command {
    /// Run new chains once each, and print how many of them tripped
    Try {
        #[command(flatten)]
        shape: Shape,
        #[arg(long, value_name = "N", default_value_t = 20)]
        trials: u16,
    },
    /// Run one chain again and again, with some honest work between
    Repeat {
        #[command(flatten)]
        shape: Shape,
        rounds: u32,
    },
    /// Have two threads take turns, each with a chain that is too short to trip
    Halves { rounds: u32 },
    /// Do honest work
    Work { work: honest::Work, rounds: u32 },
    /// Run a command, and write the number of its trips to a file
    Count {
        file: PathBuf,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

impl Shape {
    fn chain(&self, chance: &mut fastrand::Rng) -> Result<Chain> {
        Chain::new(self.kind, self.stubs.into(), self.padding.into(), chance)
    }
}

fn open(events: &ChainEvents) -> Result<Vec<Counter>> {
    let counters = events.builders().map(|mut it| it.inherit(true).build());
    counters
        .collect::<Result<_, _>>()
        .context("cannot open the branch events")
}

fn trips(counters: &mut [Counter]) -> Result<u64> {
    let sum: Result<u64, _> = counters.iter_mut().map(Counter::read).sum();
    sum.context("there are too few counters for the branch events")
}

fn try_chains(shape: &Shape, trials: u16, chance: &mut fastrand::Rng) -> Result<()> {
    let events = ChainEvents::find()?;
    let (mut counters, mut tripped) = (open(&events)?, 0);
    let cover = Chain::new(Kind::PairedReturns, 600, 40, chance)?;
    // All at once, so that none has an address that the predictor knows.
    let chains = (0..trials)
        .map(|_| shape.chain(chance))
        .collect::<Result<Vec<_>>>()?;
    for chain in &chains {
        if shape.kind == Kind::TrainedJumps {
            (0..100).for_each(|_| chain.run());
        }
        thread::sleep(REST);
        if shape.kind == Kind::CoveredReturns {
            cover.run();
        }
        let before = trips(&mut counters)?;
        // So that it starts anywhere in a window.
        honest::spin(chance.u64(1000..3000));
        chain.run();
        honest::spin(1000);
        tripped += u32::from(trips(&mut counters)? > before);
    }
    println!(
        "{}",
        json!({ "pmu": events.pmu, "trials": trials, "tripped": tripped })
    );
    Ok(())
}

fn main() -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the chains are x86-64 code");
    let chance = &mut fastrand::Rng::with_seed(1);
    match Command::parse() {
        Command::Try { shape, trials } => try_chains(&shape, trials, chance)?,
        Command::Repeat { shape, rounds } => {
            let chain = shape.chain(chance)?;
            for _ in 0..rounds {
                chain.run();
                honest::spin(100_000);
            }
        }
        Command::Halves { rounds } => {
            let half = Chain::new(Kind::Returns, 18, 0, chance)?;
            let take_turns = || {
                for _ in 0..rounds {
                    half.run();
                    thread::yield_now();
                }
            };
            thread::scope(|scope| [scope.spawn(take_turns), scope.spawn(take_turns)].map(drop));
        }
        Command::Work { work, rounds } => honest::run(work, rounds, chance),
        Command::Count { file, command } => {
            let mut counters = open(&ChainEvents::find()?)?;
            let status = process::Command::new(&command[0])
                .args(&command[1..])
                .status()?;
            ensure!(status.success(), "the command ended with {status}");
            fs::write(file, trips(&mut counters)?.to_string())?;
        }
    }
    Ok(())
}
