//! `wary cgroup`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use wary_core::kernel::System;
use wary_core::kernel::cgroup::Cgroup;
use wary_core::level::Policy;

use super::options::NewTerms;
use crate::host::places::warn_if_overruled;
use crate::output;

/// Show or set the level of a cgroup and all that is below it
///
/// isolated and suspected are floors: what is there has risen when this returns,
/// and what joins later rises too. trusted is a grant, which each program takes up
/// when it starts there. A floor above or below a grant overrules it.
///
/// The cgroup's owner may raise it. All else needs CAP_SYS_ADMIN in the initial
/// user namespace. The level lasts as long as the cgroup: to have it from boot,
/// list the cgroup in wary.toml(5).
#[derive(clap::Args)]
pub struct Args {
    /// Its folder, or its path as /proc/PID/cgroup shows it
    path: PathBuf,
    #[command(flatten)]
    terms: NewTerms,
    /// Make the cgroup if it does not exist
    #[arg(long)]
    create: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Shown {
    cgroup: String,
    level: Policy,
    /// With the cgroups above it.
    effective_level: Policy,
    exempt: bool,
}

pub fn run(system: &System, args: &Args, out: &mut impl Write) -> Result<()> {
    system.require_wary()?;
    if args.create {
        Cgroup::named(system, &args.path)?.create()?;
    }
    let cgroup = Cgroup::existing(system, &args.path)?;
    if let Some(policy) = args.terms.level {
        cgroup.set_policy(policy)?;
        warn_if_overruled(&cgroup);
    }
    if let Some(exempt) = args.terms.exempt() {
        cgroup.set_exempt(exempt)?;
    }
    let (effective_level, source) = cgroup.in_effect();
    let shown = Shown {
        cgroup: cgroup.to_string(),
        level: cgroup.policy(),
        effective_level,
        exempt: cgroup.is_exempt(),
    };
    if args.json {
        return output::json(out, &shown);
    }
    if args.terms.is_empty() {
        write!(out, "{effective_level}")?;
        if effective_level != shown.level {
            write!(out, ", from {source}")?;
        }
        writeln!(out, "{}", if shown.exempt { ", exempt" } else { "" })?;
    }
    Ok(())
}
