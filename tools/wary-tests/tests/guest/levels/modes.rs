//! What the kernel says about itself in each mode, and when it refuses one.

use anyhow::Result;
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::lab;
use wary_tests::sections::{self, Sections};

const EXPOSED: &str = "Vulnerable: to trusted processes (wary); all others: ";

const SURVEY: [(&str, &str); 10] = [
    ("files", "ls /sys/kernel | grep wary"),
    ("line", "grep Wary: /proc/self/status"),
    ("level", "cat /proc/self/wary_level"),
    ("raise", "echo isolated >/proc/$$/wary_level"),
    ("grant", "echo none >/proc/thread-self/wary_exec"),
    (
        "vulnerabilities",
        "cd /sys/devices/system/cpu/vulnerabilities; grep . *",
    ),
    ("flags", "grep -m1 ^flags /proc/cpuinfo"),
    (
        "settings",
        "cd /sys/kernel/wary && grep . $(find * -maxdepth 0 -type f)",
    ),
    (
        "log",
        "dmesg | grep -i wary | grep -vi 'command line\\|Linux version'",
    ),
    ("raised", "grep Wary: /proc/$$/status"),
];

fn survey(boot: Boot) -> Result<Sections> {
    sections::run(boot, &SURVEY)
}

fn model(arm: &str) -> Boot {
    Boot::new(arm, Machine::Model)
}

/// The value in lines of `name:value`.
fn field<'a>(text: &'a str, name: &str) -> &'a str {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let found = pairs.find(|(key, _)| *key == name);
    found.unwrap_or_else(|| panic!("no {name} in:\n{text}")).1
}

fn assert_off(guest: &Sections) {
    for name in ["files", "line", "raised"] {
        assert_eq!(guest[name], "", "{name}");
    }
    for name in ["level", "raise", "grant"] {
        assert!(guest[name].contains("not supported"), "{}", guest[name]);
    }
    assert!(!guest["vulnerabilities"].contains("wary"));
}

/// Checks that the files `changed`, and no others, admit to skipping, and keep the stock text.
fn assert_exposed(guest: &Sections, stock: &Sections, changed: &[&str]) {
    for line in stock["vulnerabilities"].lines() {
        let (name, text) = line.split_once(':').expect("grep names the file");
        let prefix = if changed.contains(&name) { EXPOSED } else { "" };
        let got = field(&guest["vulnerabilities"], name);
        assert_eq!(got, format!("{prefix}{text}"), "{name}");
    }
}

#[test]
fn off_shows_nothing_and_detect_owns_up_to_what_it_skips() -> Result<()> {
    let off = survey(model("stock"))?;
    assert_off(&off);
    assert_eq!(off["log"], "");

    let detect = survey(model("wary-idle"))?;
    assert!(detect["line"].starts_with("Wary:\ttrusted reason=default"));
    assert!(detect["raised"].starts_with("Wary:\tisolated reason=request"));
    assert_eq!(field(&detect["settings"], "skipped"), "pti verw ibrs rsb");
    assert_eq!(field(&detect["settings"], "smt"), "off");
    assert_eq!(field(&detect["settings"], "monitor_state"), "off");
    assert_exposed(&detect, &off, &SKIPPED_ON_SKYLAKE);
    Ok(())
}

const SKIPPED_ON_SKYLAKE: [&str; 5] = [
    "meltdown",
    "mds",
    "mmio_stale_data",
    "retbleed",
    "spectre_v2",
];

#[test]
#[ignore = "slow: builds the unpatched kernel"]
fn switched_off_it_reads_like_the_unpatched_kernel() -> Result<()> {
    let unpatched = survey(model("stock").flavour(Flavour::Unpatched))?;
    let off = survey(model("stock"))?;
    assert!(unpatched["vulnerabilities"].contains("meltdown:Mitigation: PTI"));
    for name in ["files", "line", "vulnerabilities", "flags", "log"] {
        assert_eq!(off[name], unpatched[name], "{name}");
    }
    Ok(())
}

#[test]
fn what_cannot_work_is_refused_with_a_reason() -> Result<()> {
    for (options, reason) in [
        ("wary=strict mitigations=off", "mitigations=off"),
        ("wary=detectt", "detectt"),
        ("wary=strict clearcpuid=smep", "without SMEP"),
    ] {
        let guest = survey(Boot::new("stock", Machine::Tcg).append(options))?;
        assert_off(&guest);
        assert!(guest["log"].contains(reason), "{}", guest["log"]);
    }
    Ok(())
}

/// Plain TCG has no counters, so this boot also shows a blind monitor.
#[test]
fn bad_boot_options_keep_their_defaults_and_a_missing_pmu_is_reported() -> Result<()> {
    let options = "wary=detect wary.window=5 wary.gamma=0 wary.monitor=fast wary.phi1=x \
                   wary.core_sched=2 wary.alpha=7 wary.quarantine_cpus=0";
    let guest = survey(Boot::new("stock", Machine::Tcg).append(options))?;
    let setting = |name| field(&guest["settings"], name);
    for (name, default) in [
        ("window", "1048576"),
        ("gamma", "100"),
        ("monitor", "perf"),
        ("phi1", "900"),
    ] {
        assert_eq!(setting(name), default, "{name}");
        assert!(guest["log"].contains(name), "{name}: {}", guest["log"]);
    }
    assert!(guest["log"].contains("core_sched"), "{}", guest["log"]);
    assert_eq!([setting("alpha"), setting("quarantine_cpus")], ["7", "0"]);

    assert!(setting("monitor_state").starts_with("blind: "));
    assert!(guest["line"].starts_with("Wary:\tisolated reason=unwatched"));
    Ok(())
}

#[test]
fn smt_is_reported_and_keeps_the_branch_defences_global_in_strict_mode() -> Result<()> {
    let (guest, metal) = ("skylake-vm", "skylake");
    let vouched = "wary.core_sched=1 wary.trust_topology=1";
    #[rustfmt::skip]
    let cases = [
        ("wary-idle", metal, "", "exposed", "pti verw ibrs rsb"),
        ("wary-strict", metal, "", "exposed", "pti verw"),
        ("wary-strict", metal, "wary.core_sched=1", "core-scheduling", "pti verw ibrs rsb"),
        ("wary-strict", metal, "nosmt=force", "off", "pti verw ibrs rsb"),
        // A host may put any two virtual CPUs on one core, whatever the guest does.
        ("wary-idle", guest, "nosmt=force", "unknown", "pti verw bhb ibrs rsb"),
        ("wary-strict", guest, "nosmt=force", "unknown", "pti verw"),
        ("wary-strict", guest, "wary.core_sched=1", "unknown", "pti verw"),
        ("wary-strict", guest, vouched, "core-scheduling", "pti verw bhb ibrs rsb"),
    ];
    for (arm, cpu, options, smt, skipped) in cases {
        let guest = survey(model(arm).cpu(cpu).cpus(2).threads(2).append(options))?;
        let got = ["smt", "skipped"].map(|name| field(&guest["settings"], name));
        assert_eq!(got, [smt, skipped], "{arm} {cpu} {options}");
        let retbleed = field(&guest["vulnerabilities"], "retbleed");
        let start = match (skipped.contains("ibrs"), smt) {
            (false, _) => "Mitigation: IBRS",
            (true, "exposed" | "unknown") => {
                "Vulnerable: to trusted processes and their SMT siblings (wary)"
            }
            (true, _) => EXPOSED,
        };
        assert!(retbleed.starts_with(start), "{arm} {options}: {retbleed}");
    }
    Ok(())
}

#[test]
fn each_change_of_level_is_traced_and_the_log_is_rate_limited() -> Result<()> {
    let changes = "cd /sys/kernel/tracing; echo 1 >events/wary/wary_level/enable
        sh -c 'echo $$; echo isolated >/proc/$$/wary_level; echo isolated >/proc/$$/wary_level
               echo suspected >/proc/$$/wary_level; exec wary run --level trusted -- /bin/true'";
    let flood = "for _ in $(seq 40); do (echo isolated >/proc/self/wary_level); done";
    let trace = "sed -n 's/.* wary_level: //p' trace";
    let log = "dmesg | sed -n 's/.*wary: pid/pid/p'";
    let guest = sections::run(
        Boot::new("wary-idle", Machine::Tcg),
        &[
            ("pid", changes),
            ("trace", trace),
            ("log", log),
            ("flood", flood),
            ("whole trace", trace),
            ("whole log", log),
        ],
    )?;
    let pid = &guest["pid"];
    let steps = [
        ("sh", "trusted", "isolated", "request"),
        ("sh", "isolated", "suspected", "request"),
        ("true", "suspected", "trusted", "granted"),
    ];
    let traced = steps.map(|(comm, from, to, reason)| {
        format!("pid={pid} level={to} from={from} reason={reason} comm={comm}")
    });
    let logged = steps
        .map(|(comm, from, to, reason)| format!("pid {pid} ({comm}): {from} -> {to} ({reason})"));
    assert_eq!(guest["trace"], traced.join("\n"));
    assert_eq!(guest["log"], logged.join("\n"));
    assert_eq!(guest["whole trace"].lines().count(), 43);
    assert!(guest["whole log"].lines().count() < 43);
    Ok(())
}

/// Linux takes any guest to have ITS unless it is told otherwise, and no CPU shows its microcode.
#[test]
fn strict_mode_keeps_ibrs_behind_a_barrier_that_may_be_incomplete() -> Result<()> {
    for (barrier, skips_ibrs) in [("0", false), ("1", true)] {
        let boot = Boot::new("wary-strict", Machine::Model).cpu("skylake,hypervisor=on");
        let boot = boot.append(format!(
            "wary.trust_topology=1 wary.trust_barrier={barrier}"
        ));
        let skipped = lab().run(&boot.script("cat /sys/kernel/wary/skipped"))?;
        assert_eq!(skipped.text()?.contains("ibrs"), skips_ibrs, "{barrier}");
    }
    Ok(())
}
