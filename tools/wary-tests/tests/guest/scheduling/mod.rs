//! `wary topdown` and `wary cosched`.

mod cosched;
mod thawing;
mod topdown;

use std::time::Duration;

use anyhow::Result;
use wary_rig::Boot;
use wary_tests::shell::Shell;

/// It waits for memory, which is quick to model.
const CHASE: &str = "wary-load chase --megabytes 16 --huge --steps";

fn shell(boot: Boot) -> Result<Shell> {
    let mut shell = Shell::start(boot.with("wary-load").deadline(Duration::from_secs(400)))?;
    shell.succeeds("mount -t cgroup2 none /sys/fs/cgroup; G=/sys/fs/cgroup")?;
    Ok(shell)
}

/// Starts an endless load in a new cgroup.
fn populate(shell: &mut Shell, name: &str) -> Result<()> {
    let load = format!("echo 0 >$G/{name}/cgroup.procs; exec {CHASE} 9999999999");
    shell.succeeds(&format!("mkdir $G/{name}; sh -c \"{load}\" &"))?;
    shell.wait_until(&format!("grep -q . $G/{name}/cgroup.procs"))
}
