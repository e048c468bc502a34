//! Builds the payload's crates: the guest's programs and the model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use walkdir::WalkDir;

use super::workspace::Workspace;
use crate::error::ensure;
use crate::host::cache::Cache;
use crate::host::{files, packages, process};
use crate::target::Cross;
use crate::{Error, Result, Target};

/// Each package has a program of its own name.
pub const FOR_GUESTS: [&str; 7] = [
    "wary-branches",
    "wary",
    "wary-load",
    "wary-counts",
    "wary-readers",
    "wary-checkpoints",
    "wary-timewarp",
];

/// Those of the packages that build for every architecture.
pub const PORTABLE: [&str; 3] = ["wary", "wary-counts", "wary-init"];

/// Where the lab's Debian package has them ready, from the folder above its `bin`.
const PREBUILT: &str = "lib/wary-lab";

/// Builds `package` in release mode and returns its file `artifact`, which may be `examples/NAME`.
pub fn build(cache: &Cache, package: &str, artifact: &str) -> Result<PathBuf> {
    build_for(cache, None, package, artifact)
}

/// As [`build`], for the host or another architecture.
pub fn build_for(
    cache: &Cache,
    cross: Option<&Cross>,
    package: &str,
    artifact: &str,
) -> Result<PathBuf> {
    let workspace = Workspace::carried()?;
    let rust_target = cross.map_or("", |cross| cross.rust_target);
    let key = match cross {
        Some(_) => {
            ensure!(
                PORTABLE.contains(&package),
                Input,
                "{package} is for {} guests alone",
                Target::default().arch.name
            );
            files::fingerprint([&workspace.key(package)?, rust_target])
        }
        None => workspace.key(package)?,
    };
    let lab = env::current_exe().unwrap_or_default();
    let prefix = lab.ancestors().nth(2);
    let prebuilt = prefix.map(|prefix| prefix.join(prebuilt_path(&key, artifact)));
    if let Some(file) = prebuilt.filter(|file| file.exists()) {
        return Ok(file);
    }

    let example = artifact.strip_prefix("examples/");
    let entry = cache.entry_for(rust_target, example.unwrap_or(package), &key, |entry| {
        if let Some(cross) = cross {
            require_rust_target(cross)?;
            packages::require(cache, cross.packages)?;
        }
        let _lock = cache.lock("programs")?;
        let workshop = cache.workshop("programs")?;
        let tree = workshop.join("tree");
        synchronise(&tree, &workspace.files)?;

        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .args(["build", "--release", "--target-dir=../target"])
            .args(["--package", package])
            .args(example.map(|name| format!("--example={name}")))
            .env_remove("CARGO_BUILD_TARGET")
            .current_dir(&tree);
        if let Some(Cross { triplet, .. }) = cross {
            let linker = format!("target.{rust_target}.linker='{triplet}-gcc'");
            cargo.args(["--target", rust_target, "--config", &linker]);
        }
        let title = format!("Building {package}");
        process::step(&title, &cache.log(package), &mut [&mut cargo]).map_err(needs_rust)?;
        let built = workshop
            .join("target")
            .join(rust_target)
            .join("release")
            .join(artifact);
        files::copy(&built, &entry.join(artifact))
    })?;
    Ok(entry.join(artifact))
}

/// Rust belongs to the user, so the lab adds nothing to it.
pub fn require_rust_target(Cross { rust_target, .. }: &Cross) -> Result<()> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", rust_target]);
    let libraries = process::capture(&mut rustc).map_err(|error| {
        error.context("programs for another architecture are always built here, which needs Rust")
    })?;
    ensure!(
        Path::new(&libraries).exists(),
        Host,
        "Rust lacks the target {rust_target}. Run:\n  rustup target add {rust_target}"
    );
    Ok(())
}

/// Builds every program and shared library. Returns each with the path, from an installed
/// lab's prefix, at which [`build`] would take it as it is.
pub fn prebuild(cache: &Cache) -> Result<Vec<(PathBuf, String)>> {
    let workspace = Workspace::carried()?;
    let each = |(package, artifact): (&str, String)| {
        let path = prebuilt_path(&workspace.key(package)?, &artifact);
        Ok((build(cache, package, &artifact)?, path))
    };
    workspace.artifacts().map(each).collect()
}

/// With the key in it, a lab never takes the programs of another version.
fn prebuilt_path(key: &str, artifact: &str) -> String {
    format!("{PREBUILT}/{}/{artifact}", &key[..20])
}

fn needs_rust(error: Error) -> Error {
    match error {
        Error::File { action: "run", .. } => error.context(format_args!(
            "the guest's programs need Rust {} or later, or the lab's Debian package, which has them",
            env!("CARGO_PKG_RUST_VERSION")
        )),
        other => other,
    }
}

/// Touches only the files that differ, so that Cargo rebuilds only their crates.
fn synchronise(tree: &Path, sources: &BTreeMap<&str, Vec<u8>>) -> Result<()> {
    files::create_folder(tree)?;
    for entry in WalkDir::new(tree).min_depth(1).contents_first(true) {
        let entry = entry?;
        let name = files::relative(entry.path(), tree).to_string_lossy();
        if entry.file_type().is_dir() {
            // Fails unless empty. Cargo would take an empty folder for a broken crate.
            let _ = fs::remove_dir(entry.path());
        } else if !sources.contains_key(name.as_ref()) {
            fs::remove_file(entry.path()).map_err(Error::file("remove", entry.path()))?;
        }
    }
    for (name, bytes) in sources {
        let path = tree.join(name);
        if fs::read(&path).ok().as_ref() != Some(bytes) {
            files::write_atomic(path, bytes)?;
        }
    }
    Ok(())
}
