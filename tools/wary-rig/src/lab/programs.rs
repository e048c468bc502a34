//! The programs that a boot carries, and the emulator that runs it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::{Lab, setting};
use crate::build::busybox::Busybox;
use crate::build::foreign::Root;
use crate::build::inputs::{Keep, Program};
use crate::build::{programs, qemu};
use crate::error::ensure;
use crate::host::memo::Memo;
use crate::host::{files, packages, process};
use crate::target::{Architecture, Cross};
use crate::{Boot, Error, Machine, Project, Result, say};

/// Programs that are installed when a boot asks for them, and their packages.
const PACKAGED: [(&str, &str); 3] = [
    ("busybox", "busybox-static"),
    ("stress-ng", "stress-ng"),
    ("perf", "linux-perf"),
];

/// It brings all that a Rust program needs, and most that any other does.
const RUNTIME: &str = "libgcc-s1";

#[derive(Default)]
pub(super) struct Seen {
    /// For another architecture: the package of each program, and each package's files.
    packages: Memo<String, String>,
    roots: Memo<String, Root>,
    found: Memo<PathBuf, Arc<Program>>,
    built: Memo<&'static str, Arc<Program>>,
    /// By the applets that it lacks.
    busybox: Memo<Vec<String>, Arc<Busybox>>,
    /// By whether it has the model.
    qemu: Memo<bool, PathBuf>,
}

impl Lab {
    /// Builds one of the `wary` library's examples.
    pub fn example(&self, name: &str) -> Result<PathBuf> {
        programs::build(&self.cache, "wary", &format!("examples/{name}"))
    }

    /// By a path, a name on the host's `PATH`, or the name of one of the project's own.
    pub fn find_program(&self, program: &Path) -> Result<PathBuf> {
        let name = program.to_string_lossy();
        if programs::FOR_GUESTS.contains(&name.as_ref()) {
            return programs::build_for(&self.cache, self.cross(), &name, &name);
        }
        if self.cross().is_some() && !name.contains('/') {
            let guess = || Ok(likely_package(&name));
            let package = self.seen.programs.packages.get(name.to_string(), guess)?;
            let found = self.foreign(&package).and_then(|root| root.program(&name));
            let arch = self.target.arch.name;
            return found
                .map_err(|error| error.context(format_args!("cannot find `{name}` for {arch}")));
        }
        if name == "perf" {
            return self.find_perf();
        }
        self.find_on_path(program)
    }

    /// Makes sure of a program that comes from one of Debian's packages, and returns that one's version.
    pub fn provide(&self, program: &str, package: &str) -> Result<Option<String>> {
        if self.cross().is_some() {
            (self.seen.programs.packages).get(program.into(), || Ok(package.into()))?;
            return self.foreign(package)?.version(package);
        }
        if which::which(program).is_err() {
            self.require(&[package])?;
        }
        let mut query = Command::new("dpkg-query");
        query.args(["--show", "--showformat=${Version}", "--", package]);
        Ok(process::capture(&mut query).ok())
    }

    pub(crate) fn cross(&self) -> Option<&'static Cross> {
        self.target.arch.cross.as_ref()
    }

    pub(crate) fn foreign(&self, package: &str) -> Result<Root> {
        let fetch = || Root::fetch(&self.cache, self.target.arch, package);
        self.seen.programs.roots.get(package.into(), fetch)
    }

    /// The folder under which a guest's file has its libraries.
    pub(crate) fn system_of(&self, file: &Path) -> Result<PathBuf> {
        Ok(match (self.cross(), Root::around(file)) {
            (None, _) => "/".into(),
            (_, Some(root)) => root.0,
            (_, None) => self.foreign(RUNTIME)?.0,
        })
    }

    fn read_program(&self, path: &Path) -> Result<Arc<Program>> {
        let (inputs, arch) = (self.inputs()?, self.target.arch);
        // A guest may also run 32-bit programs, so only a known stranger is refused.
        let machine = inputs.file(path, Keep::Copy)?.elf_machine();
        let own = Architecture::ALL
            .iter()
            .find(|it| Some(it.elf_machine) == machine);
        ensure!(
            own.is_none_or(|own| own == arch),
            Input,
            "{} is a program for {}, and the guest is {}",
            path.display(),
            own.unwrap_or(arch).name,
            arch.name
        );
        inputs.program(path, &self.system_of(path)?)
    }

    fn find_on_path(&self, program: &Path) -> Result<PathBuf> {
        let name = program.to_string_lossy();
        if let Some((_, package)) = PACKAGED.iter().find(|(known, _)| *known == name)
            && which::which(program).is_err()
        {
            self.require(&[package])?;
        }
        let missing = format!("cannot find an executable `{name}` to put in the guest");
        which::which(program).map_err(|_| Error::Input(missing))
    }

    /// Ubuntu's `perf` is a script that starts the one for the running kernel, which a guest lacks.
    fn find_perf(&self) -> Result<PathBuf> {
        let found = self.find_on_path(Path::new("perf"))?;
        if !files::read(&found)?.starts_with(b"#!") {
            return Ok(found);
        }
        let tools = found.with_file_name("../lib/linux-tools");
        let behind_script = || -> Result<_> {
            let releases = files::names_in(&tools)?.into_iter();
            let mut perfs = releases.map(|release| tools.join(release).join("perf"));
            Ok(perfs.rfind(|perf| perf.exists()))
        };
        if behind_script()?.is_none() {
            self.require(&["linux-perf"])?;
        }
        Ok(behind_script()?.unwrap_or(found))
    }

    /// Of the very bytes that boots get.
    pub fn program_sha256(&self, name: impl AsRef<Path>) -> Result<String> {
        Ok(self.program(name.as_ref())?.file.sha256.clone())
    }

    pub(crate) fn program(&self, name: &Path) -> Result<Arc<Program>> {
        let read = || self.read_program(&self.find_program(name)?);
        self.seen.programs.found.get(name.into(), read)
    }

    /// Those of a boot, each with its name on `PATH`.
    pub(crate) fn programs(&self, boot: &Boot) -> Result<Vec<(String, Arc<Program>)>> {
        let named = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str());
            let name = name.ok_or_else(|| Error::Input(format!("{path:?} names no program")))?;
            Ok((name.into(), self.program(path)?))
        };
        boot.programs.iter().map(named).collect()
    }

    /// A file that one of the project's crates makes for a guest.
    pub(crate) fn built(&self, package: &str, artifact: &'static str) -> Result<Arc<Program>> {
        self.seen.programs.built.get(artifact, || {
            self.read_program(&programs::build_for(
                &self.cache,
                self.cross(),
                package,
                artifact,
            )?)
        })
    }

    /// The model, which runs in QEMU and so on the host.
    pub(crate) fn plugin(&self) -> Result<Arc<Program>> {
        const ARTIFACT: &str = "libwary_plugin.so";
        self.seen.programs.built.get(ARTIFACT, || {
            let file = programs::build(&self.cache, "wary-plugin", ARTIFACT)?;
            self.inputs()?.program(&file, Path::new("/"))
        })
    }

    /// Without the applets that would hide these programs.
    pub(crate) fn busybox(&self, programs: &[&str]) -> Result<Arc<Busybox>> {
        let (seen, inputs) = (&self.seen.programs.busybox, self.inputs()?);
        let find = || Busybox::new(&*self.program(Path::new("busybox"))?).map(Arc::new);
        let whole = seen.get(Vec::new(), find)?;
        let replaced = whole.applets.iter();
        let replaced = Vec::from_iter(
            replaced
                .filter(|it| programs.contains(&it.as_str()))
                .cloned(),
        );
        let without = || whole.without(&inputs, &replaced).map(Arc::new);
        seen.get(replaced.clone(), without)
    }

    /// Checks that these C files of the patched QEMU compile, without building it all.
    pub fn compile_in_qemu(&self, files: &[String]) -> Result<()> {
        qemu::compile(&self.cache, &self.source(Project::Qemu)?, files)
    }

    pub(crate) fn qemu(&self, machine: Machine) -> Result<PathBuf> {
        if let Some(program) = setting("WARY_QEMU") {
            return Ok(program);
        }
        let modelled = machine == Machine::Model;
        self.seen.programs.qemu.get(modelled, || {
            if modelled {
                return qemu::build(&self.cache, &self.source(Project::Qemu)?);
            }
            let (program, package) = (self.target.arch.qemu.program, self.target.arch.qemu.package);
            if which::which(program).is_err() && packages::installable(&self.cache, package)? {
                self.require(&[package])?;
            }
            which::which(program).or_else(|_| {
                say!("apt cannot add {package} as things are: using the lab's QEMU, without the model");
                self.qemu(Machine::Model)
            })
        })
    }
}

/// That of the host's own program of this name, or else one of the same name.
fn likely_package(program: &str) -> String {
    let known = PACKAGED.iter().find(|(name, _)| *name == program);
    let owner = || {
        let folders = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
        folders.into_iter().find_map(|folder| {
            let mut query = Command::new("dpkg-query");
            let listed =
                process::capture(query.args(["--search", &format!("{folder}/{program}")])).ok()?;
            Some(listed.lines().last()?.split([':', ',']).next()?.to_owned())
        })
    };
    let package = known.map(|(_, package)| package.to_string()).or_else(owner);
    package.unwrap_or(program.into())
}
