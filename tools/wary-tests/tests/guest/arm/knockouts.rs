//! Each test fails on a kernel that lacks its mechanism.

use anyhow::Result;
use wary_rig::{Boot, Flavour, Mutation};
use wary_tests::arm;
use wary_tests::ktap::Ktap;

use super::{FORGETFUL, levels, pmu, tools, unpatched};

const WARY: &str = "arch/arm64/kernel/wary.c";
const AMU: &str = "drivers/perf/arm-amu.c";

const fn change(file: &'static str, from: &'static str, to: &'static str) -> Mutation<'static> {
    Mutation { file, from, to }
}

const NO_IPI: Mutation = change(
    WARY,
    "return cpu_online_mask;",
    "return cpumask_of(raw_smp_processor_id());",
);

/// The trap is upstream's, and has moved.
fn no_trap_for_guests() -> Mutation<'static> {
    match wary_tests::on_linux_6_12() {
        true => change(
            "arch/arm64/kvm/hyp/vhe/switch.c",
            "CPACR_ELx_TTA | CPTR_EL2_TAM",
            "CPACR_ELx_TTA",
        ),
        false => change(
            "arch/arm64/kvm/hyp/include/hyp/switch.h",
            "CPTR_EL2_TAM | CPACR_EL1_TTA",
            "CPACR_EL1_TTA",
        ),
    }
}

fn mutant(flags: &str, mutations: &[Mutation]) -> Result<Boot> {
    Ok(arm::boot("wary-strict", flags).kernel(arm::lab().mutant(Flavour::Guest, mutations)?))
}

fn failures(report: &str) -> String {
    Ktap::parse(report).failed.join(" ")
}

/// These faults do not touch each other's tests, and so share a build.
#[test]
#[ignore = "slow: builds for arm64"]
fn the_tests_of_the_activity_monitors_and_of_a_rise() -> Result<()> {
    let mut shell = pmu::shell(mutant(
        FORGETFUL,
        &[
            change("arch/arm64/mm/proc.S", "reset_amuserenr_el0 x0", ""),
            change("arch/arm64/mm/proc.S", "reset_amuserenr_el0 x1", ""),
            no_trap_for_guests(),
            change(AMU, "!event->parent && !perfmon_capable()", "false"),
            change(AMU, "if (!cpu->frozen)", "if (true)"),
            change(
                AMU,
                "\tcpu_pm_register_notifier(",
                "\tif (0) cpu_pm_register_notifier(",
            ),
            NO_IPI,
        ],
    )?)?;
    assert_eq!(
        failures(&shell.run(unpatched::DENIALS)?.1),
        "global.user_space_cannot_read_the_registers global.a_guest_neither_sees_nor_reads_them"
    );
    // Or perf itself would refuse.
    shell.succeeds("echo -1 >/proc/sys/kernel/perf_event_paranoid")?;
    assert_eq!(
        failures(&shell.run("amu_test -f pmu")?.1),
        "pmu.needs_perfmon_and_no_more pmu.a_group_covers_one_stretch_of_time"
    );
    assert!(pmu::through_power_downs(&mut shell)? < 0.9);
    assert!(failures(&shell.run("vectors_test")?.1).contains("change_under_a_running_thread"));
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_tests_of_a_switch_and_of_a_guests_monitor() -> Result<()> {
    let sticky = change(
        WARY,
        "\tapply_level(next);",
        "\tif (wary_level(next) == WARY_TRUSTED) apply_level(next);",
    );
    let kvm = change("arch/arm64/kvm/arm.c", "if (wary_enabled())", "if (0)");
    let mut shell = arm::shell(arm::with_selftests(mutant("", &[sticky, kvm])?)?)?;
    let failed = failures(&shell.run("vectors_test")?.1);
    assert!(
        failed.contains("follow_each_switch") && failed.contains("a_guests_monitor"),
        "{failed}"
    );
    let report = shell.json("wary selftest --json || true")?;
    assert!(
        tools::results(&report).contains("system_calls failed"),
        "{report}"
    );
    shell.finish()
}

#[test]
#[ignore = "slow: builds for arm64"]
fn the_storm() -> Result<()> {
    let deaf = change(WARY, "\tapply_level(current->active_mm);", "");
    let kernel = arm::lab().mutant(Flavour::Debug, &[deaf])?;
    let outcome = arm::lab().run(&levels::storm()?.kernel(kernel))?;
    assert!(
        outcome
            .kernel_warnings()
            .iter()
            .any(|it| it.contains("wary_assert_settled"))
    );
    Ok(())
}
