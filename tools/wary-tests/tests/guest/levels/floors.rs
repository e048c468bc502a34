//! Floors and pardons under storms on parallel vCPUs, and against missing mechanisms.

use std::time::Duration;

use anyhow::{Context, Result};
use wary_rig::{Boot, Flavour, Machine};
use wary_tests::knockout::{self, Guest, Knockout, RETURN_TRUE, RETURN_ZERO};
use wary_tests::ktap::Ktap;
use wary_tests::lab;
use wary_tests::selftests::{self, MOUNT_CGROUPS};

#[rustfmt::skip]
const MECHANISMS: &[Knockout] = &[
    ("wary_heed_cgroup", RETURN_ZERO, "cgroup_test", &[
        "groups.a_write_raises_the_subtree_and_nothing_else",
        "groups.one_thread_under_a_floor_raises_its_process",
    ]),
    ("cgroup_wary_join", RETURN_ZERO, "cgroup_test", &[
        "groups.a_move_raises_and_the_way_back_does_not_lower",
        "groups.a_grant_ends_on_leaving_and_when_taken_back",
    ]),
    ("cgroup_wary_fork", RETURN_ZERO, "cgroup_test", &[
        "groups.a_clone_into_a_floor_starts_there",
        "groups.a_users_vfork_raises_the_parent",
    ]),
    ("cgroup_wary_leave", RETURN_ZERO, "cgroup_test", &[
        "groups.a_user_cannot_move_from_a_floor_to_a_grant",
        "groups.a_leader_that_stayed_behind_hides_no_floor",
        "groups.a_user_cannot_take_roots_vfork_from_under_a_floor",
    ]),
    ("cgroup_wary_level", RETURN_ZERO, "cgroup_test", &[
        "groups.roots_exec_does_not_get_under_a_floor",
    ]),
    ("cgroup_wary_level", RETURN_ZERO, "pardon_test", &[
        "pardon.keeps_the_floor_that_the_cgroup_has_now",
    ]),
    ("wary_raise_floor", RETURN_ZERO, "pardon_test", &[
        "pardon.keeps_what_a_process_or_its_parent_asked_for",
        "pardon.keeps_what_a_suspect_asked_for",
    ]),
    ("file_ns_capable", RETURN_TRUE, "cgroup_test", &[
        "owner.user.raises_but_neither_lowers_nor_grants",
        "owner.root_in_userns.raises_but_neither_lowers_nor_grants",
        "owner.user.gains_nothing_from_a_privileged_writer",
    ]),
    ("cap_capable", RETURN_ZERO, "pardon_test", &["pardon.is_for_root_alone"]),
];

fn boot(arm: &str, machine: Machine, flavour: Flavour) -> Result<Boot> {
    let boot = Boot::new(arm, machine).flavour(flavour).cpus(2).parallel();
    selftests::add(boot.deadline(Duration::from_secs(7200)))
}

/// Every kind of deed must have taken part.
fn storm(boot: Boot, changes: u64) -> Result<()> {
    let script = format!("{MOUNT_CGROUPS}; floor_storm {changes} 2>&1 || true");
    let text = lab().run(&boot.script(script))?.text()?;
    let passed = Ktap::all_passed(&text)?.passed;
    println!("{}", passed.join(", "));
    let counted = passed.iter().find_map(|line| line.strip_prefix("changes "));
    assert!(counted.context("no count")?.parse::<u64>()? >= changes);
    Ok(())
}

#[test]
fn in_a_short_storm_nothing_is_below_its_floor() -> Result<()> {
    let short = |arm| storm(boot(arm, Machine::Tcg, Flavour::Guest)?, 3000);
    short("wary-idle").and_then(|()| short("wary-strict"))
}

#[test]
#[ignore = "slow: a million changes on the debug kernel"]
fn a_million_changes_leave_no_warning() -> Result<()> {
    let half = |arm| storm(boot(arm, Machine::Tcg, Flavour::Debug)?, 500_000);
    half("wary-idle").and_then(|()| half("wary-strict"))
}

/// The model adds PCID and IBRS, or the twin text and untraining, for a pardon to turn off.
#[test]
#[ignore = "slow: a debug kernel on the model"]
fn pardons_on_modelled_cpus_leave_no_warning() -> Result<()> {
    let on = |cpu| {
        storm(
            boot("wary-perf", Machine::Model, Flavour::Debug)?.cpu(cpu),
            2000,
        )
    };
    on("skylake").and_then(|()| on("zen3"))
}

#[test]
fn the_selftests_of_floors_and_pardons_fail_without_their_mechanisms() -> Result<()> {
    let boot = selftests::add(Boot::new("wary-strict", Machine::Tcg))?;
    knockout::check(boot, MECHANISMS)
}

#[test]
#[ignore = "slow: storms that run until they meet a fault"]
fn the_storm_notices_a_missing_floor_and_a_users_way_down() -> Result<()> {
    let mut guest = Guest::start(boot("wary-strict", Machine::Tcg, Flavour::Guest)?)?;
    guest.shell.succeeds(MOUNT_CGROUPS)?;
    for (function, complaint) in [
        ("cgroup_wary_join", "below its floor"),
        ("cgroup_wary_leave", "a user has lowered its level"),
    ] {
        guest.without(function, RETURN_ZERO, |shell| {
            shell.fails("floor_storm 200000", 1, complaint)
        })?;
    }
    Ok(())
}
