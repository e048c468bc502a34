//! `wary metrics`, and a verdict as each command shows it.

use std::process::Command;

use anyhow::Result;
use wary_rig::{Boot, Machine};
use wary_tests::sandbox::fed;
use wary_tests::shell::Shell;
use wary_tests::{NO_PROMTOOL, promtool, skip};

use super::watcher;

#[test]
fn a_verdict_reaches_watch_status_and_metrics() -> Result<()> {
    let mut shell = Shell::start(Boot::new("wary", Machine::Model).with("wary-load"))?;
    let watch = watcher(&mut shell, "--json --count 1", "lines")?;
    let probe = shell.succeeds("wary-load flush-reload --forever >/dev/null & echo $!")?;
    shell.succeeds(&format!("wait {watch}; kill -STOP {probe}"))?;
    let status = shell.json(&format!("wary status {probe} --json"))?;
    for seen in [&shell.json("cat lines")?, &status] {
        assert_eq!(seen["pid"].to_string(), probe);
        assert_eq!([&seen["level"], &seen["reason"]], ["suspected", "direct"]);
    }
    assert!(status["score"].as_u64() > Some(0), "{status}");

    let public = shell.succeeds("su user -c 'wary metrics'")?;
    assert!(
        !public.contains("_total") && !public.contains("highest"),
        "{public}"
    );
    let metrics = shell.succeeds("wary metrics")? + "\n";
    shell.finish()?;
    for sample in [
        "wary_processes{level=\"suspected\"} 1",
        "wary_verdicts_direct_total 1",
        "wary_monitor_blind 0",
    ] {
        assert!(metrics.lines().any(|line| line == sample), "{metrics}");
    }
    assert!(
        !metrics.contains("A statistic of"),
        "a counter has no help text:\n{metrics}"
    );
    promtool_accepts(&metrics)
}

fn promtool_accepts(metrics: &str) -> Result<()> {
    let Some(promtool) = promtool() else {
        return skip(NO_PROMTOOL);
    };
    let accepts = |text: &str| {
        let output = fed(Command::new(&promtool).args(["check", "metrics"]), text);
        output.status.success()
    };
    assert!(accepts(metrics), "{metrics}");
    assert!(!accepts(
        &metrics.replace("wary_windows_total", "wary_windows")
    ));
    Ok(())
}
