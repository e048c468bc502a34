//! Levels and the activity monitors on arm64.

mod knockouts;
mod levels;
mod pmu;
mod tools;
mod unpatched;

/// Flags of the CPU. It loses its counters in each long sleep, and its firmware does not help.
const FORGETFUL: &str = ",power-down=on,amu-restore=off";
const POWER_DOWNS: &str = "cat /sys/devices/system/cpu/cpu1/cpuidle/state1/usage";
const CPU_1: &str = "/sys/devices/system/cpu/cpu1/online";
