//! How much a trusted process sheds, and how little an isolated one and the monitor add.

use anyhow::Result;
use wary_rig::Flavour;
use wary_tests::lab;

use super::{ALL, BASELINES, Baselines, CPU, Costs, LEVELS, Levels, UNWATCHED, WORK, boot};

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
fn the_monitor_adds_at_most_60_instructions_and_no_msr_write_to_a_calm_switch() -> Result<()> {
    let extra = |watched: &Costs, unwatched: &Costs| {
        (watched.shortest_pipe - unwatched.shortest_pipe) / 2.0
    };
    let extras = [
        extra(&LEVELS.trusted, &UNWATCHED.trusted),
        extra(&LEVELS.isolated, &UNWATCHED.isolated),
    ];
    assert!(extras.iter().all(|extra| *extra <= 60.0), "{extras:?}");
    assert_eq!(LEVELS.trusted.of("pipe")["msr_writes"], 0.0);
    // The hook is smaller than what an address space's ID adds to a switch, so the difference
    // cannot show that there was a monitor.
    let state = boot("wary", CPU).script("cat /sys/kernel/wary/monitor_state");
    assert_eq!(lab().run(&state)?.text()?.trim(), "running");
    Ok(())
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
