//! The series for another version of Linux, kept as what differs from the default's.
//!
//! A port's folder has a whole `series` file. A patch in it is the shared patch of the same
//! subject, unless a file of its name is there too. That holds only the diffs of those files for
//! which the shared diff will not do.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::series::{name_on, relist, subject};
use crate::error::ensure;
use crate::host::files;
use crate::{Error, Result, Series};

const DIFF: &str = "diff --git ";
/// Of the files that the series adds, only these may differ between versions.
const COMPAT: &str = "_compat.h";
/// Leads the line with a hash of the shared diffs that a port's file stands in for.
const STAMP: &str = "Replaces: ";
const NOTICE: &str = "This is only what differs from the shared patch of the same subject.\n\
                      For whole patches, run `wary-lab patches write`.\n";

pub struct Port {
    folder: PathBuf,
    /// By subject.
    shared: BTreeMap<String, Patch>,
    own_files: Vec<String>,
}

#[derive(Clone, Default)]
struct Patch {
    head: String,
    /// By path. A diff with only its first line says that the file is left alone.
    diffs: BTreeMap<String, String>,
}

impl Port {
    pub fn open(folder: &Path, shared: &Series) -> Result<Self> {
        let mut patches = BTreeMap::new();
        for (name, path) in shared.names().iter().zip(shared.paths()) {
            let twice = patches.insert(subject(name).into(), Patch::read(&path)?);
            ensure!(
                twice.is_none(),
                Source,
                "two patches are named as {name} is"
            );
        }
        let own_files = shared.created()?.into_iter();
        Ok(Self {
            folder: folder.into(),
            shared: patches,
            own_files: own_files.filter(|it| !it.ends_with(COMPAT)).collect(),
        })
    }

    /// Writes the whole series, as `git am` and quilt take it.
    pub fn compose(&self, out: &Path) -> Result<()> {
        let list = self.list()?;
        for name in listed(&list) {
            files::write_atomic(out.join(name), self.whole(name)?.text())?;
        }
        files::write_atomic(out.join("series"), list)
    }

    /// Keeps of the `whole` series what the shared one lacks.
    pub fn save(&self, whole: &Series) -> Result<()> {
        let mut kept = BTreeMap::new();
        for (name, path) in whole.names().iter().zip(whole.paths()) {
            let differences = self.differences(name, Patch::read(&path)?)?;
            kept.extend(differences.map(|patch| (name.as_str(), patch.text())));
        }
        let old = self.folder.join("series").exists().then(|| self.list());
        let old = old.transpose()?.unwrap_or_default();
        for (name, text) in &kept {
            files::write_atomic(self.folder.join(name), text)?;
        }
        let names = Vec::from_iter(whole.names().iter().map(String::as_str));
        files::write_atomic(self.folder.join("series"), relist(&old, &names))?;
        for name in listed(&old).filter(|name| !kept.contains_key(name)) {
            if self.folder.join(name).exists() {
                fs::remove_file(self.folder.join(name))?;
            }
        }
        Ok(())
    }

    /// The subjects whose shared patch has changed in a way that does not reach this port.
    /// A comment in its `series` file excuses a patch that it does not need.
    pub fn behind(&self) -> Result<Vec<String>> {
        let list = self.list()?;
        let missing = self.shared.keys().filter(|it| !list.contains(*it));
        let mut behind = Vec::from_iter(missing.map(String::as_str));
        for name in listed(&list) {
            let is_behind = match (self.shared.get(subject(name)), self.own(name)?) {
                (Some(shared), Some(own)) => !own.head.contains(&shared.stamp(&own)),
                (None, own) => !own.is_some_and(|it| it.is_mail()),
                (Some(_), None) => false,
            };
            behind.extend(is_behind.then(|| subject(name)));
        }
        let plain = |it: &str| it.trim_start_matches('-').to_owned();
        Ok(behind.into_iter().map(plain).collect())
    }

    fn list(&self) -> Result<String> {
        files::read_text(&self.folder.join("series"))
    }

    fn own(&self, name: &str) -> Result<Option<Patch>> {
        let path = self.folder.join(name);
        path.exists().then(|| Patch::read(&path)).transpose()
    }

    fn whole(&self, name: &str) -> Result<Patch> {
        let own = self.own(name)?;
        let Some(mut patch) = self.shared.get(subject(name)).cloned() else {
            let lost = format!("{name} is ported, but no shared patch has its subject");
            return own.filter(Patch::is_mail).ok_or(Error::Source(lost));
        };
        if let Some(own) = own {
            // The shared count of changed lines would be wrong.
            patch.head = if own.is_mail() { &own } else { &patch }.message();
            patch.diffs.extend(own.diffs);
            patch.diffs.retain(|_, diff| diff.lines().count() > 1);
        }
        Ok(patch)
    }

    fn differences(&self, name: &str, mut patch: Patch) -> Result<Option<Patch>> {
        let Some(shared) = self.shared.get(subject(name)) else {
            return self.refuse_own_files(name, &patch).map(|()| Some(patch));
        };
        for path in shared.diffs.keys() {
            let left_alone = || format!("{DIFF}a/{path} b/{path}\n");
            patch.diffs.entry(path.clone()).or_insert_with(left_alone);
        }
        patch.diffs.retain(|path, diff| {
            (shared.diffs.get(path)).is_none_or(|theirs| unplaced(theirs) != unplaced(diff))
        });
        self.refuse_own_files(name, &patch)?;
        let is_reworded = patch.message() != shared.message();
        let lead = if is_reworded {
            patch.message()
        } else {
            String::new()
        };
        patch.head = format!("{lead}{NOTICE}{}\n\n", shared.stamp(&patch));
        Ok((is_reworded || !patch.diffs.is_empty()).then_some(patch))
    }

    fn refuse_own_files(&self, name: &str, patch: &Patch) -> Result<()> {
        for path in patch.diffs.keys() {
            ensure!(
                !self.own_files.contains(path),
                Source,
                "{name} has its own {path}, which all versions share. Make that change in the \
                 default version's tree, and apply this series again"
            );
        }
        Ok(())
    }
}

impl Patch {
    fn read(path: &Path) -> Result<Self> {
        let (mut patch, mut file) = (Self::default(), None);
        for line in files::read_text(path)?.split_inclusive('\n') {
            if line.starts_with(DIFF) {
                file = (line.trim_end().rsplit_once(" b/")).map(|(_, it)| it.to_owned());
            }
            match &file {
                Some(file) => patch.diffs.entry(file.clone()).or_default(),
                None => &mut patch.head,
            }
            .push_str(line);
        }
        Ok(patch)
    }

    fn text(&self) -> String {
        self.head.clone() + &String::from_iter(self.diffs.values().map(String::as_str))
    }

    fn is_mail(&self) -> bool {
        self.head.starts_with("From ")
    }

    /// The mail, down to the line that ends the commit's message.
    fn message(&self) -> String {
        let message = self.head.split("\n---\n").next().unwrap_or_default();
        format!("{message}\n---\n")
    }

    fn stamp(&self, ported: &Self) -> String {
        let replaced = ported.diffs.keys().filter_map(|it| self.diffs.get(it));
        let hash = files::fingerprint(replaced.map(|diff| unplaced(diff)));
        format!("{STAMP}{}", &hash[..16])
    }
}

fn listed(list: &str) -> impl Iterator<Item = &str> {
    list.lines().map(name_on).filter(|name| !name.is_empty())
}

/// A diff without its hashes and line numbers, which git does not need to apply it.
fn unplaced(diff: &str) -> String {
    let lines = diff.split_inclusive('\n');
    let lines = lines.filter(|line| !line.starts_with("index "));
    String::from_iter(lines.map(|line| match line.strip_prefix("@@") {
        Some(rest) => rest.split_once("@@").map_or(line, |(_, function)| function),
        None => line,
    }))
}
