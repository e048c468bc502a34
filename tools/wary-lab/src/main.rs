//! `wary-lab`, also known as `cargo xtask`.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))] // They can panic.

mod cli;

use std::process::ExitCode;

use clap::Parser;

/// Builds, boots, tests and measures the wary kernel.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Build what is missing, time the arms, run the detector, and write a report
    Demo(cli::demo::Args),
    /// Time a suite of tests on each arm, and write a report
    Bench(cli::bench::Args),
    /// Join the results of shards, or of arms that ran apart
    Merge(cli::merge::Args),
    /// Compare results: the lab's, the Phoronix Test Suite's or stress-ng's
    Compare(cli::compare::Args),
    /// Run probes and benign programs under the detector, and write a report
    Detect(cli::detect::Args),
    /// Measure what the recorder's samples cost, against the alternatives, and write a report
    Sampling(cli::sampling::Args),
    /// Time mixes of jobs under the co-scheduler and without it, and write a report
    Cosched(cli::cosched::Args),
    /// Time the checkpoint library, alone and under a Time Warp simulator, and write a report
    Checkpoints(cli::checkpoints::Args),
    /// Run chains and honest programs under branch monitoring, and write a report
    Branches(cli::branches::Args),
    /// Plot what `wary record` wrote
    Plot(cli::plot::Args),
    /// Show saved results again
    Report(cli::report::Args),
    /// Apply, check or export the patch series
    Patches(cli::patches::Args),
    /// Build the kernel, and print its image's path
    Build(cli::build::Args),
    /// Make Debian packages of the kernel, its headers, the tool and the lab, and print their paths
    Package(cli::package::Args),
    /// Run a command as root in a guest
    Vm(cli::vm::Args),
    /// Run the linters, the host tests and the guest tests
    Test(cli::test::Args),
    /// Remove old builds from the cache
    Clean(cli::clean::Args),
}

fn main() -> ExitCode {
    let command = Command::parse();
    // `vm` passes on its command's status, so its own failures need a rare one.
    let failure = if matches!(command, Command::Vm(_)) {
        125
    } else {
        1
    };
    let result = match command {
        Command::Demo(args) => cli::demo::run(args).map(|()| ExitCode::SUCCESS),
        Command::Bench(args) => cli::bench::run(args).map(|()| ExitCode::SUCCESS),
        Command::Merge(args) => cli::merge::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Compare(args) => cli::compare::run(&args),
        Command::Detect(args) => cli::detect::run(args).map(|()| ExitCode::SUCCESS),
        Command::Sampling(args) => cli::sampling::run(args).map(|()| ExitCode::SUCCESS),
        Command::Cosched(args) => cli::cosched::run(args).map(|()| ExitCode::SUCCESS),
        Command::Checkpoints(args) => cli::checkpoints::run(args).map(|()| ExitCode::SUCCESS),
        Command::Branches(args) => cli::branches::run(args).map(|()| ExitCode::SUCCESS),
        Command::Plot(args) => cli::plot::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Report(args) => cli::report::run(args).map(|()| ExitCode::SUCCESS),
        Command::Patches(args) => cli::patches::run(args).map(|()| ExitCode::SUCCESS),
        Command::Build(args) => cli::build::run(args).map(|()| ExitCode::SUCCESS),
        Command::Package(args) => cli::package::run(args).map(|()| ExitCode::SUCCESS),
        Command::Vm(args) => cli::vm::run(args),
        Command::Test(args) => cli::test::run(args),
        Command::Clean(args) => cli::clean::run(&args).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        cli::output::error(&error);
        ExitCode::from(failure)
    })
}
