//! The two upstream projects that the lab patches and builds.

use std::fmt;
use std::path::Path;

use crate::error::ensure;
use crate::host::files;
use crate::{Error, Result, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Project {
    Linux,
    Qemu,
}

impl Project {
    /// Its name in paths and, in capitals, in environment variables.
    pub fn slug(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Qemu => "qemu",
        }
    }

    /// The name of its folder, and of its lock, in the cache.
    pub(crate) fn workshop(self, target: Target) -> String {
        match self {
            Self::Linux => target.linux.qualify(self.slug()),
            Self::Qemu => self.slug().into(),
        }
    }

    /// Where its series is in the checkout.
    pub fn series_folder(self, target: Target) -> &'static str {
        match self {
            Self::Linux => target.linux.series_folder,
            Self::Qemu => "vm/qemu",
        }
    }

    /// Where the series is that this one is a port of.
    pub fn shared_folder(self, target: Target) -> Option<&'static str> {
        let shared = self.series_folder(Target::default());
        (shared != self.series_folder(target)).then_some(shared)
    }

    pub(crate) fn version_file(self) -> &'static str {
        match self {
            Self::Linux => "Makefile",
            Self::Qemu => "VERSION",
        }
    }

    /// The version in the text of [`Self::version_file`].
    pub(crate) fn version(self, text: &str) -> Option<String> {
        let field = |name| {
            let mut pairs = text.lines().filter_map(|line| line.split_once('='));
            Some(pairs.find(|(key, _)| key.trim() == name)?.1.trim())
        };
        match self {
            Self::Linux => {
                let parts = [field("VERSION")?, field("PATCHLEVEL")?, field("SUBLEVEL")?];
                Some(parts.join("."))
            }
            Self::Qemu => Some(text.trim().to_owned()),
        }
    }

    pub fn version_of(self, tree: &Path) -> Result<String> {
        let not_a_tree = || format!("{} is not a {self} source tree", tree.display());
        let text = files::read_text(&tree.join(self.version_file()))
            .map_err(|error| error.context(not_a_tree()))?;
        self.version(&text)
            .ok_or_else(|| Error::Source(not_a_tree()))
    }

    /// Refuses anything but a tree of the release that the series is for.
    pub(crate) fn check_tree(self, target: Target, tree: &Path) -> Result<()> {
        let release = match self {
            Self::Linux => target.linux.version,
            Self::Qemu => "7.2",
        };
        let version = self.version_of(tree)?;
        ensure!(
            version.starts_with(&format!("{release}.")),
            Source,
            "wrong version: {} is {self} {version}, and the series is for {release}.y",
            tree.display()
        );
        Ok(())
    }
}

impl fmt::Display for Project {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Linux => "Linux",
            Self::Qemu => "QEMU",
        })
    }
}
