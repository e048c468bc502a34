//! A disk with a Debian root of the host's release, and systemd.

use std::path::PathBuf;
use std::process::Command;

use nix::unistd::geteuid;

use crate::error::ensure;
use crate::host::{files, process};
use crate::{Lab, Result};

const BASE: [&str; 3] = ["dbus", "libpam-systemd", "systemd-sysv"];

/// Hooks run in a namespace, so that no mount outlives them. The guest's kernels have ext2 alone.
const MAKE_DISK: &str = r#"
. /etc/os-release
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $VERSION_CODENAME")
unshare --mount mmdebstrap --variant=essential --aptopt='APT::Install-Recommends "false"' \
    --dpkgopt=force-unsafe-io --include="$1" \
    --customize-hook='chroot "$1" useradd --uid 1000 --create-home user' \
    --customize-hook='cp /dev/null "$1/etc/resolv.conf"; echo guest >"$1/etc/hostname"' \
    "$VERSION_CODENAME" root "$(echo "$mirror" | head -n 1)"
megabytes=$(du -sm root | cut -f 1)
PATH=$PATH:/usr/sbin mke2fs -q -t ext2 -d root "$2" "$((megabytes + 512))M"
"#;

pub(super) fn check_package(name: &str) -> Result<()> {
    let is_allowed =
        |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "+-.".contains(it);
    ensure!(
        name.starts_with(|it: char| it.is_ascii_alphanumeric()) && name.chars().all(is_allowed),
        Input,
        "{name:?} is not the name of a Debian package"
    );
    Ok(())
}

pub fn disk(lab: &Lab, packages: &[String]) -> Result<PathBuf> {
    let mut names = Vec::from_iter(packages.iter().map(String::as_str).chain(BASE));
    names.sort_unstable();
    names.dedup();
    names.iter().try_for_each(|name| check_package(name))?;
    let (names, cache) = (names.join(","), lab.cache());
    let release = files::read_text("/etc/os-release".as_ref())?;
    let key = format!("{names}{release}{MAKE_DISK}");
    let entry = cache.entry_for(&names, "debian", &key, |entry| {
        ensure!(
            geteuid().is_root() && release.lines().any(|line| line == "ID=debian"),
            Host,
            "making a Debian root needs root, on a Debian host"
        );
        lab.require(&["e2fsprogs", "mmdebstrap"])?;
        let scratch = cache.scratch()?;
        let mut shell = Command::new("sh");
        shell.args(["-ec", MAKE_DISK, "sh", &names]);
        shell.arg(entry.join("disk")).current_dir(scratch.path());
        process::step(
            "Making a Debian root",
            &cache.log("debian"),
            &mut [&mut shell],
        )
    })?;
    Ok(entry.join("disk"))
}
