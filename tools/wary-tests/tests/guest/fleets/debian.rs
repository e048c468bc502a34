//! Debian's own systemd, Redis, runc and crun, on the debug kernel.

use std::time::Duration;

use anyhow::Result;
use nix::unistd::geteuid;
use wary_rig::{Boot, Machine};
use wary_tests::shell::Shell;
use wary_tests::skip;

use super::level_of;

/// One root serves every test.
const PACKAGES: [&str; 6] = [
    "busybox-static",
    "crun",
    "jq",
    "login",
    "redis-server",
    "runc",
];
const LISTED: &str = "[units]\nredis-server = 'trusted'\n'ci.slice' = 'suspected'\n";

fn check(boot: Boot, listed: &str, checks: fn(&mut Shell) -> Result<()>) -> Result<()> {
    if !geteuid().is_root() {
        return skip("making a Debian root needs root");
    }
    let boot = boot.debian(PACKAGES).file("/etc/wary.toml", listed);
    let mut shell = Shell::start(boot.memory_mb(1024).deadline(Duration::from_secs(1800)))?;
    shell.prints(
        "cat /proc/1/comm; systemctl --failed --no-legend",
        "systemd",
    )?;
    checks(&mut shell)?;
    shell.finish()
}

fn main_pid(shell: &mut Shell, unit: &str) -> Result<String> {
    shell.succeeds(&format!("systemctl show --value -p MainPID {unit}"))
}

fn unit_level(shell: &mut Shell, unit: &str) -> Result<String> {
    let pid = main_pid(shell, unit)?;
    level_of(shell, &pid)
}

#[test]
#[ignore = "slow: boots Debian on the debug kernel"]
fn in_strict_mode_redis_is_trusted_from_boot_and_a_login_is_not() -> Result<()> {
    check(Boot::new("wary-strict", Machine::Tcg), LISTED, |shell| {
        shell.prints("dpkg --verify redis-server; redis-cli ping", "PONG")?;
        assert_eq!(unit_level(shell, "redis-server")?, "trusted reason=cgroup");
        let pid = main_pid(shell, "redis-server")?;
        shell.prints(
            &format!("grep NoNewPrivs /proc/{pid}/status"),
            "NoNewPrivs:\t1",
        )?;
        shell.succeeds(&format!(
            "wary status {pid} | grep ' redis-server.service$'"
        ))?;
        shell.prints("su - user -c 'cat /proc/self/wary_level'", "isolated")?;
        shell.prints(
            "systemd-run -qP --slice=ci cat /proc/self/wary_level",
            "suspected",
        )?;
        units_change(shell)?;
        templates(shell)?;
        containers(shell, "trusted")
    })
}

fn units_change(shell: &mut Shell) -> Result<()> {
    shell.fails(
        "wary unit rediss --level trusted",
        1,
        "systemd has no unit rediss.service",
    )?;
    shell.succeeds("wary unit redis-server --level default")?;
    assert_eq!(
        unit_level(shell, "redis-server")?,
        "isolated reason=default"
    );
    shell.prints(
        "grep -c redis /etc/wary.toml; systemctl cat redis-server | grep -c wary; true",
        "0\n0",
    )?;
    shell.fails(
        "wary unit redis-server --level trusted",
        0,
        "until redis-server.service is restarted",
    )?;
    shell.succeeds("systemctl restart redis-server")?;
    assert_eq!(unit_level(shell, "redis-server")?, "trusted reason=cgroup");
    shell.prints(
        "wary unit ci.slice --level default >/dev/null; wary cgroup ci.slice",
        "default",
    )
}

fn templates(shell: &mut Shell) -> Result<()> {
    shell.succeeds(
        r"printf '[Service]\nType=exec\nDelegate=yes\nExecStart=sleep 9999\n' >/etc/systemd/system/job@.service
          wary unit job@ --level trusted && wary unit job@b --level suspected &&
          systemctl start job@a job@b && wary apply",
    )?;
    assert_eq!(unit_level(shell, "job@a")?, "trusted reason=cgroup");
    assert_eq!(unit_level(shell, "job@b")?, "suspected reason=cgroup");
    shell.prints(
        "wary cgroup system.slice/system-job.slice/job@b.service",
        "suspected",
    )
}

/// The spec is the one in docs/how-to/containers.md.
fn containers(shell: &mut Shell, level: &str) -> Result<()> {
    shell.succeeds("mkdir -p /box/rootfs/bin; cd /box; cp /bin/busybox rootfs/bin; runc spec; mv config.json plain")?;
    shell.succeeds("wary cgroup /fenced --create --level suspected")?;
    let both = ["runc", "crun"].map(|runtime| (runtime, "/boxes", level));
    for (runtime, parent, expected) in both.into_iter().chain([("runc", "/fenced", "suspected")]) {
        let edit = format!(
            r#".linux.resources.unified."cgroup.wary" = "{level}" | .linux.cgroupsPath = "{parent}/one"
               | .process.terminal = false | .process.args = ["/bin/busybox", "sleep", "9999"]"#
        );
        shell.succeeds(&format!(
            "jq '{edit}' plain >config.json; {runtime} run -d one >log 2>&1 || {{ cat log; false; }}"
        ))?;
        let inside =
            format!("{runtime} exec one /bin/busybox cat /proc/1/wary_level /proc/self/wary_level");
        shell.prints(&inside, &format!("{expected}\n{expected}"))?;
        shell.succeeds(&format!("{runtime} delete --force one"))?;
    }
    Ok(())
}

/// On the model, for its counters.
#[test]
#[ignore = "slow: boots Debian on the debug kernel"]
fn in_detect_mode_a_container_is_isolated_and_a_verdict_reaches_the_journal() -> Result<()> {
    let boot = Boot::new("wary-perf", Machine::Model).parallel();
    check(boot.with("wary-load"), "", |shell| {
        shell.succeeds("systemd-run --unit=probe wary-load flush-reload --forever")?;
        let entries = "journalctl WARY_EVENT=verdict WARY_UNIT=probe.service -o json";
        shell.wait_until(&format!("{entries} | grep -q ."))?;
        let pid = main_pid(shell, "probe")?;
        shell.succeeds(&format!(
            "kill -STOP {pid}; wary pardon --cgroup system.slice/probe.service"
        ))?;
        let entry = shell.json(entries)?;
        assert_eq!(
            ["WARY_PID", "WARY_REASON", "WARY_ENFORCED", "PRIORITY"].map(|it| &entry[it]),
            [&pid, "direct", "1", "4"]
        );
        shell.wait_until("journalctl -u probe | grep -q 'suspected -> trusted (pardon)'")?;
        containers(shell, "isolated")
    })
}

#[test]
#[ignore = "slow: boots Debian on the debug kernel"]
fn without_wary_a_listed_unit_still_starts() -> Result<()> {
    let listed = "[units]\nredis-server = 'isolated'\n";
    check(Boot::new("patched-stock", Machine::Tcg), listed, |shell| {
        shell.fails("wary unit redis-server --level trusted", 0, "no effect yet")?;
        shell.prints("systemctl restart redis-server; redis-cli ping", "PONG")
    })
}
