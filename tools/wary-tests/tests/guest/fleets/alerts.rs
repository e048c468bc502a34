//! The alert rules that are shipped.

use std::fs;
use std::process::Command;

use anyhow::Result;
use regex_lite::Regex;
use wary_rig::process::capture;
use wary_rig::{Boot, Machine, payload};
use wary_tests::{NO_PROMTOOL, lab, promtool, skip};

const RULES: &str = "tools/wary/system/alerts.yml";

#[test]
fn promtool_accepts_the_rules_and_they_fire_when_they_should() -> Result<()> {
    let Some(promtool) = promtool() else {
        return skip(NO_PROMTOOL);
    };
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("alerts.yml"), payload::text(RULES)?)?;
    fs::write(folder.path().join("cases.yml"), include_str!("alerts.yml"))?;
    for arguments in [
        ["check", "rules", "alerts.yml"],
        ["test", "rules", "cases.yml"],
    ] {
        capture(Command::new(&promtool).args(arguments).current_dir(&folder))?;
    }
    Ok(())
}

#[test]
fn each_metric_that_a_rule_reads_is_exported() -> Result<()> {
    let boot = Boot::new("wary-idle", Machine::Tcg).script("wary metrics");
    let page = lab().run(&boot)?.text()?;
    for name in Regex::new(r"wary_\w+")?.find_iter(payload::text(RULES)?) {
        assert!(
            page.contains(&format!("# TYPE {} ", name.as_str())),
            "{name:?}"
        );
    }
    Ok(())
}
