//! Runs the kernel's own build system.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::kconfig;
use crate::build::foreign::Root;
use crate::host::cache::Cache;
use crate::host::{files, process};
use crate::source::origin::Source;
use crate::target::{Architecture, Cross};
use crate::{Error, Result};

/// Keeps the time and place of a build out of the image.
const REPRODUCIBLE: [(&str, &str); 5] = [
    ("KBUILD_BUILD_TIMESTAMP", "1970-01-01"),
    ("KBUILD_BUILD_USER", "wary"),
    ("KBUILD_BUILD_HOST", "wary"),
    ("KBUILD_BUILD_VERSION", "1"),
    ("LOCALVERSION", ""),
];

/// One lasting output folder beside the checked-out tree.
pub struct Kbuild<'a> {
    cache: &'a Cache,
    arch: &'static Architecture,
    pub workshop: &'a Path,
    name: String,
    pub output: PathBuf,
}

impl<'a> Kbuild<'a> {
    pub fn new(cache: &'a Cache, source: &'a Source, name: &str) -> Self {
        let arch = source.target.arch;
        let name = arch.qualify(name);
        let workshop = source.store.workshop();
        Self {
            cache,
            arch,
            workshop,
            output: workshop.join(format!("build-{name}")),
            name,
        }
    }

    pub fn make(&self, targets: &[&str]) -> Command {
        let mut make = self.cache.build_command("make", self.workshop);
        make.current_dir(self.workshop.join("tree"))
            .envs(REPRODUCIBLE)
            .arg(format!("O=../build-{}", self.name))
            .arg(format!("ARCH={}", self.arch.kbuild))
            .arg(format!("CROSS_COMPILE={}", self.arch.tool("")))
            .arg(format!("CC=ccache {}", self.arch.tool("gcc")))
            .args(targets);
        make
    }

    pub fn configure_from_nothing(&self, fragments: &str) -> Result<()> {
        files::write_atomic(self.output.join("asked.config"), fragments)?;
        let script = self.workshop.join("tree/scripts/kconfig/merge_config.sh");
        let mut merge = self.cache.build_command(script, self.workshop);
        merge
            .args(["-m", ".config", "asked.config"])
            .current_dir(&self.output);
        let commands = &mut [
            &mut self.make(&["tinyconfig"]),
            &mut merge,
            &mut self.make(&["olddefconfig"]),
        ];
        self.configure(commands, fragments)
    }

    pub fn configure(&self, commands: &mut [&mut Command], required: &str) -> Result<()> {
        process::step(
            &format!("Configuring the {} kernel", self.name),
            &self.cache.log(&format!("linux-{}-config", self.name)),
            commands,
        )?;
        kconfig::check(required, &files::read_text(&self.output.join(".config"))?)
    }

    pub fn compile(&self, entry: &Path) -> Result<()> {
        let installed = self.output.join("installed");
        // An earlier build may have had another release.
        let _ = std::fs::remove_dir_all(&installed);
        let mut install = self.make(&["modules_install", "INSTALL_MOD_STRIP=1", "DEPMOD=true"]);
        install.arg(format!("INSTALL_MOD_PATH={}", installed.display()));
        process::step(
            &format!("Building the {} kernel", self.name),
            &self.cache.log(&format!("linux-{}", self.name)),
            &mut [
                &mut self.make(&[self.arch.image_name(), "modules"]),
                &mut install,
            ],
        )?;

        for (built, name) in [
            (self.arch.image, self.arch.image_name()),
            (".config", "config"),
            ("System.map", "System.map"),
        ] {
            files::copy(&self.output.join(built), &entry.join(name))?;
        }
        files::copy_folder(&installed.join("lib/modules"), &entry.join("modules"))
    }

    /// The kernel's own script chooses the files. It leaves out the key that signs the modules.
    pub fn archive_headers(&self, archive: &Path) -> Result<()> {
        // Where CC is not the host's compiler, the script builds Kbuild's tools again with it.
        let compiler = match &self.arch.cross {
            None => "$(HOSTCC)".into(),
            // For sign-file.
            Some(Cross { triplet, .. }) => {
                let usr = Root::fetch(self.cache, self.arch, "libssl-dev")?
                    .0
                    .join("usr");
                let link = self.output.join("foreign");
                let _ = std::fs::remove_file(&link);
                symlink(usr, &link).map_err(Error::file("create", &link))?;
                format!(
                    "{triplet}-gcc -idirafter foreign/include -idirafter foreign/include/{triplet} -Lforeign/lib/{triplet}"
                )
            }
        };
        let install = format!(
            "KBUILD_RUN_COMMAND=CC='{compiler}' $(srctree)/scripts/package/install-extmod-build headers"
        );
        let headers = self.output.join("headers");
        let _ = std::fs::remove_dir_all(&headers);
        let mut tar = Command::new("tar");
        tar.args(["--create", "--file"]).arg(archive);
        tar.arg(".").current_dir(&headers);
        process::step(
            &format!("Collecting the {} kernel's headers", self.name),
            &self.cache.log(&format!("linux-{}-headers", self.name)),
            &mut [
                &mut self.make(&["vmlinux", "modules"]),
                &mut self.make(&["run-command", &install]),
                &mut tar,
            ],
        )
    }
}
