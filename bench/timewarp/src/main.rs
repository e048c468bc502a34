//! Runs a model under Time Warp, checks it against a sequential run, and prints its times as JSON.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use serde_json::json;
use wary_checkpoint::Tracker;
use wary_timewarp::model::{Model, TICKS};
use wary_timewarp::optimistic::{self, Settings};
use wary_timewarp::{pcs::Pcs, phold::Phold, sequential};

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Phold,
    Pcs,
}

/// Runs a model under Time Warp, and fails unless it commits what a sequential run does.
#[derive(Parser)]
struct Args {
    model: Name,
    /// default, full, compare, pages, marked or pebs
    #[arg(long, default_value_t)]
    tracker: Tracker,
    #[arg(long, value_name = "N", default_value_t = 4)]
    threads: usize,
    /// Simulated time. In each unit, an object has one event in PHOLD and six in PCS
    #[arg(long, value_name = "N", default_value_t = 1000)]
    until: u32,
    /// What a PHOLD event writes on average, of its object's 16 KB
    #[arg(long, value_name = "KB", default_value_t = 3, value_parser = value_parser!(u8).range(1..=15))]
    written_kb: u8,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Count the restores that would be wrong if checkpoints believed PEBS. The times then mean nothing
    #[arg(long, conflicts_with = "tracker")]
    audit: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let model: &dyn Model = match args.model {
        Name::Phold => &Phold {
            written_kb: args.written_kb.into(),
        },
        Name::Pcs => &Pcs,
    };
    let settings = Settings {
        seed: args.seed,
        end: u64::from(args.until) * TICKS as u64,
        threads: args.threads,
        tracker: args.tracker,
        audit: args.audit,
    };
    let start = Instant::now();
    let (committed, tally) = optimistic::run(model, settings)?;
    let seconds = start.elapsed().as_secs_f64();
    let reference = sequential::run(model, settings.seed, settings.end)?;
    ensure!(
        committed == reference,
        "it committed {committed:x?}, and a sequential run {reference:x?}"
    );

    let mean =
        |time: Duration, count: u64| (count != 0).then(|| time.as_secs_f64() * 1e6 / count as f64);
    let report = json!({
        "seconds": seconds,
        "handled": tally.handled,
        "committed": tally.committed,
        "restores": tally.restores,
        "anti_messages": tally.anti_messages,
        "event_us": mean(tally.in_events, tally.handled),
        "checkpoint_us": mean(tally.in_checkpoints, tally.handled),
        "restore_us": mean(tally.in_restores, tally.restores),
        "fallbacks": (args.tracker == Tracker::Pebs).then_some(tally.fallbacks),
        "audit": args.audit.then(|| json!({
            "stores": tally.stores,
            "records": tally.records,
            "wrong_restores": tally.wrong_restores,
        })),
    });
    println!("{report}");
    Ok(())
}
