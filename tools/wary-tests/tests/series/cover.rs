//! The cover letter and the MAINTAINERS entry keep up with the patches.

use anyhow::Result;
use regex_lite::Regex;
use wary_rig::files;

#[test]
fn the_cover_letter_has_each_group_and_patch_in_order() -> Result<()> {
    let series = crate::shared_series()?;
    let list = series.list().lines();
    let list = list.map(|line| line.trim_start_matches("# "));
    let letter = files::read_text(&series.folder().join("README.md"))?;
    let entry = Regex::new(r"(?m)^### (.+)|^\| \[\d+\]\((.+?)\)")?;
    let entries = entry.captures_iter(&letter).map(|found| {
        let (_, [text]) = found.extract();
        text
    });
    assert_eq!(
        Vec::from_iter(entries),
        Vec::from_iter(list.filter(|line| !line.is_empty()))
    );
    Ok(())
}

#[test]
fn maintainers_covers_every_new_file() -> Result<()> {
    let series = crate::shared_series()?;
    let mut patterns = Vec::new();
    for patch in crate::texts(&series)? {
        for pattern in patch.lines().filter_map(|line| line.strip_prefix("+F:\t")) {
            let end = if pattern.ends_with('/') { "" } else { "$" };
            let pattern = pattern.replace('.', r"\.").replace('*', "[^/]*");
            patterns.push(Regex::new(&format!("^{pattern}{end}"))?);
        }
    }
    for file in series.created()? {
        let covered = patterns.iter().any(|pattern| pattern.is_match(&file));
        assert!(covered, "MAINTAINERS has no F: line for {file}");
    }
    Ok(())
}
