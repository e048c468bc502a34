//! The series' selftests on each CPU, and where each PMU binds.

use anyhow::{Context, Result};
use wary_rig::Flavour;
use wary_tests::knockout::{self, RETURN_ZERO};
use wary_tests::ktap::Ktap;
use wary_tests::shell::Shell;

use super::boot;

const PMUS: &str = "cd /sys/devices; echo $(ls -d *_bm 2>/dev/null) $(ls *_bm/events 2>/dev/null)";
const ALL: &str = "branch-misp call-ret far-branch indirect-branch-misp ret-misp rets";

fn selftests_pass(shell: &mut Shell, variant: &str) -> Result<()> {
    let (_, report) = shell.run(&format!("branch_test -v {variant}"))?;
    Ktap::all_passed(&report).context(report.clone()).map(drop)
}

#[test]
fn intel_bm_passes_its_selftests_by_nmi_and_on_the_monitors_vector() -> Result<()> {
    let mut shell = Shell::start(boot("wary", "cannonlake")?.cpus(2))?;
    shell.prints(PMUS, &format!("intel_bm {ALL}"))?;
    let nmis = "grep NMI: /proc/interrupts";
    let before = shell.succeeds(nmis)?;
    selftests_pass(&mut shell, "intel")?;
    shell.prints(nmis, &before)?;
    shell.prints(
        "cat /sys/kernel/wary/monitor /sys/kernel/wary/monitor_state",
        "direct\nrunning",
    )?;

    for monitor in ["perf", "off"] {
        shell.succeeds(&format!("echo {monitor} >/sys/kernel/wary/monitor"))?;
        selftests_pass(&mut shell, "intel")?;
    }
    assert_ne!(shell.succeeds(nmis)?, before);
    let recorded = "wary record -o /dev/null -- branch_test -r bm.intel.trips_at_the_threshold_and_within_the_window";
    assert!(shell.succeeds(recorded)?.contains("pass:1 "));
    shell.finish()
}

#[test]
fn wary_bm_passes_them_on_ice_lake_beside_the_monitor() -> Result<()> {
    let mut shell = Shell::start(boot("wary-perf", "icelake")?.cpus(2))?;
    shell.prints(PMUS, &format!("wary_bm {ALL}"))?;
    selftests_pass(&mut shell, "wary")?;
    shell.prints("cat /sys/kernel/wary/monitor_state", "running")?;
    shell.finish()
}

#[test]
fn wary_bm_offers_what_each_cpu_has() -> Result<()> {
    for (cpu, lacking) in [("zen3", "call-ret "), ("skylake", "ret-misp ")] {
        let mut shell = Shell::start(boot("stock", cpu)?)?;
        shell.prints(PMUS, &format!("wary_bm {}", ALL.replace(lacking, "")))?;
        if cpu == "zen3" {
            selftests_pass(&mut shell, "wary")?;
        } else {
            shell.fails(
                "echo 3 >/sys/devices/wary_bm/window_cnt_sel",
                1,
                "not supported",
            )?;
        }
        shell.finish()?;
    }
    Ok(())
}

#[test]
fn intel_bm_does_not_bind_where_the_registers_read_zero() -> Result<()> {
    let mut shell = Shell::start(boot("stock", "skylake,model=102")?)?;
    shell.prints(PMUS, "")?;
    shell.succeeds("dmesg | grep 'intel_bm: .* do not work'")?;
    shell.finish()
}

#[test]
fn a_trip_on_the_monitors_vector_is_lost_without_the_hand_over() -> Result<()> {
    let test = &["bm.intel.one_trip_leaves_the_other_count_alone"];
    knockout::check(
        boot("wary", "cannonlake")?,
        &[("intel_bm_handle_pmi", RETURN_ZERO, "branch_test", test)],
    )
}

#[test]
#[ignore = "slow: boots the debug kernel"]
fn both_pass_on_the_debug_kernel_and_feed_the_detector_through_hotplug() -> Result<()> {
    for (cpu, variant) in [("cannonlake", "intel"), ("icelake", "wary")] {
        let mut shell = Shell::start(boot("wary-perf", cpu)?.cpus(2).flavour(Flavour::Debug))?;
        selftests_pass(&mut shell, variant)?;
        shell.prints(
            "cd /sys/kernel/wary; echo verdict >branch; cpu=/sys/devices/system/cpu/cpu1/online
             taskset 2 wary-branches repeat returns 256 4 4000 & sleep 0.05
             for _ in 1 2 3; do echo 0 >$cpu; echo 1 >$cpu; done; wait
             cat branch_state stats/verdicts_branch; echo off >branch",
            "running\n1",
        )?;
        shell.finish()?;
    }
    Ok(())
}
