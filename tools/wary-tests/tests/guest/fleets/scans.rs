//! `wary scan` of what is already running.

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::selftests::MOUNT_CGROUPS;
use wary_tests::shell::Shell;

use super::start_in;

fn scans(arm: &str) -> Result<()> {
    let mut shell = Shell::start(Boot::new(arm, Machine::Model).with("wary-load"))?;
    shell.succeeds(MOUNT_CGROUPS)?;
    let probe = start_in(&mut shell, "bad/below", "wary-load flush-reload --forever")?;
    let honest = start_in(&mut shell, "good", r#"awk "BEGIN { while (1) n++ }""#)?;
    for (subject, suspect) in [
        (format!("--pid {probe}"), true),
        ("--cgroup /bad".into(), true),
        (format!("--pid {honest}"), false),
        ("--cgroup /good".into(), false),
    ] {
        let scan = format!("wary scan {subject} --duration 80ms --fail-on-verdict --json");
        let (status, text) = shell.run(&format!(
            "kill -CONT {probe} {honest}; {scan}; status=$?; kill -STOP {probe} {honest}; (exit $status)"
        ))?;
        let summary: serde_json::Value = text.parse()?;
        let programs = summary["programs"].as_object().into_iter().flatten();
        let names = Vec::from_iter(programs.map(|(name, _)| name.as_str()));
        let expected = if suspect {
            (3, "wary-load")
        } else {
            (0, "awk")
        };
        assert_eq!((status, &*names.concat()), expected, "{subject}: {text}");
    }

    // It traces nothing, and ends when its subject does.
    shell.prints(
        &format!(
            "wary scan --pid {honest} >/dev/null & scan=$!; sleep 0.3
             grep TracerPid /proc/{honest}/status; kill -KILL {honest}; wait $scan 2>/dev/null"
        ),
        "TracerPid:\t0",
    )?;
    shell.fails("wary scan --pid 99999", 1, "no process 99999")?;
    shell.fails("wary scan --pid 1 true", 2, "cannot be used with")?;
    let command = "wary scan --fail-on-verdict wary-load flush-reload --bytes 512";
    shell.fails(command, 3, "is suspected")?;
    shell.finish()
}

#[test]
fn a_running_service_is_scanned_through_perf_on_a_stock_kernel() -> Result<()> {
    scans("stock")
}

#[test]
fn a_running_service_is_scanned_through_the_monitor() -> Result<()> {
    scans("wary-perf")
}
