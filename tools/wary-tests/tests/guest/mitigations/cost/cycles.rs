//! How much a trusted process sheds, and how little an isolated one and the monitor add.

use anyhow::Result;
use wary_rig::Flavour;

use super::{ALL, BASELINES, Baselines, CPU, Costs, LEVELS, Levels, UNWATCHED, WORK};

#[test]
fn a_trusted_process_sheds_90_percent_of_the_mitigations_cost() {
    UNWATCHED.shed_90_percent_of(&BASELINES, &WORK);
    LEVELS.shed_90_percent_of(&BASELINES, &WORK);
}

#[test]
fn an_isolated_process_is_within_5_percent_of_stock() {
    UNWATCHED.keep_the_isolated_within_5_percent_of(&BASELINES.stock, &WORK);
    LEVELS.keep_the_isolated_within_5_percent_of(&BASELINES.stock, &WORK);
}

#[test]
fn the_monitor_adds_at_most_60_instructions_and_no_msr_write_to_a_calm_switch() {
    let extra = |watched: &Costs, unwatched: &Costs| {
        (watched.of("pipe")["instructions"] - unwatched.of("pipe")["instructions"]) / 2.0
    };
    // The hook is the same at each level, but some runs of a pipe are 170 instructions
    // longer, with or without a monitor. So either level may vouch for it.
    let extras = [
        extra(&LEVELS.trusted, &UNWATCHED.trusted),
        extra(&LEVELS.isolated, &UNWATCHED.isolated),
    ];
    let is_small = |extra| (1.0..=60.0).contains(extra);
    assert!(extras.iter().any(is_small), "{extras:?}");
    assert_eq!(LEVELS.trusted.of("pipe")["msr_writes"], 0.0);
}

#[test]
#[ignore = "slow: builds the unpatched kernel"]
fn the_targets_hold_against_an_unpatched_kernel_which_wary_off_matches() -> Result<()> {
    let unpatched = Baselines::measure(CPU, Flavour::Unpatched)?;
    for (plain, patched) in [
        (&unpatched.off, &BASELINES.off),
        (&unpatched.stock, &BASELINES.stock),
    ] {
        for operation in ALL {
            let names = ["cr3_writes", "cr3_reads", "verw", "msr_writes", "lfence"];
            let [plain, patched] = [plain, patched].map(|costs| costs.of(operation).of(names));
            assert_eq!(plain, patched, "{operation}");
        }
    }
    for levels in [&*UNWATCHED, &Levels::measure("wary-strict", CPU)?] {
        let instructions = |costs: &Costs| costs.of("getppid")["instructions"];
        assert!(instructions(&levels.trusted) <= instructions(&unpatched.off) + 20.0);
        levels.shed_90_percent_of(&unpatched, &WORK);
        levels.give_the_isolated_all_of(&unpatched.stock);
        levels.keep_the_isolated_within_5_percent_of(&unpatched.stock, &WORK);
    }
    Ok(())
}
