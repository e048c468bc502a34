//! The programs that a suite names, each with its Debian package or an empty string.

use std::collections::BTreeMap;

use anyhow::Result;
use wary_rig::Lab;

pub type Programs = BTreeMap<String, String>;

/// Installs those that are missing, and returns each package's version.
pub fn install(lab: &Lab, programs: &Programs) -> Result<BTreeMap<String, String>> {
    let mut versions = BTreeMap::new();
    for (name, package) in programs.iter().filter(|(_, package)| !package.is_empty()) {
        versions.extend(lab.provide(name, package)?.map(|it| (package.clone(), it)));
    }
    Ok(versions)
}

/// Installs those that are missing, and returns each program's SHA-256.
pub fn hashes(lab: &Lab, programs: &Programs) -> Result<BTreeMap<String, String>> {
    install(lab, programs)?;
    let hash = |name: &String| Ok((name.clone(), lab.program_sha256(name)?));
    programs.keys().map(hash).collect()
}
