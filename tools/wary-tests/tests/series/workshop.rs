//! One source tree that moves along the series, with a build folder for each configuration.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use wary_rig::target::Architecture;
use wary_rig::{Lab, Series, Snapshot, Target, files, process};

pub struct Workshop {
    pub lab: Lab,
    pub folder: PathBuf,
    pub series: Series,
    _lock: File,
}

impl Workshop {
    pub fn open() -> Result<Self> {
        Self::of(Lab::open()?)
    }

    pub fn open_for(arch: &'static Architecture) -> Result<Self> {
        Self::of(Lab::open()?.with_architecture(arch))
    }

    pub fn of(lab: Lab) -> Result<Self> {
        let Target { linux, arch } = lab.target();
        lab.require(arch.toolchain())?;
        lab.require(&[
            "build-essential",
            "bc",
            "bison",
            "ccache",
            "flex",
            "libelf-dev",
            "lz4",
        ])?;
        let name = linux.qualify("linux-objects");
        Ok(Self {
            _lock: lab.cache().lock(&name)?,
            folder: lab.cache().workshop(&name)?,
            series: crate::series(&lab)?,
            lab,
        })
    }

    /// The release with the first `count` patches.
    pub fn check_out(&self, count: usize) -> Result<()> {
        Ok(Snapshot::after(&self.lab, count)?.check_out(&self.folder)?)
    }

    pub fn check_out_all(&self) -> Result<()> {
        self.check_out(self.series.names().len())
    }

    /// tinyconfig and the named fragments. Kconfig takes an option's last value.
    pub fn config(&self, fragments: &[&str]) -> Result<String> {
        let arch = self.lab.target().arch;
        let build = arch.qualify("tiny");
        self.make(&build, &["tinyconfig".into()])?;
        let mut config = files::read_text(&self.folder.join(build).join(".config"))?;
        for name in fragments {
            config += &self.lab.target().fragment(name)?;
        }
        Ok(config)
    }

    /// Returns make's output.
    pub fn make(&self, build: &str, arguments: &[String]) -> Result<String> {
        let (cache, arch) = (self.lab.cache(), self.lab.target().arch);
        let mut make = cache.build_command("make", &self.folder);
        make.current_dir(self.folder.join("tree"))
            .args([format!("O=../{build}"), format!("ARCH={}", arch.kbuild)])
            .arg(format!("CROSS_COMPILE={}", arch.tool("")))
            .arg(format!("CC=ccache {}", arch.tool("gcc")))
            .args(arguments);
        let log = cache.log(&format!("objects-{build}"));
        process::step(&format!("Making {build}"), &log, &mut [&mut make])?;
        Ok(files::read_text(&log)?)
    }

    /// Makes `targets` with no warning. Returns the configuration as Kconfig completed it.
    pub fn compile(&self, build: &str, config: &str, targets: &[String]) -> Result<String> {
        let file = self.folder.join(build).join(".config");
        files::write_atomic(&file, config)?;
        self.make(build, &["olddefconfig".into()])?;
        let output = self.make(build, targets)?;
        assert!(!output.contains("warning:"), "{output}");
        Ok(files::read_text(&file)?)
    }

    /// Builds all of the tree's selftests for wary with no warning, and returns their folder.
    pub fn selftests(&self) -> Result<PathBuf> {
        let (tree, output) = (self.folder.join("tree"), self.folder.join("selftests"));
        let _ = fs::remove_dir_all(&output);
        files::create_folder(&output)?;
        let (cache, arch) = (self.lab.cache(), self.lab.target().arch);
        let mut make = cache.build_command("make", &self.folder);
        // The host's own headers come first, since the tree's are not fit for user space.
        let headers = tree.join("include/uapi");
        make.current_dir(tree.join("tools/testing/selftests/wary"))
            .arg(format!("ARCH={}", arch.kbuild))
            .arg(format!("CC={} -static -s", arch.tool("gcc")))
            .arg(format!("OUTPUT={}", output.display()))
            .arg(format!("KHDR_INCLUDES=-idirafter {}", headers.display()));
        let log = cache.log("objects-selftests");
        process::step("Making the selftests", &log, &mut [&mut make])?;
        let said = files::read_text(&log)?;
        assert!(!said.contains("warning:"), "{said}");
        Ok(output)
    }
}
