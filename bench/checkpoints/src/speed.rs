//! A round is some writes and then a checkpoint or a restore. The writes are timed too, since some
//! methods pay in faults.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::peers::{self, Method};

const LINE: usize = 64;
const FEWEST_ROUNDS: u32 = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The size of the region
    #[arg(long, value_parser = clap::value_parser!(u32).range(4..=1 << 24))]
    kb: u32,
    /// The writes of a round. Each is of eight bytes, in a cache line of its own
    #[arg(long, value_name = "N", required = true, value_delimiter = ',')]
    writes: Vec<usize>,
    /// [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    methods: Vec<String>,
    /// How long to time each kind of round, after as long again to warm up
    #[arg(long, value_name = "N", default_value_t = 40)]
    milliseconds: u64,
}

struct Writer {
    lines: usize,
    chance: fastrand::Rng,
    value: u64,
}

impl Writer {
    /// One write in each of `count` equal parts, at a place that changes with each round.
    #[inline]
    fn write(&mut self, method: &mut dyn Method, count: usize) {
        let (start, part, needs_marks) = (method.start(), self.lines / count, method.needs_marks());
        self.value += 1;
        for first in (0..count).map(|index| index * part) {
            let line = first + ((u64::from(self.chance.u32(..)) * part as u64) >> 32) as usize;
            let place = start.wrapping_add(line * LINE);
            // SAFETY: the method has that many lines, and nothing else refers to them.
            unsafe { place.cast::<u64>().write_volatile(self.value) };
            if needs_marks {
                method.mark(place);
            }
        }
    }

    fn digest(&self, method: &mut dyn Method) -> u64 {
        let start = method.start().cast::<u64>();
        // SAFETY: as above.
        let word = |line: usize| unsafe { start.add(line * LINE / 8).read_volatile() };
        (0..self.lines).fold(0, |sum: u64, line| {
            sum.wrapping_mul(31).wrapping_add(word(line))
        })
    }
}

/// The mean time of a round, in microseconds.
fn time(least: Duration, mut round: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut rounds, mut batch) = (Instant::now(), 0, FEWEST_ROUNDS);
    while rounds == 0 || start.elapsed() < least {
        (0..batch).try_for_each(|_| round())?;
        rounds += batch;
        batch = rounds.div_ceil(4);
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(rounds))
}

fn measure(args: &Args, method: &mut dyn Method, lines: usize) -> Result<Vec<Value>> {
    let least = Duration::from_millis(args.milliseconds);
    let mut writer = Writer {
        lines,
        chance: fastrand::Rng::with_seed(1),
        value: 0,
    };
    // Everything is in memory before anything is timed.
    for _ in 0..2 {
        writer.write(method, lines);
        method.checkpoint()?;
    }
    let mut points = Vec::new();
    for &writes in &args.writes {
        let mut rounds = |method: &mut dyn Method, restores: bool| {
            let mut round = || {
                writer.write(method, writes);
                if restores {
                    method.restore()
                } else {
                    method.checkpoint()
                }
            };
            time(least, &mut round)?;
            anyhow::Ok((time(least, &mut round)?, writer.digest(method)))
        };
        let (checkpoint_us, saved) = rounds(method, false)?;
        let (restore_us, restored) = rounds(method, true)?;
        ensure!(restored == saved, "it restored something else");
        points.push(
            json!({ "writes": writes, "checkpoint_us": checkpoint_us, "restore_us": restore_us }),
        );
    }
    Ok(points)
}

pub fn run(args: &Args) -> Result<Value> {
    let bytes = args.kb as usize * 1024;
    let lines = bytes / LINE;
    let fits = |writes: &usize| (1..=lines).contains(writes);
    ensure!(
        args.writes.iter().all(fits),
        "a round has from 1 to {lines} writes at this size"
    );
    let all = Vec::from_iter(peers::NAMES.map(String::from));
    let (mut methods, mut absent) = (Map::new(), Map::new());
    for name in if args.methods.is_empty() {
        &all
    } else {
        &args.methods
    } {
        match peers::open(name, bytes)? {
            Ok(mut method) => {
                let points = measure(args, method.as_mut(), lines).with_context(|| name.clone())?;
                methods.insert(name.clone(), points.into())
            }
            Err(why) => absent.insert(name.clone(), why.into()),
        };
    }
    Ok(json!({ "methods": methods, "absent": absent }))
}
