//! A patch series: a folder with a `series` file, as quilt reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git::Git;
use super::port::Port;
use crate::error::ensure;
use crate::host::cache::Cache;
use crate::host::files;
use crate::host::process::capture;
use crate::{Project, Result, Target, payload};

pub struct Series {
    folder: PathBuf,
    list: String,
    names: Vec<String>,
}

impl Series {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let file = folder.join("series");
        let list = files::read_text(&file)?;
        let mut names = Vec::new();
        for line in list.lines() {
            let name = name_on(line);
            if !name.is_empty() {
                let found = folder.join(name).is_file();
                ensure!(
                    found,
                    Source,
                    "{} lists {name}, which is missing",
                    file.display()
                );
                names.push(name.to_owned());
            }
        }
        Ok(Self {
            folder,
            list,
            names,
        })
    }

    /// The project's own, as the lab carries it.
    pub fn carried(cache: &Cache, target: Target, project: Project) -> Result<Self> {
        let name = project.series_folder(target);
        let folder = payload::folder(cache, name)?;
        let Some(shared) = project.shared_folder(target) else {
            return Self::open(&folder);
        };
        // An unpacked folder's path names its content.
        let shared = payload::folder(cache, shared)?;
        let key = format!("{folder:?} over {shared:?}");
        let compose = |out: &Path| Port::open(&folder, &Self::open(&shared)?)?.compose(out);
        Self::open(&cache.entry_for(name, "series", &key, compose)?)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The text of the `series` file, comments and all.
    pub fn list(&self) -> &str {
        &self.list
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The series cut short after `count` patches.
    #[must_use]
    pub fn first(&self, count: usize) -> Self {
        Self {
            folder: self.folder.clone(),
            list: self.list.clone(),
            names: self.names.iter().take(count).cloned().collect(),
        }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.names
            .iter()
            .map(|name| self.folder.join(name))
            .collect()
    }

    /// Copies it into a folder that has nothing to lose.
    pub fn write(&self, folder: &Path) -> Result<()> {
        ensure!(
            !folder.exists() || files::names_in(folder)?.is_empty(),
            Input,
            "{} is not empty",
            folder.display()
        );
        let mut names = self.names.iter().map(String::as_str).chain(["series"]);
        names.try_for_each(|name| {
            files::write_atomic(folder.join(name), files::read(&self.folder.join(name))?)
        })
    }

    pub fn fingerprint(&self) -> Result<String> {
        let patches: Result<Vec<_>> = self.paths().iter().map(|path| files::read(path)).collect();
        Ok(files::fingerprint(patches?))
    }

    /// Every file that a patch creates, changes or deletes.
    pub fn touched(&self) -> Result<BTreeSet<String>> {
        let mut touched = BTreeSet::new();
        // Reading a patch backwards too finds the old name of a renamed file.
        for options in [&["--numstat", "-z"][..], &["--numstat", "-z", "--reverse"]] {
            for summary in self.describe(options)? {
                let rows = summary.split('\0');
                touched.extend(rows.filter_map(|row| Some(row.splitn(3, '\t').nth(2)?.to_owned())));
            }
        }
        Ok(touched)
    }

    /// The files that the series adds.
    pub fn created(&self) -> Result<Vec<String>> {
        let summary = self.describe(&["--summary"])?.join("\n");
        let path = |line: &str| {
            Some(
                line.strip_prefix(" create mode ")?
                    .split_once(' ')?
                    .1
                    .into(),
            )
        };
        Ok(summary.lines().filter_map(path).collect())
    }

    fn describe(&self, options: &[&str]) -> Result<Vec<String>> {
        let git = Git::at(&self.folder);
        let describe = |name: &String| {
            capture(git.command(["apply"]).args(options).args(["--", name]))
                .map_err(|error| error.context(format!("{name} is not a patch")))
        };
        self.names.iter().map(describe).collect()
    }

    /// Applies to git's index the patches that `tree` lacks. Returns how many it had.
    pub(crate) fn complete(&self, git: &Git, tree: &str) -> Result<usize> {
        let had = self.remove(git, tree)?;
        git.run(&["read-tree", tree])?;
        self.apply(git, had)?;
        Ok(had)
    }

    /// Applies to git's index all but the first `skip` patches.
    pub(crate) fn apply(&self, git: &Git, skip: usize) -> Result<()> {
        for name in &self.names[skip..] {
            self.apply_one(git, name, &[])
                .map_err(|error| error.context(format!("patch {name} does not apply")))?;
        }
        Ok(())
    }

    /// Leaves in git's index `tree` less the patches that it has, and counts them.
    pub(crate) fn remove(&self, git: &Git, tree: &str) -> Result<usize> {
        for count in (1..=self.names.len()).rev() {
            git.run(&["read-tree", tree])?;
            let mut newest_first = self.names[..count].iter().rev();
            if newest_first.all(|name| self.apply_one(git, name, &["--reverse"]).is_ok()) {
                return Ok(count);
            }
        }
        git.run(&["read-tree", tree])?;
        Ok(0)
    }

    fn apply_one(&self, git: &Git, name: &str, options: &[&str]) -> Result<String> {
        let mut apply = git.command(["apply", "--cached", "--whitespace=nowarn"]);
        capture(apply.args(options).arg(self.folder.join(name)))
    }
}

/// Empty for a line with no more than a comment.
pub(super) fn name_on(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

/// A patch's name without its number.
pub(super) fn subject(name: &str) -> &str {
    name.trim_start_matches(|letter: char| letter.is_ascii_digit())
}

/// A `series` file of `names`, with the comments of the `old` one.
///
/// A comment stays with the patch under or beside it, whatever that patch's new number. If the
/// patch has gone or has another subject, a comment above it follows the last one that remains.
pub(crate) fn relist(old: &str, names: &[&str]) -> String {
    let mut lines = Vec::from_iter(names.iter().map(|name| format!("{name}\n")));
    let mut above = vec![String::new(); names.len() + 1];
    let (mut comments, mut next) = (String::new(), 0);
    for line in old.lines() {
        let name = name_on(line);
        if name.is_empty() {
            comments += &format!("{line}\n");
            continue;
        }
        let same = |index: &usize| subject(names[*index]) == subject(name);
        let found = (next..names.len()).chain(0..next).find(same);
        above[found.unwrap_or(next)] += &std::mem::take(&mut comments);
        if let Some(index) = found {
            lines[index] = line.replacen(name, names[index], 1) + "\n";
            next = index + 1;
        }
    }
    above[names.len()] += &comments;
    lines.push(String::new());
    let pairs = above.into_iter().zip(lines);
    pairs.map(|(above, line)| above + &line).collect()
}

#[cfg(test)]
mod tests {
    use super::relist;

    #[test]
    fn comments_outlast_new_gone_and_reworded_patches() {
        let old = "# One\n1-a # why\n2-b\n\n# Two\n3-c\n4-d\n# End\n";
        assert_eq!(relist(old, &["1-a", "2-b", "3-c", "4-d"]), old);
        for (names, list) in [
            (
                "1-a 2-b 3-new 4-c 5-d 6-last",
                "# One\n1-a # why\n2-b\n3-new\n\n# Two\n4-c\n5-d\n6-last\n# End\n",
            ),
            ("1-b 2-d", "# One\n1-b\n\n# Two\n2-d\n# End\n"),
            (
                "1-a 2-b 3-reworded 4-d",
                "# One\n1-a # why\n2-b\n\n# Two\n3-reworded\n4-d\n# End\n",
            ),
        ] {
            assert_eq!(relist(old, &Vec::from_iter(names.split(' '))), list);
        }
    }
}
