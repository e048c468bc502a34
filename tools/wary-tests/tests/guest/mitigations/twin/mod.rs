//! The twin of the kernel's text: who runs it, what keeps the levels apart, and what it survives.

mod barriers;
mod broadcast;
mod choice;
mod patching;

use anyhow::Result;
use wary_rig::{Boot, Flavour, Kernel, Machine, Mutation};
use wary_tests::{lab, selftests};

const SAME_BRANCHES: &str = "copies.differ_only_by_plain_branches";

fn zen3(arm: &str) -> Boot {
    Boot::new(arm, Machine::Model).cpu("zen3")
}

fn with_selftests(boot: Boot) -> Result<Boot> {
    selftests::add(boot.cpus(2))
}

/// Plain TCG, whose CPUs run at once.
fn milan(arm: &str) -> Boot {
    Boot::new(arm, Machine::Tcg).cpu("EPYC-Milan,check=off")
}

/// Most of these are inlined, and so beyond a knockout.
fn mutant() -> Result<Kernel> {
    let tlb = "arch/x86/mm/tlb.c";
    let mutations = [
        (tlb, "|= wary_twin_choose", "|= 0 & wary_twin_choose"),
        (tlb, "if (wary_twin_choose(mm, asid))", "if (false)"),
        (tlb, "\t\twary_twin_chosen();", ""),
        (
            "arch/x86/kernel/kprobes/core.c",
            "wary_twin_restore_function(p->addr);",
            "{ }",
        ),
    ];
    built_with(&mutations)
}

/// It fills no RSB between levels, fears no sibling or barrier, untrains for nobody, and gives
/// everybody the twin.
fn careless() -> Result<Kernel> {
    let predictors = "arch/x86/kernel/wary/predictors.c";
    let mutations = [
        (predictors, "(old ^ new) & WARY_CPU_BRANCHES", "false"),
        (
            predictors,
            "wary_flush_predictors();\n\twary_fill_rsb();\n}",
            "wary_flush_predictors();\n}",
        ),
        (predictors, "if (trust_barrier)", "if (true)"),
        (
            "kernel/wary/smt.c",
            "wary_mode == WARY_STRICT && wary_siblings_exposed()",
            "false",
        ),
        ("arch/x86/entry/wary_macros.S", r"jz .Luntrain_\@;", ""),
        ("arch/x86/entry/wary_macros.S", r"; jz .Lfull_\@", ""),
        (
            "arch/x86/kernel/wary/cpu.c",
            "(flags & WARY_CPU_BRANCHES) && wary_twin",
            "wary_twin",
        ),
    ];
    built_with(&mutations)
}

fn built_with(faults: &[(&'static str, &'static str, &'static str)]) -> Result<Kernel> {
    let mutations = faults
        .iter()
        .map(|&(file, from, to)| Mutation { file, from, to });
    Ok(lab().mutant(Flavour::Guest, &Vec::from_iter(mutations))?)
}
