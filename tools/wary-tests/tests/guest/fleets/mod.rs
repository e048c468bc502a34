//! Levels for cgroups, units and containers, and the way back from a false alarm.

mod alarms;
mod alerts;
mod cgroups;
mod debian;
mod scans;

use anyhow::Result;
use wary_tests::shell::Shell;

/// Returns the pid of a shell that has moved to `cgroup` and become `command`.
fn start_in(shell: &mut Shell, cgroup: &str, command: &str) -> Result<String> {
    let folder = format!("/sys/fs/cgroup/{cgroup}");
    let script = format!("echo $$ >{folder}/cgroup.procs; exec {command}");
    let pid = shell.succeeds(&format!(
        "mkdir -p {folder}; sh -c '{script}' >/dev/null & echo $!"
    ))?;
    // While BusyBox starts the shell, it has another name for a moment.
    shell.wait_until(&format!(
        "grep -qx {pid} {folder}/cgroup.procs && ! grep -qx sh /proc/{pid}/comm"
    ))?;
    Ok(pid)
}

/// Its first two words.
fn level_of(shell: &mut Shell, pid: &str) -> Result<String> {
    shell.succeeds(&format!(
        "awk '/^Wary:/ {{ print $2, $3 }}' /proc/{pid}/status"
    ))
}
