//! Commands, flags, their values and defaults, and exit statuses.

use anyhow::Result;
use wary_tests::released;

use crate::{json, printed, wary};

#[test]
fn every_command_line_still_parses() -> Result<()> {
    released::all_parse(wary, include_str!("lists/commands.txt"))?;
    assert!(printed(&mut wary("--version"))?.starts_with("wary "));
    Ok(())
}

#[test]
fn defaults_stay() -> Result<()> {
    released::defaults_stay(wary, include_str!("lists/defaults.txt"))
}

#[test]
fn exit_statuses_stay() -> Result<()> {
    for (line, status) in [
        ("replay no-such.trace", 1),
        ("apply --check kernel.trace", 1),
        ("status --no-such-flag", 2),
        ("run --no-such-flag", 125),
        ("run --level suspected --if-available -- true", 0),
        ("run --level suspected --if-available false", 1),
        ("run --level suspected --if-available -- ./wary.toml", 126),
        ("run --level suspected --if-available -- ./no-such", 127),
    ] {
        assert_eq!(wary(line).output()?.status.code(), Some(status), "{line}");
    }
    Ok(())
}

#[test]
fn what_works_on_any_kernel_keeps_its_keys() -> Result<()> {
    let doctor = printed(&mut wary("doctor --json"))?;
    json::holds(&doctor, include_str!("lists/doctor.txt"))?;
    let pmu = printed(&mut wary("pmu --json"))?;
    json::holds(&pmu, include_str!("lists/pmu.txt"))?;
    assert!(printed(&mut wary("metrics"))?.contains("\nwary_enabled "));
    Ok(())
}

#[test]
fn manuals_and_completions_are_still_written() -> Result<()> {
    let folder = tempfile::tempdir()?;
    printed(wary("man-pages").arg(folder.path()))?;
    for page in ["man1/wary.1", "man1/wary-run.1", "man5/wary.toml.5"] {
        assert!(folder.path().join(page).is_file(), "{page}");
    }
    assert!(printed(&mut wary("completions bash"))?.contains("--if-available"));
    Ok(())
}
