//! `wary cosched`, from its commands' start to its record.

use anyhow::Result;
use wary_rig::{Boot, Machine};

use super::{CHASE, populate, shell};

#[test]
fn rivals_take_turns_with_their_forks_and_every_status_is_kept() -> Result<()> {
    let mut shell = shell(Boot::new("stock", Machine::Model).cpus(2))?;
    let chase = "wary-load chase --megabytes 3 --huge --steps 5000000";
    // The shell leaves at once, and its children are the group.
    let pair = format!("{chase} & {chase} &");
    let record = shell.json(&format!(
        "wary cosched --json -o out --explore --slot 60ms -g 'a={pair} exit 3' -g '<b>={pair} echo said' 2>news; [ $? = 3 ]"
    ))?;
    let news = shell.succeeds("cat news")?;
    assert!(
        news.contains("said") && news.contains(": running ["),
        "{news}"
    );
    let search = &record["searches"][0];
    let progress = |trial: usize| search["trials"][trial]["progress"].as_f64().unwrap();
    assert!(
        search["chosen"] == 1 && progress(1) > 1.1 * progress(0),
        "{search}"
    );
    for (group, status) in record["groups"].as_array().unwrap().iter().zip([3, 0]) {
        assert!(
            group["status"] == status && group["cpu_seconds"].as_f64() > Some(0.3),
            "{group}"
        );
    }
    assert!(record["joules"]["package"].as_f64() > Some(1.0));
    assert_eq!(shell.json("cat out/record.json")?, record);
    shell.succeeds("grep -q '&lt;b&gt;' out/timeline.svg && ! ls -d $G/*/")?;
    shell.fails(
        "wary cosched -o out -g a='touch ran'",
        1,
        "record.json exists",
    )?;
    shell.fails(
        "ls ran || wary cosched -g a=true -g b='exit 4'",
        4,
        "LONGEST PAUSE",
    )?;
    shell.finish()
}

#[test]
fn it_works_beside_the_monitor_and_without_rapl_and_leaves_cgroups_as_they_were() -> Result<()> {
    let mut shell = shell(Boot::new("wary-perf", Machine::Model).cpu("skylake-vm"))?;
    shell.succeeds("echo +cpuset >$G/cgroup.subtree_control")?;
    populate(&mut shell, "a")?;
    let groups = format!("--cgroup a=a --group 'b={CHASE} 9999999999'");
    let options = "--score misses --slot 40ms --max-pause 50ms --duration 500ms -o out";
    shell.fails(
        &format!("wary cosched {options} {groups}"),
        143,
        "energy is left out: this machine has no RAPL",
    )?;
    let record = shell.json("cat out/record.json")?;
    assert!(
        record["joules"].is_null() && record["groups"][1]["status"].is_null(),
        "{record}"
    );
    for group in record["groups"].as_array().unwrap() {
        assert!(
            (0.03..0.05).contains(&group["longest_pause"].as_f64().unwrap()),
            "{group}"
        );
        assert!(
            (0.2..0.3).contains(&group["cpu_seconds"].as_f64().unwrap()),
            "{group}"
        );
    }
    let used = |group: usize| record["groups"][group]["cpu_seconds"].as_f64().unwrap();
    assert!(used(0) + used(1) > 0.47, "a turn is missing: {record}");
    shell.prints("cat $G/a/cgroup.events", "populated 1\nfrozen 0")?;

    for (groups, cause) in [
        ("--cgroup a=a -g a=true", "two groups are named"),
        ("--cgroup a=a --cgroup b=$G/a", "overlaps"),
        ("--cgroup a=/", "would freeze itself"),
        ("--cgroup a=none", "there is no cgroup /none"),
        (
            "$(echo 1 >$G/a/cgroup.freeze) --cgroup a=a -g b=true",
            "is frozen already",
        ),
    ] {
        shell.fails(&format!("wary cosched {groups}"), 1, cause)?;
    }
    shell.prints("cat $G/*/cgroup.freeze", "1")?;
    shell.finish()
}

#[test]
fn it_refuses_without_counters_and_makes_do_without_top_down() -> Result<()> {
    let mut emulated = shell(Boot::new("stock", Machine::Tcg))?;
    emulated.fails(
        "wary cosched -g a='touch ran'",
        1,
        "there are no performance counters",
    )?;
    emulated.succeeds("! ls ran")?;
    emulated.finish()?;
    let mut zen = shell(Boot::new("stock", Machine::Model).cpu("zen3"))?;
    zen.fails(
        "wary cosched -g a=true",
        0,
        "instructions a cycle stand for useful work",
    )?;
    zen.succeeds("mkdir $G/theirs; chown -R user $G/theirs; echo 0 >$G/theirs/cgroup.procs")?;
    zen.succeeds("su user -c 'wary cosched -g a=true -g b=true'")?;
    zen.finish()
}
