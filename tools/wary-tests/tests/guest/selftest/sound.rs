//! It passes, and skips only what the mode, the machine or the caller lacks.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;

use super::{AS_ROOT, AS_USER, Report, UNWATCHED, WATCHED};

const NO_COUNTERS: [&str; 4] = ["monitor", "counters", "probes", "honest_loads"];

/// As most cloud servers are. Plain emulation has PTI, and no counters.
#[test]
fn a_machine_without_counters_passes_in_strict_mode() -> Result<()> {
    let boot = Boot::new("wary-strict", Machine::Tcg);
    let mut shell = Shell::start(boot.append("wary.monitor=perf"))?;
    let report = Report::of(&mut shell, AS_ROOT, &[], &NO_COUNTERS)?;
    report.says("monitor", "there are no performance counters")?;
    report.says("inheritance", "(trusted, isolated, suspected)")?;

    let skipped = [&["system_calls"], &NO_COUNTERS[..]].concat();
    let report = Report::of(&mut shell, AS_USER, &[], &skipped)?;
    report.says("system_calls", "only root")?;
    assert_eq!(report.0["privileged"], false);
    let as_suspect = "su user -c 'wary run --level suspected wary selftest --json'";
    Report::of(&mut shell, as_suspect, &[], &skipped)?.says("shedding", "(suspected)")?;

    let text = shell.succeeds("trap '' CHLD; wary selftest")?;
    assert!(text.contains("4 passed, 0 failed and 5 skipped"), "{text}");
    shell.finish()
}

#[test]
fn it_passes_while_the_counters_are_lent_and_the_siblings_unknown() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-perf", Machine::Model).cpu("skylake-vm"))?;
    shell.succeeds("wary lend")?;
    let report = Report::of(&mut shell, AS_ROOT, &[], &UNWATCHED)?;
    report.says("monitor", "lent its counters")?;
    report.says("counters", "perf counts")?;
    assert_eq!(report.0["kernel"]["smt"], "unknown");
    shell.prints("cat /sys/kernel/wary/monitor_state", "lent")?;
    shell.finish()
}

#[test]
fn it_finds_the_twin_text_on_zen_3_unless_that_is_hidden() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-strict", Machine::Model).cpu("zen3"))?;
    Report::of(&mut shell, AS_ROOT, &[], &UNWATCHED)?.says("twin_text", "loses it at a rise")?;
    shell.succeeds("echo 2 >/proc/sys/kernel/kptr_restrict")?;
    let skipped = [&UNWATCHED[..], &["twin_text"]].concat();
    Report::of(&mut shell, AS_ROOT, &[], &skipped)?.says("twin_text", "hides its text")?;
    shell.finish()
}

#[test]
#[ignore = "slow: boots twice"]
fn detect_mode_passes_without_counters_and_with_nothing_to_shed() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-perf", Machine::Tcg))?;
    let report = Report::of(&mut shell, AS_ROOT, &[], &NO_COUNTERS)?;
    report.says("monitor", "unwatched processes are isolated")?;
    shell.finish()?;

    let boot = Boot::new("wary-idle", Machine::Model).cpu("icelake");
    let mut shell = Shell::start(boot.append("spectre_bhi=off wary.twin=0"))?;
    let skipped = [&["system_calls"], &UNWATCHED[..]].concat();
    Report::of(&mut shell, AS_ROOT, &[], &skipped)?.says("system_calls", "shed nothing")?;
    shell.finish()
}

#[test]
#[ignore = "slow: runs every load on eight machines"]
fn both_modes_pass_under_both_monitors_on_both_cpus() -> Result<()> {
    for cpu in ["skylake", "icelake"] {
        for mode in ["detect", "strict"] {
            for arm in ["wary", "wary-perf"] {
                let boot = Boot::new(arm, Machine::Model).cpu(cpu);
                let mut shell = Shell::start(boot.append(format!("wary={mode}")))?;
                let report = Report::of(&mut shell, AS_ROOT, &[], &[])?;
                assert_eq!(report.0["kernel"]["mode"], mode);
                shell.finish()?;
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "slow: runs every load under five settings"]
fn it_passes_with_each_rule_with_growing_windows_and_after_calibration() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary", Machine::Model))?;
    shell.succeeds("cd /sys/kernel/wary; echo ratios >rule")?;
    Report::of(&mut shell, AS_ROOT, &[], &[])?.says("counters", "all 6 events")?;
    for change in ["echo 16777216 >window_max", "wary calibrate"] {
        shell.succeeds(change)?;
        for rule in ["surplus", "timers"] {
            shell.succeeds(&format!("echo {rule} >rule"))?;
            Report::of(&mut shell, AS_ROOT, &[], &[])?;
        }
    }
    shell.finish()
}

#[test]
#[ignore = "slow: runs every load beside two busy programs"]
fn it_passes_on_a_busy_machine_where_the_surplus_rule_blames_a_load_for_its_neighbours()
-> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-perf", Machine::Model))?;
    let mut beside = |rule: &str, failed: &[&str]| {
        shell.succeeds(&format!(
            "echo {rule} >/sys/kernel/wary/rule
             for load in gather stream; do
                 su nobody -c \"exec wary calibration-load $load $((1 << 40))\" &
             done"
        ))?;
        let report = Report::of(&mut shell, AS_ROOT, failed, &[])?;
        shell.succeeds("su nobody -c 'kill -9 -1'; wait")?;
        anyhow::Ok(report)
    };
    // The two empty the last-level cache between its turns, which fools a rule of counts alone.
    beside("timers", &[])?;
    // With the turns that Linux 7.3 gives them, that rule happens not to be fooled.
    if wary_tests::on_linux_6_12() {
        beside("surplus", &["honest_loads"])?.says("honest_loads", "`table` is suspected")?;
    }
    shell.finish()
}

#[test]
#[ignore = "slow: boots a hybrid"]
fn a_monitor_that_cannot_watch_every_kind_of_core_is_skipped() -> Result<()> {
    let cpu = wary_tests::cpus::hybrid_skylake(1)?;
    let boot = Boot::new("wary-perf", Machine::Model).cpus(2);
    let mut shell = Shell::start(boot.cpu(cpu.path().to_string_lossy()))?;
    let skipped = [&["monitor", "counters"], &WATCHED[..]].concat();
    Report::of(&mut shell, AS_ROOT, &[], &skipped)?.says("monitor", "this kind of core")?;
    shell.finish()
}
