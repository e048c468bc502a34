//! One git repository for each project. Every source, patched or not, is a
//! tree object in it, so a tree's id is a key to its content, and moving the
//! one work tree between two of them touches only the files that differ.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::Git;
use crate::host::cache::Cache;
use crate::host::process::{self, capture};
use crate::host::{files, progress};
use crate::{Error, Project, Result, Series, Target};

pub struct Store<'a> {
    cache: &'a Cache,
    target: Target,
    project: Project,
    workshop: PathBuf,
    git: Git,
}

impl<'a> Store<'a> {
    pub fn open(cache: &'a Cache, target: Target, project: Project) -> Result<Self> {
        Git::require(cache)?;
        let workshop = cache.workshop(&project.workshop(target))?;
        let tree = workshop.join("tree");
        let store = Self {
            cache,
            target,
            project,
            git: Git::at(&tree),
            workshop,
        };
        if !tree.join(".git/objects").exists() {
            let _lock = store.lock()?;
            files::create_folder(&tree)?;
            store.git.run(&["init", "--quiet"])?;
        }
        Ok(store)
    }

    /// The folder that holds `tree` and the build folders.
    pub fn workshop(&self) -> &Path {
        &self.workshop
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    fn lock(&self) -> Result<File> {
        self.cache.lock(&self.project.workshop(self.target))
    }

    /// The tree that was bound to `name`.
    pub fn recall(&self, name: &str) -> Option<String> {
        let name = format!("refs/wary/{}", files::fingerprint([name]));
        self.git.run(&["rev-parse", "--verify", &name]).ok()
    }

    /// Returns the tree bound to `name`, calling `make` if there is none.
    pub fn remember(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
        if let Some(tree) = self.recall(name) {
            return Ok(tree);
        }
        let hash = files::fingerprint([name]);
        let _lock = self.cache.lock(&format!("source-{}", &hash[..20]))?;
        if let Some(tree) = self.recall(name) {
            return Ok(tree);
        }
        let tree = make()?;
        self.git
            .run(&["update-ref", &format!("refs/wary/{hash}"), &tree])?;
        Ok(tree)
    }

    /// Copies in a folder, which is only read. With a lasting `index`, a later
    /// call reads only the files that have changed.
    pub fn import(&self, folder: &Path, index: &Path) -> Result<String> {
        self.project.check_tree(self.target, folder)?;
        let git = Git::at(folder)
            .with("GIT_DIR", &self.workshop.join("tree/.git"))
            .with("GIT_WORK_TREE", folder)
            .with("GIT_INDEX_FILE", index);
        // Uncompressed packs are quicker to write than loose objects, if they are
        // small: git searches the open one from its start for every file.
        let mut add = git.command(["-c", "core.bigFileThreshold=1", "-c", "pack.compression=0"]);
        add.args(["-c", "pack.packSizeLimit=64m"]);
        // Debian's .gitignore ignores everything.
        add.args(["add", "--verbose", "--all", "--force", "--", ".", ":!.pc"]);
        let title = format!("Reading the {} source", self.project);
        let log = self.cache.log(&format!("{}-import", self.project.slug()));
        process::step(&title, &log, &mut [&mut add])?;
        git.run(&["write-tree"])
    }

    pub fn import_users_tree(&self, folder: &Path) -> Result<String> {
        let folder = std::path::absolute(folder)?;
        let name = format!(
            "index-{}",
            &files::fingerprint([folder.as_os_str().as_bytes()])[..20]
        );
        let _lock = self.cache.lock(&name)?;
        let _ = fs::remove_file(self.workshop.join(format!("{name}.lock")));
        self.import(&folder, &self.workshop.join(name))
    }

    pub fn version(&self, tree: &str) -> Result<String> {
        let file = format!("{tree}:{}", self.project.version_file());
        let text = self.git.run(&["cat-file", "blob", &file])?;
        self.project
            .version(&text)
            .ok_or_else(|| Error::Source("the source has no version".into()))
    }

    pub fn contains(&self, tree: &str, path: &str) -> bool {
        self.git
            .run(&["cat-file", "-e", &format!("{tree}:{path}")])
            .is_ok()
    }

    /// Returns the tree that `edit` leaves in a temporary index.
    pub fn derive(&self, tree: &str, edit: impl FnOnce(&Git) -> Result<()>) -> Result<String> {
        let scratch = self.cache.scratch()?;
        let git = self
            .git
            .with("GIT_INDEX_FILE", &scratch.path().join("index"));
        git.run(&["read-tree", tree])?;
        edit(&git)?;
        git.run(&["write-tree"])
    }

    /// Returns `tree` with the series applied.
    pub fn patched(&self, tree: &str, series: &Series) -> Result<String> {
        self.remember(&format!("{tree} with {}", series.fingerprint()?), || {
            let _spinner = progress::spinner(format!("Applying the {} series", self.project));
            // Debian's release moves on by itself, so the user may not know which it is.
            let release = format!("on {} {}", self.project, self.version(tree)?);
            self.derive(tree, |git| series.apply(git, 0))
                .map_err(|error| error.context(release))
        })
    }

    /// Writes those of `paths` that `tree` has into `folder`.
    pub fn extract(&self, tree: &str, paths: &[String], folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        let present = paths.iter().filter(|path| self.contains(tree, path));
        self.derive(tree, |git| {
            let git = git.with("GIT_WORK_TREE", folder);
            capture(git.command(["checkout-index", "--"]).args(present)).map(drop)
        })?;
        Ok(())
    }

    /// Moves the work tree to `tree`, where it stays until the result is dropped.
    pub fn check_out(&self, tree: &str) -> Result<File> {
        let lock = self.lock()?;
        // Only a killed run can have left this, and --reset mends what that left undone.
        let _ = fs::remove_file(self.workshop.join("tree/.git/index.lock"));
        let title = format!("Checking out {} {}", self.project, self.version(tree)?);
        let log = self.cache.log(&format!("{}-checkout", self.project.slug()));
        let mut read = self.git.command(["read-tree", "-v", "--reset", "-u", tree]);
        process::step(&title, &log, &mut [&mut read])?;
        Ok(lock)
    }
}
