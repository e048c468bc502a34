//! Calm threads switch with the counters unread, and a probe gains little by posing as one.

use anyhow::{Context, Result};
use wary_rig::{Boot, Machine};
use wary_tests::counts::Counts;
use wary_tests::shell::Shell;

/// What each read of a counter takes on `skylake-vm`.
const EXIT_CYCLES: f64 = 1350.0;
/// It spins off the CPU's debt. Then its sleeps are short, quiet turns before each burst.
const POSER: &str =
    "flush-reload --forever --idle-ms 10 --cover sleep --burst 200 --cover-times 10";

fn start(arm: &str) -> Result<Shell> {
    let boot = Boot::new(arm, Machine::Model).cpu("skylake-vm");
    let mut shell = Shell::start(boot.with("wary-load").with("wary-counts").with("nice"))?;
    shell.succeeds("cd /sys/kernel/wary")?;
    Ok(shell)
}

fn exits_in_a_round_trip(shell: &mut Shell) -> Result<f64> {
    let counts: Counts = serde_json::from_str(&shell.succeeds("wary-counts pipe")?)?;
    Ok(counts.busy_cycles() / EXIT_CYCLES)
}

#[test]
fn a_pipe_reads_no_counter_unless_every_event_matters() -> Result<()> {
    for arm in ["wary", "wary-perf"] {
        let mut shell = start(arm)?;
        let mut after = |change: &str| {
            shell.succeeds(change)?;
            exits_in_a_round_trip(&mut shell)
        };
        let (calm, strict) = (after("true")?, after("echo 0 >min_events")?);
        let unwatched = after("echo off >monitor")?;
        assert!(calm - unwatched < 0.5, "{arm}: {calm} and {unwatched}");
        assert!(strict - unwatched >= 8.0, "{arm}: {strict} and {unwatched}");
        shell.finish()?;
    }
    Ok(())
}

#[test]
fn a_probe_that_poses_as_calm_is_caught_and_its_calm_neighbours_are_not_accused() -> Result<()> {
    let number = |shell: &mut Shell, file: &str| -> Result<u64> {
        let text = shell.succeeds(&format!("cat stats/{file}"))?;
        text.parse().context(text)
    };
    for arm in ["wary", "wary-perf"] {
        let mut shell = start(arm)?;
        // A pair that preempted the probe would stretch its sleeps, which go by the clock.
        shell.succeeds(
            "{ echo trusted >/proc/thread-self/wary_exec; exec nice -n 19 wary-counts pipe 50000; } &
             pair=$!; sleep 0.02",
        )?;
        let [pools, overdrawn] = ["pools", "pools_overdrawn"].map(|it| number(&mut shell, it));
        shell.succeeds(&format!(
            "su user -c 'exec wary-load {POSER}' >/dev/null & probe=$!
             while grep -q trusted /proc/$probe/wary_level && [ $((turns += 1)) -lt 6 ]; do
                 sleep 0.1
             done"
        ))?;
        shell.prints("cat /proc/$probe/wary_level", "suspected")?;
        shell.prints(
            "sed -n 's/^Wary:.//p' /proc/$pair/status",
            "trusted reason=default score=0",
        )?;
        assert!(number(&mut shell, "pools")? > pools?, "{arm}");
        assert!(number(&mut shell, "pools_overdrawn")? > overdrawn?, "{arm}");
        shell.succeeds("kill $probe $pair")?;
        shell.finish()?;
    }
    Ok(())
}
