//! `wary mark`

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use wary_core::kernel::{System, errno, process};
use wary_core::level::Level;

use super::options::choice;

/// Raise a running process's level
///
/// When this returns, all the process's threads are at the new level. Children
/// that it already has keep theirs. This never lowers a level, and only a holder of
/// CAP_SYS_ADMIN may raise another user's process.
#[derive(clap::Args)]
pub struct Args {
    /// The process to raise
    pid: u32,
    /// Its new level
    #[arg(long, ignore_case = true, value_parser = choice::<Level>())]
    level: Level,
}

pub fn run(system: &System, &Args { pid, level }: &Args) -> Result<()> {
    system.require_wary()?;
    let thread = process::one(system, pid)?.live_thread;
    let Err(error) = system.write(format!("/proc/{thread}/wary_level"), &level.to_string()) else {
        return Ok(());
    };
    // Read again: the detector may have raised it meanwhile, or it may have ended.
    let now = process::one(system, pid)?.level;
    match errno(&error) {
        Errno::EPERM | Errno::EACCES if now > level => bail!(
            "process {pid} is {now}, and a marked process's level only rises: \
             as root, use `wary pardon`, or start it again with `wary run --level {level}`"
        ),
        Errno::EPERM | Errno::EACCES => bail!(
            "process {pid} is another user's, or privileged: raising it needs CAP_SYS_ADMIN \
             in the initial user namespace"
        ),
        _ => Err(error).with_context(|| format!("cannot raise process {pid}")),
    }
}
