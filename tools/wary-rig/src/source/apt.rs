//! Packages of another release of Debian, from the mirrors that this Debian system already uses.
//!
//! apt gets a private list of sources, so the system's own set-up stays as it is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::host::process::capture;
use crate::host::{files, packages};
use crate::{Error, Result};

/// The suites of a system whose mirrors may have Debian's others.
const SUITES: [&str; 5] = ["bookworm", "trixie", "stable", "oldstable", "oldoldstable"];

/// An apt that keeps all its files in one folder.
pub struct Apt<'a>(&'a Path);

impl<'a> Apt<'a> {
    /// For Debian 12's source packages.
    pub fn for_bookworm(folder: &'a Path) -> Result<Option<Self>> {
        Self::in_folder(folder, |uri, pocket| {
            Some(format!("deb-src {uri} bookworm{pocket} main\n"))
        })
    }

    /// For the binary packages of a suite in the main archive.
    pub fn for_suite(folder: &'a Path, suite: &str) -> Result<Option<Self>> {
        Self::in_folder(folder, |uri, pocket| {
            pocket
                .is_empty()
                .then(|| format!("deb {uri} {suite} main\n"))
        })
    }

    /// There is none unless this system has a mirror of Debian.
    fn in_folder(
        folder: &'a Path,
        line: impl Fn(&str, &str) -> Option<String>,
    ) -> Result<Option<Self>> {
        if !packages::has_apt() {
            return Ok(None);
        }
        let mut apt = Command::new("apt-get");
        apt.args(["indextargets", "--no-release-info", "--format"])
            .args(["$(REPO_URI) $(RELEASE)", "Component: main"]);
        let targets = capture(&mut apt)?;
        let lines = BTreeSet::from_iter(
            targets
                .lines()
                .filter_map(mirror)
                .filter_map(|(uri, pocket)| line(uri, pocket)),
        );
        if lines.is_empty() {
            return Ok(None);
        }
        for name in ["lists/partial", "cache"] {
            files::create_folder(&folder.join(name))?;
        }
        files::write_atomic(folder.join("sources.list"), String::from_iter(lines))?;
        Ok(Some(Self(folder)))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut apt = Command::new("apt-get");
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "cache"),
            ("Dir::State::Lists", "lists"),
            ("Dir::Cache", "cache"),
        ] {
            apt.arg("-o")
                .arg(format!("{option}={}", self.0.join(name).display()));
        }
        // The system's may name a release that this list lacks.
        apt.args(["-o", "APT::Default-Release="]);
        apt.args(args).current_dir(self.0);
        apt
    }

    /// The file with this extension that was fetched.
    pub fn fetched(&self, extension: &str) -> Result<PathBuf> {
        let mut names = files::names_in(self.0)?.into_iter();
        let found = names.find(|name| name.ends_with(extension));
        let found = found.ok_or_else(|| Error::Host(format!("apt fetched no {extension} file")))?;
        Ok(self.0.join(found))
    }
}

/// The URI and the pocket, from one of the system's own `URI SUITE`.
fn mirror(target: &str) -> Option<(&str, &str)> {
    let (uri, suite) = target.split_once(' ')?;
    let (release, pocket) = suite.split_at(suite.find('-').unwrap_or(suite.len()));
    // Many vendors call their one suite `stable`.
    let is_debian = SUITES.contains(&release) && (release != "stable" || uri.contains("/debian"));
    (is_debian && ["", "-updates", "-security"].contains(&pocket)).then_some((uri, pocket))
}
