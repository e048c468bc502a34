//! What each level costs, and that it holds.

use anyhow::Result;
use serde_json::Value;
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::arm::{self, GENERIC_TESTS};
use wary_tests::ktap::Ktap;
use wary_tests::selftests::MOUNT_CGROUPS;

use super::FORGETFUL;

const OPERATIONS: [&str; 2] = ["getppid", "fault"];

/// The kernel's instructions and all the branches, for each operation.
fn counts(boot: Boot, level: &str) -> Result<Vec<[i64; 2]>> {
    let run = format!("wary run --level {level} --if-available -- wary-counts");
    let script = OPERATIONS.map(|it| format!("{run} {it} 1")).join("\n");
    let text = arm::lab()
        .run(&boot.cpus(1).with("wary-counts").script(script))?
        .text()?;
    let read = |line: &str| {
        let counts: Value = line.parse()?;
        Ok(["kernel_instructions", "branches"].map(|name| counts[name].as_i64().unwrap()))
    };
    text.lines().map(read).collect()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_trusted_enter_as_with_mitigations_off_and_the_isolated_as_on_stock() -> Result<()> {
    for (flags, rounds) in [("", 132), (",midr=0x410fd490", 32)] {
        let unpatched = |arm| counts(arm::boot(arm, flags).flavour(Flavour::Unpatched), "trusted");
        let (off, stock) = (unpatched("off")?, unpatched("stock")?);
        let [trusted, isolated] =
            ["trusted", "isolated"].map(|level| counts(arm::boot("wary-strict", flags), level));
        let (trusted, isolated) = (trusted?, isolated?);
        println!(
            "{rounds} rounds: off {off:?}, stock {stock:?}, trusted {trusted:?}, isolated {isolated:?}"
        );
        assert!((0..=10).contains(&(trusted[0][0] - off[0][0])));
        assert_eq!(isolated[0], stock[0]);
        for (trusted, isolated) in trusted.iter().zip(&isolated) {
            assert_eq!(isolated[0] - trusted[0], stock[0][0] - off[0][0]);
            assert_eq!(isolated[1] - trusted[1], 2 * rounds);
        }
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn kpti_stays_for_the_trusted() -> Result<()> {
    let of = |arm, options, level| counts(arm::boot(arm, "").append(options), level);
    assert_eq!(
        of("wary-strict", "kpti=1", "trusted")?[0],
        of("patched-stock", "kpti=1 nospectre_bhb", "trusted")?[0]
    );
    let isolated = of("wary-strict", "kpti=1", "isolated")?[0];
    assert_eq!(isolated, of("patched-stock", "kpti=1", "trusted")?[0]);
    assert!(isolated[0] > of("wary-strict", "", "isolated")?[0][0]);
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_selftests_of_levels_pass() -> Result<()> {
    let mut shell = arm::shell(arm::with_selftests(arm::boot("wary-strict", "").cpus(4))?)?;
    shell.succeeds(MOUNT_CGROUPS)?;
    for test in GENERIC_TESTS {
        let report = shell.run(test)?.1;
        println!("{test}: {:?}", Ktap::parse(&report).skipped);
        Ktap::all_passed(&report)?;
    }
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_vectors_follow_the_level() -> Result<()> {
    for (flags, options) in [
        ("", ""),
        (FORGETFUL, ""),
        (FORGETFUL, "kpti=1"),
        ("", "kvm-arm.mode=nvhe"),
    ] {
        let boot = arm::with_selftests(arm::boot("wary-strict", flags).append(options))?;
        Ktap::all_passed(
            &arm::lab()
                .run(&boot.script("vectors_test 2>&1 || true"))?
                .text()?,
        )?;
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn detect_mode_is_refused_and_leaves_every_mitigation_on() -> Result<()> {
    let mut shell = arm::shell(arm::boot("wary", ""))?;
    shell.succeeds("dmesg | grep 'wary: no detect mode on this architecture: staying off'")?;
    shell.fails("wary status", 1, "refused to turn wary on")?;
    shell.prints(
        "cat /sys/devices/system/cpu/vulnerabilities/spectre_v2",
        "Mitigation: CSV2, BHB",
    )?;
    shell.finish()
}

/// The debug kernel warns if a thread returns to user mode with vectors below its level.
pub fn storm() -> Result<Boot> {
    let boot = Boot::new("wary-strict", Machine::Tcg).flavour(Flavour::Debug);
    let script = format!("{MOUNT_CGROUPS}; storm 2000 2>&1 || true");
    Ok(arm::with_selftests(boot.cpus(3).append("nokaslr"))?.script(script))
}

#[test]
#[ignore = "slow: builds for arm64"]
fn levels_hold_in_a_storm() -> Result<()> {
    for options in ["kpti=0", "kpti=1"] {
        let text = arm::lab().run(&storm()?.append(options))?.text()?;
        println!(
            "{}",
            Ktap::passed_but_for(&text, &["nmis"])?.passed.join(", ")
        );
    }
    Ok(())
}

#[test]
#[ignore = "slow: builds for arm64"]
fn lockdep_has_nothing_to_say() -> Result<()> {
    let boot = arm::boot("wary-strict", FORGETFUL).flavour(Flavour::Debug);
    let mut shell = arm::shell(arm::with_selftests(boot.cpus(4))?)?;
    shell.succeeds(MOUNT_CGROUPS)?;
    for test in ["amu_test", "floor_storm"] {
        Ktap::all_passed(&shell.run(test)?.1)?;
    }
    shell.succeeds("vectors_test >/dev/null; worker_test")?;
    shell.finish()
}
