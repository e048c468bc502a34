//! Builds programs from the kernel's tools/testing/selftests, for a guest.

use std::path::PathBuf;

use anyhow::Result;
use wary_rig::host::packages;
use wary_rig::{Boot, Lab, Snapshot, files, process};

use crate::lab;

const SELFTESTS: &str = "tools/testing/selftests";
/// The host's copies may be too old, and `make headers` needs the whole tree.
const HEADERS: [&str; 2] = [
    "include/uapi/linux/membarrier.h",
    "include/uapi/linux/wary_record.h",
];

/// What the suites take from outside their own folders.
const SHARED: [&str; 4] = [
    "tools/testing/selftests/lib.mk",
    "tools/testing/selftests/kselftest.h",
    "tools/testing/selftests/kselftest_harness.h",
    "arch/x86/include/asm/desc_defs.h",
];

/// Puts programs of one suite on the guest's `PATH`.
pub fn add(boot: Boot, suite: &str, programs: &[&str]) -> Result<Boot> {
    add_in(lab(), boot, suite, programs)
}

/// The same for a guest of that lab's.
pub fn add_in(lab: &Lab, mut boot: Boot, suite: &str, programs: &[&str]) -> Result<Boot> {
    let folder = build(lab, suite, programs)?;
    for name in programs {
        let bytes = files::read(&folder.join(name))?;
        boot = boot.file(format!("/usr/local/bin/{name}"), bytes);
    }
    Ok(boot)
}

/// They are static, as a guest has no room for two C libraries of one name.
fn build(lab: &Lab, suite: &str, programs: &[&str]) -> Result<PathBuf> {
    let (cache, arch) = (lab.cache(), lab.target().arch);
    let source = Snapshot::patched(lab)?;
    let folder = format!("{SELFTESTS}/{suite}");
    let paths = [&SHARED[..], &HEADERS, &[&folder]].concat();
    let key = format!("{}\n{programs:?} {}", source.key(&paths)?, arch.name);
    Ok(cache.entry_for(arch.name, "selftests", &key, |entry| {
        lab.require(&["build-essential"])?;
        lab.require(&[&[&*packages::multilib()?], arch.toolchain()].concat())?;
        let _lock = cache.lock("selftests")?;
        let tree = cache.workshop("selftests")?.join("tree");
        let _ = std::fs::remove_dir_all(&tree);
        source.copy(&paths, &tree)?;
        for header in HEADERS {
            let installed = header.replace("include/uapi", "usr/include");
            files::copy(&tree.join(header), &tree.join(installed))?;
        }

        let output = tree.join(&folder);
        let mut make = cache.build_command("make", &tree);
        make.current_dir(&output)
            .arg(format!("ARCH={}", arch.kbuild))
            // With -m32, gcc does not look where the kernel's headers are.
            .arg(format!(
                "CC={} -static -s -idirafter /usr/include/x86_64-linux-gnu",
                arch.tool("gcc")
            ))
            .arg(format!("OUTPUT={}", output.display()))
            .args(programs.iter().map(|name| output.join(name)));
        let log = cache.log(&format!("selftests-{suite}"));
        let title = format!("Building the {suite} selftests");
        process::step(&title, &log, &mut [&mut make])?;
        let keep = |name: &&str| files::copy(&output.join(name), &entry.join(name));
        programs.iter().try_for_each(keep)
    })?)
}
