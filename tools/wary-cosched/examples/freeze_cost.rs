//! Times the freezing and thawing of a cgroup of busy processes, and of sleeping ones. It needs root.

use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wary_core::kernel::System;
use wary_core::kernel::cgroup::Cgroup;
use wary_cosched::host::freezer::Freezer;

const TRIES: usize = 101;
const BETWEEN: Duration = Duration::from_millis(10);

fn median(mut times: Vec<Duration>) -> u128 {
    times.sort();
    times[times.len() / 2].as_micros()
}

/// The microseconds to ask for a freeze, for all to have stopped, and to thaw.
fn time(freezer: &Freezer) -> Result<[u128; 3]> {
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..TRIES {
        sleep(BETWEEN);
        let start = Instant::now();
        freezer.set_frozen(true)?;
        times[0].push(start.elapsed());
        // The kernel reports a change at most every 10 ms, so this asks.
        while !freezer.is_frozen() {
            std::thread::yield_now();
        }
        times[1].push(start.elapsed());
        sleep(BETWEEN);
        let start = Instant::now();
        freezer.set_frozen(false)?;
        times[2].push(start.elapsed());
    }
    Ok(times.map(median))
}

fn main() -> Result<()> {
    let own = Cgroup::own(&System::running()).context("there is no cgroup v2")?;
    let folder = own
        .folder()
        .join(format!("wary-freeze-cost-{}", std::process::id()));
    std::fs::create_dir(&folder)?;
    let freezer = Freezer::open(&folder)?;
    println!("Medians of {TRIES}, in microseconds: processes, asking, all stopped, thawing");
    let (busy, asleep) = ("while :; do :; done", "exec sleep 1000");
    for (count, kind, script) in [
        (1, "busy", busy),
        (8, "busy", busy),
        (100, "asleep", asleep),
        (1000, "asleep", asleep),
    ] {
        let start = |_| -> Result<Child> {
            let mut shell = Command::new("sh");
            freezer.adopt(shell.args(["-c", script]))?;
            Ok(shell.spawn()?)
        };
        let children: Vec<Child> = (0..count).map(start).collect::<Result<_>>()?;
        let times = time(&freezer);
        for mut child in children {
            child.kill().and_then(|()| child.wait())?;
        }
        println!("{count} {kind}: {:?}", times?);
    }
    Ok(std::fs::remove_dir(folder)?)
}
