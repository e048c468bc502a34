//! The series keeps applying to the oldest release that the manual promises.
//!
//! Debian's index offers only the newest releases, so no test can fetch that one. This notices
//! instead when the series starts to rely on upstream lines that nobody has tried there.

use std::collections::HashSet;

use anyhow::Result;
use wary_rig::files;

use crate::history::Diff;

const OLDEST: &str = "6.12.113";

/// Of the upstream lines, when the series last applied to that release.
const CHECKED: &str = "91359806d3ec4d39d92f80e66f0d86f5c48ff63674859dfa8673c30067e2f4ef";

/// Each line that a hunk must find and that no earlier patch wrote, after the name of its file.
fn upstream_lines(patches: &[String]) -> Vec<[&str; 2]> {
    let (mut written, mut found) = (HashSet::new(), Vec::new());
    for diff in patches.iter().flat_map(|patch| Diff::all(patch)) {
        let needed = diff.marked(' ').chain(diff.marked('-'));
        let needed = needed.map(|line| [diff.file, line]);
        found.extend(needed.filter(|line| !written.contains(line)));
        written.extend(diff.marked('+').map(|line| [diff.file, line]));
    }
    found
}

#[test]
fn the_series_relies_only_on_lines_that_were_checked_there() -> Result<()> {
    let patches = crate::texts(&crate::shared_series()?)?;
    assert_eq!(
        files::fingerprint(upstream_lines(&patches).concat()),
        CHECKED,
        "run `cargo xtask patches check --tree PATH` on Linux {OLDEST}, and only then change CHECKED"
    );
    Ok(())
}

#[test]
fn the_series_own_lines_and_the_offsets_do_not_count() {
    let patch = |lines: &str| format!("Subject\ndiff --git a/f.c b/f.c\n--- a/f.c\n{lines}\n");
    let patches = [
        patch("@@ -1,2 +1,2 @@\n kept();\n-replaced();\n+ours();"),
        patch("@@ -2,2 +2,3 @@\n ours();\n+more();\n next();"),
    ];
    let expected = ["kept();", "replaced();", "next();"].map(|line| ["f.c", line]);
    assert_eq!(upstream_lines(&patches), expected);
}
