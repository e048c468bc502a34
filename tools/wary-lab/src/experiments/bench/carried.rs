//! The programs, files and data that a test takes into its boots.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use wary_rig::process::capture;
use wary_rig::{Boot, Flavour, Lab, Machine, files};

use super::suite::Case;
use crate::experiments::unpack;

/// Runs the script in `$0`, and prints what that made.
const MAKE_DATA: &str = r#"mkdir -m 777 "$LAB/work"; cd "$LAB/work"
sh -e -o pipefail -c "$0" >&2; tar -c ."#;

pub fn programs_and_files(lab: &Lab, mut boot: Boot, case: &Case) -> Result<Boot> {
    boot = case.all_programs().keys().fold(boot, Boot::with);
    boot = (case.files.iter()).fold(boot, |boot, file| boot.copy(file, file));
    unpack::add(lab, boot, &case.unpack, "unpacked")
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
