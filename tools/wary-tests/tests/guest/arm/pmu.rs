//! The PMU `amu`, through Debian's perf.

use std::collections::BTreeMap;

use anyhow::Result;
use wary_rig::Boot;
use wary_tests::arm::{self, INSTRUCTIONS_A_ROUND, known_loop};
use wary_tests::ktap::Ktap;
use wary_tests::shell::Shell;

use super::{CPU_1, FORGETFUL, POWER_DOWNS};

const ROUNDS: u64 = 4_000_000;
const LENGTH: f64 = (ROUNDS * INSTRUCTIONS_A_ROUND) as f64;
const ARCHITECTED: &str = "core_cycles const_cycles inst_retired mem_stall";
const UNSUPPORTED: &str = "<not supported>";

pub fn shell(boot: Boot) -> Result<Shell> {
    let boot = boot.file("/bin/small", known_loop(ROUNDS, 4096)?);
    let boot = boot.file("/bin/large", known_loop(ROUNDS / 20, 64 << 20)?);
    arm::shell(arm::with_selftests(boot.with("perf").room_for_files())?)
}

/// By event: perf's count, and the percentage of the time for which it ran.
struct Stat(BTreeMap<String, (String, f64)>);

impl Stat {
    fn take(shell: &mut Shell, events: &str, rest: &str) -> Result<Self> {
        let events = Vec::from_iter(events.split(' ').map(|it| format!("-e amu/{it}/"))).join(" ");
        let text = shell.succeeds(&format!("perf stat -x, --no-scale {events} {rest}"))?;
        println!("{text}");
        let row = |line: &str| {
            let fields = Vec::from_iter(line.split(','));
            let name = fields.get(2)?.strip_prefix("amu/")?.trim_end_matches('/');
            Some((name.into(), (fields[0].into(), fields[4].parse().ok()?)))
        };
        Ok(Self(text.lines().filter_map(row).collect()))
    }

    fn text(&self, event: &str) -> &str {
        &self.0[event].0
    }

    fn count(&self, event: &str) -> f64 {
        self.text(event).parse().unwrap()
    }
}

/// Starting a program adds a little.
fn is_about(count: f64, loops: f64) -> bool {
    (1.0..1.05).contains(&(count / loops / LENGTH))
}

#[test]
#[ignore = "slow: builds for arm64"]
fn perf_counts_a_loop_of_known_length() -> Result<()> {
    let mut shell = shell(arm::boot("patched-stock", ""))?;
    let small = Stat::take(&mut shell, ARCHITECTED, "small")?;
    assert!(is_about(small.count("inst_retired"), 1.0));
    assert!((small.count("core_cycles") / small.count("const_cycles") - 16.0).abs() < 0.001);
    assert!(small.count("mem_stall") < 0.05 * small.count("core_cycles"));

    let large = Stat::take(
        &mut shell,
        &format!("{ARCHITECTED} aux0 aux1 aux2"),
        "large",
    )?;
    assert!(large.count("mem_stall") > 0.1 * large.count("core_cycles"));
    assert!(
        ["aux0", "aux2"]
            .iter()
            .all(|it| large.count(it) > 0.5 * (ROUNDS / 20) as f64)
    );
    assert!(large.count("aux1") > 0.0);

    // By CPU. The other one waits in WFI for most of a second, and counts none of that.
    let busy = "-C 1 taskset -c 1 small";
    assert!(
        (1.0..1.2).contains(
            &(Stat::take(&mut shell, "inst_retired", busy)?.count("inst_retired") / LENGTH)
        )
    );
    shell.succeeds("taskset -p 1 $$")?;
    let idle = Stat::take(&mut shell, "core_cycles const_cycles", "-C 1 sleep 1")?;
    assert!(idle.count("core_cycles") < 1e7 && idle.count("const_cycles") < 1e6);

    shell.fails(
        "perf record -e amu/core_cycles/ -o /tmp/data small",
        255,
        "doesn't support sampling",
    )?;
    shell.fails("perf stat -e amu/inst_retired/k true", 0, UNSUPPORTED)?;
    shell.succeeds("echo -1 >/proc/sys/kernel/perf_event_paranoid")?;
    shell.fails(
        "su user -c 'perf stat -e amu/inst_retired/ true'",
        255,
        "is limited",
    )?;
    Ktap::all_passed(&shell.run("amu_test")?.1)?;
    shell.finish()
}

/// The instructions that CPU 1 counts for three loops with sleeps in between, over those loops'.
pub fn through_power_downs(shell: &mut Shell) -> Result<f64> {
    let work = "-C 1 sh -c 'for _ in 1 2 3; do taskset -c 1 small; sleep 0.1; done'";
    shell.succeeds("taskset -p 1 $$")?;
    let count = Stat::take(shell, "inst_retired", work)?.count("inst_retired");
    assert_ne!(shell.succeeds(POWER_DOWNS)?, "0");
    Ok(count / 3.0 / LENGTH)
}

#[test]
#[ignore = "slow: builds for arm64"]
fn counts_survive_power_down_and_hotplug() -> Result<()> {
    for flags in [",power-down=on", FORGETFUL] {
        let mut shell = shell(arm::boot("patched-stock", flags))?;
        assert!((1.0..1.2).contains(&through_power_downs(&mut shell)?));
        let script = format!(
            "taskset -c 1 small; echo 0 >{CPU_1}; small; echo 1 >{CPU_1}; taskset -c 1 small"
        );
        let stat = Stat::take(&mut shell, "inst_retired", &format!("sh -c '{script}'"))?;
        assert!((1.0..1.3).contains(&(stat.count("inst_retired") / 3.0 / LENGTH)));
        shell.finish()?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn a_counter_that_is_off_or_under_an_erratum_is_unsupported() -> Result<()> {
    const EVENTS: &str = "core_cycles const_cycles inst_retired mem_stall aux0 aux1";
    for (flags, unsupported) in [
        (",amu-counters=0", EVENTS),
        (",amu-counters=0x20007", "mem_stall aux0"),
        // Cortex-A510 r0p0, and Cortex-A715 r1p0.
        (",midr=0x410fd460", "const_cycles"),
        (",midr=0x411fd4d0", "core_cycles"),
    ] {
        let mut shell = shell(arm::boot("patched-stock", flags))?;
        let stat = Stat::take(&mut shell, EVENTS, "small")?;
        let found = EVENTS.split(' ').filter(|it| stat.text(it) == UNSUPPORTED);
        assert_eq!(Vec::from_iter(found).join(" "), unsupported, "{flags}");
        shell.finish()?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn only_cpus_that_have_them_count_and_one_may_come_late() -> Result<()> {
    let folder = "/sys/bus/event_source/devices/amu";
    let mut shell = shell(arm::boot("patched-stock", ",amu-cpus=0x2").append("maxcpus=1"))?;
    shell.succeeds(&format!("test ! -e {folder} && echo 1 >{CPU_1}"))?;
    shell.wait_until(&format!("test -e {folder}/events/aux2"))?;
    shell.prints(
        &format!("cat {folder}/associated_cpus; taskset -p 1 $$ >/dev/null"),
        "1",
    )?;

    assert_eq!(
        Stat::take(&mut shell, "inst_retired", "-C 0 small")?.text("inst_retired"),
        UNSUPPORTED
    );
    assert_eq!(
        Stat::take(&mut shell, "inst_retired", "small")?.text("inst_retired"),
        "<not counted>"
    );
    let both = Stat::take(
        &mut shell,
        "inst_retired",
        "sh -c 'small; taskset -c 1 small'",
    )?;
    assert!(is_about(both.count("inst_retired"), 1.0));
    assert!((40.0..55.0).contains(&both.0["inst_retired"].1));
    shell.finish()
}
