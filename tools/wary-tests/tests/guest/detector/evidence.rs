//! Evidence follows a probe through threads and children, and passes to no other user.

use anyhow::{Context, Result};
use wary_rig::{Boot, Machine};
use wary_tests::knockout::{Guest, RETURN_ZERO};
use wary_tests::lab;
use wary_tests::shell::Shell;

use super::{afresh, events};

const REPORT: &str = r#"sed -n "s/^Wary:.\([a-z]*\).*score=\([0-9]*\).*/\1 \2/p" /proc/$$/status"#;

/// Prints the level and score of a fresh shell, after it has run a command.
fn after(command: &str) -> String {
    afresh(&format!("{command} >/dev/null; {REPORT}"))
}

/// Runs a script from `after`, whose shell must still be trusted.
fn score(shell: &mut Shell, script: &str) -> Result<u32> {
    let seen = shell.succeeds(script)?;
    let score = seen.strip_prefix("trusted ").context(seen.clone())?;
    Ok(score.parse()?)
}

/// Each child probes for about half a window.
const BRIEF_CHILDREN: &str = "wary-load spectre-receiver --bytes 160 --spread processes --share 2";

fn verdicts(shell: &mut Shell, command: &str) -> Result<usize> {
    Ok(events(shell, ["verdict"], command)?[0])
}

#[test]
fn splitting_the_work_does_not_hide_it() -> Result<()> {
    ["timers", "surplus"]
        .into_iter()
        .try_for_each(splitting_under)
}

fn splitting_under(rule: &str) -> Result<()> {
    let boot = Boot::new("wary", Machine::Model).with("wary-load");
    let mut guest = Guest::start(boot.append(format!("wary.rule={rule}")))?;
    let brief_threads = "wary-load flush-reload --bytes 128 --spread threads --share 2";
    let pool = "wary-load flush-reload --bytes 128 --spread pool --share 16";
    let one_window_each = "wary-load flush-reload --bytes 128 --spread processes --share 8";
    for command in [BRIEF_CHILDREN, brief_threads, pool, one_window_each] {
        assert!(
            verdicts(&mut guest.shell, command)? > 0,
            "{rule}: {command}"
        );
    }
    // A child's timed accesses count whole, whatever the rule makes of its start.
    let on_starts = (rule == "surplus").then_some(("wary_discount_start", one_window_each));
    let on_exits = [
        ("wary_exit_process", BRIEF_CHILDREN),
        ("wary_exit_thread", brief_threads),
    ];
    for (function, command) in on_exits.into_iter().chain(on_starts) {
        let without = guest.without(function, RETURN_ZERO, |shell| verdicts(shell, command))?;
        assert_eq!(without, 0, "{rule}, without {function}");
    }

    // Too short for a verdict, but not for a score.
    let probe = "wary-load flush-reload --bytes 24";
    let mut score_after = |command: &str| score(&mut guest.shell, &after(command));
    let folded = score_after(probe)?;
    assert!((30..100).contains(&folded), "{folded}");
    assert!(score_after(&format!("su user -c \"{probe}\""))? < 10);
    // Children inherit it, and what they hand back is not counted twice.
    // The first twenty fill the window that the probe left unfinished.
    let [many, three] = [20, 3].map(|it| format!("for n in $(seq {it}); do /bin/true; done"));
    let children = format!("{probe} >/dev/null; {many}; {REPORT}; {three}");
    let seen = guest
        .shell
        .succeeds(&after(&children))?
        .replace("trusted ", "");
    let scores: Vec<u32> = seen.lines().map(str::parse).collect::<Result<_, _>>()?;
    assert!(
        scores[0] >= 30 && scores[0].abs_diff(scores[1]) < 15,
        "{scores:?}"
    );
    let inherited = score(
        &mut guest.shell,
        &after(probe).replace("/proc/$$", "/proc/self"),
    )?;
    assert!(inherited >= 30, "{inherited}");
    guest.shell.finish()
}

#[test]
fn the_starts_of_a_large_program_raise_no_guard_and_do_not_add_up_to_a_verdict() -> Result<()> {
    let mut guest = Guest::start(Boot::new("wary", Machine::Model).with("stress-ng"))?;
    let starts = "cd /tmp; for turn in 1 2 3 4; do stress-ng -q --memcpy 1 --memcpy-ops 1 --memcpy-method libc; done";
    for (rule, answer) in [("timers", "guard"), ("surplus", "verdict")] {
        (guest.shell).succeeds(&format!("echo {rule} >/sys/kernel/wary/rule"))?;
        assert_eq!(events(&mut guest.shell, [answer], starts)?, [0], "{rule}");
        let unexcused = |shell: &mut Shell| Ok(events(shell, [answer], starts)?[0]);
        assert!(
            guest.without("wary_excuse_startup", RETURN_ZERO, unexcused)? > 0,
            "{rule}"
        );
    }
    guest.shell.finish()
}

/// Each client starts with caches that the server has emptied.
#[test]
#[ignore = "slow: runs Redis"]
fn short_children_do_not_pile_their_starts_onto_their_parent() -> Result<()> {
    lab().require(&["redis-tools"])?;
    let boot = Boot::new("wary", Machine::Model).cpu("icelake");
    let boot = boot.append("transparent_hugepage=always");
    let mut guest = Guest::start(boot.with("redis-cli").with("redis-check-rdb"))?;
    guest.shell.succeeds(
        "ln -s $(which redis-check-rdb) redis-server
         su nobody -c './redis-server --bind 127.0.0.1 --enable-debug-command yes --save \"\"' >log &
         until redis-cli ping; do sleep 0.02; done; redis-cli debug populate 120000",
    )?;
    let calls = after("for turn in $(seq 10); do redis-cli keys nomatch*; done");
    let calls = calls.replace(
        "/proc/$$/status",
        "/proc/$$/status; grep -c guarded /proc/$$/status",
    );
    guest.shell.prints(&calls, "trusted 0\n0")?;
    guest
        .shell
        .succeeds("echo surplus >/sys/kernel/wary/rule")?;
    assert!(!guest.shell.succeeds(&calls)?.starts_with("trusted 0"));
    guest.shell.succeeds("su nobody -c 'kill -9 -1' || true")?;
    guest.shell.finish()
}

#[test]
fn a_setuid_program_carries_no_score_back_to_another_users_parent() -> Result<()> {
    let mut guest = Guest::start(Boot::new("wary", Machine::Model).with("wary-load"))?;
    // The guest's root has no password, so a setuid su makes both UIDs zero again.
    guest.shell.succeeds(
        "cp /bin/busybox /bin/su-again; rm /bin/su; mv /bin/su-again /bin/su; chmod 4755 /bin/su",
    )?;
    guest
        .shell
        .succeeds("sed -i s/^root:x/root:/ /etc/passwd")?;
    let command = after(
        r#"su user -c "wary-load flush-reload --bytes 24; exec /bin/su root -c \"id -u >/tmp/uid\"""#,
    );
    let carried = |guest: &mut Guest| -> Result<u32> {
        let seen = score(&mut guest.shell, &command)?;
        guest.shell.prints("cat /tmp/uid", "0")?;
        Ok(seen)
    };
    assert!(carried(&mut guest)? < 10);
    guest.replace("wary_check_heir", RETURN_ZERO)?;
    assert!(carried(&mut guest)? >= 30);
    guest.shell.finish()
}

#[test]
fn a_daemon_that_can_become_root_again_takes_no_users_score() -> Result<()> {
    // The system call is setresuid.
    let daemon = r#"$user = 0 + shift; syscall 117, $user, $user, 0;
        system "wary-load flush-reload --bytes 24 >/dev/null"; syscall 117, 0, 0, 0;
        open STATUS, "/proc/self/status"; print map { /score=(\d+)/ ? "$1\n" : () } <STATUS>"#;
    let boot = Boot::new("wary", Machine::Model).file("/tmp/daemon", daemon);
    let script = "perl /tmp/daemon 1000; perl /tmp/daemon 0";
    let boot = boot.with("wary-load").with("perl").script(script);
    let text = lab().run(&boot)?.text()?;
    let scores: Vec<u32> = text.lines().map(str::parse).collect::<Result<_, _>>()?;
    assert!(scores[0] < 10 && scores[1] >= 30, "{scores:?}");
    Ok(())
}
