//! Processes that were running before the tool started.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::{Error, System, process};

/// Each look reads a file of every process, or of every cgroup in the subtree.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// The kernel's PROC_PID_INIT_INO.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

pub enum Running {
    /// With its descendants.
    Process(u32),
    /// With those below it.
    Cgroup(Cgroup),
}

impl Running {
    /// By `--pid` or `--cgroup`, if either was given.
    pub fn named(system: &System, pid: Option<u32>, cgroup: Option<&Path>) -> Result<Option<Self>> {
        Ok(match (pid, cgroup) {
            (Some(pid), _) => Some(Self::process(system, pid)?),
            (_, Some(path)) => Some(Self::Cgroup(Cgroup::existing(system, path)?)),
            (None, None) => None,
        })
    }

    /// Takes a thread's id too, as `top -H` shows it.
    pub fn process(system: &System, id: u32) -> Result<Self> {
        let status = process::status(system, id).ok_or(Error::NoProcess(id))?;
        Ok(Self::Process(status.tgid as u32))
    }

    /// `None` once the process has ended, or the cgroup is gone.
    pub fn members(&self, system: &System) -> Result<Option<Vec<u32>>> {
        let mut members = match self {
            Self::Process(pid) => process::family(system, *pid)?,
            Self::Cgroup(cgroup) => cgroup.processes()?,
        };
        if let Some(pids) = &mut members {
            pids.retain(|&pid| pid != std::process::id());
        }
        Ok(members)
    }
}

pub fn require_initial_pids(system: &System) -> Result<()> {
    // A kernel without pid namespaces has no such file.
    let own = system.path("/proc/self/ns/pid").metadata();
    ensure!(
        own.map_or(true, |own| own.ino() == INITIAL_PID_NAMESPACE),
        "the monitor's windows have the pids of the initial pid namespace: run this there"
    );
    Ok(())
}
