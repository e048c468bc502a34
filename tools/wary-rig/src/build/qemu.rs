//! Builds the QEMU that has the model's hooks.

use std::path::PathBuf;

use crate::host::cache::Cache;
use crate::host::{files, packages, process};
use crate::source::origin::Source;
use crate::target::Architecture;
use crate::{Result, Target};

const PACKAGES: &[&str] = &[
    "build-essential",
    "bzip2",
    "ccache",
    "libfdt-dev",
    "libglib2.0-dev",
    "libpixman-1-dev",
    "meson",
    "ninja-build",
    "pkg-config",
    "zlib1g-dev",
];

const OPTIONS: &[&str] = &[
    "--without-default-features",
    "--enable-tcg",
    "--enable-plugins",
    "--disable-werror",
    "--disable-debug-info",
    "--with-git-submodules=ignore",
    "--disable-install-blobs",
];

/// What the build needs, and then the firmware.
pub(super) fn packages(target: Target) -> Vec<&'static str> {
    [PACKAGES, target.arch.qemu.firmware_packages].concat()
}

pub fn build(cache: &Cache, source: &Source) -> Result<PathBuf> {
    let tree = source.patched()?;
    let (arch, program) = (source.target.arch, source.target.arch.qemu.program);
    let key = format!("{tree}\n{}", options(arch));
    let entry = cache.entry_for(&source.origin(), "qemu", &key, |entry| {
        let _checked_out = source.store.check_out(&tree)?;
        let output = make(cache, source, &[program.into()])?;
        for name in arch.qemu.firmware {
            let blob = source.store.workshop().join("tree/pc-bios").join(name);
            if blob.exists() {
                files::copy(&blob, &entry.join(name))?;
            }
        }
        files::copy(&output.join(program), &entry.join(program))
    })?;
    Ok(entry.join(program))
}

/// Compiles only these of the patched source's C files, which must be the target's own.
pub fn compile(cache: &Cache, source: &Source, files: &[String]) -> Result<()> {
    let _checked_out = source.store.check_out(&source.patched()?)?;
    // To ninja, `FILE^` is what is made from it.
    let objects = files.iter().map(|file| format!("../tree/{file}^"));
    make(cache, source, &Vec::from_iter(objects)).map(drop)
}

fn options(arch: &Architecture) -> String {
    [&["--cc=ccache gcc"], arch.qemu.configure, OPTIONS]
        .concat()
        .join("\n")
}

/// The tree must be checked out. Returns the output folder.
fn make(cache: &Cache, source: &Source, targets: &[String]) -> Result<PathBuf> {
    packages::require(cache, &packages(source.target))?;
    let (workshop, options) = (source.store.workshop(), options(source.target.arch));
    let output = workshop.join(source.target.arch.qualify("build"));

    // Written last, so that an interrupted configure is run again.
    let configured = output.join("configured");
    if files::read_text(&configured).ok().as_ref() != Some(&options) {
        let _ = std::fs::remove_dir_all(&output);
        files::create_folder(&output)?;
        let mut configure = cache.build_command("sh", workshop);
        configure
            .arg("../tree/configure")
            .args(options.lines())
            .current_dir(&output);
        process::step(
            "Configuring QEMU",
            &cache.log("qemu-config"),
            &mut [&mut configure],
        )?;
        files::write_atomic(&configured, &options)?;
    }
    let mut ninja = cache.build_command("ninja", workshop);
    ninja.args(targets).current_dir(&output);
    process::step("Building QEMU", &cache.log("qemu"), &mut [&mut ninja])?;
    Ok(output)
}
