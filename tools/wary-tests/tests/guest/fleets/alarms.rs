//! Real verdicts on the model: pardoned, exempted, and only reported.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::selftests::MOUNT_CGROUPS;
use wary_tests::shell::Shell;

use super::{level_of, start_in};

const PROBE: &str = "wary-load flush-reload --forever";
const VERDICTS: &str = "cat /sys/kernel/wary/stats/verdicts_direct";
/// On the guest's clock. A verdict takes under a tenth of it.
const AMPLE: &str = "sleep 0.1";

#[test]
fn a_verdict_is_pardoned_exempted_or_only_reported() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-perf", Machine::Model).with("wary-load"))?;
    shell.succeeds(MOUNT_CGROUPS)?;
    let pid = start_in(&mut shell, "system.slice/db.service", PROBE)?;
    shell.succeeds(&format!("{AMPLE}; kill -STOP {pid}"))?;
    assert_eq!(level_of(&mut shell, &pid)?, "suspected reason=direct");

    shell.succeeds(&format!("wary pardon {pid}"))?;
    let line = format!("grep ^Wary /proc/{pid}/status");
    shell.prints(&line, "Wary:\ttrusted reason=default score=0")?;
    let run = format!("kill -CONT {pid}; {AMPLE}; kill -STOP {pid}");
    shell.succeeds(&format!("wary cgroup system.slice --exempt; {run}"))?;
    shell.prints(&line, "Wary:\ttrusted reason=default score=0")?;
    shell.prints(
        &format!("grep -c force /proc/{pid}/status; {VERDICTS}"),
        "0\n1",
    )?;

    let hook = r#"echo "$WARY_PID $WARY_UNIT $WARY_ENFORCED $WARY_COMMAND" >>hooked"#;
    shell.succeeds(&format!(
        "echo 0 >/sys/kernel/wary/enforce; wary cgroup system.slice --no-exempt
         wary watch --count 2 --exec '{hook}' >lines 2>said & watch=$!
         until [ -s said ]; do sleep 0.01; done; {run}"
    ))?;
    let status = shell.json(&format!("wary status {pid} --json"))?;
    assert_eq!(
        ["level", "verdict", "unit"].map(|key| &status[key]),
        ["trusted", "direct", "db.service"]
    );
    shell.prints(VERDICTS, "2")?;
    shell.succeeds("dmesg | grep 'trusted -> suspected (direct), not enforced'")?;
    shell.succeeds(r#"wary metrics | grep -Fx 'wary_group_verdicts{group="db.service"} 1'"#)?;

    shell.succeeds(&format!(
        "echo 1 >/sys/kernel/wary/enforce; {run}; wait $watch"
    ))?;
    let change = format!("pid {pid} trusted -> suspected (direct");
    shell.prints(
        "cut -d' ' -f2- lines",
        &format!(
            "{change}, not enforced) wary-load in db.service\n{change}) wary-load in db.service"
        ),
    )?;
    let hooked = format!("{pid} db.service 0 wary-load\n{pid} db.service 1 wary-load");
    shell.prints("cat hooked", &hooked)?;
    a_name_stays_data(&mut shell)?;
    shell.finish()
}

fn a_name_stays_data(shell: &mut Shell) -> Result<()> {
    let name = "$(>made);>made";
    shell.succeeds(&format!(
        r#"cp /usr/local/bin/wary-load './{name}'; : >said
           wary watch --count 1 --exec 'echo "$WARY_COMMAND" >hooked' >lines 2>said & watch=$!
           until [ -s said ]; do sleep 0.01; done
           './{name}' flush-reload --forever >/dev/null & probe=$!; wait $watch; kill $probe"#
    ))?;
    shell.prints("cat hooked; test ! -e made", name)
}
