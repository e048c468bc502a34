//! Runs this program's other tests, and the simulator, where the build machine cannot: with PEBS,
//! on Linux 6.12, and without privilege.

use std::time::Duration;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;

fn start(boot: Boot) -> Result<Shell> {
    let boot = boot.with(std::env::current_exe()?).memory_mb(1024);
    let mut shell = Shell::start(boot.deadline(Duration::from_secs(1800)))?;
    shell.succeeds("echo nobody:x:65534:65534::/:/bin/sh >>/etc/passwd")?;
    Ok(shell)
}

/// Runs the tests that `filters` name, of which there must be `count`.
fn pass(
    shell: &mut Shell,
    launcher: &str,
    trackers: &str,
    filters: &str,
    count: usize,
) -> Result<()> {
    let program = std::env::current_exe()?;
    let program = program.file_name().unwrap().display();
    let tests =
        format!("WARY_TRACKERS={trackers} {program} --test-threads 1 --skip guests:: {filters}");
    let output = shell.succeeds(&format!("{launcher} '{tests}'"))?;
    assert!(output.contains(&format!("ok. {count} passed")), "{output}");
    Ok(())
}

const AS_NOBODY: &str = "su nobody -c";

#[test]
fn pebs_works_for_an_isolated_user_and_across_a_rise() -> Result<()> {
    let mut shell = start(Boot::new("wary-strict", Machine::Model).with("wary-timewarp"))?;
    shell.succeeds("grep -q PTI /sys/devices/system/cpu/vulnerabilities/meltdown")?;
    shell.succeeds("grep -q 'Wary:.isolated' /proc/self/status")?;
    pass(&mut shell, AS_NOBODY, "pebs", "tracing:: --skip rise", 4)?;
    pass(
        &mut shell,
        "wary run --level trusted --inherit -- sh -c",
        "pebs",
        "across_a_rise",
        1,
    )?;
    pass(
        &mut shell,
        "sh -c",
        "pebs",
        "small_regions any_instruction can_move forked_child",
        4,
    )?;

    // It fails unless it commits what a sequential run does.
    let run = shell.json("wary-timewarp phold --until 10 --tracker pebs")?;
    assert!(
        run["restores"].as_u64() > Some(0) && run["fallbacks"] == run["handled"],
        "{run}"
    );
    let run = shell.json("wary-timewarp phold --until 10 --audit")?;
    assert!(run["audit"]["wrong_restores"].as_u64() > Some(0), "{run}");
    shell.finish()
}

#[test]
fn ice_lakes_pebs_works_unless_the_monitor_has_its_counters() -> Result<()> {
    let boot = Boot::new("wary-perf", Machine::Model).cpu("icelake");
    let mut shell = start(boot.with("wary-timewarp"))?;
    let simulate = "wary-timewarp pcs --until 1 --tracker pebs";
    shell.fails(simulate, 1, "two of the first four counters")?;
    pass(
        &mut shell,
        "wary lend -- sh -c",
        "pebs",
        "tracing::ranges",
        1,
    )?;
    shell.finish()
}

#[test]
fn pages_needs_no_privilege_on_linux_6_12() -> Result<()> {
    let mut shell = start(Boot::new("stock", Machine::Tcg).with("wary-timewarp"))?;
    shell.prints("cat /proc/sys/vm/unprivileged_userfaultfd", "0")?;
    pass(
        &mut shell,
        AS_NOBODY,
        "pages,default",
        "writers:: --skip pinned",
        4,
    )?;
    pass(&mut shell, AS_NOBODY, "pages", "small_regions", 1)?;
    shell.succeeds("wary-timewarp pcs --until 5 --tracker pages")?;
    shell.fails(
        "wary-timewarp pcs --tracker pebs",
        1,
        "needs an Intel CPU's PEBS",
    )?;
    shell.finish()
}
