//! The linters, the builds and the tests.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use walkdir::WalkDir;
use wary_rig::build::programs::{PORTABLE, require_rust_target};
use wary_rig::host::packages;
use wary_rig::process::{self, Job};
use wary_rig::target::{Architecture, Linux};
use wary_rig::{Boot, Lab, Machine, Target, files};

use super::show;
use super::tally::Tally;

/// Names the file in which tests note that they could not run.
const SKIP_LOG: &str = "WARY_SKIP_LOG";

pub fn run(lab: &Lab, checkout: &Path, full: bool) -> Result<Tally> {
    lab.require(&[
        "git",
        "perl",
        "quilt",
        "shellcheck",
        "curl",
        "stress-ng",
        "linux-perf",
        // These two may upgrade the C library, which must not change once a test has read it.
        &packages::multilib()?,
        "valgrind",
    ])?;
    let mut tally = Tally::default();
    lint(lab, checkout, &mut tally)?;
    lint_for_other_architectures(lab, checkout, &mut tally);
    build_and_test(lab, checkout, full, &mut tally)?;
    if full && lab.target().linux == Target::default().linux {
        for linux in &Linux::ALL[1..] {
            let target = Target {
                linux,
                ..lab.target()
            };
            show(format!("\nAgain, for {target}"));
            let mut own = Tally::default();
            build_and_test(&Lab::open()?.with_target(target), checkout, full, &mut own)?;
            tally.add(own, linux.version);
        }
    }
    Ok(tally)
}

fn build_and_test(lab: &Lab, checkout: &Path, full: bool, tally: &mut Tally) -> Result<()> {
    // Built here, with progress, rather than in silence by the first test that boots.
    let mut built = true;
    for machine in [Machine::Model, Machine::Tcg] {
        let result = lab.prepare(&Boot::new("wary", machine));
        built &= tally.record(&format!("build for {machine}"), result);
    }
    if !built {
        let reason = "all tests: the guest did not build";
        tally.skipped.push(reason.into());
        return Ok(());
    }
    test(lab, checkout, full, tally)
}

fn cargo(checkout: &Path, args: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(args.split(' ')).current_dir(checkout);
    // Left by `cargo run`. Build scripts that watch these would rebuild at every turn.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name.as_ref());
        }
    }
    cargo
}

fn lint(lab: &Lab, checkout: &Path, tally: &mut Tally) -> Result<()> {
    let mut shellcheck = Command::new("shellcheck");
    shellcheck.args(shell_scripts(checkout)?);
    for (name, mut command) in [
        ("rustfmt", cargo(checkout, "fmt --all --check")),
        (
            "check",
            cargo(checkout, "check --workspace --all-targets --locked"),
        ),
        (
            "clippy",
            cargo(
                checkout,
                "clippy --workspace --all-targets -- --deny warnings",
            ),
        ),
        ("shellcheck", shellcheck),
    ] {
        // rustup's minimal profile has neither rustfmt nor clippy.
        let subcommand = command.get_args().next().filter(|_| name != "shellcheck");
        if let Some(subcommand) = subcommand
            && process::capture(cargo(checkout, "--quiet").arg(subcommand).arg("--help")).is_err()
        {
            tally
                .skipped
                .push(format!("{name}: this Rust toolchain lacks it"));
            continue;
        }
        let log = lab.cache().log(&format!("test-{name}"));
        let result = process::step(&format!("Running {name}"), &log, &mut [&mut command]);
        tally.record(name, result);
    }
    Ok(())
}

/// This needs no cross compiler, as nothing is linked.
fn lint_for_other_architectures(lab: &Lab, checkout: &Path, tally: &mut Tally) {
    for cross in Architecture::ALL.iter().flat_map(|arch| &arch.cross) {
        let name = format!("clippy for {}", cross.rust_target);
        if let Err(error) = require_rust_target(cross) {
            tally
                .skipped
                .push(format!("{name}: {}", error.to_string().replace("\n ", "")));
            continue;
        }
        let packages = PORTABLE.join(" --package ");
        let args = format!(
            "clippy --target {} --package {packages} -- --deny warnings",
            cross.rust_target
        );
        let log = lab.cache().log("test-clippy-cross");
        let result = process::step(
            &format!("Running {name}"),
            &log,
            &mut [&mut cargo(checkout, &args)],
        );
        tally.record(&name, result);
    }
}

fn shell_scripts(checkout: &Path) -> Result<Vec<PathBuf>> {
    let generated = [checkout.join("target"), checkout.join(".git")];
    let walk = WalkDir::new(checkout).into_iter();
    let mut scripts = Vec::new();
    for entry in walk.filter_entry(|entry| !generated.iter().any(|path| path == entry.path())) {
        let entry = entry?;
        if entry.file_type().is_file() && files::read(entry.path())?.starts_with(b"#!/bin/sh") {
            scripts.push(entry.into_path());
        }
    }
    Ok(scripts)
}

fn test(lab: &Lab, checkout: &Path, full: bool, tally: &mut Tally) -> Result<()> {
    let scratch = lab.cache().scratch()?;
    let skip_log = scratch.path().join("skipped");
    files::write_atomic(&skip_log, "")?;
    // The other tests neither boot nor compile the kernel.
    let linux = lab.target().linux;
    let tests = match linux == Target::default().linux {
        true => "--workspace",
        false => "--workspace --test guest --test library --test series",
    };
    let args = format!("test {tests} --no-fail-fast -- --test-threads=2 --color=never");
    let mut command = cargo(checkout, &args);
    if full {
        command.arg("--include-ignored");
    }
    // One pipe for both keeps their order, and spares the terminal a writer from the background.
    let (reader, writer) = std::io::pipe()?;
    command
        .env(SKIP_LOG, &skip_log)
        .env(Lab::LINUX_VARIABLE, linux.version)
        .env_remove("RUST_TEST_NOCAPTURE");
    let mut job = Job::spawn(command.stdout(writer.try_clone()?).stderr(writer))?;
    drop(command);

    let failed_before = tally.failed.len();
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        show(&line);
        tally.count(&line);
    }
    if !job.wait()?.success() && tally.failed.len() == failed_before {
        tally
            .failed
            .push("cargo test: a test program crashed or did not compile".into());
    }
    for line in files::read_text(&skip_log)?.lines() {
        tally.passed -= 1;
        tally.skipped.push(line.into());
    }
    Ok(())
}
