//! Finds a suite, by its name or its path, and makes the checks that suites share.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wary_rig::{files, payload};

use crate::campaign::{Entry, Task};

/// `built_in` has each name with its file's stem in bench/suites.
pub fn find<S>(
    name: &str,
    built_in: &[(&str, &str)],
    parse: impl Fn(&str) -> Result<S>,
) -> Result<S> {
    let text = match built_in.iter().find(|(known, _)| *known == name) {
        Some((_, stem)) => payload::text(&format!("bench/suites/{stem}.toml"))?.into(),
        None => files::read_text(Path::new(name)).with_context(|| {
            let names = Vec::from_iter(built_in.iter().map(|(name, _)| *name));
            format!("a suite is {} or a file", names.join(", "))
        })?,
    };
    parse(&text).with_context(|| format!("in the suite {name}"))
}

/// A guest gets each at the path that it has here.
pub fn check_files(files: &[String]) -> Result<()> {
    for file in files {
        ensure!(
            file.starts_with('/'),
            "the file {file:?} needs its whole path"
        );
    }
    Ok(())
}

pub fn check_cases(cases: &[impl Task]) -> Result<()> {
    ensure!(!cases.is_empty(), "it has nothing to run");
    let mut seen = HashSet::new();
    for case in cases {
        ensure!(seen.insert(case.place()), "it has {case} twice");
    }
    Ok(())
}

pub fn check_listed<T: Task, F>(cases: &[T], entries: &[Entry<T, F>]) -> Result<()> {
    for Entry { task, .. } in entries {
        ensure!(cases.contains(task), "its suite does not list {task}");
    }
    Ok(())
}
