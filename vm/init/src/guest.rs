//! What init does in a guest alone, and never on the host.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, kill};
use wary_model::query;

use crate::Result;
use crate::children::{self, User};

const FILE_SYSTEMS: [(&str, &str); 8] = [
    ("proc", "/proc"),
    ("sysfs", "/sys"),
    ("devtmpfs", "/dev"),
    ("devpts", "/dev/pts"),
    ("tmpfs", "/dev/shm"),
    ("mqueue", "/dev/mqueue"),
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
];

const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/proc/self/fd", "/dev/fd"),
    ("/proc/self/fd/0", "/dev/stdin"),
    ("/proc/self/fd/1", "/dev/stdout"),
    ("/proc/self/fd/2", "/dev/stderr"),
];

const DISK: &str = "/dev/ram0";

/// Sets up what ordinary programs expect of a running system.
pub fn prepare() -> Result<()> {
    for (kind, path) in FILE_SYSTEMS {
        let _ = fs::create_dir(path);
        match mount(Some(kind), path, Some(kind), MsFlags::empty(), None::<&str>) {
            // A user's own kernel may lack the optional ones.
            Ok(()) | Err(Errno::ENODEV | Errno::ENOENT) => {}
            Err(error) => return Err(format!("cannot mount {path}: {error}").into()),
        }
    }
    for (target, link) in DEVICE_LINKS {
        std::os::unix::fs::symlink(target, link)?;
    }
    Command::new("/bin/busybox")
        .args(["ip", "link", "set", "lo", "up"])
        .status()?;
    Ok(())
}

pub fn start_cpus() {
    let folders = (1..).map(|cpu| PathBuf::from(format!("/sys/devices/system/cpu/cpu{cpu}")));
    for folder in folders.take_while(|folder| folder.exists()) {
        // The kernel refuses a CPU that its command line rules out, as `nosmt` does.
        let _ = fs::write(folder.join("online"), "1");
    }
}

/// Caches and costs are modelled from here on. Other machines ignore this.
pub fn start_model() {
    query::ask(query::START);
}

pub fn mount_disk(path: &str) -> Result<()> {
    let mut format = children::command("mke2fs");
    let made = format.args(["-b", "4096", DISK]).output()?;
    if !made.status.success() {
        return Err(String::from_utf8_lossy(&made.stderr).trim().into());
    }
    let no_options = None::<&str>;
    mount(Some(DISK), path, Some("ext2"), MsFlags::empty(), no_options)?;
    Ok(())
}

/// One signal from that user to everyone, which no fork can outrun.
pub fn kill_all_of(user: &User) -> Result<()> {
    if user.id == 0 {
        return Err("that is root".into());
    }
    let mut sender = children::command("true");
    user.runs(&mut sender);
    // SAFETY: kill may be called between fork and exec. The user has been changed by then.
    unsafe { sender.pre_exec(|| Ok(kill(children::EVERYONE, Signal::SIGKILL)?)) };
    sender.status()?;
    Ok(())
}
