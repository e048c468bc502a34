//! `wary cgroup`, `wary pardon`, and the cgroups of wary.toml.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::selftests::MOUNT_CGROUPS;
use wary_tests::shell::Shell;

use super::{level_of, start_in};

const SLEEP: &str = "/bin/sleep 999";

#[test]
fn the_tool_sets_floors_grants_and_pardons_and_names_each_refusal() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary-strict", Machine::Tcg))?;
    shell.fails("wary cgroup /a", 1, "cgroup v2 is not mounted")?;
    shell.succeeds(MOUNT_CGROUPS)?;
    sets(&mut shell)?;
    refuses(&mut shell)?;
    pardons(&mut shell)?;
    applies(&mut shell)?;
    shell.finish()
}

fn sets(shell: &mut Shell) -> Result<()> {
    shell.fails("wary cgroup /a --level trusted", 1, "there is no cgroup /a")?;
    shell.prints("wary cgroup /a --create --level Trusted", "")?;
    let pid = start_in(shell, "a/b", SLEEP)?;
    assert_eq!(level_of(shell, &pid)?, "trusted reason=cgroup");
    for path in ["a/b", "/a/b/", "/sys/fs/cgroup/a/b"] {
        shell.prints(&format!("wary cgroup {path}"), "trusted, from /a")?;
    }
    shell.prints("(cd /sys/fs/cgroup/a; wary cgroup .)", "trusted")?;

    shell.succeeds("wary cgroup a --level suspected --exempt")?;
    assert_eq!(level_of(shell, &pid)?, "suspected reason=cgroup");
    let overruled = "wary: /a/b stays suspected, because /a is";
    shell.prints("wary cgroup a/b --level trusted", overruled)?;
    let shown = shell.json("wary cgroup a/b --json")?;
    assert_eq!(
        [&shown["level"], &shown["effective_level"]],
        ["trusted", "suspected"]
    );
    assert_eq!(shown["exempt"], true);
    let inside = "sh -c 'echo $$ >/sys/fs/cgroup/a/b/cgroup.procs; exec wary";
    let floor = "nothing in the cgroup /a runs below suspected";
    shell.fails(&format!("{inside} run --level trusted true'"), 125, floor)?;
    shell.fails(&format!("{inside} selftest'"), 1, "run them outside it")
}

fn refuses(shell: &mut Shell) -> Result<()> {
    shell.succeeds("mkdir /sys/fs/cgroup/own; chown -R user /sys/fs/cgroup/own")?;
    shell.succeeds("su user -c 'wary cgroup own --level isolated'")?;
    for (arguments, cause) in [
        ("own --level default", "needs CAP_SYS_ADMIN"),
        ("own --exempt", "needs CAP_SYS_ADMIN"),
        ("a --level suspected", "another user's"),
        ("/ --level isolated", "the root cgroup has no level"),
        ("/a/../own", "cannot have `..`"),
    ] {
        shell.fails(&format!("su user -c 'wary cgroup {arguments}'"), 1, cause)?;
    }
    shell.prints("wary cgroup own", "isolated")
}

fn pardons(shell: &mut Shell) -> Result<()> {
    shell.succeeds("wary cgroup db --create --level trusted")?;
    let [one, other] = [
        start_in(shell, "db", SLEEP)?,
        start_in(shell, "db/below", SLEEP)?,
    ];
    let mark = format!("wary mark {one} --level suspected; wary mark {other} --level isolated");
    shell.succeeds(&mark)?;
    shell.fails(
        &format!("su user -c 'wary pardon {one}'"),
        1,
        "needs CAP_SYS_ADMIN",
    )?;
    shell.fails(&format!("wary pardon {one} 99999"), 1, "no process 99999")?;
    let line = |pid, from| format!("pid {pid} {from} -> trusted (cgroup) sleep");
    shell.prints(&format!("wary pardon {one}"), &line(&one, "suspected"))?;
    let both = [line(&one, "trusted"), line(&other, "isolated")].join("\n");
    shell.prints("wary pardon --cgroup db", &both)?;

    shell.succeeds("wary cgroup db --level suspected")?;
    shell.fails(
        &format!("wary pardon {one}"),
        0,
        "still suspected: that is its cgroup's floor",
    )
}

fn applies(shell: &mut Shell) -> Result<()> {
    let write = r#"printf '[cgroups]\n"/ci/jobs" = "isolated exempt"\n' >/etc/wary.toml"#;
    shell.prints(
        &format!("{write}; wary apply"),
        "/ci/jobs: default -> isolated exempt",
    )?;
    shell.prints("wary apply; wary cgroup ci/jobs", "isolated, exempt")?;
    // This machine has no counters for a monitor.
    let refused = r#"printf 'monitor = "perf"\n[cgroups]\nlate = "suspected"\n' >refused"#;
    shell.fails(
        &format!("{refused}; wary apply refused"),
        1,
        "the kernel refused monitor",
    )?;
    shell.prints("wary cgroup late", "suspected")?;
    shell.fails(
        "wary unit db --level trusted",
        0,
        "no effect yet: systemd is not running",
    )?;
    shell.prints("wary unit db.service", "trusted")
}
