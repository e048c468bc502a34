//! Which kernel a boot starts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Lab, setting};
use crate::build::inputs::{Input, Keep};
use crate::build::kernel;
use crate::build::modules::Modules;
use crate::error::ensure;
use crate::host::memo::Memo;
use crate::{Boot, Error, Flavour, Identity, Image, Kernel, Mutation, Project, Result, files};

#[derive(Default)]
pub(super) struct Seen {
    /// By the user's tree, if any.
    built: Memo<(Option<PathBuf>, Flavour), (Kernel, Identity)>,
    modules: Memo<PathBuf, Arc<Modules>>,
    bench_module: Memo<Option<PathBuf>, PathBuf>,
}

/// A kernel that may have yet to be built, and its arm's command line.
pub(crate) struct Recipe {
    origin: Origin,
    cmdline: String,
}

enum Origin {
    Supplied(Bootable),
    Build(Option<PathBuf>, Flavour),
}

pub(crate) struct Bootable {
    pub image: Arc<Input>,
    pub modules: Arc<Modules>,
    pub cmdline: String,
    built_from: Option<Identity>,
}

impl Lab {
    /// Builds a kernel if the cache lacks it.
    pub fn kernel(&self, flavour: Flavour) -> Result<Kernel> {
        Ok(self.build(self.linux_tree.as_deref(), flavour)?.0)
    }

    /// Builds the patched kernel with deliberate faults, to show that a test would notice them.
    pub fn mutant(&self, flavour: Flavour, mutations: &[Mutation]) -> Result<Kernel> {
        let source = self.source(Project::Linux)?;
        let entry = kernel::build_mutant(&self.cache, &source, flavour, mutations)?;
        Ok(Kernel::in_entry(&entry, self.target))
    }

    /// The module under bench/, which fits the guest's kernel.
    pub fn bench_module(&self) -> Result<PathBuf> {
        self.module_from(self.linux_tree.as_deref())
    }

    /// The same for an arm, which may have a tree of its own.
    pub fn bench_module_for(&self, arm: &str) -> Result<PathBuf> {
        self.module_from(
            self.arm(arm)?
                .tree
                .as_deref()
                .or(self.linux_tree.as_deref()),
        )
    }

    fn module_from(&self, tree: Option<&Path>) -> Result<PathBuf> {
        let build = || kernel::bench_module(&self.cache, &self.source_in(Project::Linux, tree)?);
        let modules = &self.seen.kernels.bench_module;
        modules.get(tree.map(Into::into), build)
    }

    /// The image that a boot starts, which is built if need be.
    pub fn image(&self, boot: &Boot) -> Result<Image> {
        let kernel = self.bootable(self.recipe(boot)?)?;
        Ok(Image {
            sha256: kernel.image.sha256.clone(),
            built_from: kernel.built_from,
        })
    }

    /// The `System.map` that a build leaves beside the image that a boot starts.
    pub fn symbols(&self, boot: &Boot) -> Result<String> {
        let kernel = match self.recipe(boot)?.origin {
            Origin::Build(tree, flavour) => self.build(tree.as_deref(), flavour)?.0,
            Origin::Supplied(_) => (boot.kernel.clone())
                .ok_or_else(|| Error::Input("the lab did not build this kernel".into()))?,
        };
        files::read_text(&kernel.image.with_file_name("System.map"))
    }

    /// Is quick, and finds what the user may have mistyped.
    pub(crate) fn recipe(&self, boot: &Boot) -> Result<Recipe> {
        let arm = self.arm(&boot.arm)?;
        // The series, switched off, stands in for the release, which saves a build. It may not
        // even apply to an arm's own tree.
        let flavour = boot.flavour.unwrap_or(match arm.kernel {
            Some(Flavour::Unpatched) if arm.tree.is_none() => Flavour::Guest,
            flavour => flavour.unwrap_or(Flavour::Guest),
        });
        let stands_in = arm.kernel == Some(Flavour::Unpatched) && flavour != Flavour::Unpatched;
        let cmdline = format!(
            "{}{}",
            if stands_in { "wary=off " } else { "" },
            arm.cmdline
        );

        let tree = arm.tree.or(self.linux_tree.clone());
        let at = |image: Option<PathBuf>, modules| image.map(|image| Kernel { image, modules });
        let usual = at(setting("WARY_KERNEL"), setting("WARY_MODULES")).filter(|_| tree.is_none());
        let origin = match boot.kernel.clone().or(at(arm.image, arm.modules)).or(usual) {
            Some(kernel) => Origin::Supplied(self.read_kernel(&kernel)?),
            None => Origin::Build(tree, flavour),
        };
        Ok(Recipe { origin, cmdline })
    }

    pub(crate) fn bootable(&self, Recipe { origin, cmdline }: Recipe) -> Result<Bootable> {
        let kernel = match origin {
            Origin::Supplied(kernel) => kernel,
            Origin::Build(tree, flavour) => {
                let (kernel, identity) = self.build(tree.as_deref(), flavour)?;
                Bootable {
                    built_from: Some(identity),
                    ..self.read_kernel(&kernel)?
                }
            }
        };
        Ok(Bootable { cmdline, ..kernel })
    }

    fn read_kernel(&self, Kernel { image, modules }: &Kernel) -> Result<Bootable> {
        let inputs = self.inputs()?;
        let read = inputs.file(image, Keep::Copy);
        ensure!(
            read.is_ok() || image.is_file(),
            Input,
            "there is no kernel image at {}",
            image.display()
        );
        let modules = modules.as_ref().map(|folder| {
            let read = || Modules::read(&inputs, folder).map(Arc::new);
            self.seen.kernels.modules.get(folder.clone(), read)
        });
        Ok(Bootable {
            image: read?,
            modules: modules.transpose()?.unwrap_or_default(),
            cmdline: String::new(),
            built_from: None,
        })
    }

    fn build(&self, tree: Option<&Path>, flavour: Flavour) -> Result<(Kernel, Identity)> {
        let built = &self.seen.kernels.built;
        built.get((tree.map(Into::into), flavour), || {
            let source = self.source_in(Project::Linux, tree)?;
            let entry = kernel::build(&self.cache, &source, flavour)?;
            let identity = Identity {
                linux: source.version()?,
                series_sha256: source.series.fingerprint()?,
                config_sha256: files::fingerprint([Flavour::Guest.fragments(self.target)?]),
                tree: source.users_tree_id(),
            };
            Ok((Kernel::in_entry(&entry, self.target), identity))
        })
    }
}
