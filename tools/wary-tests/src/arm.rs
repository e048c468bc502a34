//! Guests on the modelled Arm CPU.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use wary_rig::target::Architecture;
use wary_rig::{Boot, Lab, Machine};

use crate::shell::Shell;
use crate::{assembly, kselftest};

/// The selftests that are the same as on x86.
pub const GENERIC_TESTS: [&str; 7] = [
    "level_test",
    "inherit_test",
    "attach_test",
    "privilege_test",
    "cgroup_test",
    "pardon_test",
    "quarantine_test",
];

/// Of [`known_loop`].
pub const INSTRUCTIONS_A_ROUND: u64 = 5;

pub fn lab() -> &'static Lab {
    static LAB: LazyLock<Lab> = LazyLock::new(|| {
        let lab = Lab::open().expect("the cache opens");
        lab.with_architecture(&Architecture::ARM64)
    });
    &LAB
}

/// Two CPUs. `flags` are empty, or start with a comma.
pub fn boot(arm: &str, flags: &str) -> Boot {
    let boot = Boot::new(arm, Machine::Model).cpu(format!("neoverse{flags}"));
    boot.cpus(2).deadline(Duration::from_secs(300))
}

pub fn shell(boot: Boot) -> Result<Shell> {
    Shell::start_in(lab(), boot)
}

pub fn with_selftests(boot: Boot) -> Result<Boot> {
    let own = [
        "amu_test",
        "vectors_test",
        "worker_test",
        "storm",
        "floor_storm",
        "raise_midway",
    ];
    kselftest::add_in(lab(), boot, "wary", &[&GENERIC_TESTS[..], &own].concat())
}

/// Each round loads one line, and the rounds go through all the lines of `bytes`.
pub fn known_loop(rounds: u64, bytes: u64) -> Result<Vec<u8>> {
    let source = include_str!("known_loop_arm64.S");
    let source = format!("#define ROUNDS {rounds}\n#define BYTES {bytes}\n{source}");
    assembly::assemble_in(lab(), &source, &[])
}
