//! Which copy a process has, and why a machine may have only the stock one.

use anyhow::{Context, Result};
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::ktap::Ktap;
use wary_tests::shell::Shell;
use wary_tests::{lab, sections, wait};

use super::{SAME_BRANCHES, careless, milan, mutant, with_selftests, zen3};

const A_KPROBE: &str = "global.a_kprobe_on_a_plain_return_leaves_the_stock_text_as_it_was";
const ON_ANOTHER_CPU: &str = "global.a_rise_ends_the_twin_on_another_cpu";
const WHERE_IT_LAST_RAN: &str = "global.a_rise_ends_the_twin_where_the_process_last_ran";
const STALE: &str = "wary-counts total | grep -o '\"stale_tlb_hits\":[0-9]*'";
const NONE_STALE: &str = "\"stale_tlb_hits\":0";

/// The model's TLB has PCIDs, and counts each use of a copy that the page tables no longer give.
pub fn passes(boot: Boot) -> Result<()> {
    let boot = with_selftests(boot)?.with("wary-counts");
    let guest = sections::run(boot, &[("report", "twin_test"), ("stale", STALE)])?;
    Ktap::all_passed(&guest["report"])?;
    assert_eq!(guest["stale"], NONE_STALE);
    Ok(())
}

#[test]
fn only_the_trusted_have_the_twin_on_zen_3() -> Result<()> {
    passes(zen3("wary-strict"))
}

#[test]
fn only_the_trusted_have_it_on_ice_lake_with_five_levels() -> Result<()> {
    passes(zen3("wary-idle").cpu("icelake,+la57"))
}

/// The model boots without KASLR.
#[test]
fn it_works_with_kaslr() -> Result<()> {
    let script =
        format!("dmesg | grep -q nokaslr || twin_test -r {SAME_BRANCHES} -r {ON_ANOTHER_CPU}");
    let boot = with_selftests(milan("wary-idle"))?.script(script);
    Ktap::all_passed(&lab().run(&boot)?.text()?).map(drop)
}

#[test]
#[ignore = "slow: two more boots"]
fn only_the_trusted_have_it_without_pcids_and_with_core_scheduling() -> Result<()> {
    passes(zen3("wary-idle").cpu("zen3,-pcid,-invpcid"))?;
    passes(zen3("wary-strict").threads(2).append("wary.core_sched=1"))
}

#[test]
#[ignore = "slow: builds a kernel with four faults"]
fn the_selftests_notice_each_missing_mechanism() -> Result<()> {
    let mutant = with_selftests(zen3("wary-idle").kernel(mutant()?))?;
    let tests = [WHERE_IT_LAST_RAN, ON_ANOTHER_CPU, A_KPROBE];
    let guest = sections::run(mutant, &tests.map(|it| (it, format!("twin_test -r {it}"))))?;
    for name in tests {
        assert_eq!(Ktap::parse(&guest[name]).failed.len(), 1, "{}", guest[name]);
    }
    Ok(())
}

#[test]
fn where_the_twin_is_not_safe_the_text_is_stock_and_says_why() -> Result<()> {
    const SIBLING: &str = "stock: strict mode cannot rule out an untrusted SMT sibling";
    const THROUGH: &str = "Vulnerable: to trusted processes and through them (wary)";
    const ALL: &str = "verw rsb untrain thunks";
    let vouched = "wary.trust_topology=1";
    let both = "wary.trust_topology=1 wary.trust_barrier=1";
    #[rustfmt::skip]
    let cases = [
        // A guest is not told of the microcode.
        ("wary-strict", "zen3,hypervisor=on", vouched, "stock: IBPB lacks the microcode for SRSO", "verw", "Vulnerable: Safe RET"),
        ("wary-strict", "zen3,hypervisor=on", "wary.trust_barrier=1", SIBLING, "verw", "Vulnerable: Safe RET"),
        ("wary-strict", "zen3,hypervisor=on", both, "twin", ALL, "Vulnerable: to trusted processes (wary); all others: Vulnerable: Safe RET"),
        ("wary-strict", "zen3,hypervisor=on,-ibpb", both, "stock: the CPU has no IBPB", "verw", "Vulnerable: Safe RET"),
        ("wary-idle", "zen3,hypervisor=on", "", "twin", ALL, THROUGH),
        ("wary-strict", "icelake", "", "stock: IBPB may lack the microcode for ITS", "bhb", "Mitigation"),
        ("wary-idle", "icelake", "", "twin", "bhb thunks", THROUGH),
        ("wary-idle", "zen3", "pti=on", "stock: PTI needs the second page of each PGD", "pti verw rsb untrain", "Vulnerable: to trusted processes (wary)"),
    ];
    for (arm, cpu, options, text, skipped, start) in cases {
        let file = match cpu {
            "icelake" => "indirect_target_selection",
            _ => "spec_rstack_overflow",
        };
        let script = format!(
            "cd /sys/kernel/wary; cat text skipped /sys/devices/system/cpu/vulnerabilities/{file}"
        );
        let boot = Boot::new(arm, Machine::Model).cpu(cpu).append(options);
        let said = lab().run(&boot.script(script))?.text()?;
        // Only Linux 6.12 runs a VERW for TSA in a guest that is not shown the microcode.
        let skipped = match cpu.contains("hypervisor=on") && !wary_tests::on_linux_6_12() {
            false => skipped,
            true => skipped.strip_prefix("verw ").unwrap_or("none"),
        };
        let expected = format!("{text}\n{skipped}\n{start}");
        assert!(
            said.starts_with(&expected),
            "{arm} {cpu} {options}:\n{said}"
        );
    }
    Ok(())
}

#[test]
fn strict_mode_leaves_the_twin_while_smt_is_on() -> Result<()> {
    let turn = |state| {
        format!(
            "echo {state} >/sys/devices/system/cpu/smt/control; cat /sys/kernel/wary/skipped
             taskset 1 wary run --level trusted -- wary-counts read 1 | grep -o '\"return_misses\":[0-9]*'"
        )
    };
    let boot = zen3("wary-strict").cpus(2).threads(2).with("wary-counts");
    let guest = sections::run(boot, &[("off", turn("off")), ("on", turn("on"))])?;
    assert_eq!(guest["off"], "verw rsb untrain thunks\n\"return_misses\":0");
    let misses = guest["on"].strip_prefix("verw\n\"return_misses\":");
    assert!(
        misses.context("not stock")?.parse::<u32>()? >= 10,
        "{}",
        guest["on"]
    );
    Ok(())
}

#[test]
#[ignore = "slow: suspends the guest"]
fn the_twin_survives_suspend() -> Result<()> {
    let script = format!("{}; twin_test", wait::SUSPEND);
    let boot = with_selftests(zen3("wary-idle"))?;
    let mut guest = lab().start(&boot.command(["sh", "-c", &script]))?;
    wait::for_suspend_and_wake(&mut guest)?;
    Ktap::all_passed(&guest.wait()?.text()?).map(drop)
}

/// The second kernel gets a copy of the first one's files, and so runs this script again.
#[test]
#[ignore = "slow: builds the debug kernel"]
fn a_trusted_process_starts_another_kernel_which_has_a_twin_too() -> Result<()> {
    let script = format!(
        "[ ! -e /second ] || exec twin_test -r {SAME_BRANCHES}
        cd /; grep -qx twin /sys/kernel/wary/text; touch second
        find . -xdev ! -name image | cpio -o -H newc >/dev/shm/files 2>/dev/null
        kexec --kexec-syscall --load image --initrd /dev/shm/files --reuse-cmdline; kexec --exec"
    );
    // kexec-tools itself is not installed, since it can change how the host reboots.
    lab().require(&["libxenmisc4.17"])?;
    let image = std::fs::read(lab().kernel(Flavour::Debug)?.image)?;
    let boot = with_selftests(milan("wary-idle").flavour(Flavour::Debug))?
        .with(lab().unpack("kexec-tools")?.join("sbin/kexec"))
        .file("/image", image);
    Ktap::all_passed(&lab().run(&boot.script(script))?.text()?).map(drop)
}

#[test]
#[ignore = "slow: builds a kernel with seven faults"]
fn wary_selftest_notices_that_everybody_has_the_twin() -> Result<()> {
    let mut shell = Shell::start(zen3("wary-strict").kernel(careless()?))?;
    shell.fails("wary selftest", 1, "have the same text")?;
    shell.finish()
}
