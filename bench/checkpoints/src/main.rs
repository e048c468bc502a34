//! Times checkpoints and restores under each method, or the tracing of stores, and prints JSON.

mod peers;
mod speed;
mod tracing;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Time rounds of scattered writes, each ended by a checkpoint or by a restore
    Speed(speed::Args),
    /// Time the switch and the records of PEBS, and count the stores that it catches
    Tracing,
}

fn main() -> Result<()> {
    let report = match Command::parse() {
        Command::Speed(args) => speed::run(&args)?,
        Command::Tracing => tracing::run()?,
    };
    println!("{report}");
    Ok(())
}
