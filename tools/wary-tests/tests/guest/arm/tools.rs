//! The operator's commands on arm64.

use anyhow::Result;
use serde_json::{Value, json};
use wary_rig::{Boot, Flavour, Machine, payload};
use wary_tests::arm::{self, known_loop};
use wary_tests::selftests::MOUNT_CGROUPS;

use super::pmu;

#[test]
#[ignore = "slow: builds for arm64"]
fn levels_are_set_shown_and_pardoned() -> Result<()> {
    let mut shell = arm::shell(arm::boot("wary-strict", ""))?;
    shell.succeeds(MOUNT_CGROUPS)?;
    shell.prints("wary status | head -n 1", "mode strict, monitor off")?;
    shell.prints(
        "cat /proc/self/wary_level; wary run --level trusted cat /proc/self/wary_level",
        "isolated\ntrusted",
    )?;
    shell.succeeds("wary run --level trusted sleep 100 & pid=$!")?;
    shell.wait_until("grep -qx sleep /proc/$pid/comm")?;
    shell.succeeds("wary watch --count 1 >seen 2>said & watch=$!; sleep 0.5")?;
    for (command, level) in [
        ("mark $pid --level suspected", "suspected"),
        ("pardon $pid", "trusted"),
    ] {
        shell.succeeds(&format!("wary {command}"))?;
        assert_eq!(shell.json("wary status --json $pid")?["level"], level);
    }
    shell.succeeds(
        "wait $watch && grep 'trusted.*suspected' seen; ! timeout 1 wary watch 2>&1 | grep cannot",
    )?;
    shell.succeeds("mkdir /sys/fs/cgroup/db; wary cgroup db --level trusted")?;
    shell.prints(
        "sh -c 'echo 0 >/sys/fs/cgroup/db/cgroup.procs; exec cat /proc/self/wary_level'",
        "trusted",
    )?;
    shell.prints(
        "cat /sys/devices/system/cpu/vulnerabilities/spectre_v2",
        "Vulnerable: to trusted processes (wary); all others: Mitigation: CSV2, BHB",
    )?;
    shell.succeeds("wary metrics | grep 'bhb.* 1$'")?;
    shell.succeeds("printf 'format = 1\\nquarantine_cpus = \"1\"' >file; wary apply file")?;
    shell.prints("cat /sys/kernel/wary/quarantine_cpus", "1")?;
    shell.fails("wary lend true", 1, "cannot lend")?;
    shell.fails("wary scan true", 1, "no events on arm64")?;
    shell.fails("wary trace true", 1, "the monitor is off")?;
    shell.finish()
}

pub fn results(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap().iter();
    let those = checks.filter(|it| it["result"] != "skipped");
    Vec::from_iter(those.map(|it| format!("{} {}", it["name"], it["result"]).replace('"', "")))
        .join(", ")
}

#[test]
#[ignore = "slow: builds for arm64"]
fn selftest_passes_and_skips_only_what_arm_lacks() -> Result<()> {
    let mut shell = arm::shell(arm::boot("wary-strict", ""))?;
    let report = shell.json("wary selftest --json")?;
    println!("{report}");
    assert_eq!(
        results(&report),
        "enabled passed, inheritance passed, shedding passed, system_calls passed, counters passed"
    );
    assert_eq!(report["cpu"]["name"], "Neoverse V2");
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn doctor_advises_strict_mode_and_forecasts_its_gain() -> Result<()> {
    let work = "wary-counts run -o /tmp/took -- dd if=/dev/zero of=/dev/null bs=1 count=50000";
    let took = |shell: &mut wary_tests::shell::Shell, level: &str| -> Result<f64> {
        shell.succeeds(&format!(
            "wary run --level {level} --inherit --if-available -- {work}"
        ))?;
        Ok(shell.json("cat /tmp/took")?["seconds"].as_f64().unwrap())
    };
    let mut stock = arm::shell(
        arm::boot("stock", "")
            .flavour(Flavour::Unpatched)
            .with("wary-counts"),
    )?;
    let report = stock.json(&format!("wary doctor --json -- {work} 2>/dev/null"))?;
    let slow = took(&mut stock, "trusted")?;
    stock.finish()?;
    assert_eq!(
        json!([report["cpu"], report["verdict"]]),
        json!(["Neoverse V2", "strict-only"])
    );
    // 132 rounds of three instructions, two barriers and a misprediction.
    assert!(
        (420.0..470.0).contains(&report["measured"]["bhb_loop"].as_f64().unwrap()),
        "{report}"
    );

    let mut strict = arm::shell(arm::boot("wary-strict", "").with("wary-counts"))?;
    let gain = 100.0 * (1.0 - took(&mut strict, "trusted")? / slow);
    let [low, high] =
        ["low", "high"].map(|end| report["forecast"]["strict"][end].as_f64().unwrap());
    println!("forecast {low} to {high}, gain {gain}");
    assert!((low..high).contains(&gain));
    strict.succeeds("wary doctor | grep '^bhb .*paid *skip it'")?;
    strict.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn pmu_and_topdown_show_the_activity_monitors() -> Result<()> {
    let mut shell = pmu::shell(arm::boot("patched-stock", ""))?;
    let amu = &shell.json("wary pmu --json")?["amu"];
    assert_eq!(
        (&amu["cpus"], amu["events"].as_array().unwrap().len()),
        (&json!("0-1"), 7)
    );
    shell.succeeds("wary pmu | grep '^amu/mem_stall/ *yes'")?;
    let mut figures = |load| -> Result<[f64; 3]> {
        let report = shell.json(&format!("wary topdown --json {load}"))?;
        Ok(["ghz", "instructions_per_cycle", "memory_stalled"]
            .map(|it| report[it].as_f64().unwrap()))
    };
    let (small, large) = (figures("small")?, figures("large")?);
    println!("{small:?} {large:?}");
    // A cycle of the model is a nanosecond, and sleep does not lower that.
    for ghz in [small[0], large[0], figures("sleep 0.2")?[0]] {
        assert!((ghz - 1.0).abs() < 0.001);
    }
    assert!(small[1] > 0.9 && small[2] < 0.05 && large[1] < 0.5 && large[2] > 0.1);
    // Work that is running, where counters that were read in turn would be microseconds apart.
    shell.succeeds(MOUNT_CGROUPS)?;
    shell.succeeds(
        "cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir a
         sh -c 'echo 0 >a/cgroup.procs; while :; do sleep 0; done' & sleep 0.02",
    )?;
    for subject in ["--cgroup a", "--pid $!"] {
        let report = shell.json(&format!("wary topdown --json --duration 20ms {subject}"))?;
        assert!(
            (report["ghz"].as_f64().unwrap() - 1.0).abs() < 0.0002,
            "{report}"
        );
    }
    shell.fails("su user -c 'wary topdown small'", 1, "CAP_PERFMON")?;
    shell.finish()?;

    let mut shell = pmu::shell(arm::boot("patched-stock", ",amu-counters=0x7"))?;
    shell.succeeds("wary pmu | grep '^amu/mem_stall/ *no: the firmware'")?;
    shell.succeeds("wary topdown small | grep '^memory_stalled *unknown'")?;
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn cosched_gives_rivals_turns() -> Result<()> {
    // With these caches, two of the loops fit and four do not.
    let small = payload::text("vm/cpus/neoverse.toml")?
        .replace("kib = 1024", "kib = 128")
        .replace("kib = 32768", "kib = 2560")
        .replace("2560, ways = 16", "2560, ways = 20");
    let file = tempfile::Builder::new().suffix(".toml").tempfile()?;
    std::fs::write(&file, small)?;
    let boot = Boot::new("patched-stock", Machine::Model).cpu(file.path().to_string_lossy());
    let mut shell = arm::shell(
        boot.cpus(2)
            .file("/bin/loop", known_loop(5_000_000, 1 << 20)?),
    )?;
    shell.succeeds(MOUNT_CGROUPS)?;
    let record = shell.json(
        "wary cosched --json -o out --explore --slot 60ms -g 'a=loop & loop &' -g 'b=loop & loop &' 2>news",
    )?;
    let (news, search) = (shell.succeeds("cat news")?, &record["searches"][0]);
    println!("{news}\n{search}");
    assert!(news.contains("planning from the activity monitors") && news.contains(": running ["));
    assert!(search["profiles"][0]["misses_crowded"].as_f64() > Some(0.0));
    shell.finish()
}
