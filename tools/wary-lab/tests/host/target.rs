//! One file names the Linux versions and the architectures.

use anyhow::Result;
use wary_rig::target::{Architecture, Linux};
use wary_rig::{files, payload};

use crate::WithLab;
use crate::sandbox::{Sandbox, fails, succeeds};

#[test]
fn no_other_code_names_a_version_or_an_architecture() -> Result<()> {
    let mut names = Vec::from_iter(Linux::ALL.iter().map(|linux| linux.version));
    for arch in Architecture::ALL {
        let console = arch.kernel_args.split(' ').next().unwrap_or_default();
        names.extend([arch.name, arch.debian, arch.kbuild, console]);
        names.extend(arch.qemu.firmware_packages);
    }
    // In quotes or in a path, since arm64's is also the name of a type.
    let images = Architecture::ALL.iter().map(Architecture::image_name);
    let images = Vec::from_iter(images.flat_map(|it| [format!("{it}\""), format!("/{it}")]));
    names.extend(images.iter().map(String::as_str));
    let mut found = Vec::new();
    for folder in ["tools/wary-rig/src", "tools/wary-lab/src"] {
        for (path, name) in files::under(&payload::checkout()?.join(folder))? {
            let text = files::read_text(&path)?;
            let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
            for (number, line) in (1..).zip(code) {
                if name.as_os_str() != "target.rs" && names.iter().any(|name| line.contains(name)) {
                    found.push(format!("{folder}/{}:{number}: {line}", name.display()));
                }
            }
        }
    }
    assert!(
        found.is_empty(),
        "take these from Target:\n{}",
        found.join("\n")
    );
    Ok(())
}

#[test]
fn every_command_that_builds_or_boots_takes_a_version() {
    let sandbox = Sandbox::new();
    for command in [
        "bench",
        "build",
        "demo",
        "detect",
        "package",
        "patches check",
        "sampling",
        "test",
        "vm",
    ] {
        let mut lab = sandbox.lab(&format!("{command} --linux 5.4"));
        fails(&mut lab, "[possible values: 6.12, 7.3]");
    }
    succeeds(&mut sandbox.lab("build --linux 6.12 --flavour unpatched --tree linux"));
}

#[test]
fn a_variable_names_the_version_unless_a_flag_or_a_tree_does() {
    let sandbox = Sandbox::new();
    let with = |version: &str, args: &str| {
        let mut lab = sandbox.lab(args);
        lab.env("WARY_LINUX", version);
        lab
    };
    fails(&mut with("5.4", "patches write none"), "WARY_LINUX");
    succeeds(&mut with("7.3", "patches write new"));
    succeeds(&mut with("7.3", "patches write --linux 6.12 old"));
    succeeds(&mut sandbox.lab("patches write default"));
    assert_eq!(sandbox.snapshot("old"), sandbox.snapshot("default"));
    assert!(sandbox.snapshot("new") != sandbox.snapshot("old"));
    succeeds(&mut with("7.3", "build --flavour unpatched --tree linux"));
}
