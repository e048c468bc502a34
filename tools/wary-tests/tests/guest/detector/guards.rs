//! A guard gives what isolation gives, shows in every tool, and is all that misses alone can earn.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::counts::Counts;
use wary_tests::knockout::{self, Guest, RETURN_ZERO};
use wary_tests::selftests;
use wary_tests::shell::Shell;

use super::{afresh, events};

const NO_VERDICTS: &str = "cd /sys/kernel/wary; echo 1000000 >gamma; echo 60000 >guard_ms; cd /tmp";
/// What these children leave unfinished raises the shell's guard.
const PROVOKE: &str = "for turn in $(seq 6); do wary-load flush-reload --bytes 4; done >/dev/null";

/// The counts of three mitigations, and of instructions.
type Entry = ([u64; 3], u64);

fn start(cpu: &str) -> Result<Guest> {
    let boot = Boot::new("wary", Machine::Model).cpu(cpu);
    Guest::start(boot.with("wary-load").with("wary-counts"))
}

/// What a system call executes, after `before`. The monitor's interrupts add a few instructions.
fn entry(shell: &mut Shell, before: &str, wrapper: &str) -> Result<Entry> {
    let text = shell.succeeds(&afresh(&format!("{before}; {wrapper} wary-counts getppid")))?;
    let counts: Counts = serde_json::from_str(&text)?;
    let [instructions] = counts.of(["kernel_instructions"]);
    Ok((
        counts.of(["cr3_writes", "verw", "msr_writes"]),
        instructions,
    ))
}

fn is_alike(one: Entry, other: Entry) -> bool {
    one.0 == other.0 && one.1.abs_diff(other.1) < 10
}

#[test]
fn a_guarded_process_enters_the_kernel_as_an_isolated_one_does() -> Result<()> {
    // Zen 3 sheds the thunks, which is what its count of instructions shows.
    for cpu in ["skylake", "zen3"] {
        let mut guest = start(cpu)?;
        guest.shell.succeeds(NO_VERDICTS)?;
        let trusted = entry(&mut guest.shell, "true", "")?;
        let isolated = entry(&mut guest.shell, "true", "wary run --level isolated --")?;
        assert!(!is_alike(trusted, isolated), "{cpu}: {trusted:?}");
        let guarded = entry(&mut guest.shell, PROVOKE, "")?;
        assert!(
            is_alike(guarded, isolated),
            "{cpu}: {guarded:?}, {isolated:?}"
        );
        let without =
            guest.without("wary_raise_guard", RETURN_ZERO, |it| entry(it, PROVOKE, ""))?;
        assert!(
            is_alike(without, trusted),
            "{cpu}: {without:?}, {trusted:?}"
        );
        guest.shell.finish()?;
    }
    Ok(())
}

#[test]
fn every_tool_shows_a_guard() -> Result<()> {
    let mut shell = start("skylake")?.shell;
    shell.succeeds(NO_VERDICTS)?;
    shell.succeeds(
        "wary watch --json >watched 2>said & watcher=$!
         until test -s said; do sleep 0.01; done
         su user -c 'exec wary-load flush-reload --forever' >/dev/null & probe=$!
         sleep 0.02; kill -STOP $probe",
    )?;
    shell.succeeds(
        "grep '^Wary:.trusted reason=default score=[0-9]* guarded=1$' /proc/$probe/status",
    )?;
    let status = shell.json("wary status --json $probe")?;
    assert!(
        status["level"] == "trusted" && status["guarded"] == true,
        "{status}"
    );
    shell.succeeds("wary status | grep guarded | grep wary-load")?;
    shell.prints(
        "wary metrics | grep ^wary_guarded_processes",
        "wary_guarded_processes 1",
    )?;
    shell.wait_until(r#"grep '"event":"guard"' watched | grep -q "\"pid\":$probe,""#)?;

    shell.succeeds("wary trace su user -c 'wary-load flush-reload --bytes 32'")?;
    let replay = shell.json("wary replay --json")?;
    assert_eq!(replay["recorded_guards"], 1, "{replay}");
    assert_eq!(replay["programs"]["wary-load"]["guards"], 1, "{replay}");
    let other = shell.json("wary replay --json --set rule=surplus")?;
    assert_eq!(other["programs"]["wary-load"]["guards"], 0, "{other}");
    shell.succeeds("kill -9 $probe $watcher")?;
    shell.finish()
}

/// Whether the command got a guard, and whether it got a verdict.
fn answers(shell: &mut Shell, command: &str) -> Result<[bool; 2]> {
    Ok(events(shell, ["guard", "verdict"], command)?.map(|count| count > 0))
}

#[test]
fn a_verdict_needs_timed_accesses_and_needs_no_misses() -> Result<()> {
    let mut guest = start("skylake")?;
    let chase = "wary-load chase --megabytes 32 --huge --steps 200000";
    let flushes = "wary-load flush-flush --bytes 256";
    assert_eq!(answers(&mut guest.shell, chase)?, [true, false]);
    assert_eq!(answers(&mut guest.shell, flushes)?, [true, true]);
    let blind = guest.without("arch_wary_trap_clock", RETURN_ZERO, |it| {
        answers(it, flushes)
    })?;
    assert_eq!(blind, [false, false]);

    guest
        .shell
        .succeeds("echo surplus >/sys/kernel/wary/rule")?;
    assert_eq!(answers(&mut guest.shell, chase)?, [false, true]);
    assert_eq!(answers(&mut guest.shell, flushes)?, [false, false]);
    guest.shell.finish()
}

/// Ten times, since the pause of a census is drawn at random.
#[test]
fn a_new_program_cannot_probe_within_the_pause_of_a_census() -> Result<()> {
    let mut shell = start("skylake")?.shell;
    for _ in 0..10 {
        let [guarded, _] = answers(&mut shell, "wary-load flush-flush --bytes 64")?;
        assert!(guarded);
    }
    shell.finish()
}

#[test]
#[ignore = "slow: runs each selftest twice"]
fn the_selftests_fail_without_their_mechanisms() -> Result<()> {
    let knockouts: [knockout::Knockout; 6] = [
        (
            "wary_review_guard",
            RETURN_ZERO,
            "guard_test",
            &["guard.goes_up_and_lapses"],
        ),
        (
            "wary_pass_guard",
            RETURN_ZERO,
            "guard_test",
            &["guard.passes_through_fork_and_exec"],
        ),
        (
            "wary_nudge_cpus",
            RETURN_ZERO,
            "guard_test",
            &["guard.reaches_a_running_thread_while_the_one_that_raised_it_sleeps"],
        ),
        (
            "wary_drop_guard",
            RETURN_ZERO,
            "guard_test",
            &["guard.passes_through_fork_and_exec"],
        ),
        (
            "wary_is_timed_access",
            RETURN_ZERO,
            "guard_test",
            &["guard.only_fenced_timings_lead_to_a_verdict"],
        ),
        (
            "wary_update_tsd",
            RETURN_ZERO,
            "guard_test",
            &["guard.allowing_reads_does_not_end_a_census"],
        ),
    ];
    knockout::check(selftests::boot("wary")?, &knockouts)
}
