//! Commands, flags, their values and defaults, and exit statuses.

use anyhow::Result;
use wary_tests::released;

use crate::{Stored, lab, printed};

#[test]
fn every_command_line_still_parses() -> Result<()> {
    released::all_parse(lab, include_str!("lists/commands.txt"))?;
    assert!(printed(&mut lab("--version"))?.starts_with("wary-lab "));
    Ok(())
}

#[test]
fn defaults_stay() -> Result<()> {
    released::defaults_stay(lab, include_str!("lists/defaults.txt"))
}

#[test]
fn exit_statuses_stay() -> Result<()> {
    let stored = Stored::copy()?;
    for (line, status) in [
        ("compare bench --baseline off --fail-above 70", 0),
        ("compare no-such.json --baseline off", 1),
        ("compare bench", 2),
        ("compare bench --baseline off --fail-above 60", 3),
        ("vm --machine tcg --arm no-such -- true", 125),
        ("vm --machine tcg --arm no-such true", 125),
    ] {
        let output = stored.lab(line).output()?;
        assert_eq!(output.status.code(), Some(status), "{line}");
    }
    Ok(())
}
