//! Where the releases of Linux and QEMU come from: Debian, or upstream.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use super::apt::Apt;
use super::store::Store;
use super::{download, suite};
use crate::error::fail;
use crate::host::cache::Cache;
use crate::host::process::{self, capture};
use crate::host::{files, packages};
use crate::target::Download;
use crate::{Error, Project, Result, Target, say};

/// The checksum is as Buildroot records it.
const QEMU: Download = Download {
    url: "https://download.qemu.org/qemu-7.2.1.tar.xz",
    sha256: "8c85699acf9d7a43a5fe29a64cdd56370b0c2d1ad074baf7098a824d17aad73b",
};

pub struct Fetch<'a> {
    pub cache: &'a Cache,
    pub target: Target,
    pub project: Project,
    pub store: &'a Store<'a>,
}

impl Fetch<'_> {
    /// Returns its tree in the store.
    pub fn release(&self) -> Result<String> {
        let prefix = format!("WARY_{}", self.project.slug().to_uppercase());
        if let Ok(url) = env::var(format!("{prefix}_URL")) {
            let sha256 = env::var(format!("{prefix}_SHA256")).map_err(|_| {
                Error::Input(format!("{prefix}_URL needs {prefix}_SHA256 beside it"))
            })?;
            return self.download(&url, &sha256);
        }
        let (from_debian, upstream) = match self.project {
            Project::Linux => (self.debian_linux()?, self.target.linux.upstream),
            Project::Qemu => (self.debian_qemu()?, Some(QEMU)),
        };
        match (from_debian, upstream) {
            (Some(tree), _) => Ok(tree),
            (None, Some(Download { url, sha256 })) => self.download(url, sha256),
            (None, None) => fail!(
                Host,
                "apt has no source of {} {} here. Name a tree with --tree, or a tarball with \
                 {prefix}_URL and {prefix}_SHA256",
                self.project,
                self.target.linux.version
            ),
        }
    }

    fn download(&self, url: &str, sha256: &str) -> Result<String> {
        self.store.remember(sha256, || {
            self.unpack(&download::fetch(self.cache, url, sha256)?)
        })
    }

    fn debian_linux(&self) -> Result<Option<String>> {
        let (package, path) = self.target.linux.debian_source();
        let tarball = Path::new(&path);
        if !tarball.exists() {
            if let Some(suite) = self.target.linux.suite {
                return self.linux_from(suite);
            }
            if !packages::installable(self.cache, &package)? {
                return Ok(None);
            }
            packages::require(self.cache, &[&package])?;
        }
        let file = tarball.metadata().map_err(Error::file("read", tarball))?;
        let name = format!("{path} {} {}", file.len(), file.mtime());
        self.store
            .remember(&name, || self.unpack(tarball))
            .map(Some)
    }

    fn linux_from(&self, suite: &str) -> Result<Option<String>> {
        // A cache keeps the source that it began with, and needs no network to find it.
        if let Some(tree) = self.store.recall(suite) {
            return Ok(Some(tree));
        }
        let (package, path) = self.target.linux.debian_source();
        let scratch = self.cache.scratch()?;
        let arch = Target::default().arch;
        if !suite::unpack(self.cache, suite, arch, &package, scratch.path())? {
            return Ok(None);
        }
        let tarball = scratch.path().join(path.trim_start_matches('/'));
        (self.store.remember(suite, || self.unpack(&tarball))).map(Some)
    }

    fn unpack(&self, tarball: &Path) -> Result<String> {
        if which::which("xz").is_err() {
            packages::require(self.cache, &["xz-utils"])?;
        }
        let scratch = self.cache.scratch()?;
        let tree = scratch.path().join(self.project.slug());
        files::create_folder(&tree)?;
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--verbose", "--no-same-owner"])
            .args(["--strip-components=1", "--file"])
            .arg(tarball)
            .env("XZ_OPT", "--threads=0")
            .current_dir(&tree);
        self.step("Unpacking", &mut [&mut tar])?;
        self.store.import(&tree, &scratch.path().join("index"))
    }

    /// Debian 12 has QEMU 7.2, and Debian 13's mirrors carry Debian 12 too.
    fn debian_qemu(&self) -> Result<Option<String>> {
        const NAME: &str = "Debian 12";
        // A cache keeps the source that it began with, and needs no network to find it.
        let known = self.store.recall(NAME);
        if let Some(tree) = known.or_else(|| self.store.recall(QEMU.sha256)) {
            return Ok(Some(tree));
        }
        let scratch = self.cache.scratch()?;
        let folder = scratch.path();
        let Some(apt) = Apt::for_bookworm(folder)? else {
            return Ok(None);
        };
        // One source that lacks Debian 12 fails the update, though the others were fetched.
        let updated = self.step("Finding", &mut [&mut apt.command(&["update"])]);
        if let Err(error) = capture(&mut apt.command(&["source", "--print-uris", "qemu"])) {
            let cause = updated.err().unwrap_or(error);
            say!("apt's mirrors do not offer Debian 12's QEMU source: {cause}");
            return Ok(None);
        }
        let fetch = || {
            packages::require(self.cache, &["dpkg-dev"])?;
            let mut source = apt.command(&["source", "--download-only", "qemu"]);
            self.step("Fetching", &mut [&mut source])?;

            let mut unpack = Command::new("dpkg-source");
            unpack
                .arg("--extract")
                .arg(apt.fetched(".dsc")?)
                .arg("qemu");
            self.step("Unpacking", &mut [unpack.current_dir(folder)])?;
            self.store
                .import(&folder.join("qemu"), &folder.join("index"))
        };
        self.store.remember(NAME, fetch).map(Some)
    }

    fn step(&self, verb: &str, commands: &mut [&mut Command]) -> Result<()> {
        let log = format!("{}-{}", self.project.slug(), verb.to_lowercase());
        let title = format!("{verb} the {} source", self.project);
        process::step(&title, &self.cache.log(&log), commands)
    }
}
