//! It fails on a kernel that lacks a mechanism, on a dead counter, and on settings that cannot work.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::cpus::skylake_without;
use wary_tests::knockout::{Guest, RETURN_ZERO};
use wary_tests::shell::Shell;

use super::{AS_ROOT, Report, UNWATCHED, WATCHED};

#[test]
fn it_fails_without_inheriting_raising_a_privilege_check_or_the_mitigations() -> Result<()> {
    let mut guest = Guest::start(Boot::new("wary-idle", Machine::Model))?;
    let all = ["inheritance", "shedding", "system_calls"];
    for (function, failed, cause) in [
        ("wary_fork", &all[..1], "fork turned suspected into none"),
        ("wary_raise", &all, "asked to be isolated is trusted"),
        (
            "cap_capable",
            &all[1..2],
            "exec turned suspected into trusted",
        ),
        // Every CPU then stays as it is, which here is trusted.
        ("wary_load_mm", &all[2..], "so trust saves under 3%"),
    ] {
        let report = guest.without(function, RETURN_ZERO, |shell| {
            Report::of(shell, AS_ROOT, failed, &UNWATCHED)
        })?;
        report.says(failed[0], cause)?;
    }
    Report::of(&mut guest.shell, AS_ROOT, &[], &UNWATCHED)?.says("counters", "perf counts")?;
    guest.shell.finish()
}

#[test]
fn it_fails_on_a_dead_counter_and_names_it() -> Result<()> {
    let cpu = skylake_without(&["B0/10"])?;
    let boot = Boot::new("wary-strict", Machine::Model).cpu(cpu.path().to_string_lossy());
    let mut shell = Shell::start(boot)?;
    let report = Report::of(&mut shell, AS_ROOT, &["counters"], &UNWATCHED)?;
    report.says("counters", "do not count LLC misses, as")?;
    assert_eq!(
        report.check("counters")["figures"]["counts"]["llc_misses"],
        0
    );
    shell.finish()
}

#[test]
#[ignore = "slow: runs a probe that is never caught"]
fn it_finds_a_dead_counter_whether_or_not_the_monitor_did() -> Result<()> {
    finds_a_dead_counter("wary", "direct")?;
    finds_a_dead_counter("wary-perf", "perf")
}

fn finds_a_dead_counter(arm: &str, monitor: &str) -> Result<()> {
    let cpu = skylake_without(&["B0/10"])?;
    let boot = Boot::new(arm, Machine::Model).cpu(cpu.path().to_string_lossy());
    let mut guest = Guest::start(boot)?;
    let blind = Report::of(
        &mut guest.shell,
        AS_ROOT,
        &["monitor", "counters"],
        &WATCHED,
    )?;
    blind.says("monitor", "LLC misses are not counted")?;

    // As if the event had died after the monitor started.
    let report = guest.without("wary_try_events", RETURN_ZERO, |shell| {
        shell.succeeds(&format!("echo {monitor} >/sys/kernel/wary/monitor"))?;
        Report::of(shell, AS_ROOT, &["counters", "probes"], &[])
    })?;
    report.says("counters", "do not count LLC misses, as")?;
    report.says("probes", "`reload` is trusted")?;
    guest.shell.finish()
}

#[test]
#[ignore = "slow: runs probes that are never caught"]
fn it_fails_on_a_detector_that_catches_nothing_or_everything() -> Result<()> {
    let mut guest = Guest::start(Boot::new("wary-perf", Machine::Model))?;
    let report = guest.without("wary_score", RETURN_ZERO, |shell| {
        Report::of(shell, AS_ROOT, &["probes"], &[])
    })?;
    report.says("probes", "`reload` is trusted")?;
    report.says("probes", "`walk` is trusted")?;

    let shell = &mut guest.shell;
    shell.succeeds("cd /sys/kernel/wary; echo 1000000 >gamma")?;
    Report::of(shell, AS_ROOT, &WATCHED[..1], &WATCHED[1..])?.says("probes", "these settings")?;
    // The `timers` rule would still spare a load that reads no clock.
    shell.succeeds("echo 100 >gamma; echo surplus >rule; echo 100000 >phi5")?;
    // That the caller is a suspect must not keep root from testing.
    shell.succeeds("wary mark $$ --level suspected")?;
    Report::of(shell, AS_ROOT, &WATCHED[1..], &[])?
        .says("honest_loads", "`gather` is suspected")?;
    guest.shell.finish()
}

#[test]
#[ignore = "slow: boots twice"]
fn it_fails_where_wary_is_off_or_would_not_start() -> Result<()> {
    for (options, cause) in [
        ("wary=off", "wary is off"),
        ("wary=strict mitigations=off", "refused to turn wary on"),
    ] {
        let mut shell = Shell::start(Boot::new("wary-idle", Machine::Tcg).append(options))?;
        shell.fails("wary selftest", 1, cause)?;
        shell.finish()?;
    }
    Ok(())
}
