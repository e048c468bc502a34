//! Asks systemd about units, and gives services the drop-ins that set their cgroups.
//!
//! systemd makes a service's cgroup afresh at each start, and has no setting for `cgroup.wary`.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wary_core::kernel::System;
use wary_core::kernel::cgroup::Cgroup;
use wary_core::settings::places::{Terms, Unit};
use wary_core::text::printable;

/// It is empty at each boot, so a kernel without wary never meets a drop-in.
const RUNTIME: &str = "/run/systemd/system";
const DROP_IN: &str = "wary.conf";
/// Sorts before the other, so that an instance's own terms are written last.
const TEMPLATES_DROP_IN: &str = "wary-all.conf";

pub fn is_running(system: &System) -> bool {
    system.path(RUNTIME).is_dir()
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    let output = Command::new("systemctl").args(arguments).output();
    let output = output.context("cannot run systemctl")?;
    let complaint = printable(output.stderr.trim_ascii());
    ensure!(output.status.success(), "systemctl failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn reload() -> Result<()> {
    systemctl(&["daemon-reload"]).map(drop)
}

fn show(property: &str, name: &str) -> Result<String> {
    systemctl(&["show", "--value", "--property", property, "--", name])
}

pub fn knows(unit: &Unit) -> Result<bool> {
    let instance = unit.to_string().replace("@.service", "@any.service");
    Ok(show("LoadState", &instance)?.trim() != "not-found")
}

pub fn applies_at_boot() -> bool {
    show("WantedBy", "wary.service").is_ok_and(|targets| !targets.trim().is_empty())
}

/// Of the unit if it runs, or of each running instance of a template.
pub fn cgroups(system: &System, unit: &Unit) -> Result<Vec<Cgroup>> {
    let pattern = unit.to_string().replace("@.service", "@*.service");
    let paths = show("ControlGroup", &pattern)?;
    let paths = paths.lines().filter(|path| !path.is_empty());
    let cgroups = paths.map(|path| Cgroup::named(system, Path::new(path)));
    let cgroups = cgroups.collect::<Result<Vec<_>, _>>()?;
    Ok(cgroups.into_iter().filter(Cgroup::exists).collect())
}

fn drop_in_path(system: &System, unit: &Unit) -> PathBuf {
    let name = match unit.is_template() {
        true => TEMPLATES_DROP_IN,
        false => DROP_IN,
    };
    system.path(format!("{RUNTIME}/{unit}.d/{name}"))
}

/// A condition runs before all the unit's own commands, and with `+` outside its sandbox.
fn drop_in(wary: &Path, terms: Terms) -> Result<String> {
    let wary = wary
        .to_str()
        .filter(|path| !path.contains(['"', '\'', '\\', '\n']));
    let wary = wary.context("systemd cannot run this program from where it is")?;
    let wary = wary.replace('%', "%%");
    // A service can do without its trust, but must not start below its floor.
    let optional = terms.policy.floor().map_or("-", |_| "");
    Ok(format!(
        "# Written by `wary apply`, from /etc/wary.toml.\n[Service]\n\
         ExecCondition=\"{optional}+{wary}\" unit-start %n \"{terms}\"\n"
    ))
}

/// Removes the drop-in if the terms ask for nothing. Returns whether that changed anything.
pub fn set_drop_in(system: &System, unit: &Unit, terms: Terms) -> Result<bool> {
    let path = drop_in_path(system, unit);
    let failure = || format!("cannot write {}", path.display());
    let old = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        text => Some(text.with_context(failure)?),
    };
    if terms == Terms::default() {
        let removed = old.map(|_| fs::remove_file(&path)).transpose();
        return Ok(removed.with_context(failure)?.is_some());
    }
    let text = drop_in(&std::env::current_exe()?, terms)?;
    if old.as_ref() == Some(&text) {
        return Ok(false);
    }
    fs::create_dir_all(crate::output::folder_of(&path)).with_context(failure)?;
    fs::write(&path, text).with_context(failure)?;
    Ok(true)
}

/// The services that have one of our drop-ins.
pub fn with_drop_ins(system: &System) -> BTreeSet<Unit> {
    let folders = system.list(RUNTIME).unwrap_or_default();
    let units = folders.iter();
    let units = units.filter_map(|folder| folder.strip_suffix(".d")?.parse().ok());
    let is_ours = |text: String| text.contains(" unit-start %n ");
    let has_ours = |unit: &Unit| fs::read_to_string(drop_in_path(system, unit)).is_ok_and(is_ours);
    units.filter(has_ours).collect()
}

#[cfg(test)]
mod tests {
    use super::drop_in;

    #[test]
    fn only_a_floor_can_keep_a_service_from_starting() {
        for (terms, expected) in [
            ("trusted", r#"="-+/a b/100%%/wary" unit-start %n "trusted""#),
            (
                "exempt isolated",
                r#"="+/a b/100%%/wary" unit-start %n "isolated exempt""#,
            ),
        ] {
            let text = drop_in("/a b/100%/wary".as_ref(), terms.parse().unwrap()).unwrap();
            assert!(text.trim_end().ends_with(expected), "{text}");
        }
    }
}
