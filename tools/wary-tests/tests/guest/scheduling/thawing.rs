//! No group stays frozen, whatever happens to the tool.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;

use super::{CHASE, populate, shell};

const FROZEN: &str = "cat $G/a/cgroup.freeze $G/b/cgroup.freeze | grep -c 1 || true";

/// Returns once the tool, in a cgroup and a session of its own, has frozen a group.
fn start(shell: &mut Shell, pause: &str) -> Result<()> {
    let options =
        format!("--score misses --slot 20ms --max-pause {pause} --cgroup a=a --cgroup b=b");
    shell.succeeds(&format!(
        "rm -f news; setsid sh -c \"echo 0 >$G/tool/cgroup.procs; exec wary cosched {options}\" >news 2>&1 &"
    ))?;
    // Looking takes CPU time, which a short slot would notice.
    shell.wait_until("sleep 0.2; grep -qs 'running \\[' news")
}

/// A stop may find no group frozen: all run between two slots, and when the tool plans again.
fn stop_if_one_is_frozen() -> String {
    format!("kill -STOP $!; [ $({FROZEN}) = 1 ] || {{ kill -CONT $!; false; }}")
}

fn stop_with_one_frozen(shell: &mut Shell) -> Result<()> {
    shell.wait_until(&stop_if_one_is_frozen())
}

#[test]
fn a_killed_or_stopped_tool_leaves_no_group_frozen() -> Result<()> {
    let mut shell = shell(Boot::new("stock", Machine::Model))?;
    shell.succeeds("mkdir $G/tool")?;
    populate(&mut shell, "a")?;
    populate(&mut shell, "b")?;
    for killing in [
        "kill -KILL -$!",
        "killall -KILL wary",
        "echo 1 >$G/tool/cgroup.kill",
        "kill $!",
    ] {
        start(&mut shell, "1h")?;
        stop_with_one_frozen(&mut shell)?;
        shell.run(&format!("{killing}; kill -CONT $!; wait $!; sleep 0.03"))?;
        shell.prints(FROZEN, "0")?;
        shell.succeeds("! pidof thaw")?;
    }

    start(&mut shell, "100ms")?;
    // One command, since the guest's clock runs on between two.
    let stop = format!("until {}; do sleep 0.01; done", stop_if_one_is_frozen());
    shell.prints(&format!("{stop}; sleep 0.1; {FROZEN}"), "0")?;
    shell.succeeds("kill -CONT $!")?;
    shell.wait_until(&format!("[ $({FROZEN}) = 1 ]"))?;
    // With its guard gone, the tool must give up.
    shell.fails("killall -KILL thaw; wait $!", 1, "")?;
    shell.prints(FROZEN, "0")?;

    // The control: it is the guard, or else its parent, that thaws.
    start(&mut shell, "1h")?;
    stop_with_one_frozen(&mut shell)?;
    let guard = "$(cut -d' ' -f4,1 /proc/$(pidof thaw)/stat | awk '{ print $2, $1 }')";
    shell.run(&format!("kill -KILL {guard} $!; wait $!; sleep 0.03"))?;
    shell.prints(FROZEN, "1")?;
    shell.finish()
}

#[test]
fn commands_run_on_after_the_tool_has_failed_but_only_for_the_duration() -> Result<()> {
    let mut shell = shell(Boot::new("stock", Machine::Model))?;
    let load = format!("{CHASE} 9999999999 & sleep 0.7; touch early; sleep 1; touch late; kill $!");
    let groups = format!("--group 'a={load}' --group 'b={load}'");
    shell.succeeds(&format!(
        "wary cosched --score misses --slot 20ms --duration 1s {groups} >news 2>&1 &"
    ))?;
    shell.wait_until("sleep 0.2; grep -qs 'running \\[' news")?;
    shell.succeeds("killall -KILL thaw; sleep 0.1; grep 'run freely' news && [ ! -e early ]")?;
    shell.fails("wait $!", 1, "")?;
    shell.succeeds("[ -e early ] && [ ! -e late ] && ! pidof wary-load")?;
    shell.finish()
}

#[test]
fn anothers_freezing_stands_and_a_group_that_dies_frozen_is_thawed() -> Result<()> {
    let mut shell = shell(Boot::new("stock", Machine::Model))?;
    shell.succeeds("mkdir $G/tool")?;
    populate(&mut shell, "a")?;
    populate(&mut shell, "b")?;
    start(&mut shell, "1h")?;
    stop_with_one_frozen(&mut shell)?;
    shell.succeeds("frozen=$(dirname $(grep -l 1 $G/*/cgroup.freeze)); other=$(dirname $(grep -l 0 $G/[ab]/cgroup.freeze))")?;
    shell.succeeds("echo 1 >$frozen/cgroup.kill; echo 1 >$other/cgroup.freeze; sleep 0.05; kill -CONT $!; sleep 0.1")?;
    let both = "cat $frozen/cgroup.freeze $other/cgroup.freeze";
    shell.prints(both, "0\n1")?;
    shell.prints(&format!("kill $!; wait $!; sleep 0.03; {both}"), "0\n1")?;
    shell.finish()
}
