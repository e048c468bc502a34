//! The project's real series, on the files of the real sources that they touch.

use std::process::Command;

use anyhow::Result;
use wary_rig::target::Linux;
use wary_rig::{Lab, Project, Series, Target, patches, payload};

use crate::WithLab;
use crate::sandbox::{Sandbox, succeeds};

fn open(project: Project) -> Result<Series> {
    let series =
        Series::open(&payload::checkout()?.join(project.series_folder(Target::default())))?;
    assert!(!series.names().is_empty());
    Ok(series)
}

fn applies_every_way_and_exports_unchanged(project: Project, flag: &str) -> Result<()> {
    let series = open(project)?;
    let sandbox = Sandbox::empty();
    let mut paths = Vec::from_iter(series.touched()?);
    paths.extend(["Makefile", "VERSION", ".gitattributes"].map(String::from));
    patches::extract(&Lab::open()?, project, &paths, &sandbox.path("lab"))?;
    std::os::unix::fs::symlink(series.folder(), sandbox.path("patches"))?;
    sandbox.sh("cp -r lab am; cp -r lab quilt");

    succeeds(&mut sandbox.lab(&format!("patches apply --tree lab{flag}")));
    sandbox.commit_all("am");
    sandbox.sh("cd am; git am ../patches/*.patch");
    sandbox.sh("cd quilt; QUILT_PATCHES=../patches quilt --quiltrc - push -a --fuzz=0");
    sandbox.sh("diff -r -x .git lab am; diff -r -x .pc lab quilt");

    // Over a copy whose patches are spoilt, so that the cover letter and the comments must survive.
    sandbox.sh("cp -rL patches out; for name in out/*.patch; do echo spoilt >>$name; done");
    let base = format!("HEAD~{}", series.names().len());
    let export = format!("patches export --tree am --series out --base {base}{flag}");
    succeeds(&mut sandbox.lab(&export));
    sandbox.sh("diff -ru patches/ out");
    Ok(())
}

#[test]
fn the_linux_series_applies_every_way_and_exports_unchanged() -> Result<()> {
    applies_every_way_and_exports_unchanged(Project::Linux, "")
}

#[test]
fn the_qemu_series_applies_every_way_and_exports_unchanged() -> Result<()> {
    applies_every_way_and_exports_unchanged(Project::Qemu, " --qemu")
}

#[test]
fn checkpatch_accepts_the_linux_series() -> Result<()> {
    checkpatch_accepts(&Lab::open()?, &open(Project::Linux)?)
}

#[test]
fn each_ports_own_checkpatch_accepts_it() -> Result<()> {
    for linux in &Linux::ALL[1..] {
        let target = Target {
            linux,
            ..Target::default()
        };
        let lab = Lab::open()?.with_target(target);
        match checkpatch_accepts(&lab, &Series::carried(lab.cache(), target, Project::Linux)?) {
            Err(error) if error.to_string().starts_with("apt has no source") => {
                return wary_tests::skip(&error.to_string());
            }
            result => result?,
        }
    }
    Ok(())
}

fn checkpatch_accepts(lab: &Lab, series: &Series) -> Result<()> {
    let sandbox = Sandbox::empty();
    let names = ["checkpatch.pl", "spelling.txt", "const_structs.checkpatch"];
    let paths = names.map(|name| format!("scripts/{name}"));
    patches::extract(lab, Project::Linux, &paths, &sandbox.path(""))?;
    let mut checkpatch = Command::new("perl");
    // A sign-off is for a person to give. It asks about MAINTAINERS for each new file, even one
    // that an entry covers, so another test checks that.
    checkpatch
        .args([
            &paths[0],
            "--no-tree",
            "--quiet",
            "--show-types",
            "--no-signoff",
        ])
        .args(["--ignore", "FILE_PATH_CHANGES"])
        // Newer ones ask for kzalloc_obj(), on which the files that all versions share cannot rely.
        .args(["--ignore", "ALLOC_WITH_SIZEOF"])
        .args(series.paths())
        .current_dir(sandbox.path(""));
    succeeds(&mut checkpatch);
    Ok(())
}
