//! A series for a second version of Linux, on imitation trees.

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

const FIRST: &str = "0001-Add-a-file.patch";
const SECOND: &str = "0002-Change-two.patch";
const EXPORT_OLD: &str = "patches export --tree old --base HEAD~2";
const EXPORT_NEW: &str = "patches export --tree new --base HEAD~2";

/// The sandbox is a checkout. In `new`, main.c has moved down, and other.c has changed.
fn ported() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tools/wary-lab/Cargo.toml", "");
    sandbox.sh(
        "cd linux; seq 20 >main.c; seq 3 >other.c; cd ..; cp -r linux old; cp -r linux new
        cd new; printf 'VERSION = 7\nPATCHLEVEL = 3\nSUBLEVEL = 1\n' >Makefile
        seq -5 20 >main.c; seq 4 >other.c; cp -r . ../plain",
    );
    for tree in ["old", "new"] {
        sandbox.commit_all(tree);
        sandbox.sh(&format!(
            "cd {tree}
            echo own >own.c; echo {tree} >a_compat.h; git add -f .; git commit -qm 'Add a file'
            sed -i s/^10/ten/ main.c; sed -i s/2/two/ other.c; git commit -qam 'Change two'"
        ));
    }
    succeeds(&mut sandbox.lab(EXPORT_OLD));
    succeeds(&mut sandbox.lab(EXPORT_NEW));
    sandbox
}

/// What the port makes of the plain tree.
fn applied(sandbox: &Sandbox) -> anyhow::Result<()> {
    let shared = wary_rig::Series::open(&sandbox.path("patches"))?;
    wary_rig::patches::Port::open(&sandbox.path("patches/7.3"), &shared)?
        .compose(&sandbox.path("whole"))?;
    sandbox.commit_all("plain");
    sandbox.sh("cd plain; git am ../whole/*.patch");
    Ok(())
}

#[test]
fn a_port_holds_only_what_differs_and_gives_the_same_tree() -> anyhow::Result<()> {
    let sandbox = ported();
    for (name, held) in [(FIRST, "a_compat.h"), (SECOND, "other.c")] {
        let diffs = sandbox.sh(&format!("grep ^diff patches/7.3/{name}"));
        assert_eq!(diffs.trim(), format!("diff --git a/{held} b/{held}"));
    }
    applied(&sandbox)?;
    sandbox.sh("diff -r -x .git plain new");
    assert_eq!(
        sandbox.sh("git -C plain log -2 --format=%s").trim(),
        "Change two\nAdd a file"
    );
    Ok(())
}

#[test]
fn a_fix_to_what_is_shared_reaches_the_port() -> anyhow::Result<()> {
    let sandbox = ported();
    sandbox.sh("cd old; sed -i s/ten/TEN/ main.c; git commit -qa --amend --no-edit");
    assert!(!succeeds(&mut sandbox.lab(EXPORT_OLD)).contains("porting"));
    applied(&sandbox)?;
    assert!(sandbox.read("plain/main.c").contains("\nTEN\n"));
    Ok(())
}

#[test]
fn a_fix_that_cannot_reach_the_port_is_named() {
    let sandbox = ported();
    sandbox.sh(
        "cd old; sed -i s/two/TWO/ other.c; git commit -qa --amend --no-edit
        echo more >>own.c; git commit -qam 'Do more'",
    );
    let said = succeeds(&mut sandbox.lab("patches export --tree old --base HEAD~3"));
    for subject in ["Change-two.patch", "Do-more.patch"] {
        assert!(
            said.contains(&format!("needs porting to 7.3: {subject}")),
            "{said}"
        );
    }
    assert!(!said.contains("Add-a-file"), "{said}");
}

#[test]
fn a_port_cannot_have_its_own_copy_of_a_shared_file() {
    let sandbox = ported();
    let before = sandbox.snapshot("patches");
    sandbox.sh("cd new; echo mine >own.c; git commit -qa --amend --no-edit");
    fails(
        &mut sandbox.lab(EXPORT_NEW),
        "its own own.c, which all versions share",
    );
    assert_eq!(sandbox.snapshot("patches"), before);
}

#[test]
fn a_port_may_leave_a_file_alone_and_say_other_words() -> anyhow::Result<()> {
    let sandbox = ported();
    sandbox.sh("cd new; git checkout HEAD~ main.c; git commit -qa --amend -m 'Change two' -m Why.");
    succeeds(&mut sandbox.lab(EXPORT_NEW));
    applied(&sandbox)?;
    sandbox.sh("diff -r -x .git plain new");
    assert_eq!(sandbox.sh("git -C plain log -1 --format=%b").trim(), "Why.");
    Ok(())
}

#[test]
fn a_named_version_must_be_the_trees() {
    let sandbox = ported();
    fails(
        &mut sandbox.lab("patches check --linux 6.12 --tree new"),
        "is Linux 7.3.1, and the series is for 6.12.y",
    );
}

#[test]
fn whole_patches_are_written_over_nothing() {
    let sandbox = Sandbox::new();
    succeeds(&mut sandbox.lab("patches write out --linux 7.3"));
    assert_eq!(
        sandbox
            .sh("grep -L '^Subject: ' out/*.patch || true")
            .trim(),
        ""
    );
    let before = sandbox.snapshot("out");
    fails(&mut sandbox.lab("patches write out"), "out is not empty");
    assert_eq!(sandbox.snapshot("out"), before);
}
