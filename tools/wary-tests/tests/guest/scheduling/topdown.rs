//! `wary topdown`, against perf and against loads whose nature is known.

use anyhow::Result;
use serde_json::Value;
use wary_rig::{Boot, Machine};
use wary_tests::cpus::skylake_without;

use super::{CHASE, populate, shell};

const TOP: [&str; 4] = [
    "retiring",
    "bad_speculation",
    "frontend_bound",
    "backend_bound",
];
const BRANCHY: &str = "awk 'BEGIN { for (i = 0; i < 16000; i++) x += rand() < 0.5 ? i : 1 }'";

fn stock() -> Boot {
    Boot::new("stock", Machine::Model)
}

fn node<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    report["nodes"]
        .as_array()?
        .iter()
        .find(|it| it["name"] == name)
}

#[track_caller]
fn share(report: &Value, name: &str) -> f64 {
    let share = node(report, name).and_then(|it| it["share"].as_f64());
    share.unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[test]
#[ignore = "slow: runs perf on the model"]
fn level_1_is_within_two_points_of_perfs() -> Result<()> {
    for cpu in ["skylake", "icelake"] {
        let mut shell = shell(stock().cpu(cpu).with("perf"))?;
        for command in [BRANCHY, "wary-load chase --megabytes 2 --steps 3000000"] {
            let ours = shell.json(&format!("wary topdown --json {command}"))?;
            let theirs = shell.succeeds(&format!("perf stat -M TopdownL1 {command}"))?;
            for name in TOP {
                let (before, _) = theirs.split_once(&format!("%  tma_{name}")).expect(&theirs);
                let percent: f64 = before.split_whitespace().last().unwrap().parse()?;
                let share = ours[name].as_f64().unwrap();
                println!("{cpu} {name}: {:.1} against {percent}", share * 100.0);
                assert!((share * 100.0 - percent).abs() < 2.0, "{ours}\n{theirs}");
            }
            assert_eq!(ours["multiplexed"], false);
            assert!(ours["joules"]["package"].as_f64() > Some(0.0), "{ours}");
        }
        let deep = shell.json(&format!("wary topdown --json -l 4 {CHASE} 600000"))?;
        assert!(share(&deep, "memory_latency") > 0.7, "{deep}");
        shell.finish()?;
    }
    Ok(())
}

#[test]
fn only_the_branches_that_matter_are_opened() -> Result<()> {
    let mut shell = shell(stock())?;
    let memory = shell.json(&format!("wary topdown --json --level 4 {CHASE} 600000"))?;
    assert!(share(&memory, "dram_bound") > 0.6 && share(&memory, "memory_bandwidth") < 0.05);
    assert!(node(&memory, "fetch_latency").is_none() && node(&memory, "store_misses").is_none());
    let paged = shell
        .json("wary topdown --json -l 4 --all wary-load chase --megabytes 2 --steps 3000000")?;
    assert!(
        share(&paged, "l3_bound") > 0.5 && share(&paged, "dtlb_load") > 0.1,
        "{paged}"
    );
    assert!(paged["multiplexed"] == true && share(&paged, "fetch_latency") < 0.05);
    let text = shell.succeeds(&format!("wary topdown -l 4 {BRANCHY}"))?;
    assert!(
        text.contains("  core_bound") && !text.contains("dram_bound"),
        "{text}"
    );
    assert!(
        text.contains("were multiplexed") && text.contains(" J in its CPUs"),
        "{text}"
    );

    shell.fails("wary topdown -o out sh -c 'echo mine; exit 7'", 7, "mine")?;
    shell.succeeds("grep -q '^retiring' out")?;
    shell.fails("wary topdown -o out touch ran", 1, "out exists")?;
    shell.fails("ls ran || wary topdown missing", 1, "cannot run missing")?;
    shell.fails(
        "wary topdown sleep 9 & sleep 0.03; kill $!; wait $!",
        143,
        "retiring",
    )?;
    let theirs = shell.json("su user -c 'wary topdown --json true'")?;
    assert_eq!(
        [&theirs["kernel"], &theirs["joules"]],
        [&false.into(), &Value::Null]
    );
    shell.finish()
}

#[test]
fn a_process_or_a_cgroup_is_counted_and_its_neighbour_is_not() -> Result<()> {
    let mut shell = shell(stock())?;
    populate(&mut shell, "job")?;
    shell.succeeds("sleep 0.1; wary-load spin >/dev/null &")?;
    // The second --cgroup goes through perf's own cgroups, which Linux offers once a controller is on.
    for subject in [
        "--pid $(cat $G/job/cgroup.procs)",
        "--cgroup job",
        "--cgroup $G/job",
    ] {
        let report = shell.json(&format!("wary topdown --json --duration 40ms {subject}"))?;
        assert!(share(&report, "backend_bound") > 0.97, "{report}");
        if subject == "--cgroup job" {
            shell.succeeds("echo +cpuset >$G/cgroup.subtree_control")?;
        }
    }
    shell.fails(
        "kill $!; sleep 9 & sleep 0.01; wary topdown --pid $! --duration 10ms",
        1,
        "nothing ran",
    )?;
    shell.finish()
}

#[test]
fn it_says_what_a_machine_lacks() -> Result<()> {
    let dead = skylake_without(&["C2/02"])?;
    for (boot, status, cause) in [
        (
            stock().cpu("skylake-vm"),
            0,
            "Energy is left out: this machine has no RAPL",
        ),
        (stock().cpu("zen3"), 1, "no top-down formulas for this CPU"),
        (stock().cpu(dead.path().to_string_lossy()), 1, "read zero"),
        (
            Boot::new("stock", Machine::Tcg),
            1,
            "no performance counters",
        ),
    ] {
        let mut shell = shell(boot)?;
        shell.fails("wary topdown true", status, cause)?;
        shell.finish()?;
    }
    Ok(())
}
