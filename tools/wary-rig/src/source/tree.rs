//! Checks, applies and exports a series, on a tree that someone edits.

use std::fs;
use std::path::{Path, PathBuf};

use super::git::Git;
use super::port::Port;
use super::series::relist;
use crate::error::{ensure, fail};
use crate::host::cache::Cache;
use crate::host::files;
use crate::host::process::capture;
use crate::{Error, Lab, Project, Result, Series};

/// Where `apply` notes the commit under the series, for `export`.
const BASE: &str = "refs/wary/base";

/// A git checkout or a plain unpacked release.
pub struct Tree<'a> {
    cache: &'a Cache,
    project: Project,
    path: PathBuf,
    git: Git,
}

impl<'a> Tree<'a> {
    pub fn open(lab: &'a Lab, project: Project, path: &Path) -> Result<Self> {
        project.check_tree(lab.target(), path)?;
        let cache = lab.cache();
        Git::require(cache)?;
        Ok(Self {
            cache,
            project,
            path: path.into(),
            git: Git::at(path),
        })
    }

    /// Tries the series on a copy. Returns how many of its patches the tree has.
    pub fn check(&self, series: &Series) -> Result<usize> {
        self.refuse_dirty()?;
        let scratch = self.cache.scratch()?;
        for name in series.touched()? {
            ensure!(
                !name.starts_with('/') && !name.split('/').any(|part| part == ".."),
                Source,
                "a patch names {name}, which is outside the tree"
            );
            if self.path.join(&name).exists() {
                files::copy(&self.path.join(&name), &scratch.path().join(&name))?;
            }
        }
        let copy = Git::at(scratch.path());
        copy.run(&["init", "--quiet"])?;
        copy.run(&["add", "--all", "--force"])?;
        series
            .complete(&copy, &copy.run(&["write-tree"])?)
            .map_err(|error| self.untouched(error))
    }

    /// Applies the patches that the tree lacks, as commits if it is a checkout.
    /// Returns how many it had already.
    pub fn apply(&self, series: &Series) -> Result<usize> {
        let had = self.check(series)?;
        let missing = &series.paths()[had..];
        if missing.is_empty() {
            return Ok(had);
        }
        if !self.is_checkout() {
            capture(
                self.git
                    .command(["apply", "--whitespace=nowarn"])
                    .args(missing),
            )?;
            return Ok(had);
        }
        let base = self.git.run(&["rev-parse", "--verify", "HEAD"])?;
        let mut am = self.git.command(["am", "--committer-date-is-author-date"]);
        if let Err(error) = capture(am.arg("--whitespace=nowarn").args(missing)) {
            let _ = self.git.run(&["am", "--abort"]);
            return Err(self.untouched(error));
        }
        if had == 0 {
            self.git.run(&["update-ref", BASE, &base])?;
        }
        Ok(had)
    }

    /// Replaces the series in `folder` with the commits after `base`, and counts them.
    pub fn export(&self, folder: &Path, base: Option<&str>) -> Result<usize> {
        ensure!(
            self.is_checkout(),
            Source,
            "{} is not a git checkout, so it has no commits to export",
            self.path.display()
        );
        self.refuse_dirty()?;
        let old = folder.join("series").exists().then(|| Series::open(folder));
        let old = old.transpose()?;
        let base = match base {
            Some(base) => base.to_owned(),
            None => self.find_base(old.as_ref())?,
        };

        let scratch = self.cache.scratch()?;
        let mut format = self
            .git
            .command(["format-patch", "--zero-commit", "--no-signature"]);
        format
            .args(["--no-numbered", "--full-index", "--no-renames"])
            .args(["--diff-algorithm=histogram", "--output-directory"])
            .arg(scratch.path())
            .args(["--end-of-options", &format!("{base}..HEAD")]);
        let written = capture(&mut format)?;
        let names: Vec<_> = written
            .lines()
            .filter_map(|path| path.rsplit('/').next())
            .collect();
        ensure!(
            !names.is_empty(),
            Source,
            "there are no commits after {base}"
        );

        for name in &names {
            files::write_atomic(folder.join(name), files::read(&scratch.path().join(name))?)?;
        }
        let list = old.as_ref().map_or("", Series::list);
        files::write_atomic(folder.join("series"), relist(list, &names))?;
        for name in old.iter().flat_map(Series::names) {
            if !names.contains(&name.as_str()) {
                fs::remove_file(folder.join(name))?;
            }
        }
        Ok(names.len())
    }

    /// As [`Self::export`], for a series that is kept as its differences from a `shared` one.
    pub fn export_port(&self, folder: &Path, shared: &Series, base: Option<&str>) -> Result<usize> {
        let scratch = self.cache.scratch()?;
        let [whole, trial, composed] =
            ["whole", "trial", "composed"].map(|it| scratch.path().join(it));
        // Without it, a tree whose series has moved to another release does not show its start.
        if folder.join("series").exists() {
            let _ = Port::open(folder, shared)?.compose(&whole);
        }
        let count = self.export(&whole, base)?;
        let whole = Series::open(&whole)?;

        // A shared diff could fit at a second place in this version's file.
        let trial = Port::open(&trial, shared)?;
        trial.save(&whole)?;
        trial.compose(&composed)?;
        let git = self
            .git
            .with("GIT_INDEX_FILE", &scratch.path().join("index"));
        git.run(&["read-tree", &format!("HEAD~{count}")])?;
        Series::open(&composed)?.apply(&git, 0)?;
        let astray = git.run(&["diff-index", "--cached", "--name-only", "HEAD"])?;
        ensure!(
            astray.is_empty(),
            Source,
            "a shared patch applies at the wrong place in:\n{astray}"
        );

        Port::open(folder, shared)?.save(&whole)?;
        Ok(count)
    }

    /// The commit that `apply` noted, unless the series has moved to another
    /// release since; else the one before the series' first patch.
    fn find_base(&self, series: Option<&Series>) -> Result<String> {
        let holds = |args: &[&str]| self.git.run(args).is_ok();
        if holds(&["merge-base", "--is-ancestor", BASE, "HEAD"])
            && holds(&[
                "diff",
                "--quiet",
                BASE,
                "HEAD",
                "--",
                self.project.version_file(),
            ])
        {
            return Ok(BASE.into());
        }
        if let Some(first) = series.and_then(|series| series.paths().into_iter().next()) {
            let mut mailinfo = self.git.command(["mailinfo", "/dev/null", "/dev/null"]);
            let header = capture(mailinfo.stdin(fs::File::open(first)?))?;
            let subject = header
                .lines()
                .find_map(|line| line.strip_prefix("Subject: "));
            let log = self
                .git
                .run(&["log", "--max-count=1000", "--format=%H %s"])?;
            let mut commits = log.lines().filter_map(|line| line.split_once(' '));
            if let Some((commit, _)) = commits.find(|(_, title)| Some(*title) == subject) {
                return Ok(format!("{commit}^"));
            }
        }
        fail!(
            Source,
            "cannot tell where the series starts in {}; name the commit under it with --base",
            self.path.display()
        )
    }

    fn untouched(&self, error: Error) -> Error {
        error.context(format!("{} is left as it was", self.path.display()))
    }

    fn is_checkout(&self) -> bool {
        self.path.join(".git").exists()
    }

    fn refuse_dirty(&self) -> Result<()> {
        if !self.is_checkout() {
            return Ok(());
        }
        let tree = self.path.display();
        for state in ["rebase-apply", "rebase-merge", "MERGE_HEAD"] {
            let marker = self.git.run(&["rev-parse", "--git-path", state])?;
            ensure!(
                !self.path.join(marker).exists(),
                Source,
                "{tree} is dirty: finish or abort its git am, rebase or merge first"
            );
        }
        let changes = self
            .git
            .run(&["status", "--porcelain", "--untracked-files=no"])?;
        ensure!(
            changes.is_empty(),
            Source,
            "{tree} is dirty: commit or stash these changes first:\n{}",
            files::tail(&changes)
        );
        Ok(())
    }
}
