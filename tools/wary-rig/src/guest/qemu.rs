//! QEMU's command line.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::Boot;
use crate::target::Qemu;

/// The guest's outputs are files in QEMU's folder, named like their ports. A
/// file never makes the guest wait, so the host's timing cannot reach it.
pub const OUTPUT_PORTS: [&str; 3] = ["stdout", "stderr", "status"];
pub const CONSOLE: &str = "console";
pub const INITRAMFS: &str = "initramfs";

/// A path as the value in a comma-separated option.
pub fn option_value(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// A machine with no disk, display or network, which ends when the guest restarts.
pub fn board(qemu: &Qemu) -> Vec<String> {
    let switches = ["-nodefaults", "-no-user-config", "-no-reboot"];
    let options = [
        ["-machine", qemu.machine],
        ["-display", "none"],
        ["-nic", "none"],
        // With ioeventfd another thread would serve the ports, on the host's clock.
        ["-device", "virtio-serial-pci,ioeventfd=off,max_ports=5"],
    ];
    let words = switches.iter().chain(options.as_flattened());
    words.map(|word| word.to_string()).collect()
}

/// Adds the guest's size, its files and its outputs.
pub fn add_guest(qemu: &mut Command, boot: &Boot, memory_mb: u64, image: &Path, cmdline: &str) {
    qemu.args(["-m", &memory_mb.to_string()])
        .args(["-smp", &format!("{},threads={}", boot.cpus, boot.threads)])
        .args(["-serial", &format!("file:{CONSOLE}")])
        .args(["-initrd", INITRAMFS, "-append", cmdline, "-kernel"])
        .arg(image);
    for name in OUTPUT_PORTS {
        qemu.args(["-chardev", &format!("file,id={name},path={name}")]);
        add_port(qemu, name);
    }
}

/// What the guest writes goes to a nameless file in `scratch`.
pub fn add_disk(qemu: &mut Command, disk: &Path, scratch: &Path) {
    let drive = format!(
        "file={},format=raw,if=virtio,snapshot=on",
        option_value(disk)
    );
    qemu.args(["-drive", &drive]).env("TMPDIR", scratch);
}

/// Joins the command's input and QEMU's monitor to sockets, which must stay open until the spawn.
pub fn connect(qemu: &mut Command, stdin: &UnixStream, monitor: &UnixStream) {
    add_socket(qemu, "stdin", stdin);
    add_port(qemu, "stdin");
    add_socket(qemu, "monitor", monitor);
    qemu.args(["-mon", "chardev=monitor,mode=control"]);
}

fn add_port(qemu: &mut Command, name: &str) {
    qemu.args([
        "-device",
        &format!("virtserialport,chardev={name},name={name}"),
    ]);
}

/// An inherited socket needs no path, which could be at most 108 bytes long.
fn add_socket(qemu: &mut Command, name: &str, socket: &UnixStream) {
    let fd = socket.as_raw_fd();
    qemu.args(["-chardev", &format!("socket,id={name},fd={fd}")]);
    // SAFETY: fcntl may be called between fork and exec, and the caller keeps `fd` open.
    unsafe {
        qemu.pre_exec(move || {
            fcntl(
                BorrowedFd::borrow_raw(fd),
                FcntlArg::F_SETFD(FdFlag::empty()),
            )?;
            Ok(())
        });
    }
}
