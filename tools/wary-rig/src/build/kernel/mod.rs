//! Builds kernels.

mod flavour;
mod kbuild;
pub mod kconfig;
mod packaged;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::cache::Cache;
use crate::host::{files, packages, process};
use crate::source::mutation::{self, Mutation};
use crate::source::origin::Source;
use crate::{Result, Target, payload};
pub use flavour::Flavour;
use kbuild::Kbuild;
pub use packaged::Packaged;

pub(super) const PACKAGES: &[&str] = &[
    "build-essential",
    "bc",
    "bison",
    "ccache",
    "flex",
    "libelf-dev",
    "lz4",
];

fn tools(target: Target) -> Vec<&'static str> {
    [PACKAGES, target.arch.toolchain()].concat()
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub image: PathBuf,
    /// A folder that is searched for `*.ko`.
    pub modules: Option<PathBuf>,
}

impl Kernel {
    pub(crate) fn in_entry(entry: &Path, target: Target) -> Self {
        Self {
            image: entry.join(target.arch.image_name()),
            modules: Some(entry.join("modules")),
        }
    }
}

/// What the patched guest kernel is built from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub linux: String,
    pub series_sha256: String,
    pub config_sha256: String,
    /// Git's hash of the user's tree, if that was the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
}

/// Returns a folder with the image, `config`, `System.map` and `modules/RELEASE`.
pub fn build(cache: &Cache, source: &Source, flavour: Flavour) -> Result<PathBuf> {
    let tree = match flavour {
        Flavour::Unpatched => source.unpatched()?,
        Flavour::Guest | Flavour::Debug => source.patched()?,
    };
    build_tree(cache, source, &tree, flavour, &[])
}

/// As [`build`], with deliberate faults in the patched source.
pub fn build_mutant(
    cache: &Cache,
    source: &Source,
    flavour: Flavour,
    mutations: &[Mutation],
) -> Result<PathBuf> {
    let tree = mutation::apply(cache, &source.store, &source.patched()?, mutations)?;
    build_tree(cache, source, &tree, flavour, mutations)
}

/// Only what differs from the flavour's last build compiles.
fn build_tree(
    cache: &Cache,
    source: &Source,
    tree: &str,
    flavour: Flavour,
    mutations: &[Mutation],
) -> Result<PathBuf> {
    let fragments = flavour.fragments(source.target)?;
    let purpose = format!("{flavour} {} {mutations:?}", source.origin());
    cache.entry_for(&purpose, "kernel", &key(tree, &fragments), |entry| {
        packages::require(cache, &tools(source.target))?;
        let _checked_out = source.store.check_out(tree)?;
        let kbuild = Kbuild::new(cache, source, flavour.name());
        kbuild.configure_from_nothing(&fragments)?;
        kbuild.compile(entry)
    })
}

/// Returns bench/module's `wary_bench.ko`, for the guest's kernel.
pub fn bench_module(cache: &Cache, source: &Source) -> Result<PathBuf> {
    const MODULE: &str = "wary_bench.ko";
    let (tree, fragments) = (source.patched()?, Flavour::Guest.fragments(source.target)?);
    let code = payload::folder(cache, "bench/module")?;
    let key = format!("{}\n{:?}", key(&tree, &fragments), code.file_name());
    let entry = cache.entry_for(&source.origin(), "module", &key, |entry| {
        packages::require(cache, &tools(source.target))?;
        let _checked_out = source.store.check_out(&tree)?;
        // The output folder may hold another tree's build by now.
        let kbuild = Kbuild::new(cache, source, Flavour::Guest.name());
        kbuild.configure_from_nothing(&fragments)?;
        let folder = kbuild.workshop.join("module");
        let _ = std::fs::remove_dir_all(&folder);
        files::copy_folder(&code, &folder)?;
        let own = format!("M={}", folder.display());
        process::step(
            "Building the bench module",
            &cache.log("linux-module"),
            &mut [
                &mut kbuild.make(&["vmlinux", "modules"]),
                &mut kbuild.make(&[&own]),
            ],
        )?;
        files::copy(&folder.join(MODULE), &entry.join(MODULE))
    })?;
    Ok(entry.join(MODULE))
}

/// The guest's kernel, if it has been built.
pub fn cached_guest(cache: &Cache, source: &Source) -> Result<Option<PathBuf>> {
    let key = key(
        &source.patched()?,
        &Flavour::Guest.fragments(source.target)?,
    );
    cache.existing("kernel", &key)
}

fn key(tree: &str, config: &str) -> String {
    format!("{tree}\n{config}")
}
