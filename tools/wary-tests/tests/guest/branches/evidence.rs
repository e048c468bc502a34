//! Trips as evidence for the detector, and for the tools that follow it.

use anyhow::Result;
use serde_json::Value;
use wary_tests::knockout::{Guest, RETURN_ZERO};
use wary_tests::shell::Shell;

use super::boot;

const CHAIN: &str = "wary-branches repeat returns 256 4 2400";

fn apply(name: &str, value: &str) -> String {
    format!(r#"printf 'format = 1\n{name} = "{value}"' >/tmp/set.toml; wary apply /tmp/set.toml"#)
}

fn scan(shell: &mut Shell, options: &str) -> Result<Value> {
    shell.json(&format!(
        "wary scan --json {options} -- {CHAIN} 2>/dev/null"
    ))
}

fn reasons(verdicts: &Value) -> Vec<&str> {
    let verdicts = verdicts.as_array().unwrap().iter();
    verdicts.map(|it| it["reason"].as_str().unwrap()).collect()
}

fn trips(summary: &Value) -> u64 {
    summary["programs"]["wary-branches"]["branch_trips"]
        .as_u64()
        .unwrap()
}

fn is_evidence_only_on_request(arm: &str, cpu: &str) -> Result<()> {
    let mut shell = Shell::start(boot(arm, cpu)?)?;
    shell.prints(
        "cd /sys/kernel/wary; cat branch branch_state; cd /tmp",
        "off\noff",
    )?;
    let off = shell.json("wary scan --json -- wary-branches repeat returns 64 4 200")?;
    assert_eq!(trips(&off), 0);

    shell.succeeds(&apply("branch", "guard"))?;
    let guard = scan(&mut shell, "-o guard.trace")?;
    assert!(
        trips(&guard) > 100 && guard["recorded_guards"].as_u64() > Some(0),
        "{guard}"
    );
    assert!(reasons(&guard["recorded_verdicts"]).is_empty());
    let replayed = shell.json("wary replay --json --set branch=verdict guard.trace")?;
    assert_eq!(reasons(&replayed["verdicts"]), ["branch"]);

    shell.succeeds(&(apply("branch", "verdict") + "; wary watch --json >watch & sleep 0.1"))?;
    // The command ends well, so it got no signal.
    shell.succeeds(&format!("wary trace -o verdict.trace -- {CHAIN}"))?;
    let replayed = shell.json("wary replay --json verdict.trace")?;
    assert_eq!(reasons(&replayed["recorded_verdicts"]), ["branch"]);
    assert_eq!(reasons(&replayed["verdicts"]), ["branch"]);
    let ignored = shell.json("wary replay --json --set branch=off verdict.trace")?;
    assert!(reasons(&ignored["verdicts"]).is_empty());
    shell
        .wait_until(r#"grep -q '"level":"suspected","from":"trusted","reason":"branch"' watch"#)?;
    shell.prints("kill %1; cat /sys/kernel/wary/stats/verdicts_branch", "1")?;
    shell.finish()
}

#[test]
fn intel_bm_guards_and_suspects_under_the_direct_monitor() -> Result<()> {
    is_evidence_only_on_request("wary", "cannonlake")
}

#[test]
fn wary_bm_guards_and_suspects_under_the_perf_monitor() -> Result<()> {
    is_evidence_only_on_request("wary-perf", "icelake")
}

#[test]
fn too_few_counters_are_named_and_the_monitor_keeps_its_own() -> Result<()> {
    let mut shell = Shell::start(boot("wary-perf", "zen3")?.append("wary.branch=guard"))?;
    let too_few = "there are too few counters for both branches and the monitor";
    let state = "cd /sys/kernel/wary; cat branch branch_state monitor_state";
    shell.prints(state, &format!("guard\nblind: {too_few}\nrunning"))?;
    shell.succeeds(&apply("branch", "off"))?;
    shell.fails(&apply("branch", "verdict"), 1, too_few)?;
    shell.prints(state, "off\noff\nrunning")?;
    shell.succeeds(&apply("monitor", "off"))?;
    shell.fails(
        "wary scan --set branch=verdict -- true",
        1,
        "too few counters for both",
    )?;
    shell.finish()
}

#[test]
fn scan_counts_trips_through_perf_where_no_monitor_runs() -> Result<()> {
    let mut shell = Shell::start(boot("stock", "cannonlake")?)?;
    let summary = shell
        .json("wary scan --json --set branch=verdict -- wary-branches repeat returns 64 4 400")?;
    assert_eq!(reasons(&summary["verdicts"]), ["branch"]);
    shell.finish()
}

/// Two threads each make half of a span of mispredicted returns, and yield to the other.
#[test]
fn a_count_that_one_task_leaves_does_not_trip_the_next() -> Result<()> {
    let boot = boot("wary-perf", "icelake")?.append("wary.branch=guard");
    let mut guest = Guest::start(boot)?;
    let trips = |shell: &mut Shell| {
        let count = "$(cat /sys/kernel/wary/stats/branch_trips)";
        let text = shell.succeeds(&format!(
            "before={count}; wary-branches halves 10000; echo $(({count} - before))"
        ))?;
        Ok(text.parse::<u32>()?)
    };
    // Its start may trip.
    let with = trips(&mut guest.shell)?;
    assert!(with <= 5, "{with} trips");
    // Trusted processes run the twin here, and guarded ones the stock text. A guard comes by luck.
    for _ in 0..3 {
        let without = guest.without("bm_forget_task", RETURN_ZERO, trips)?;
        assert!(without > 20, "only {without} trips");
    }
    guest.shell.finish()
}

#[test]
fn a_tasks_own_event_keeps_its_count_beside_the_monitors() -> Result<()> {
    let mut shell = Shell::start(boot("wary-perf", "cannonlake")?.append("wary.branch=guard"))?;
    shell.prints("cat /sys/kernel/wary/branch_state", "running")?;
    // Two events share a CPU only if they agree on this.
    shell.succeeds("echo 1 >/sys/devices/intel_bm/guest_disable")?;
    let (_, report) = shell.run("branch_test -r bm.intel.a_window_stays_with_its_task")?;
    assert!(report.contains("pass:1 "), "{report}");
    shell.finish()
}

#[test]
#[ignore = "slow: starts many programs on the model"]
fn starting_programs_trips_but_gives_no_verdict() -> Result<()> {
    let mut shell = Shell::start(boot("wary-perf", "cannonlake")?.append("wary.branch=verdict"))?;
    let starts =
        "wary scan --json -- sh -c 'for _ in $(seq 60); do wary --version >/dev/null; done'";
    let summary = shell.json(starts)?;
    assert!(
        shell
            .succeeds("cat /sys/kernel/wary/stats/branch_trips")?
            .parse::<u32>()?
            > 0
    );
    assert!(
        reasons(&summary["recorded_verdicts"]).is_empty(),
        "{summary}"
    );
    shell.finish()
}
