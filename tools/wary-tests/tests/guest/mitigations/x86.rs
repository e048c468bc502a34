//! The tree's own x86 and membarrier selftests give the unpatched kernel's results at every level.

use std::time::Duration;

use anyhow::Result;
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::sections::{self, Sections};
use wary_tests::{kselftest, selftests};

/// These reach the rare ways out of the kernel.
const RARE_EXITS: [&str; 6] = [
    "sigreturn_32",
    "sigreturn_64",
    "single_step_syscall_32",
    "single_step_syscall_64",
    "syscall_nt_32",
    "sysret_rip_64",
];

const BOTH_WIDTHS: &str = "check_initial_reg_state fsgsbase_restore ioperm iopl ldt_gdt \
    mov_ss_trap nx_stack ptrace_syscall sigaltstack sigreturn sigtrap_loop single_step_syscall \
    syscall_arg_fault syscall_nt sysret_ss_attrs test_mremap_vdso test_vsyscall";
const ONLY_32: &str = "entry_from_vm86 test_FCMOV test_FCOMI test_FISTTP test_syscall_vdso \
    unwind_vdso vdso_restorer";
const ONLY_64: &str = "amx corrupt_xstate_header fsgsbase lam syscall_numbering sysret_rip \
    test_shadow_stack";
/// QEMU 7.2 lets an Intel CPU run the first one's SYSCALL, which crashes any kernel.
/// The others would take the model many minutes.
const NOT_ON_THE_MODEL: [&str; 4] = [
    "syscall_arg_fault_32",
    "ldt_gdt_32",
    "ldt_gdt_64",
    "syscall_numbering_64",
];

const MEMBARRIER: [&str; 2] = [
    "membarrier_test_single_thread",
    "membarrier_test_multi_thread",
];

const WAYS: [(&str, &str); 3] = [
    ("trusted", "wary run --level trusted --"),
    ("isolated", "wary run --level isolated --"),
    ("raised", "raise_midway"),
];

/// `entry_from_vm86` ends in a fork that it does not wait for. The child prints the buffered
/// output again, which may or may not be in time to be read.
fn without_a_second_copy<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let (first, second) = lines.split_at(lines.len() / 2);
    if first == second { first } else { lines }
}

/// The exit status, and how often each kind of verdict was printed. The lines hold addresses.
fn result(output: &str) -> String {
    let mut lines = Vec::from_iter(output.lines().filter(|line| !line.is_empty()));
    let status = lines.pop().unwrap_or_default();
    let lines = without_a_second_copy(&lines);
    let count = |mark: &&str| lines.iter().filter(|line| line.starts_with(mark)).count();
    let counts = ["[OK]", "[FAIL]", "[SKIP]", "ok ", "not ok "]
        .iter()
        .filter(|mark| count(mark) > 0)
        .map(|mark| format!(", {} {}", count(mark), mark.trim()));
    status.to_owned() + &String::from_iter(counts)
}

#[test]
fn only_a_copy_of_the_whole_output_is_left_out() {
    let once = "[RUN] a\n[OK]\n[RUN] b\n[OK]\n";
    assert_eq!(result(&format!("{once}\nexit 0")), "exit 0, 2 [OK]");
    assert_eq!(result(&format!("{once}{once}\nexit 0")), "exit 0, 2 [OK]");
    assert_eq!(result(&format!("{once}[OK]\n\nexit 1")), "exit 1, 3 [OK]");
}

/// On a busy host a short test can end before `raise_midway` wakes. That says nothing of the
/// kernel, so it alone is tried again.
fn script(launcher: &str, test: &str) -> String {
    format!(
        "for _ in $(seq 20); do
            {launcher} {test} >output 2>&1; status=$?
            grep -q '^raise_midway: the program always ended first' output || break
        done
        cat output; echo; echo exit $status"
    )
}

fn run(boot: Boot, x86: &[&str], ways: &[(&str, &str)]) -> Result<Sections> {
    let boot = kselftest::add(boot, "x86", x86)?;
    let boot = kselftest::add(boot, "membarrier", &MEMBARRIER)?;
    let mut scripts = Vec::new();
    for (way, launcher) in ways {
        for test in x86.iter().chain(&MEMBARRIER) {
            scripts.push((format!("{test} {way}"), script(launcher, test)));
        }
    }
    sections::run(boot.cpus(2).deadline(Duration::from_secs(3600)), &scripts)
}

/// SMAP is off because QEMU 7.2 makes some of user mode's far calls as the kernel.
fn intel(arm: &str) -> Boot {
    Boot::new(arm, Machine::Model).cpu("skylake,-smap")
}

/// Only AMD's CPUs have the 32-bit SYSCALL entry.
fn amd(arm: &str) -> Boot {
    let boot = Boot::new(arm, Machine::Tcg).cpu("EPYC,-smap,check=off");
    boot.append("pti=on")
}

fn compare(x86: &[&str], machine: fn(&str) -> Boot, baseline: Flavour) -> Result<()> {
    let stock = run(machine("stock").flavour(baseline), x86, &[("stock", "")])?;
    let wary = run(selftests::add(machine("wary-idle"))?, x86, &WAYS)?;

    let mut differences = Vec::new();
    for test in x86.iter().chain(&MEMBARRIER) {
        let expected = result(&stock[&format!("{test} stock")]);
        println!("{test}: {expected}");
        // Agreeing on a test that never started would prove nothing.
        if RARE_EXITS.contains(test) || MEMBARRIER.contains(test) {
            assert!(expected.starts_with("exit 0, "), "{test}: {expected}");
        }
        for (way, _) in WAYS {
            let got = result(&wary[&format!("{test} {way}")]);
            if got != expected {
                differences.push(format!("{test}, {way}: {got}; on stock: {expected}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

/// The baseline is `wary=off`, which saves a build.
#[test]
fn the_rare_exits_work_at_every_level() -> Result<()> {
    compare(&RARE_EXITS, intel, Flavour::Guest)
}

fn compare_those(wanted: fn(&str) -> bool, machine: fn(&str) -> Boot) -> Result<()> {
    let mut names = Vec::new();
    for (bits, only) in [(32, ONLY_32), (64, ONLY_64)] {
        let stems = BOTH_WIDTHS.split(' ').chain(only.split(' '));
        names.extend(stems.map(|stem| format!("{stem}_{bits}")));
    }
    let names = names.iter().map(String::as_str).filter(|name| wanted(name));
    compare(&Vec::from_iter(names), machine, Flavour::Unpatched)
}

#[test]
#[ignore = "slow: builds the unpatched kernel, and runs each selftest four ways"]
fn the_selftests_give_the_unpatched_kernels_results_on_the_model() -> Result<()> {
    compare_those(|name| !NOT_ON_THE_MODEL.contains(&name), intel)
}

#[test]
#[ignore = "slow: builds the unpatched kernel, and runs each selftest four ways"]
fn the_32_bit_selftests_and_the_rest_give_them_on_an_amd_cpu() -> Result<()> {
    compare_those(
        |name| name.ends_with("_32") || NOT_ON_THE_MODEL.contains(&name),
        amd,
    )
}
