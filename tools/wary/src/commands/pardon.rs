//! `wary pardon`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::{Error, System, errno, process};
use wary_core::level::Level;

use crate::output::note;

/// Take a verdict back from a running process
///
/// The process falls to its floor, loses a suspect's restrictions, and starts
/// again with a score of zero. This also undoes a mark by another process, and a
/// rise for want of a monitor. It needs CAP_SYS_ADMIN in the initial user
/// namespace.
///
/// A pardon trusts whatever has run in the process meanwhile. If the verdict may
/// be right, restart the process instead.
#[derive(clap::Args)]
#[group(required = true)]
pub struct Args {
    /// The processes. Their children are not pardoned
    pid: Vec<u32>,
    /// Pardon every process in this cgroup and below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    system.require_wary()?;
    let mut pids = args.pid.clone();
    for &pid in &pids {
        process::one(system, pid)?;
    }
    if let Some(path) = &args.cgroup {
        let members = Cgroup::existing(system, path)?.processes()?;
        pids.extend(members.unwrap_or_default());
        ensure!(!pids.is_empty(), "the cgroup has no process");
    }
    for pid in pids {
        match pardon(system, pid, out) {
            Err(error) if has_ended(&error) && !args.pid.contains(&pid) => {}
            result => result?,
        }
    }
    Ok(())
}

fn has_ended(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(Error::NoProcess(_) | Error::NoLevel(_))
    )
}

fn pardon(system: &System, pid: u32, out: &mut impl Write) -> Result<()> {
    let before = process::one(system, pid)?;
    let written = system.write(format!("/proc/{}/wary_level", before.live_thread), "pardon");
    let after = process::one(system, pid)?;
    match written.as_ref().map_err(errno) {
        Err(Errno::EPERM | Errno::EACCES) => {
            bail!("a pardon needs CAP_SYS_ADMIN in the initial user namespace")
        }
        Err(Errno::EINVAL) => bail!(Error::OlderKernel),
        _ => written.with_context(|| format!("cannot pardon process {pid}"))?,
    }
    let (from, to, command) = (before.level, after.level, after.command);
    writeln!(out, "pid {pid} {from} -> {to} ({}) {command}", after.reason)?;
    let floor = match &*after.reason {
        _ if to == Level::Trusted => return Ok(()),
        "request" => "it asked for that itself",
        "cgroup" => "that is its cgroup's floor",
        "kvm" => "it has created a KVM guest",
        "unwatched" => "the monitor is blind",
        "default" => "in strict mode that is the floor",
        "granted" => "root started it so",
        _ => "it has been raised again",
    };
    note(format!("process {pid} is still {to}: {floor}"));
    Ok(())
}
