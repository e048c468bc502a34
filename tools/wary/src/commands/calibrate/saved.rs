//! The calibration's file, which has the form of wary.toml.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use wary_core::detector::thresholds::Method;
use wary_core::settings::Values;
use wary_core::settings::file::FORMAT;
use wary_core::text::printable;

use crate::output::folder_of;

pub fn text(values: &Values, cpu: &str, method: Method) -> String {
    let cpu = printable(cpu);
    let lines = values
        .iter()
        .map(|(name, value)| format!("{name} = {value}\n"));
    format!("# From `wary calibrate --method {method}`, on: {cpu}\nformat = {FORMAT}\n")
        + &String::from_iter(lines)
}

/// Returns the name under which an earlier file was kept.
pub fn save(path: &Path, text: &str) -> Result<Option<PathBuf>> {
    let save = || -> Result<_> {
        fs::create_dir_all(folder_of(path))?;
        let mut draft = NamedTempFile::new_in(folder_of(path))?;
        draft.write_all(text.as_bytes())?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        draft.as_file().sync_all()?;
        let earlier = keep_earlier(path)?;
        draft.persist(path)?;
        Ok(earlier)
    };
    save().with_context(|| format!("cannot write {}", path.display()))
}

fn keep_earlier(path: &Path) -> Result<Option<PathBuf>> {
    let mut number = 1;
    loop {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}"));
        match fs::hard_link(path, &name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            linked => return Ok(Some(linked.map(|()| name.into())?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use wary_core::settings::file;

    use super::*;

    #[test]
    fn each_calibration_is_kept_and_reads_back() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("new/calibration.toml");
        let values = |phi1: u32| vec![("phi1", phi1.to_string())];
        for phi1 in 1..=3 {
            save(&path, &text(&values(phi1), "a\nphi2 = 5", Method::Robust))?;
        }
        for (extension, phi1) in [("toml.1", 1), ("toml.2", 2), ("toml", 3)] {
            assert_eq!(
                file::read(&path.with_extension(extension))?.values,
                values(phi1)
            );
        }
        Ok(())
    }
}
