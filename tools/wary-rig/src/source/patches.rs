//! The release that the lab builds, for those who edit or check a series.

use std::fs;
use std::path::{Path, PathBuf};

use super::git::Git;
pub use super::port::Port;
pub use super::tree::Tree;
use crate::host::cache::clean::EDITED;
use crate::host::{files, progress};
use crate::{Lab, Project, Result, Series};

/// The lab's own checkout of the release, for editing the series. Builds never touch it.
pub fn editing_tree(lab: &Lab, project: Project) -> Result<PathBuf> {
    let name = project.workshop(lab.target()) + EDITED;
    let workshop = lab.cache().workshop(&name)?;
    let tree = workshop.join("tree");
    let _lock = lab.cache().lock(&name)?;
    if !tree.exists() {
        let source = lab.source(project)?;
        let title = format!("{project} {}", source.version()?);
        let _spinner = progress::spinner(format!("Checking out {title} for editing"));
        let store = source.store.git();
        let commit = store.run(&["commit-tree", "-m", &title, &source.unpatched()?])?;
        let partial = workshop.join("partial");
        let _ = fs::remove_dir_all(&partial);
        files::create_folder(&partial)?;
        let git = Git::at(&partial);
        git.run(&["init", "--quiet", "--initial-branch=wary"])?;
        let objects = source.store.workshop().join("tree/.git/objects");
        let alternates = partial.join(".git/objects/info/alternates");
        files::write_atomic(alternates, objects.as_os_str().as_encoded_bytes())?;
        git.run(&["reset", "--quiet", "--hard", &commit])?;
        fs::rename(partial, &tree)?;
    }
    Ok(tree)
}

/// Tries the series on the release that the lab builds, and returns its version.
pub fn check_release(lab: &Lab, project: Project, series: &Series) -> Result<String> {
    let source = lab.source(project)?;
    source.store.patched(&source.unpatched()?, series)?;
    source.version()
}

/// Copies some files of the unpatched release, those that it has, into `folder`.
pub fn extract(lab: &Lab, project: Project, paths: &[String], folder: &Path) -> Result<()> {
    let source = lab.source(project)?;
    source.store.extract(&source.unpatched()?, paths, folder)
}
