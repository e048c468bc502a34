//! A server's kernel: built from Debian's configuration, installed by apt in a fresh root of the
//! host's release, and booted from a disk through the initramfs that the install made.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::geteuid;
use wary_rig::{Boot, Error, Kernel, Machine, files, package, payload, process};

use crate::package::EXAMPLE_MODULE;
use crate::{lab, skip};

/// For the disk, its file system and UEFI. The built-in mitigation of VMSCAPE depends on KVM.
const KEPT_MODULES: [&str; 4] = ["VIRTIO_BLK", "EXT4_FS", "EFIVAR_FS", "KVM"];

/// Hooks run in a namespace, so that no mount outlives them.
const MAKE_DISK: &str = r#"
. /etc/os-release
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $VERSION_CODENAME")
unshare --mount mmdebstrap --variant=apt --aptopt='APT::Install-Recommends "false"' \
    --aptopt='APT::Get::Assume-Yes "true"' \
    --include=systemd-sysv,udev,initramfs-tools,zstd,dkms,gcc \
    --customize-hook='cp -r files/. "$1"' \
    --customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin sh -ex /install' \
    "$VERSION_CODENAME" root "$(echo "$mirror" | head -n 1)"
cp root/boot/vmlinuz-* vmlinuz
cp root/boot/initrd.img-* initrd
PATH=$PATH:/usr/sbin mke2fs -q -t ext4 -d root disk 4G
"#;

/// The headers come last, so that their own hook has to start DKMS.
const INSTALL: &str = "
sh -ex /make-key
dkms add example/1
apt-get install /wary_*.deb /linux-image-*.deb
apt-get install /linux-headers-*.deb
sbverify --cert /etc/wary-mok/cert.pem /boot/vmlinuz-*-wary
echo 'gamma = 7' >>/etc/wary.toml
systemctl enable check.service
";

const UNIT: &str = "\
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'until [ -e /dev/virtio-ports/stdout ]; do sleep 1; done; sh /check >/dev/virtio-ports/stdout'
[Install]
WantedBy=graphical.target
";

const RECORD: &str = "rm -f /tmp/out; wary record -o /tmp/out -- ls -R /usr/src >/dev/null 2>/tmp/err \
                      && [ $(wc -l </tmp/out) -gt 1 ] && echo sampled || cat /tmp/err";

/// As a user of the group that the kernel's command line names, counts a loop's instructions.
const COUNT: &str = r#"setpriv --reuid=65534 --regid=65534 --clear-groups perl -e '
    open PMU, "+<", "/dev/cpu/0/pmu" or die $!;
    sub put { sysseek PMU, $_[0], 0; syswrite PMU, pack("Q", $_[1]) or die $! }
    put 0xc1, 0; put 0x186, 0x4100c0; put 0x38f, 1;
    $sum += $_ for 1..10000;
    put 0x38f, 0; put 0x186, 0;
    sysseek PMU, 0xc1, 0; sysread PMU, $_, 8 or die $!;
    print unpack("Q") > 10000 ? "counted" : unpack("Q")'"#;

/// Commands for the booted server, in order, and what each must print.
const CHECKS: &[(&str, &str)] = &[
    ("findmnt -rno SOURCE,FSTYPE /", "/dev/vda ext4"),
    ("cd /sys/kernel/wary; cat mode gamma", "detect 7"),
    ("cat /sys/kernel/wary/monitor_state", "running"),
    ("cat /proc/self/wary_level", "trusted"),
    // Neither a warning nor an unsigned module.
    ("cat /proc/sys/kernel/tainted", "0"),
    (
        "modprobe example & wait; sed s/^$!$/right/ /sys/module/example/parameters/loader",
        "right",
    ),
    ("modinfo -F signer example", "DKMS module signing key"),
    ("grep -rlE 'BEGIN (RSA )?PRIVATE KEY' /usr/src /boot", ""),
    // What Secure Boot turns on. DKMS's key is not enrolled here.
    ("echo integrity >/sys/kernel/security/lockdown", ""),
    (
        "rmmod example; modprobe example 2>&1 | grep -c 'Operation not permitted'",
        "1",
    ),
    ("wary status >/dev/null && wary apply >/dev/null", ""),
    (
        "wary trace -o /tmp/trace -- true >/tmp/said 2>&1 || cat /tmp/said",
        "",
    ),
    ("echo off >/sys/kernel/wary/monitor", ""),
    ("echo 0 >/proc/sys/kernel/nmi_watchdog", ""),
    (RECORD, "sampled"),
    (COUNT, "counted"),
    ("dmesg | grep -E '] (WARNING|BUG|Oops)'", ""),
];

#[test]
#[ignore = "slow: builds Debian's whole configuration, which takes hours"]
fn debians_whole_configuration_boots() -> Result<()> {
    builds_and_boots(None)
}

#[test]
#[ignore = "slow: builds all that Debian's configuration has built in"]
fn debians_configuration_with_few_modules_boots() -> Result<()> {
    builds_and_boots(Some(|whole| {
        let mut config = whole.replace("=m\n", "=n\n");
        config.extend(KEPT_MODULES.map(|name| format!("CONFIG_{name}=m\n")));
        config + "CONFIG_DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT=n\nCONFIG_DEBUG_INFO_NONE=y\n"
    }))
}

/// `trim` changes the configuration that `package` takes by default.
fn builds_and_boots(trim: Option<fn(&str) -> String>) -> Result<()> {
    if !geteuid().is_root() {
        return skip("it needs root");
    }
    let whole = match package::Config::open(lab(), None) {
        Err(Error::Host(reason)) => return skip(&reason),
        other => other?,
    };
    lab().require(&["e2fsprogs", "mmdebstrap"])?;
    let scratch = lab().cache().scratch()?;
    let folder = scratch.path();
    make_packages(folder, trim.map(|trim| trim(whole.text())))?;
    make_disk(folder)?;

    let mut guest = lab().start(&boot(folder))?;
    let mut wrong = Vec::new();
    for (command, expected) in CHECKS {
        let printed = guest.read_line()?;
        if printed.trim() != *expected {
            wrong.push(format!("`{command}` printed {printed:?}, not {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

fn make_packages(folder: &Path, config: Option<String>) -> Result<()> {
    let mut packages = ["tool", "kernel", "headers"].map(|only| {
        let mut package = Command::new(env!("CARGO_BIN_EXE_wary-lab"));
        package.args(["package", "--out=files", "--only", only]);
        package.args(config.is_some().then_some("--config=config"));
        package.current_dir(folder);
        package
    });
    files::write_atomic(folder.join("config"), config.unwrap_or_default())?;
    let log = lab().cache().log("test-server-packages");
    Ok(process::step("Packaging", &log, &mut packages.each_mut())?)
}

fn make_disk(folder: &Path) -> Result<()> {
    let one_line = |(command, _): &(&str, &str)| format!("({command}) 2>&1 | tr '\\n' ' '; echo\n");
    let check = String::from_iter(CHECKS.iter().map(one_line));
    let manual = files::read_text(&payload::checkout()?.join("docs/how-to/install.md"))?;
    for (path, text) in [
        ("make-key", manuals_signing_steps(&manual)?),
        ("install", INSTALL),
        ("check", &check),
        ("etc/systemd/system/check.service", UNIT),
    ] {
        files::write_atomic(folder.join("files").join(path), text)?;
    }
    let source = folder.join("files/usr/src/example-1");
    files::copy_folder(Path::new(EXAMPLE_MODULE), &source)?;
    let mut shell = Command::new("sh");
    shell.args(["-ec", MAKE_DISK]).current_dir(folder);
    let log = lab().cache().log("test-server-disk");
    Ok(process::step("Installing", &log, &mut [&mut shell])?)
}

/// The first block of commands in the section on Secure Boot.
fn manuals_signing_steps(manual: &str) -> Result<&str> {
    let section = manual.split("\n## Secure Boot\n").nth(1);
    let block = section.and_then(|section| section.split("```").nth(1)?.strip_prefix("sh\n"));
    block.context("the manual has no commands for Secure Boot")
}

/// QEMU takes the last initramfs that it is given, so the lab's own init never runs.
fn boot(folder: &Path) -> Boot {
    let disk = folder.join("disk").to_string_lossy().replace(',', ",,");
    let args: [OsString; 4] = [
        "-initrd".into(),
        folder.join("initrd").into(),
        "-drive".into(),
        format!("file={disk},format=raw,if=virtio,cache=unsafe").into(),
    ];
    let kernel = Kernel {
        image: folder.join("vmlinuz"),
        modules: None,
    };
    Boot::new("wary-perf", Machine::Model)
        .parallel()
        .kernel(kernel)
        .memory_mb(1024)
        .qemu_args(args)
        .append("root=/dev/vda rw wary_pmu.access=user wary_pmu.group=65534")
        .deadline(Duration::from_secs(1200))
}
