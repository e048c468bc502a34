//! The Linux version and the architecture, and all that differs by them.
//!
//! No other code of the rig or the lab names either: a new one is a new row here.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, payload};

/// What is built and booted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub linux: &'static Linux,
    pub arch: &'static Architecture,
}

/// A stable line of Linux that there is a series for.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Linux {
    /// As `--linux` takes it, and as Debian's packages name it.
    pub version: &'static str,
    /// Where its series is in the checkout.
    pub series_folder: &'static str,
    /// For a host whose apt has no source package.
    pub upstream: Option<Download>,
    /// The suite of Debian that has its source, if that is not the host's own.
    pub suite: Option<&'static str>,
    /// Its fragment in kernel-config/, which corrects the guest's.
    pub fragment: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Download {
    pub url: &'static str,
    pub sha256: &'static str,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Architecture {
    pub name: &'static str,
    pub debian: &'static str,
    /// Kbuild's `ARCH`.
    pub kbuild: &'static str,
    /// How the lab's host builds for it, if it is not the host's own.
    pub cross: Option<Cross>,
    /// In the header of its programs.
    pub elf_machine: u16,
    /// Whether its kernel has `wary=detect`.
    pub can_detect: bool,
    /// The `vendor` in the files of its modelled CPUs.
    pub vendors: &'static [&'static str],
    /// The bootable image's path in a build folder. Its last part is the target for `make`.
    pub image: &'static str,
    /// Sends the console to QEMU's first serial port, and ends QEMU on a restart.
    pub kernel_args: &'static str,
    pub qemu: Qemu,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Cross {
    /// Debian's name for the toolchain, and for the folders of its libraries.
    pub triplet: &'static str,
    pub rust_target: &'static str,
    /// Debian's packages of the toolchain.
    pub packages: &'static [&'static str],
}

/// The emulator of one architecture.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Qemu {
    pub program: &'static str,
    /// Debian's package of that program.
    pub package: &'static str,
    /// What `configure` is to build.
    pub configure: &'static [&'static str],
    /// For `-machine`.
    pub machine: &'static str,
    /// For `-cpu` under plain emulation: one on which Linux turns on what wary can skip.
    pub tcg_cpu: &'static str,
    /// The modelled CPU, unless a boot names another.
    pub model_cpu: &'static str,
    /// What every modelled CPU needs in `-cpu`.
    pub model_flags: &'static str,
    /// And on the kernel's command line. Without KASLR, addresses are those of System.map.
    pub model_kernel_args: &'static str,
    /// An upstream release has these files. Debian's source leaves them to other packages.
    pub firmware: &'static [&'static str],
    pub firmware_packages: &'static [&'static str],
    pub firmware_folders: &'static [&'static str],
}

impl Linux {
    /// The first is the default.
    pub const ALL: &[Self] = &[
        Self {
            version: "6.12",
            series_folder: "patches",
            // The checksum is as Buildroot records it.
            upstream: Some(Download {
                url: "https://cdn.kernel.org/pub/linux/kernel/v6.x/linux-6.12.114.tar.xz",
                sha256: "7a8589912bd7a8adb07fed074283652cf482a35facef8954554654f0154b4af3",
            }),
            suite: None,
            fragment: None,
        },
        Self {
            version: "7.3",
            series_folder: "patches/7.3",
            upstream: None,
            suite: Some("trixie-backports"),
            fragment: Some("kernel-config/7.3.config"),
        },
    ];

    /// The line that a release such as `7.3.8` is of.
    pub fn of_release(release: &str) -> Option<&'static Self> {
        Self::ALL
            .iter()
            .find(|it| release.starts_with(&format!("{}.", it.version)))
    }

    /// The name of this version's own copy of a lasting folder. The default's is `stem` itself.
    pub fn qualify(&self, stem: &str) -> String {
        qualify(stem, self.version, Self::ALL[0].version)
    }

    /// Debian's package of the source, and the file that it installs.
    pub fn debian_source(&self) -> (String, String) {
        let package = format!("linux-source-{}", self.version);
        let tarball = format!("/usr/src/{package}.tar.xz");
        (package, tarball)
    }
}

impl Architecture {
    /// The first is the default.
    pub const ALL: &[Self] = &[Self::X86_64, Self::ARM64];

    pub const X86_64: Self = Self {
        name: "x86-64",
        debian: "amd64",
        kbuild: "x86",
        cross: None,
        elf_machine: 62,
        can_detect: true,
        vendors: &["intel", "amd"],
        image: "arch/x86/boot/bzImage",
        kernel_args: "console=ttyS0 reboot=t",
        qemu: Qemu {
            program: "qemu-system-x86_64",
            package: "qemu-system-x86",
            configure: &["--target-list=x86_64-softmmu", "--enable-kvm"],
            machine: "pc",
            tcg_cpu: "Skylake-Client,check=off",
            model_cpu: "skylake",
            // The PMU's capabilities, and CPUID's leaves for the clock. `check=off` hides the list
            // of features that TCG lacks.
            model_flags: "pmu=on,+pdcm,+invtsc,level=0x16,check=off",
            // Linux would spend the guest's first second checking the clock, and round each sleep
            // up to a timer tick until then.
            model_kernel_args: "nokaslr tsc=reliable",
            firmware: &["bios-256k.bin", "kvmvapic.bin", "linuxboot_dma.bin"],
            firmware_packages: &["qemu-system-data", "seabios"],
            firmware_folders: &["/usr/share/seabios", "/usr/share/qemu"],
        },
    };

    pub const ARM64: Self = Self {
        name: "arm64",
        debian: "arm64",
        kbuild: "arm64",
        cross: Some(Cross {
            triplet: "aarch64-linux-gnu",
            rust_target: "aarch64-unknown-linux-gnu",
            packages: &["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
        }),
        elf_machine: 183,
        can_detect: false,
        vendors: &["arm"],
        image: "arch/arm64/boot/Image",
        kernel_args: "console=ttyAMA0",
        qemu: Qemu {
            program: "qemu-system-aarch64",
            package: "qemu-system-arm",
            configure: &[
                "--target-list=aarch64-softmmu",
                "--with-devices-aarch64=minimal",
            ],
            machine: "virt,gic-version=3,virtualization=on",
            tcg_cpu: "neoverse-n1",
            model_cpu: "neoverse",
            // QEMU's own PMU would take each stall cycle for an instruction.
            model_flags: "pmu=off",
            model_kernel_args: "nokaslr",
            firmware: &[],
            firmware_packages: &[],
            firmware_folders: &[],
        },
    };

    /// One of the GNU tools that build for it, such as `gcc`.
    pub fn tool(&self, name: &str) -> String {
        let prefix = self.cross.as_ref().map(|it| format!("{}-", it.triplet));
        prefix.unwrap_or_default() + name
    }

    /// What those tools need beyond the host's own.
    pub fn toolchain(&self) -> &'static [&'static str] {
        self.cross.as_ref().map_or(&[], |cross| cross.packages)
    }

    /// A fragment of kernel-config/: its common part, and then this architecture's.
    pub fn fragment(&self, name: &str) -> Result<String> {
        let text = |folder: &str| payload::text(&format!("kernel-config/{folder}{name}.config"));
        Ok([text("")?, text(&format!("{}/", self.name))?].join("\n"))
    }

    /// As [`Linux::qualify`].
    pub fn qualify(&self, stem: &str) -> String {
        qualify(stem, self.name, Self::ALL[0].name)
    }

    /// The image's name, for `make` and in the cache.
    pub fn image_name(&self) -> &'static str {
        self.image.rsplit('/').next().unwrap_or(self.image)
    }
}

impl Target {
    /// As [`Architecture::fragment`], with what this version of Linux needs changed.
    pub fn fragment(self, name: &str) -> Result<String> {
        let own = self.linux.fragment.filter(|_| name == "guest");
        Ok(self.arch.fragment(name)? + own.map_or(Ok(""), payload::text)?)
    }

    /// Debian's package of its kernel configurations, and the file in it for a server,
    /// from the root.
    pub fn debian_config(self) -> (String, String) {
        let package = format!("linux-config-{}", self.linux.version);
        let arch = self.arch.debian;
        let file = format!("usr/src/{package}/config.{arch}_none_{arch}.xz");
        (package, file)
    }
}

fn qualify(stem: &str, name: &str, default: &str) -> String {
    match name == default {
        true => stem.into(),
        false => format!("{stem}-{name}"),
    }
}

impl Default for Target {
    fn default() -> Self {
        Self {
            linux: &Linux::ALL[0],
            arch: &Architecture::ALL[0],
        }
    }
}

impl FromStr for &'static Linux {
    type Err = Error;

    fn from_str(version: &str) -> Result<Self> {
        let found = Linux::ALL.iter().find(|linux| linux.version == version);
        found.ok_or_else(|| Error::Input(format!("there is no series for Linux {version}")))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "Linux {} on {}",
            self.linux.version, self.arch.name
        )
    }
}
