//! Debian's packages for another architecture, unpacked in the cache and never installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::debian::check_package;
use crate::cache::Cache;
use crate::error::ensure;
use crate::host::{files, packages, process};
use crate::target::Architecture;
use crate::{Error, Result};

/// In a root: each of its packages and that one's version, a line each.
const VERSIONS: &str = "wary-packages";

/// apt reads the host's sources, and keeps all else in the current folder.
const FETCH: &str = r#"
arch=$1 package=$2 root=$3 versions=$4
mkdir -p lists/partial cache/archives/partial
: >status
apt() {
    apt-get -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o Debug::NoLocking=1 \
        -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD/cache" "$@"
}
# A third party's source may lack the architecture.
apt update || true
apt install --yes --download-only --no-install-recommends "$package"
for folder in bin lib sbin; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
done
for deb in cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" >files.tar
    tar -x --no-same-owner --keep-directory-symlink -f files.tar -C "$root"
    dpkg-deb --show --showformat='${Package} ${Version}\n' "$deb" >>"$root/$versions"
done
# An absolute link would lead to the host's own file.
find "$root" -lname '/*' -exec sh -c 'ln -sfnr "$0$(readlink "$1")" "$1"' "$root" {} ';'
"#;

/// A folder with one package's files, and those of all that it depends on.
#[derive(Clone)]
pub struct Root(pub PathBuf);

impl Root {
    pub fn fetch(cache: &Cache, arch: &Architecture, package: &str) -> Result<Self> {
        check_package(package)?;
        let name = format!("{package}:{}", arch.debian);
        let entry = cache.entry_for(&name, "foreign", &format!("{name}{FETCH}"), |entry| {
            ensure!(
                packages::has_apt(),
                Host,
                "{name} comes from Debian, and this host has no apt"
            );
            let scratch = cache.scratch()?;
            let mut shell = Command::new("sh");
            files::write_atomic(scratch.path().join("fetch"), FETCH)?;
            shell.args(["-e", "fetch", arch.debian, package]);
            shell.arg(entry).arg(VERSIONS).current_dir(scratch.path());
            let log = cache.log("apt-foreign");
            process::step(&format!("Fetching {name}"), &log, &mut [&mut shell])
        });
        entry.map(Self)
    }

    /// The one that a file lies in.
    pub fn around(file: &Path) -> Option<Self> {
        let found = file.ancestors().find(|it| it.join(VERSIONS).is_file());
        found.map(|folder| Self(folder.into()))
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let mut paths = ["bin", "sbin"]
            .map(|it| self.0.join(it).join(name))
            .into_iter();
        let missing = || Error::Input(format!("its package has no program `{name}`"));
        paths.find(|path| path.is_file()).ok_or_else(missing)
    }

    pub fn version(&self, package: &str) -> Result<Option<String>> {
        let versions = files::read_text(&self.0.join(VERSIONS))?;
        let mut pairs = versions.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs
            .find(|(name, _)| *name == package)
            .map(|(_, it)| it.into()))
    }
}
