//! The kernel that goes into packages, and its headers.

use std::path::{Path, PathBuf};

use super::kbuild::Kbuild;
use super::{Flavour, kconfig, key, tools};
use crate::Result;
use crate::host::cache::Cache;
use crate::host::{files, packages};
use crate::source::origin::Source;

/// For what a server's configuration turns on: signed modules, BTF, other compressors.
const SERVER_PACKAGES: &[&str] = &[
    "cpio",
    "dwarves",
    "libssl-dev",
    "openssl",
    "python3",
    "xz-utils",
    "zstd",
];

pub enum Packaged {
    /// The very build that the lab's guests boot.
    Guest,
    /// The text of a `.config`.
    Server(String),
}

impl Packaged {
    /// As [`super::build`].
    pub fn build(&self, cache: &Cache, source: &Source) -> Result<PathBuf> {
        match self {
            Self::Guest => super::build(cache, source, Flavour::Guest),
            Self::Server(_) => self.entry(cache, source, "server-kernel", Kbuild::compile),
        }
    }

    /// Returns a tar archive of all that a module's build needs of this kernel.
    pub fn headers(&self, cache: &Cache, source: &Source) -> Result<PathBuf> {
        const ARCHIVE: &str = "headers.tar";
        let kind = match self {
            Self::Guest => "headers",
            Self::Server(_) => "server-headers",
        };
        let entry = self.entry(cache, source, kind, |kbuild, entry| {
            kbuild.archive_headers(&entry.join(ARCHIVE))
        })?;
        Ok(entry.join(ARCHIVE))
    }

    /// `fill` gets a configured output folder, which may hold another tree's objects.
    fn entry<'a>(
        &self,
        cache: &'a Cache,
        source: &'a Source,
        kind: &str,
        fill: impl FnOnce(&Kbuild<'a>, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        // These options hold in a server's kernel, whatever its configuration says.
        let required = source.target.arch.fragment("package")?;
        let tree = source.patched()?;
        let (name, config, more_packages) = match self {
            Self::Guest => {
                let guest = Flavour::Guest;
                (guest.name(), guest.fragments(source.target)?, &[][..])
            }
            Self::Server(config) => ("package", format!("{config}\n{required}"), SERVER_PACKAGES),
        };
        cache.entry_for(&source.origin(), kind, &key(&tree, &config), |entry| {
            packages::require(cache, &[&tools(source.target), more_packages].concat())?;
            let _checked_out = source.store.check_out(&tree)?;
            let kbuild = Kbuild::new(cache, source, name);
            match self {
                Self::Guest => kbuild.configure_from_nothing(&config)?,
                Self::Server(_) => {
                    files::write_atomic(kbuild.output.join(".config"), kconfig::merged(&config))?;
                    kbuild.configure(&mut [&mut kbuild.make(&["olddefconfig"])], &required)?;
                }
            }
            fill(&kbuild, entry)
        })
    }
}
