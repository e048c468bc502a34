//! Finds or builds the parts of a boot, each once, and runs it.

mod kernels;
mod programs;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::build::inputs::Inputs;
use crate::cache::Cache;
use crate::guest::arms::Arms;
use crate::guest::model::Cpu;
use crate::guest::on_host::Work;
use crate::guest::parts::Parts;
use crate::host::memo::Memo;
use crate::host::packages;
use crate::source::origin::Source;
use crate::target::Architecture;
use crate::{Answers, Arm, Boot, Error, Key, Machine, Outcome, Project, Result, Running, Target};
pub(crate) use kernels::Bootable;

/// It reads each input when a boot first needs it, and never again.
pub struct Lab {
    cache: Cache,
    target: Target,
    linux_tree: Option<PathBuf>,
    qemu_tree: Option<PathBuf>,
    arms_file: Option<PathBuf>,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    inputs: Memo<(), Arc<Inputs>>,
    arms: Memo<(), Arc<Arms>>,
    cpus: Memo<String, Arc<Cpu>>,
    /// The id in its store of each project's release, or of a user's tree.
    trees: Memo<(&'static str, Option<PathBuf>), String>,
    unpacked: Memo<String, PathBuf>,
    kernels: kernels::Seen,
    programs: programs::Seen,
}

fn setting(name: &str) -> Option<PathBuf> {
    env::var_os(name).and_then(|path| std::path::absolute(path).ok())
}

impl Lab {
    /// Names the version of Linux to use in place of the default.
    pub const LINUX_VARIABLE: &str = "WARY_LINUX";

    pub fn open() -> Result<Self> {
        let mut lab = Self::with_cache(Cache::open()?);
        if let Ok(version) = env::var(Self::LINUX_VARIABLE) {
            let linux = version.parse();
            lab.target.linux = linux.map_err(|it: Error| it.context(Self::LINUX_VARIABLE))?;
        }
        Ok(lab)
    }

    pub fn with_cache(cache: Cache) -> Self {
        Self {
            cache,
            target: Target::default(),
            linux_tree: None,
            qemu_tree: setting("WARY_QEMU_TREE"),
            arms_file: setting("WARY_ARMS"),
            seen: Seen::default(),
        }
    }

    #[must_use]
    pub fn with_target(mut self, target: Target) -> Self {
        (self.target, self.seen) = (target, Seen::default());
        self
    }

    #[must_use]
    pub fn with_architecture(self, arch: &'static Architecture) -> Self {
        let linux = self.target.linux;
        self.with_target(Target { linux, arch })
    }

    /// Builds Linux from the user's tree, which is only read. An arm's own tree wins over it.
    #[must_use]
    pub fn with_tree(self, linux_tree: Option<PathBuf>) -> Self {
        Self { linux_tree, ..self }
    }

    /// Takes the user's arms from this file, if there is one.
    #[must_use]
    pub fn with_arms(mut self, file: Option<PathBuf>) -> Self {
        (self.arms_file, self.seen.arms) = (file.or(self.arms_file), Memo::default());
        self
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Installs those of Debian's packages that are missing.
    pub fn require(&self, packages: &[&str]) -> Result<()> {
        packages::require(&self.cache, packages)
    }

    /// Unpacks one of Debian's packages in the cache, without installing it.
    pub fn unpack(&self, package: &str) -> Result<PathBuf> {
        match self.cross() {
            Some(_) => Ok(self.foreign(package)?.0),
            None => packages::unpack(&self.cache, package),
        }
    }

    /// As [`Self::unpack`], and installs the libraries that the package depends on.
    pub fn unpack_with_libraries(&self, package: &str) -> Result<PathBuf> {
        let unpack = || {
            let folder = self.unpack(package)?;
            if self.cross().is_none() {
                packages::require_libraries(&self.cache, package)?;
            }
            Ok(folder)
        };
        self.seen.unpacked.get(package.into(), unpack)
    }

    pub fn arm(&self, name: &str) -> Result<Arm> {
        let read = || Arms::read(self.arms_file.as_deref()).map(Arc::new);
        self.seen.arms.get((), read)?.find(name)
    }

    /// A hash of the model and its CPU, and the names of that CPU's figures that are assumed.
    pub fn model(&self, cpu: Option<&str>) -> Result<(String, Vec<String>)> {
        let (cpu, _) = self.modelled_cpu(cpu)?;
        Ok((cpu.sha256.clone(), cpu.assumed.clone()))
    }

    /// That of the modelled CPU which a choice such as `skylake,-pcid` names.
    pub fn architecture_of(&self, cpu: &str) -> Result<&'static Architecture> {
        Ok(self.modelled_cpu(Some(cpu))?.0.arch)
    }

    /// Builds and reads all that a boot needs, without booting.
    pub fn prepare(&self, boot: &Boot) -> Result<()> {
        self.key(boot).map(drop)
    }

    /// As [`Self::prepare`], and says what the boot depends on.
    pub fn key(&self, boot: &Boot) -> Result<Key> {
        match boot.machine {
            Machine::Host => Work::gather(self, boot)?.key(),
            _ => Ok(Parts::gather(self, boot)?.key()),
        }
    }

    /// Takes the boot's steps. A warning from a guest's kernel is an error.
    pub fn answers(&self, boot: &Boot) -> Result<Answers> {
        if boot.machine == Machine::Host {
            return Work::gather(self, boot)?.answers();
        }
        let outcome = self.run(boot)?;
        outcome.check_kernel().map(|()| outcome.answers)
    }

    pub fn run(&self, boot: &Boot) -> Result<Outcome> {
        self.start(boot)?.wait()
    }

    pub fn start(&self, boot: &Boot) -> Result<Running> {
        Parts::gather(self, boot)?.start()
    }

    pub(crate) fn inputs(&self) -> Result<Arc<Inputs>> {
        let new = || Inputs::new(&self.cache).map(Arc::new);
        self.seen.inputs.get((), new)
    }

    /// The CPU that a choice such as `skylake,-pcid` names, and the rest of the choice.
    pub(crate) fn modelled_cpu<'a>(&self, choice: Option<&'a str>) -> Result<(Arc<Cpu>, &'a str)> {
        let choice = choice.unwrap_or(self.target.arch.qemu.model_cpu);
        let (name, flags) = choice.split_at(choice.find(',').unwrap_or(choice.len()));
        let read = || Cpu::read(&self.cache, &*self.inputs()?, name).map(Arc::new);
        Ok((self.seen.cpus.get(name.into(), read)?, flags))
    }

    pub(crate) fn source(&self, project: Project) -> Result<Source<'_>> {
        let folder = match project {
            Project::Linux => &self.linux_tree,
            Project::Qemu => &self.qemu_tree,
        };
        self.source_in(project, folder.as_deref())
    }

    fn source_in<'a>(&'a self, project: Project, folder: Option<&'a Path>) -> Result<Source<'a>> {
        let name = (project.slug(), folder.map(std::path::absolute).transpose()?);
        let read = || Source::read(&self.cache, self.target, project, folder);
        let tree = self.seen.trees.get(name, read)?;
        Source::at(&self.cache, self.target, project, folder, tree)
    }
}
