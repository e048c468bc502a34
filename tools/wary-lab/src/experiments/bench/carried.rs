//! The programs, files and data that a test takes into its boots.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wary_rig::process::capture;
use wary_rig::{Boot, Flavour, Lab, Machine, files};

use super::suite::Case;

/// Runs the script in `$0`, and prints what that made.
const MAKE_DATA: &str = r#"mkdir -m 777 "$LAB/work"; cd "$LAB/work"
sh -e -o pipefail -c "$0" >&2; tar -c ."#;

pub fn programs_and_files(lab: &Lab, mut boot: Boot, case: &Case) -> Result<Boot> {
    boot = case.all_programs().keys().fold(boot, Boot::with);
    boot = (case.files.iter()).fold(boot, |boot, file| boot.copy(file, file));
    for (pattern, paths) in &case.unpack {
        let (package, version) = newest(pattern)?;
        let folder = lab.unpack_with_libraries(&package)?;
        for path in paths {
            let path = path.trim_start_matches('/').replace('*', &version);
            ensure!(folder.join(&path).exists(), "{package} has no /{path}");
            boot = boot.copy(folder.join(&path), Path::new("unpacked").join(&path));
        }
    }
    Ok(boot)
}

/// A name may end in `*`, for the highest number that apt knows there. Also returns that number.
fn newest(pattern: &str) -> Result<(String, String)> {
    let Some(stem) = pattern.strip_suffix('*') else {
        return Ok((pattern.into(), String::new()));
    };
    let names = capture(Command::new("apt-cache").args(["pkgnames", stem]))?;
    let numbers = names.lines();
    let numbers = numbers.filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok());
    let number = numbers
        .max()
        .with_context(|| format!("apt has no {pattern}"))?;
    Ok((format!("{stem}{number}"), number.to_string()))
}

/// The folder that a test's `data` fills. It is made without the model, which would take minutes.
pub fn data(lab: &Lab, case: &Case) -> Result<PathBuf> {
    let boot = Boot::new("stock", Machine::Tcg).flavour(Flavour::Guest);
    let boot = case.memory.into_iter().fold(boot, Boot::memory_mb);
    let boot = programs_and_files(lab, boot.room_for_files(), case)?;
    let boot = boot.command(["sh", "-ec", MAKE_DATA, &case.data]);
    let (cache, key) = (lab.cache(), lab.key(&boot)?.work);
    cache.entry_for(&case.name, "data", &key, |entry| {
        let outcome = lab.run(&boot)?;
        let complaint = String::from_utf8_lossy(&outcome.stderr);
        ensure!(
            outcome.status == 0,
            "in its data: {}",
            files::tail(&complaint)
        );
        let archive = cache.scratch()?;
        let path = archive.path().join("data.tar");
        files::write_atomic(&path, &outcome.stdout)?;
        let mut tar = Command::new("tar");
        capture(
            tar.args(["--no-same-owner", "-xf"])
                .arg(path)
                .arg("-C")
                .arg(entry),
        )?;
        Ok(())
    })
}
