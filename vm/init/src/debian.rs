//! Hands a guest over to systemd, which then starts this program again as a service.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::mount::{MsFlags, mount};
use walkdir::WalkDir;
use wary_steps::{GUEST_FOLDER, PACKAGE_FILE};

use crate::Result;

pub const AS_SERVICE: &str = "--service";
pub const PATH: &str = "/usr/local/bin:/usr/sbin:/usr/bin";
const DISK: &str = "/dev/vda";
const ROOT: &str = "/debian";

const UNIT: &str = "\
[Unit]
After=multi-user.target
[Service]
ExecStart=/init --service
StandardOutput=journal+console
";

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("/bin/busybox");
    let output = command
        .arg(program)
        .args(arguments)
        .env("PATH", PATH)
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(()),
        false => Err(format!("{program} failed: {}", complaint.trim()).into()),
    }
}

fn in_root(path: &Path) -> Result<PathBuf> {
    Ok(Path::new(ROOT).join(path.strip_prefix("/")?))
}

/// A folder's files join those that Debian has there.
fn carry(path: &Path) -> Result<()> {
    let from = Path::new(GUEST_FOLDER).join(path);
    let to = in_root(&from)?;
    let (from, folder) = match from.is_dir() {
        true => (from.join("."), to.as_path()),
        false => (from, to.parent().ok_or("it is the root")?),
    };
    fs::create_dir_all(folder)?;
    run(
        "cp",
        &["-a", &from.to_string_lossy(), &folder.to_string_lossy()],
    )
}

/// Returns only if it fails.
pub fn hand_over(own_paths: &[PathBuf]) -> Result<()> {
    fs::create_dir(ROOT)?;
    let mounted = mount(
        Some(DISK),
        ROOT,
        Some("ext2"),
        MsFlags::empty(),
        None::<&str>,
    );
    mounted.map_err(|error| {
        format!(
            "cannot mount {DISK} ({error}): the kernel needs CONFIG_VIRTIO_BLK and ext2, built in"
        )
    })?;
    for path in ["/init", "/etc/wary-guest", GUEST_FOLDER] {
        carry(path.as_ref())?;
    }
    // The guest's own programs and their libraries, where Debian has none of that name.
    let entries = ["/usr/local/bin", "/lib"]
        .into_iter()
        .flat_map(WalkDir::new);
    for entry in entries.flatten().filter(|it| !it.file_type().is_dir()) {
        if in_root(entry.path())?.symlink_metadata().is_err() {
            carry(entry.path())?;
        }
    }
    let package = format!("{GUEST_FOLDER}/{PACKAGE_FILE}");
    run("chroot", &[ROOT, "/usr/bin/dpkg", "--install", &package])?;
    own_paths.iter().try_for_each(|path| carry(path))?;

    let units = Path::new(ROOT).join("etc/systemd/system");
    fs::write(units.join("lab.service"), UNIT)?;
    fs::create_dir_all(units.join("graphical.target.wants"))?;
    symlink(
        "../lab.service",
        units.join("graphical.target.wants/lab.service"),
    )?;
    // With no udev, it would wait for its device until the time ran out.
    symlink("/dev/null", units.join("serial-getty@.service"))?;
    let mut switch = Command::new("/bin/busybox");
    Err(switch
        .args(["switch_root", ROOT, "/sbin/init"])
        .exec()
        .into())
}
