//! Gives units and cgroups the terms that wary.toml lists.

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wary_core::kernel::System;
use wary_core::kernel::cgroup::Cgroup;
use wary_core::level::Policy;
use wary_core::place::unit_in;
use wary_core::settings::places::{Places, Terms, Unit};

use super::systemd;
use crate::output::note;

pub fn set(cgroup: &Cgroup, terms: Terms) -> Result<()> {
    cgroup.set_policy(terms.policy)?;
    Ok(cgroup.set_exempt(terms.exempt)?)
}

pub fn warn_if_overruled(cgroup: &Cgroup) {
    if let (policy, above) = cgroup.in_effect()
        && policy > cgroup.policy()
        && policy != Policy::Trusted
    {
        note(format!("{cgroup} stays {policy}, because {above} is"));
    }
}

fn set_and_say(cgroup: &Cgroup, terms: Terms, out: &mut impl Write) -> Result<()> {
    let old = cgroup.terms();
    set(cgroup, terms)?;
    if old != terms {
        writeln!(out, "{cgroup}: {old} -> {terms}")?;
        warn_if_overruled(cgroup);
    }
    Ok(())
}

/// It is made now, so that nothing can start there first.
fn made(system: &System, path: &Path, terms: Terms) -> Result<Vec<Cgroup>> {
    let cgroup = Cgroup::named(system, path)?;
    if terms != Terms::default() {
        cgroup.create()?;
    }
    Ok(Vec::from_iter(cgroup.exists().then_some(cgroup)))
}

fn cgroups_of(system: &System, unit: &Unit, terms: Terms, all: &Places) -> Result<Vec<Cgroup>> {
    if let Some(path) = unit.slice_path() {
        return made(system, &path, terms);
    }
    let has_own_terms = |cgroup: &Cgroup| {
        let instance = cgroup.name().and_then(unit_in).map(str::parse);
        instance.is_some_and(|it| it.is_ok_and(|it| all.units.contains_key(&it)))
    };
    let mut cgroups = systemd::cgroups(system, unit)?;
    cgroups.retain(|cgroup| !unit.is_template() || !has_own_terms(cgroup));
    Ok(cgroups)
}

/// One failure stops nothing else. If `places` is the `whole` list, other services lose their terms.
pub fn apply(system: &System, places: &Places, whole: bool, out: &mut impl Write) -> Result<()> {
    let mut failures = Vec::new();
    let mut units = Vec::from_iter(places.units.clone());
    if whole {
        let gone = systemd::with_drop_ins(system).into_iter();
        let gone = gone.filter(|unit| !places.units.contains_key(unit));
        // First, so that a template's terms reach an instance that has lost its own.
        units.splice(..0, gone.map(|unit| (unit, Terms::default())));
    }
    if !units.is_empty() && !systemd::is_running(system) {
        failures.push("units need systemd, which is not running".into());
        units.clear();
    }
    let mut attempt =
        |result: Result<()>| failures.extend(result.err().map(|it| format!("{it:#}")));

    // Before the running units are looked up, so that none can start in between.
    let mut changed = false;
    for (unit, terms) in units.iter().filter(|(unit, _)| unit.is_service()) {
        attempt(systemd::set_drop_in(system, unit, *terms).map(|it| changed |= it));
    }
    if changed {
        attempt(systemd::reload());
    }

    let of_units = units.iter().map(|(unit, terms)| {
        let cgroups = cgroups_of(system, unit, *terms, places);
        (cgroups.with_context(|| unit.to_string()), *terms)
    });
    let listed = places.cgroups.iter();
    let listed = listed.map(|(path, terms)| (made(system, path, *terms), *terms));
    let mut due = Vec::from_iter(of_units.chain(listed));
    // Floors come before grants, so that no program starts trusted in between.
    due.sort_by_key(|(_, terms)| Reverse(terms.policy.floor()));
    for (cgroups, terms) in due {
        let set_each = |all: Vec<_>| all.iter().try_for_each(|it| set_and_say(it, terms, out));
        attempt(cgroups.and_then(set_each));
    }
    ensure!(failures.is_empty(), failures.join("\n  and "));
    Ok(())
}
