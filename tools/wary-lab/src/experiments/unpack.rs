//! Paths that a suite takes from packages whose install would start a server.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use wary_rig::process::capture;
use wary_rig::{Boot, Lab};

/// Each package, with the paths to take from it.
pub type Packages = BTreeMap<String, Vec<String>>;

pub fn check(packages: &Packages) -> Result<()> {
    for (package, paths) in packages {
        ensure!(
            Regex::new(r"^[a-z0-9][a-z0-9+.-]*\*?$")?.is_match(package),
            "{package:?} is not the name of a package"
        );
        let climbs = |path: &String| path.split('/').any(|name| name == "..");
        ensure!(
            !paths.iter().any(climbs),
            "a path in a package cannot have `..`"
        );
    }
    Ok(())
}

/// The guest gets the paths under `root`.
pub fn add(lab: &Lab, mut boot: Boot, packages: &Packages, root: &str) -> Result<Boot> {
    for (pattern, paths) in packages {
        let (package, version) = newest(pattern)?;
        let folder = lab.unpack_with_libraries(&package)?;
        for path in paths {
            let path = path.trim_start_matches('/').replace('*', &version);
            ensure!(folder.join(&path).exists(), "{package} has no /{path}");
            boot = boot.copy(folder.join(&path), Path::new(root).join(&path));
        }
    }
    Ok(boot)
}

/// A name may end in `*`, for the highest number that apt knows there. Also returns that number.
fn newest(pattern: &str) -> Result<(String, String)> {
    let Some(stem) = pattern.strip_suffix('*') else {
        return Ok((pattern.into(), String::new()));
    };
    let names = capture(Command::new("apt-cache").args(["pkgnames", stem]))?;
    let numbers = names.lines();
    let numbers = numbers.filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok());
    let number = numbers
        .max()
        .with_context(|| format!("apt has no {pattern}"))?;
    Ok((format!("{stem}{number}"), number.to_string()))
}
