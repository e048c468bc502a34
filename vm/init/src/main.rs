//! The first process of a lab guest: prepares the system, follows the lab's plan, reports in JSON
//! and powers off.
//!
//! The plan and the reports are those of `wary-steps`. Reports go to the virtio port `status`.
//!
//! In a Debian root it is a service of systemd's instead. As any other process, `wary-init FOLDER` follows the plan in that folder on the
//! running system, and reports on standard output. It then mounts nothing, and ends no process but
//! its own descendants. It knows nothing of suites, or of what the steps are for.

mod attached;
mod children;
mod debian;
mod describe;
mod guest;
mod ports;
mod reporter;
mod steps;

use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, process, thread};

use nix::sys::prctl::set_child_subreaper;
use nix::sys::reboot::{RebootMode, reboot};
use nix::sys::stat::{Mode, umask};
use wary_steps::{COMPLAINT, GUEST_FOLDER, PLAN_FILE, Plan, Report};

use reporter::Reporter;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let served = if in_guest() {
        serve_guest()
    } else {
        serve_host()
    };
    if let Err(error) = &served {
        eprintln!("{COMPLAINT}{error}");
    }
    finish();
    ExitCode::from(u8::from(served.is_err()))
}

fn in_guest() -> bool {
    process::id() == 1 || is_service()
}

fn is_service() -> bool {
    let is_asked = env::args_os()
        .nth(1)
        .is_some_and(|it| it == debian::AS_SERVICE);
    is_asked && Path::new("/etc/wary-guest").exists()
}

/// Leaves nothing running.
fn finish() {
    if in_guest() {
        // With -no-reboot a restart ends QEMU, and unlike a power-off needs no ACPI.
        let _ = reboot(RebootMode::RB_AUTOBOOT);
    } else {
        children::end_descendants();
    }
}

fn serve_guest() -> Result<()> {
    let plan = enter(Path::new(GUEST_FOLDER))?;
    if !is_service() {
        guest::prepare()?;
        if plan.start_cpus {
            guest::start_cpus();
        }
        plan.debian.as_deref().map(debian::hand_over).transpose()?;
    }
    let reporter = Reporter::new(ports::open("status")?);
    // With a command, this port is the command's.
    if plan.command.is_none() {
        stop_on(ports::Patient(ports::open("stdin")?), reporter.clone());
    }
    follow(&plan, &reporter)
}

fn serve_host() -> Result<()> {
    let folder = env::args_os().nth(1).ok_or("no folder was named")?;
    let plan = enter(Path::new(&folder))?;
    // A daemon's parent is then this process, whatever its session.
    set_child_subreaper(true)?;
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let reporter = Reporter::new(io::stdout());
    stop_on(io::stdin(), reporter.clone());
    follow(&plan, &reporter)
}

fn enter(folder: &Path) -> Result<Plan> {
    let plan = env::set_current_dir(folder).and_then(|()| fs::read(PLAN_FILE));
    let plan = plan.map_err(|error| format!("cannot read the plan: {error}"))?;
    Ok(serde_json::from_slice(&plan)?)
}

/// The lab asks for a stop with any byte, or by dying. Until then the thread sleeps.
fn stop_on(mut lab: impl Read + Send + 'static, reporter: Reporter) {
    thread::spawn(move || {
        let _ = lab.read_exact(&mut [0]);
        let _no_more_steps = reporter.stop();
        finish();
        process::exit(1);
    });
}

fn follow(plan: &Plan, reporter: &Reporter) -> Result<()> {
    reporter.send(&Report::Booted)?;
    let last = match run(plan, reporter) {
        Ok(status) => Report::Finished(status),
        Err(error) => Report::Failed(error.to_string()),
    };
    reporter.send(&last)
}

fn run(plan: &Plan, reporter: &Reporter) -> Result<i32> {
    if in_guest() && !plan.steps.is_empty() {
        guest::start_model();
    }
    let mut runner = steps::Runner::new(reporter)?;
    for (index, step) in plan.steps.iter().enumerate() {
        reporter.send(&Report::Began(index))?;
        if let Some((name, answer)) = runner.take(step)? {
            reporter.send(&Report::Answer(name.into(), answer))?;
        }
    }
    let Some(command) = &plan.command else {
        return Ok(0);
    };
    reporter.send(&Report::Began(plan.steps.len()))?;
    if !in_guest() {
        return Err("only a guest has the ports for a command".into());
    }
    attached::run(command)
}
