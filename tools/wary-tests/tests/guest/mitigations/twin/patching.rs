//! The copies stay in step while the text is patched, and levels change on other CPUs.

use std::time::Duration;

use anyhow::Result;
use wary_rig::{Boot, Flavour};
use wary_tests::ktap::Ktap;
use wary_tests::lab;
use wary_tests::selftests::MOUNT_CGROUPS;

use super::{SAME_BRANCHES, with_selftests, zen3};

/// Tracepoints are static calls behind jump labels. Most of a small function's bytes take no probe.
const PATCH: &str = r#"cd /sys/kernel/tracing
    patch() {
        for function in __x64_sys_getpid ksys_read; do
            for offset in $(seq $1 7 35); do
                echo "p $function+$offset" 2>/dev/null >>kprobe_events || true
            done
        done
        for state in 1 0; do
            for events in kprobes sched/sched_switch kmem/kmalloc; do
                [ ! -e events/$events ] || echo $state >events/$events/enable
            done
        done
        probes=$((probes + $(wc -l <kprobe_events))); echo >kprobe_events
        modprobe kunit; rmmod kunit
    }"#;

fn stays_in_step(boot: Boot, script: &str) -> Result<()> {
    let script =
        format!("{PATCH}; {script}; [ $probes -gt 0 ]; sleep 0.2; twin_test -r {SAME_BRANCHES}");
    let boot = with_selftests(boot)?.deadline(Duration::from_secs(1800));
    Ktap::all_passed(&lab().run(&boot.script(script))?.text()?).map(drop)
}

#[test]
fn a_little_patching_leaves_only_plain_branches_different() -> Result<()> {
    let rises = "while [ ! -e /tmp/done ]; do sh -c 'echo isolated >/proc/self/wary_level'; sleep 0.01; done";
    stays_in_step(
        zen3("wary-idle"),
        &format!("{rises} & patch 0; patch 1; touch /tmp/done; wait"),
    )
}

#[test]
#[ignore = "slow: builds the debug kernel"]
fn so_does_a_storm_of_patches_and_rises_on_parallel_cpus() -> Result<()> {
    let script = format!(
        "{MOUNT_CGROUPS}; {{ storm 300 >/tmp/storm 2>&1 || true; touch /tmp/done; }} &
        echo 'vfs_*' >set_ftrace_filter
        until [ -e /tmp/done ]; do
            echo function >current_tracer; patch $((turn += 1, turn % 7)); echo nop >current_tracer
        done
        grep -q '^ok .* raises_counted_by_the_kernel' /tmp/storm"
    );
    let boot = zen3("wary-idle").flavour(Flavour::Debug).parallel();
    stays_in_step(boot, &script)
}
