//! Embeds all that a guest is built from, so that an installed lab needs no checkout.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use walkdir::{DirEntry, WalkDir};

/// From the top of the checkout.
const CARRIED: &[&str] = &[
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE",
    "bench/arms.toml",
    "bench/branches",
    "bench/checkpoints",
    "bench/hide",
    "bench/module",
    "bench/phoronix",
    "bench/readers",
    "bench/suites",
    "bench/timewarp",
    "bench/workloads",
    "kernel-config",
    "patches",
    "tools/wary",
    "tools/wary-checkpoint",
    "tools/wary-core",
    "tools/wary-cosched",
    "tools/wary-doctor",
    "tools/wary-pmu",
    "vm",
];

/// A source's extension, or its whole name if it has none. Naming what is wanted keeps out
/// whatever editors, merges and builds leave; a test finds a tracked file that is missed.
const SOURCES: &str = "Kbuild LICENSE S c conf config h lock md patch rs run series service sh \
                       toml xml yml";

fn is_carried(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    if name.starts_with('.') || name.ends_with(".mod.c") {
        return false;
    }
    if entry.file_type().is_dir() {
        let in_crate = entry.path().with_file_name("Cargo.toml").exists();
        return name != "target" && !(in_crate && name == "tests");
    }
    let kind = name.rsplit('.').next();
    SOURCES.split(' ').any(|source| Some(source) == kind)
}

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let mut table = String::from("&[\n");
    for top in CARRIED.iter().map(|top| root.join(top)) {
        println!("cargo::rerun-if-changed={}", top.display());
        let walk = WalkDir::new(top).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(is_carried) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let (path, name) = (entry.path(), entry.path().strip_prefix(&root)?);
                writeln!(table, "({name:?}, include_bytes!({path:?})),")?;
            }
        }
    }
    table.push(']');
    let out = PathBuf::from(env::var("OUT_DIR")?);
    Ok(fs::write(out.join("payload.rs"), table)?)
}
