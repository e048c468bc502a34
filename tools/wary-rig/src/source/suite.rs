//! A binary package from a suite of Debian that is not the host's own, unpacked and never installed.

use std::path::Path;
use std::process::Command;

use super::apt::Apt;
use crate::host::cache::Cache;
use crate::host::process::{self, capture};
use crate::target::Architecture;
use crate::{Result, say};

/// Unpacks it under `root`. Returns false, having said why, if this host's mirrors lack it.
pub fn unpack(
    cache: &Cache,
    suite: &str,
    arch: &Architecture,
    package: &str,
    root: &Path,
) -> Result<bool> {
    let scratch = cache.scratch()?;
    let Some(apt) = Apt::for_suite(scratch.path(), suite)? else {
        return Ok(false);
    };
    let only = ["", "s"].map(|plural| format!("-oAPT::Architecture{plural}={}", arch.debian));
    let apt_get = |args: &[&str]| {
        let mut command = apt.command(args);
        command.args(&only);
        command
    };
    let step = |verb: &str, args: &[&str]| {
        let log = cache.log(&format!("{package}-{}", verb.to_lowercase()));
        process::step(
            &format!("{verb} {package}"),
            &log,
            &mut [&mut apt_get(args)],
        )
    };

    let updated = step("Finding", &["update"]);
    if let Err(error) = capture(&mut apt_get(&["download", "--print-uris", package])) {
        let cause = updated.err().unwrap_or(error);
        say!("apt's mirrors do not offer {package} from {suite}: {cause}");
        return Ok(false);
    }
    step("Fetching", &["download", package])?;
    let mut dpkg = Command::new("dpkg-deb");
    capture(dpkg.arg("--extract").arg(apt.fetched(".deb")?).arg(root))?;
    Ok(true)
}
