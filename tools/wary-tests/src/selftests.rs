//! The selftests that the series ships.

use anyhow::Result;
use wary_rig::{Boot, Machine};

use crate::kselftest;

pub const TESTS: [&str; 14] = [
    "level_test",
    "inherit_test",
    "attach_test",
    "privilege_test",
    "cgroup_test",
    "pardon_test",
    "tunables_test",
    "speculation_test",
    "quarantine_test",
    "core_sched_test",
    "record_test",
    "pmu_access_test",
    "monitor_test",
    "guard_test",
];

/// These need what only the debug kernel has: io_uring, vhost, the BPF JIT, FUSE and memory cgroups.
pub const SERVER_TESTS: [&str; 3] = ["worker_test", "filter_test", "record_limits_test"];

pub const CORE_SCHEDULING: &str = "wary.core_sched=1";

pub fn add(boot: Boot) -> Result<Boot> {
    let programs = [
        &TESTS[..],
        &SERVER_TESTS,
        &[
            "twin_test",
            "storm",
            "floor_storm",
            "raise_midway",
            "branch_test",
        ],
    ]
    .concat();
    kselftest::add(boot, "wary", &programs)
}

/// A machine on which no selftest has a reason to skip.
pub fn boot(arm: &str) -> Result<Boot> {
    let boot = Boot::new(arm, Machine::Model).cpus(4).threads(2);
    add(boot.append(CORE_SCHEDULING))
}

pub const MOUNT_CGROUPS: &str = "mount -t cgroup2 none /sys/fs/cgroup";
