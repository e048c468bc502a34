//! Linux without the series does all that its document on the activity monitors says.

use anyhow::Result;
use wary_rig::{Boot, Flavour};
use wary_tests::arm;
use wary_tests::ktap::Ktap;

use super::{CPU_1, FORGETFUL, POWER_DOWNS};

pub const DENIALS: &str = "amu_test -r global.user_space_cannot_read_the_registers \
    -r global.user_space_is_not_told_of_them -r global.a_guest_neither_sees_nor_reads_them";

fn boot(flags: &str) -> Boot {
    arm::boot("stock", flags).flavour(Flavour::Unpatched)
}

#[test]
#[ignore = "slow: builds for arm64"]
fn it_finds_them_on_just_the_cpus_that_have_them() -> Result<()> {
    for (flags, cpus) in [("", "0-3"), (",amu-cpus=0xa", "1,3"), (",amu-cpus=0", "")] {
        let script = "dmesg | sed -n 's/.*detected: Activity Monitors Unit (AMU) on CPU//p'";
        let outcome = arm::lab().run(&boot(flags).cpus(4).script(script))?;
        assert_eq!(outcome.text()?.trim(), cpus);
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn it_finds_them_on_a_cpu_that_comes_late() -> Result<()> {
    let boot = boot(",amu-cpus=0x2").cpus(3).append("maxcpus=1");
    let mut shell = arm::shell(arm::with_selftests(boot)?)?;
    // Nothing is logged for a late CPU. But only on one that it has marked does Linux read the counters.
    shell.succeeds(
        "cd /sys/kernel/tracing; echo 'p:found update_freq_counters_refs' >kprobe_events
         echo 1 >events/kprobes/found/enable; ! dmesg | grep 'Activity Monitors'",
    )?;
    // Linux 7.3 counts a hit on a CPU that is not yet online, but leaves it out of the trace.
    let hits = "awk '{ print $2 }' kprobe_profile";
    shell.succeeds("echo 1 >/sys/devices/system/cpu/cpu2/online")?;
    shell.prints(hits, "0")?;
    shell.succeeds(&format!("echo 1 >{CPU_1}"))?;
    shell.prints(hits, "1")?;
    Ktap::all_passed(&shell.succeeds("amu_test -r global.user_space_cannot_read_the_registers")?)?;
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn it_denies_them_to_user_space_and_to_guests() -> Result<()> {
    let mut shell = arm::shell(arm::with_selftests(boot(FORGETFUL))?)?;
    assert_eq!(Ktap::all_passed(&shell.succeeds(DENIALS)?)?.passed.len(), 3);
    assert_ne!(shell.succeeds(POWER_DOWNS)?, "0");
    shell.fails(
        "grep -i amu /proc/cpuinfo || ls /sys/bus/event_source/devices/amu",
        1,
        "No such",
    )?;
    shell.finish()
}
