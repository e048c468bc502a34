//! `wary unit`, and the command that its drop-ins run.

mod listing;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use wary_core::kernel::cgroup::Cgroup;
use wary_core::kernel::{Support, System};
use wary_core::level::Policy;
use wary_core::place::unit_in;
use wary_core::settings::file;
use wary_core::settings::places::{Terms, Unit};

use super::options::NewTerms;
use crate::host::{places, systemd};
use crate::output::note;

/// systemd takes any lower status of a condition for a reason to skip the unit quietly.
const FAIL_THE_UNIT: u8 = 255;

/// Show or set the level of a systemd service or slice, now and from boot
///
/// It lists the unit in /etc/wary.toml, and applies that. The unit keeps its own
/// commands and its sandbox, and still starts on a kernel without wary. A floor
/// holds at once. Trust comes when the service is next started, and covers every
/// program that it runs.
///
/// A scope ends with its processes, so its level is set but not listed.
#[derive(clap::Args)]
pub struct Args {
    /// Such as redis-server, user.slice, or postgresql@ for all its instances
    name: Unit,
    #[command(flatten)]
    terms: NewTerms,
}

#[derive(clap::Args)]
pub struct StartArgs {
    unit: String,
    terms: Terms,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    let unit = &args.name;
    let has_systemd = systemd::is_running(system);
    let change = |old: Terms| Terms {
        policy: args.terms.level.unwrap_or(old.policy),
        exempt: args.terms.exempt().unwrap_or(old.exempt),
    };
    if unit.is_scope() {
        system.require_wary()?;
        let cgroup = systemd::cgroups(system, unit)?.pop();
        let cgroup = cgroup.with_context(|| format!("{unit} is not running"))?;
        return match args.terms.is_empty() {
            true => Ok(writeln!(out, "{}", cgroup.terms())?),
            false => places::set(&cgroup, change(cgroup.terms())),
        };
    }
    let listed = file::read_own(system)?.places.units.remove(unit);
    ensure!(
        listed.is_some() || !has_systemd || systemd::knows(unit)?,
        "systemd has no unit {unit}"
    );
    if args.terms.is_empty() {
        return Ok(writeln!(out, "{}", listed.unwrap_or_default())?);
    }

    let terms = listing::update(&system.path(file::PATH), unit, change)?;
    writeln!(out, "{unit} is {terms} in {}", file::PATH)?;
    if has_systemd && !systemd::applies_at_boot() {
        note("that will not be applied at boot until wary.service is installed and enabled");
    }
    let support = system.support()?;
    if support != Support::On || !has_systemd {
        let cause = has_systemd.then(|| support.explanation());
        let cause = cause.unwrap_or("systemd is not running");
        note(format!("it has no effect yet: {cause}"));
        return Ok(());
    }
    let mut all = file::read_own(system)?.places;
    // A slice has no drop-in by which to be remembered.
    if !unit.is_service() {
        all.units.insert(unit.clone(), terms);
    }
    places::apply(system, &all, true, out)?;
    let was_trusted = listed.is_some_and(|old| old.policy == Policy::Trusted);
    if terms.policy == Policy::Trusted
        && !was_trusted
        && !systemd::cgroups(system, unit)?.is_empty()
    {
        note(format!(
            "what already runs keeps its level until {unit} is restarted"
        ));
    }
    Ok(())
}

/// Runs in the unit's cgroup, or in one below it.
pub fn start(system: &System, args: &StartArgs) -> ExitCode {
    let set = || {
        let own = Cgroup::own(system).context("there is no cgroup v2 hierarchy")?;
        let is_units = |it: &Cgroup| it.name().and_then(unit_in) == Some(&args.unit);
        let cgroup = own.ancestors().find(is_units);
        let cgroup = cgroup.with_context(|| format!("{own} is not that unit's cgroup"))?;
        places::set(&cgroup, args.terms).map(|()| places::warn_if_overruled(&cgroup))
    };
    set().map_or_else(
        |error| {
            note(format!(
                "cannot make {} {}: {error:#}",
                args.unit, args.terms
            ));
            FAIL_THE_UNIT.into()
        },
        |()| ExitCode::SUCCESS,
    )
}
