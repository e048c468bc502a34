//! An IBPB and an RSB fill go between the levels, in both directions.

use anyhow::Result;
use wary_rig::Boot;
use wary_tests::counts::Survey;
use wary_tests::lab;

use super::{careless, mutant, zen3};

const TRIPS: u64 = 100;

fn exchange(first: &str, second: &str) -> String {
    format!(
        "wary run --level {first} -- wary-counts pipe {TRIPS} -- wary run --level {second} -- cat"
    )
}

/// For a round trip between the trusted, between the isolated, and between the two.
fn barriers(boot: Boot) -> Result<[u64; 3]> {
    let commands = [
        exchange("trusted", "trusted"),
        exchange("isolated", "isolated"),
        exchange("trusted", "isolated"),
    ];
    let survey = Survey::of_commands(boot, &commands)?;
    Ok(commands.map(|command| survey.counts(&command).of(["ibpb"])[0]))
}

#[test]
fn an_ibpb_goes_each_way_with_the_twin_and_one_way_without() -> Result<()> {
    assert_eq!(barriers(zen3("wary-idle"))?, [0, 0, 2]);
    assert_eq!(barriers(zen3("wary-idle").cpu("icelake"))?, [0, 0, 2]);
    assert_eq!(
        barriers(zen3("wary-idle").append("wary.twin=0"))?,
        [0, 0, 1]
    );
    Ok(())
}

#[test]
#[ignore = "slow: builds a kernel with four faults"]
fn a_missing_barrier_after_the_twin_is_noticed() -> Result<()> {
    assert_eq!(barriers(zen3("wary-idle").kernel(mutant()?))?, [0, 0, 1]);
    Ok(())
}

/// Ice Lake has no fill at a context switch, so these are all that there are.
fn fills(boot: Boot) -> Result<[u64; 2]> {
    let hits = "awk '{ print $2 }' kprobe_profile";
    let start = "cd /sys/kernel/tracing; echo p wary_fill_rsb >kprobe_events; echo 1 >events/kprobes/enable";
    let after = |second| format!("{} >/dev/null; {hits}", exchange("trusted", second));
    let steps = [
        ("same", format!("{start}; {}", after("trusted"))),
        ("mixed", after("isolated")),
    ];
    let survey = Survey::take(boot.cpu("icelake"), &steps)?;
    Ok([survey.text("same").parse()?, survey.text("mixed").parse()?])
}

#[test]
fn the_rsb_is_filled_each_way() -> Result<()> {
    let [same, mixed] = fills(zen3("wary-idle"))?;
    assert!(same < 10 && mixed >= 2 * TRIPS, "{same} and {mixed}");
    Ok(())
}

#[test]
#[ignore = "slow: builds a kernel with seven faults"]
fn missing_fills_refusals_and_entry_barriers_are_noticed() -> Result<()> {
    let careless = |arm| anyhow::Ok(zen3(arm).kernel(careless()?));
    assert_eq!(fills(careless("wary-idle")?)?, [0, 0]);

    // This guest has both reasons to keep the stock text.
    let guest = careless("wary-strict")?.cpu("zen3,hypervisor=on");
    let text = lab().run(&guest.script("cat /sys/kernel/wary/text"))?;
    assert_eq!(text.text()?, "twin\n");

    let entries =
        ["getppid", "fault"].map(|way| format!("wary run --level isolated wary-counts {way}"));
    let boot = careless("wary-idle")?.append("spec_rstack_overflow=ibpb wary.twin=0");
    let survey = Survey::of_commands(boot, &entries)?;
    assert_eq!(entries.map(|it| survey.counts(&it)["ibpb"]), [0.0; 2]);
    Ok(())
}
