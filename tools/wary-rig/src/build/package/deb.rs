//! A package's files, staged and then handed to dpkg-deb.

use std::collections::BTreeSet;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use crate::error::fail;
use crate::host::cache::{Cache, Scratch};
use crate::host::files;
use crate::host::process::{self, capture};
use crate::target::Architecture;
use crate::{Error, Lab, Result};

pub struct Deb<'a> {
    cache: &'a Cache,
    arch: &'static Architecture,
    scratch: Scratch,
    name: String,
    version: String,
}

impl<'a> Deb<'a> {
    /// The revision is the time at which `product` was built: a later build
    /// upgrades an earlier one, and takes another file name.
    pub fn new(lab: &'a Lab, name: &str, product: &Path) -> Result<Self> {
        let built = product.metadata()?.mtime();
        Ok(Self {
            cache: lab.cache(),
            arch: lab.target().arch,
            scratch: lab.cache().scratch()?,
            name: name.into(),
            version: format!("{}-{built}", env!("CARGO_PKG_VERSION")),
        })
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// Where an installed file is staged.
    pub fn path(&self, installed: &str) -> PathBuf {
        self.scratch.path().join("root").join(installed)
    }

    pub fn write(&self, installed: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        files::write_atomic(self.path(installed), contents)
    }

    /// The packages, with versions, of the libraries that some programs need.
    pub fn libraries(&self, programs: &[PathBuf]) -> Result<String> {
        if self.arch.cross.is_some() {
            let mut objdump = Command::new(self.arch.tool("objdump"));
            return foreign_libraries(&capture(objdump.arg("--private-headers").args(programs))?);
        }
        // dpkg-shlibdeps runs only in a source package's folder.
        let folder = self.scratch.path();
        files::write_atomic(folder.join("debian/control"), "")?;
        let mut shlibdeps = Command::new("dpkg-shlibdeps");
        let printed = capture(shlibdeps.arg("-O").args(programs).current_dir(folder))?;
        let depends = printed.strip_prefix("shlibs:Depends=").map(String::from);
        depends.ok_or_else(|| Error::Build("dpkg-shlibdeps named no library".into()))
    }

    /// `fields` are the rest of the control file.
    pub fn finish(self, fields: &str, out: &Path) -> Result<PathBuf> {
        let (name, version, arch) = (&self.name, &self.version, self.arch.debian);
        let size = self.settle()?.div_ceil(1024);
        let control = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {arch}\n\
             Maintainer: wary <wary@localhost>\nInstalled-Size: {size}\nPriority: optional\n{fields}"
        );
        self.write("DEBIAN/control", control)?;

        let built = self.scratch.path().join("built.deb");
        let mut dpkg = Command::new("dpkg-deb");
        // Every dpkg unpacks gzip. Its highest level, the default, is slow and gains little.
        dpkg.args(["--root-owner-group", "-Zgzip", "-z4", "--build"])
            .args([&self.path(""), &built]);
        let log = self.cache.log("dpkg-deb");
        process::step(&format!("Packing {name}"), &log, &mut [&mut dpkg])?;
        let package = out.join(format!("{name}_{version}_{arch}.deb"));
        files::write_atomic(&package, files::read(&built)?)?;
        Ok(package)
    }

    /// Gives every file its mode, whatever the umask. Returns their size.
    fn settle(&self) -> Result<u64> {
        let mut bytes = 0;
        for entry in WalkDir::new(self.path("")) {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type());
            if kind.is_symlink() {
                continue;
            }
            let metadata = entry.metadata()?;
            let is_script = path.starts_with(self.path("DEBIAN")) && !path.ends_with("conffiles");
            let is_program = ["usr/bin", "usr/lib"]
                .iter()
                .any(|folder| path.starts_with(self.path(folder)));
            let is_tool = path.starts_with(self.path("usr/src")) && is_executable(&metadata);
            let runs = kind.is_dir() || is_script || is_program || is_tool;
            let mode = Permissions::from_mode(if runs { 0o755 } else { 0o644 });
            fs::set_permissions(path, mode).map_err(Error::file("change", path))?;
            bytes += metadata.len();
        }
        Ok(bytes)
    }
}

/// dpkg-shlibdeps knows only what is installed, so this reads objdump's headers.
fn foreign_libraries(headers: &str) -> Result<String> {
    let minors = headers
        .split_whitespace()
        .filter_map(|it| it.strip_prefix("GLIBC_2.")?.parse::<u32>().ok());
    let mut packages = BTreeSet::from([format!("libc6 (>= 2.{})", minors.max().unwrap_or(17))]);
    for library in headers
        .lines()
        .filter_map(|line| line.trim().strip_prefix("NEEDED"))
    {
        packages.extend(match library.trim() {
            "libc.so.6" | "libm.so.6" => None,
            loader if loader.starts_with("ld-linux") => None,
            "libgcc_s.so.1" => Some("libgcc-s1".into()),
            "libcrypto.so.3" => Some("libssl3".into()),
            other => fail!(Build, "the package of {other} is not known"),
        });
    }
    Ok(Vec::from_iter(packages).join(", "))
}

pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o100 != 0
}
