//! Parts of the series work without the rest. Each test builds a small kernel, and boots it.

use anyhow::{Context, Result};
use serde_json::Value;
use wary_rig::{Boot, Kernel, Machine};
use wary_tests::ktap::Ktap;
use wary_tests::selftests::CORE_SCHEDULING;

use crate::workshop::Workshop;

/// What the guest has, and these tests do not need to wait for.
/// Networking stays, because Rust starts a program through a socket pair.
const LEFT_OUT: &str = "AIO BLOCK CGROUPS DEBUG_FS FTRACE HUGETLBFS INOTIFY_USER KPROBES
    KUNIT MODULES POSIX_MQUEUE SUSPEND SYSVIPC TRANSPARENT_HUGEPAGE";

/// Builds the checked-out tree and its selftests. Returns how to boot an arm with them.
fn build(workshop: &Workshop, name: &str, also_left_out: &str) -> Result<impl Fn(&str) -> Boot> {
    let target = workshop.lab.target();
    let mut config = workshop.config(&["guest", "wary"])?;
    let left_out = format!("{LEFT_OUT} {also_left_out}");
    for option in left_out.split_whitespace() {
        config += &format!("# CONFIG_{option} is not set\n");
    }
    let config = workshop.compile(name, &config, &[target.arch.image_name().into()])?;
    for option in also_left_out.split_whitespace() {
        assert!(!config.contains(&format!("CONFIG_{option}=")), "{option}");
    }
    let kernel = Kernel {
        image: workshop.folder.join(name).join(target.arch.image),
        modules: None,
    };
    let selftests = workshop.selftests()?;
    Ok(move |arm: &str| {
        let boot = Boot::new(arm, Machine::Model).kernel(kernel.clone());
        boot.copy(&selftests, "/selftests")
    })
}

fn output(workshop: &Workshop, boot: &Boot, script: &str) -> Result<String> {
    let outcome = workshop.lab.run(&boot.clone().script(script))?;
    Ok(outcome.text()?)
}

/// The report of the programs that match `pattern`. Each has to succeed.
fn selftests(workshop: &Workshop, boot: &Boot, pattern: &str) -> Result<String> {
    let script = format!("cd /selftests; for test in {pattern}; do ./$test 2>&1; done");
    let report = output(workshop, boot, &script)?;
    println!("{report}");
    Ok(report)
}

fn monitors_branches(workshop: &Workshop, boot: &Boot) -> Result<()> {
    for (cpu, variant) in [("cannonlake", "intel"), ("icelake", "wary")] {
        let boot = boot.clone().cpu(cpu).cpus(2).threads(1);
        let script = format!("/selftests/branch_test -v {variant} 2>&1");
        Ktap::all_passed(&output(workshop, &boot, &script)?)?;
    }
    Ok(())
}

fn records(workshop: &Workshop, boot: &Boot) -> Result<()> {
    let script = "wary record --json -e instructions --period 2^14 -o /tmp/out.jsonl \
                      sh -c 'cat /sys/module/wary_pmu/parameters/owner'
                  cat /tmp/out.jsonl";
    let text = output(workshop, boot, script)?;
    let (owner, samples) = text.split_once('\n').context("no owner")?;
    assert_eq!(owner, "recorder 0");
    let mut instructions = 0;
    for line in samples.lines() {
        let sample: Value = serde_json::from_str(line)?;
        instructions += sample["instructions"].as_u64().context("no count")?;
    }
    assert!(samples.lines().count() > 1 && instructions > 0, "{text}");
    Ok(())
}

#[test]
#[ignore = "slow: builds a kernel"]
fn strict_mode_and_the_counters_work_without_the_detector() -> Result<()> {
    let workshop = Workshop::open()?;
    let list = workshop.series.list();
    let (earlier, _) = list.split_once("\n# 4.").context("no fourth group")?;
    workshop.check_out(earlier.matches(".patch").count())?;
    let boot = build(&workshop, "strict", "")?;

    // Detect mode does not exist before its monitor does.
    output(&workshop, &boot("wary-idle"), "test ! -e /sys/kernel/wary")?;

    let boot = boot("wary-strict").cpus(2).threads(2);
    let boot = boot.append(CORE_SCHEDULING).append("nmi_watchdog=0");
    let script = "cd /sys/kernel/wary; echo *; cat mode skipped /proc/self/wary_level";
    assert_eq!(
        output(&workshop, &boot, script)?,
        "mode skipped smt stats text\nstrict\npti verw ibrs rsb\nisolated\n"
    );
    // This kernel has no cgroups, and this CPU has no thunks and no event for mispredicted returns.
    let able = "$(ls *_test | grep -Ev 'cgroup|pardon|twin|branch')";
    let report = selftests(&workshop, &boot, able)?;
    Ktap::passed_but_for(&report, &["BPF JIT", "memory controller", "FUSE"])?;
    monitors_branches(&workshop, &boot)?;
    records(&workshop, &boot)
}

#[test]
#[ignore = "slow: builds a kernel"]
fn the_counters_work_without_config_wary() -> Result<()> {
    let workshop = Workshop::open()?;
    workshop.check_out_all()?;
    let boot = build(&workshop, "counters", "WARY CPU_MITIGATIONS")?("patched-stock");
    let boot = boot.append("nmi_watchdog=0");

    let script = "test ! -e /proc/self/wary_level; stat -c %a /dev/wary-record";
    assert_eq!(output(&workshop, &boot, script)?, "600\n");
    Ktap::all_passed(&selftests(&workshop, &boot, "record_test")?)?;
    let report = selftests(&workshop, &boot, "pmu_access_test")?;
    let skipped = Ktap::parse(&report).skipped;
    assert!(
        matches!(&skipped[..], [only] if only.contains("the monitor cannot run here")),
        "{skipped:?}"
    );
    monitors_branches(&workshop, &boot)?;
    records(&workshop, &boot)
}
