//! The packaged kernel's configuration, and the build that answers to it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::build::kernel::{self, Packaged, kconfig};
use crate::error::ensure;
use crate::host::process::capture;
use crate::host::{files, packages};
use crate::source::origin::Source;
use crate::source::suite;
use crate::{Flavour, Lab, Project, Result, Target, payload, say};

pub struct Config(String);

/// A kernel that is ready to be packaged.
pub struct Built {
    pub(super) kernel: Packaged,
    /// Its folder in the cache.
    pub(super) entry: PathBuf,
}

impl Config {
    /// Without a file, a server's.
    pub fn open(lab: &Lab, file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else {
            return Self::server(lab);
        };
        let shown = file.display();
        let text = files::read_text(file).map_err(|error| {
            error.context("--config takes a kernel's .config, unpacked if it was compressed")
        })?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            ensure!(
                line.is_empty() || line.starts_with('#') || is_assignment(line),
                Input,
                "{shown}, line {number}: {line:?} is not of the form CONFIG_NAME=VALUE"
            );
        }
        ensure!(
            !kconfig::options(&text).is_empty(),
            Input,
            "{shown} sets no CONFIG_ option"
        );
        Ok(Self(text))
    }

    fn server(lab: &Lab) -> Result<Self> {
        let arch = lab.target().arch.debian;
        let debian = Self::debians(lab)?;
        say!("Configuration: Debian's for {arch}, with every driver. This build takes hours");
        let ours = payload::text("kernel-config/server.config")?;
        Ok(Self(format!("{debian}\n{ours}")))
    }

    fn debians(lab: &Lab) -> Result<String> {
        let Target { linux, arch } = lab.target();
        let (package, file) = lab.target().debian_config();
        let require = |is_offered: bool| {
            ensure!(
                is_offered,
                Host,
                "the default configuration comes from Debian's {package}, which this \
                 host cannot install. Pass the server's own: --config /boot/config-RELEASE"
            );
            Ok(())
        };
        let (cache, host) = (lab.cache(), Path::new("/"));
        let root = if let Some(suite) = linux.suite {
            let name = format!("{package}:{} from {suite}", arch.debian);
            cache.entry_for(&name, "foreign", &name, |entry| {
                require(suite::unpack(cache, suite, arch, &package, entry)?)
            })?
        } else if lab.cross().is_some() {
            lab.foreign(&package)?.0
        } else {
            if !host.join(&file).exists() {
                require(packages::installable(cache, &package)?)?;
                lab.require(&[&package])?;
            }
            host.into()
        };
        lab.require(&["xz-utils"])?;
        capture(Command::new("xzcat").arg(root.join(file)))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Builds the kernel if the cache lacks it.
    pub fn build(&self, lab: &Lab) -> Result<Built> {
        let source = lab.source(Project::Linux)?;
        let kernel = self.kernel(lab, &source)?;
        let entry = kernel.build(lab.cache(), &source)?;
        Ok(Built { kernel, entry })
    }

    fn kernel(&self, lab: &Lab, source: &Source) -> Result<Packaged> {
        let built = kernel::cached_guest(lab.cache(), source)?;
        let built = built.map(|entry| files::read_text(&entry.join("config")));
        if self.is(payload::text("kernel-config/guest.config")?)
            || self.is(&Flavour::Unpatched.fragments(lab.target())?)
            || self.is(&Flavour::Guest.fragments(lab.target())?)
            || built.transpose()?.is_some_and(|config| self.is(&config))
        {
            say!("Configuration: the lab's guest. It has no disk driver: not for a server");
            return Ok(Packaged::Guest);
        }
        // Distributions name certificates in their packaging, which this tree lacks.
        let lines = self.0.lines().filter(|line| !line.contains("=\"debian/"));
        Ok(Packaged::Server(Vec::from_iter(lines).join("\n")))
    }

    fn is(&self, other: &str) -> bool {
        kconfig::options(&self.0) == kconfig::options(other)
    }
}

/// Kconfig would only warn of any other line, and go on without it.
fn is_assignment(line: &str) -> bool {
    let Some((name, value)) = line.split_once('=') else {
        return false;
    };
    let is_number = value.starts_with(|first: char| first.is_ascii_hexdigit() || first == '-');
    name.starts_with("CONFIG_")
        && !name.contains(char::is_whitespace)
        && (is_number || value.starts_with('"') || ["y", "m", "n"].contains(&value))
}
