//! `cargo xtask test`.

mod checks;
mod tally;

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use wary_rig::payload;

use super::output;
use super::source::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Add the slow builds and storms, and then test each other version of Linux
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let tally = checks::run(&args.target.lab(None)?, &payload::checkout()?, args.full)?;
    show(format!("\n{tally}"));
    Ok(ExitCode::from(u8::from(!tally.failed.is_empty())))
}

/// The exit status is the tests', whether or not their output can be written.
fn show(text: impl Display) {
    let _ = output::line(text);
}
