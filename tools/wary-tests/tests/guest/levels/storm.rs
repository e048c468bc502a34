//! Raises under stress, with truly parallel vCPUs. The debug kernel also warns
//! if it returns to user mode below the level that it has reported.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use wary_rig::{Boot, Flavour, Machine, Outcome};
use wary_tests::knockout::{Guest, RETURN_ZERO};
use wary_tests::ktap::Ktap;
use wary_tests::lab;
use wary_tests::selftests::{self, MOUNT_CGROUPS};

/// It answers nearly any window, so that raises and guards also start in the counters' interrupt.
const HASTY_DETECTOR: &str = "cd /sys/kernel/wary
    echo 65536 >window; echo 1 >min_events; echo 0 >phi4; echo 0 >beta; echo 4 >gamma";

fn boot(arm: &str, machine: Machine) -> Result<Boot> {
    let boot = Boot::new(arm, machine).flavour(Flavour::Debug);
    let boot = boot.cpus(2).parallel();
    selftests::add(boot.deadline(Duration::from_secs(3600)))
}

/// The guest's kernel is built without what these need.
const SERVER_LOADS: [&str; 3] = ["io_uring", "bpf", "cgroups"];

/// Checks that every kind of stress took part, and that the kernel counted the raises too.
fn check(text: &str, raises: u64) -> Result<()> {
    check_without(&[], text, raises)
}

fn check_without(absent: &[&str], text: &str, raises: u64) -> Result<()> {
    let report = Ktap::passed_but_for(text, absent)?;
    println!("{}", report.passed.join(", "));
    for name in ["raises ", "raises_counted_by_the_kernel "] {
        let count = report
            .passed
            .iter()
            .find_map(|line| line.strip_prefix(name));
        assert!(count.context(name)?.parse::<u64>()? >= raises, "{text}");
    }
    Ok(())
}

/// Plain TCG is the fastest machine, but has no counters: the NMIs come from QEMU's monitor.
fn under_outside_nmis(flavour: Flavour, raises: u64, cpus: u32) -> Result<Outcome> {
    let script = format!(
        "{MOUNT_CGROUPS}; {{ storm {raises} >report 2>&1 || true; touch done; }} &
         until [ -e done ]; do echo running; sleep 0.5; done
         echo done; cat report"
    );
    let boot = boot("wary-idle", Machine::Tcg)?.flavour(flavour);
    let mut guest = lab().start(&boot.cpus(cpus).script(script))?;
    while guest.read_line()? == "running" {
        for _ in 0..10 {
            guest.monitor("nmi")?;
            sleep(Duration::from_millis(20));
        }
    }
    let mut outcome = guest.wait()?;
    // No driver claims these NMIs, and the kernel says so.
    outcome.console = outcome.console.replace("Uhhuh. NMI received", "NMI");
    Ok(outcome)
}

#[test]
fn a_short_storm_loses_no_raise() -> Result<()> {
    let text = under_outside_nmis(Flavour::Guest, 200, 3)?.text()?;
    check_without(&SERVER_LOADS, &text, 200)
}

#[test]
#[ignore = "slow: builds the debug kernel"]
fn a_short_storm_leaves_no_warning() -> Result<()> {
    check(&under_outside_nmis(Flavour::Debug, 200, 3)?.text()?, 200)
}

/// Two vCPUs, so that a host with two cores runs both at once.
#[test]
#[ignore = "slow: 10,000 raises"]
fn ten_thousand_raises_leave_no_warning() -> Result<()> {
    let outcome = under_outside_nmis(Flavour::Debug, 10_000, 2)?;
    check(&outcome.text()?, 10_000)
}

/// The model adds PCID, IBRS, VERW and the counters' NMIs. `answers` names a statistic.
fn under_a_hasty_detector(setup: &str, answers: &str, raises: u64) -> Result<()> {
    let script = format!(
        "{MOUNT_CGROUPS}; {HASTY_DETECTOR}; {setup}
         storm {raises} 2>&1 || true; cat stats/{answers}"
    );
    let boot = boot("wary-idle", Machine::Model)?.append("wary.monitor=perf");
    let text = lab().run(&boot.script(script))?.text()?;
    check(&text, raises)?;
    let count: u64 = text.lines().last().context("no output")?.parse()?;
    println!("{answers} {count}");
    assert!(count > 0);
    Ok(())
}

#[test]
#[ignore = "slow: a debug kernel on the model"]
fn a_storm_with_verdicts_from_nmis_leaves_no_warning() -> Result<()> {
    under_a_hasty_detector("echo surplus >rule", "verdicts_indirect", 150)
}

#[test]
#[ignore = "slow: a debug kernel on the model"]
fn a_storm_with_guards_and_censuses_leaves_no_warning() -> Result<()> {
    under_a_hasty_detector("echo 1 >guard_ms", "guards", 30)
}

#[test]
#[ignore = "slow: a debug kernel on the model"]
fn the_selftests_of_guards_leave_no_warning() -> Result<()> {
    let boot = Boot::new("wary", Machine::Model).flavour(Flavour::Debug);
    let boot = selftests::add(boot.cpus(2))?.script("guard_test");
    Ktap::all_passed(&lab().run(&boot)?.text()?).map(drop)
}

#[test]
#[ignore = "slow: a debug kernel on the model"]
fn scores_that_pass_between_threads_and_processes_leave_no_warning() -> Result<()> {
    let script = "cd /sys/kernel/wary; echo 16777216 >window_max
        for monitor in perf direct; do
            echo $monitor >monitor
            for spread in threads pool processes; do
                probe=\"wary-load flush-reload --bytes 512 --spread $spread --share 8\"
                wary trace -o /tmp/$monitor-$spread -- su user -c \"exec $probe\" >/dev/null
            done
            for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done
        done
        cat stats/verdicts_direct";
    let boot = Boot::new("wary-idle", Machine::Model).flavour(Flavour::Debug);
    let boot = boot.cpus(2).with("wary-load").script(script);
    let verdicts: u64 = lab().run(&boot)?.text()?.trim().parse()?;
    assert!(verdicts >= 6, "{verdicts}");
    Ok(())
}

#[test]
#[ignore = "slow: boots the debug kernel"]
fn the_storm_warns_if_a_raise_does_not_reach_the_other_cpus() -> Result<()> {
    let mut guest = Guest::start(boot("wary-idle", Machine::Tcg)?)?;
    guest.replace("arch_wary_refresh_cpu", RETURN_ZERO)?;
    guest.shell.run("storm 40")?;
    let warning = guest.shell.finish().expect_err("the kernel warns");
    assert!(
        warning.to_string().contains("wary_assert_settled"),
        "{warning}"
    );
    Ok(())
}
