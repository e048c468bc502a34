//! Both monitors give verdicts, on a CPU that has been unplugged too.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;
use wary_tests::{lab, sections, wait};

use super::HELPERS;

const REPLUG: &str = "for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done";

#[test]
fn each_monitor_gives_verdicts_before_and_after_hotplug() -> Result<()> {
    let checks = [
        ("flush-reload", "suspected reason=direct"),
        ("spin", "trusted reason=default"),
        ("replug", "running"),
        ("xlate-probe", "suspected reason=indirect"),
    ];
    let script = |name| match name {
        "replug" => format!("{REPLUG}; cat monitor_state"),
        "spin" => "watch spin --cpu 1".into(),
        probe => format!("watch {probe} --cpu 1 --forever"),
    };
    let mut scripts = vec![("helpers".to_owned(), HELPERS.to_owned())];
    let mut expected = Vec::new();
    // Switching also shows that each lets go of the counters.
    for monitor in ["perf", "direct"] {
        scripts.push((
            monitor.into(),
            format!("echo {monitor} >monitor; cat monitor_state"),
        ));
        expected.push((monitor.to_owned(), "running"));
        for (name, outcome) in checks {
            scripts.push((format!("{monitor} {name}"), script(name)));
            expected.push((format!("{monitor} {name}"), outcome));
        }
    }
    scripts.push((
        "off".into(),
        format!("echo off >monitor; turns=280; {}", script("flush-reload")),
    ));
    expected.push(("off".into(), "trusted reason=default"));
    scripts.push((
        "verdicts".into(),
        "echo $(cat stats/verdicts_direct stats/verdicts_indirect stats/verdicts_branch)".into(),
    ));
    expected.push(("verdicts".into(), "2 2 0"));

    let boot = Boot::new("wary-idle", Machine::Model).cpus(2);
    let guest = sections::run(boot.with("wary-load"), &scripts)?;
    for (name, outcome) in expected {
        assert_eq!(guest[&name], outcome, "{name}, in {guest:#?}");
    }
    Ok(())
}

#[test]
fn four_counters_are_enough_on_skylake_and_ice_lake() -> Result<()> {
    let skylake = Boot::new("wary-idle", Machine::Model).cpus(2).threads(2);
    let ice_lake = Boot::new("wary-idle", Machine::Model).cpu("icelake");
    // Ice Lake's cache is not inclusive, so there the probe that walks has no miss to time.
    for (boot, rule_for_walks) in [(skylake, "timers"), (ice_lake, "surplus")] {
        let probe = "echo $(cat events) $(watch flush-reload --cpu 0 --forever)";
        let scripts = [
            ("helpers", HELPERS.to_owned()),
            ("perf", format!("echo perf >monitor; {probe}")),
            (
                "walks",
                format!("echo {rule_for_walks} >rule; watch xlate-time --cpu 0 --forever"),
            ),
            (
                "ratios",
                format!("echo ratios >rule; echo 10 >gamma; echo direct >monitor; {probe}"),
            ),
        ];
        let guest = sections::run(boot.with("wary-load"), &scripts)?;
        assert_eq!(guest["perf"], "4 suspected reason=direct");
        assert_eq!(guest["walks"], "suspected reason=indirect");
        assert_eq!(guest["ratios"], "4 suspected reason=direct");
    }
    Ok(())
}

#[test]
#[ignore = "slow: suspends the guest"]
fn each_monitor_gives_verdicts_after_suspend() -> Result<()> {
    ["wary", "wary-perf"]
        .into_iter()
        .try_for_each(gives_a_verdict_after_suspend)
}

fn gives_a_verdict_after_suspend(arm: &str) -> Result<()> {
    // Each sleep clears the counters. Taken for counts, that many jumps would add up to a verdict.
    const SLEEPS: u32 = 15;
    let script = format!(
        "{HELPERS}
        for turn in $(seq {SLEEPS}); do
            sleep 0.1; {SUSPEND}
        done
        cat /proc/$$/wary_level; watch flush-reload --forever",
        SUSPEND = wait::SUSPEND
    );
    let boot = Boot::new(arm, Machine::Model).with("wary-load");
    let boot = boot.deadline(std::time::Duration::from_secs(120));
    let mut guest = lab().start(&boot.command(["sh", "-c", &script]))?;
    for _ in 0..SLEEPS {
        wait::for_suspend_and_wake(&mut guest)?;
    }
    assert_eq!(guest.wait()?.text()?, "trusted\nsuspected reason=direct\n");
    Ok(())
}

#[test]
fn each_monitor_gives_verdicts_on_zen_3() -> Result<()> {
    let mut shell = Shell::start(
        Boot::new("wary", Machine::Model)
            .cpu("zen3")
            .with("wary-load"),
    )?;
    shell.succeeds(HELPERS)?;
    let owner = "cat /sys/module/wary_pmu/parameters/owner";
    for (monitor, holder) in [
        ("direct", "monitor"),
        ("perf", "perf"),
        ("direct", "monitor"),
    ] {
        shell.prints(&format!("echo {monitor} >monitor; {owner}"), holder)?;
        shell.prints("watch spin", "trusted reason=default")?;
        shell.prints("watch flush-reload --forever", "suspected reason=direct")?;
    }
    // Somebody turns off the counter of LLC misses.
    shell.succeeds(
        "dd if=/dev/zero of=/dev/cpu/0/msr bs=8 count=1 seek=$((0xc0010204)) oflag=seek_bytes \
            conv=notrunc; sleep 0.3; grep ^blind monitor_state",
    )?;
    shell.finish()
}
